"""The files of a report, as its readers meet them."""

import csv
import html
import json
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

from benchlab import Study
from benchlab.evaluation import build_report, figures, load_results
from benchlab.evaluation.montage import montage, montage_frames
from benchlab.evaluation.style import paper_style
from benchlab.evaluation.tables import Cell, Table
from benchlab.recording import Labels
from benchlab.study.protocol import RandomStates
from tests.support.known_answers import (
    FIRST_TEST_FRAME,
    PROTOCOL,
    TRUE_PUPIL,
    make_study,
    record,
    use_scripted_tracker,
    with_analysis,
)

ODD_ID = "=$x^_{&%#$"
ODD_REASON = r"<script>alert(1)</script> \input{x}"
IDS = (ODD_ID, "007", "S03", "S04", "S05", "S06")


@pytest.fixture(scope="module", autouse=True)
def scripted():
    with pytest.MonkeyPatch.context() as monkeypatch:
        yield use_scripted_tracker(monkeypatch)


@pytest.fixture(scope="module")
def study(tmp_path_factory, scripted):
    """Six subjects, for whom the baseline is the better lens."""
    study = make_study(tmp_path_factory.mktemp("report") / "une étude", (*IDS, "S07"))
    for number, subject in enumerate(IDS):
        record(study, subject, "codesigned", size=2 + number / 10, misses=[4] * (subject == "S05"))
        record(study, subject, "hyperbolic", size=1)
    record(study, "S07", size=9)
    return with_analysis(
        study, f"{{simulations: false, exclusions: [{{subject: S07, reason: '{ODD_REASON}'}}]}}"
    )


@pytest.fixture(scope="module")
def report(study):
    return build_report(study)


def text_of(path):
    return html.unescape(re.sub(r"<[^>]+>", "", path.read_text(encoding="utf-8")))


def test_each_number_can_be_traced_from_frames_to_the_summary(study, report):
    summary = json.loads((study.reports_dir / "summary.json").read_text())
    frames = pd.read_csv(study.reports_dir / "frames.csv", dtype={"subject": str}).query("pooled")
    subjects = pd.read_csv(study.reports_dir / "per_subject.csv", dtype={"subject": str})
    assert summary == report.summary
    assert (summary["subjects"], summary["frames"]) == (6, len(frames)) == (6, 288)
    axial = (
        frames.query("lens == 'codesigned' and kind == 'axial'")
        .groupby("subject")["network_error_deg"]
        .mean()
    )
    listed = subjects.query("lens == 'codesigned' and method == 'network'").set_index("subject")
    assert listed["gaze_error_axial_deg"].to_dict() == approx(axial.to_dict())
    assert summary["lenses"]["codesigned"]["network"]["gaze_error_deg"]["axial"] == approx(axial.mean())
    assert axial.mean() == approx(3 * 2.25)


def test_the_page_says_that_the_baseline_won_and_what_was_run(report):
    text = text_of(report.html_path)
    assert "axial gaze error was 6.75° for codesigned and 3.00° for hyperbolic" in text
    assert "The hyperbolic lens did better (paired t-test, p < 0.001" in text
    assert "6 simulated subjects (6 right eyes)" in text
    assert "2 slipped states in listed order (X 0 to 2 mm, Z 0 to 3 mm)" in text
    assert "288 test frames from 12 sessions" in text


def test_each_error_is_given_as_a_ratio_to_the_baselines_with_its_interval(study, report):
    logs = np.log([2 + number / 10 for number in range(6)])
    interval = stats.t.interval(0.95, 5, logs.mean(), stats.sem(logs))
    ratios = pd.read_csv(study.reports_dir / "tables" / "ratios.csv").set_index(["method", "outcome"])
    for outcome in ("axial_gaze_error", "slip_mae", "slip_mae_z"):
        row = ratios.loc["network", outcome]
        assert (row["lens"], row["against"]) == ("codesigned", "hyperbolic")
        assert row[["ratio", "ratio_low", "ratio_high"]].tolist() == approx(np.exp([logs.mean(), *interval]))
    (primary,) = (row for row in report.summary["comparisons"] if row["primary"])
    assert primary["ratio"] == approx(np.exp(logs.mean()))
    assert "and the ratio 2.24 (2.06 to 2.45)" in text_of(report.html_path)


def test_an_interval_ends_where_the_measure_does(study, report):
    row = pd.read_csv(study.reports_dir / "tables" / "headline.csv").iloc[0]
    losses = [1 / 24, 0, 0, 0, 0, 0]
    low, high = stats.t.interval(0.95, 5, np.mean(losses), stats.sem(losses))
    assert low < 0 and row[["data_loss_low", "data_loss_high"]].tolist() == approx([0, high])


def test_figures_drawn_on_many_threads_keep_their_style():
    def text_setting_midway(_):
        with paper_style():
            time.sleep(0.01)
            return matplotlib.rcParams["svg.fonttype"]

    before = matplotlib.rcParams["svg.fonttype"]
    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(text_setting_midway, range(8))) == {"none"}
    assert matplotlib.rcParams["svg.fonttype"] == before


def test_users_text_stays_text_and_the_page_needs_nothing_else(study, report):
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(report.html_path.read_text(encoding="utf-8"))
    assert "script" not in {tag for tag, _ in tags}
    links = [attributes[key] for _, attributes in tags for key in ("src", "href") if key in attributes]
    assert all(link.startswith(("data:", "#")) for link in links)
    assert ODD_REASON in text_of(report.html_path)
    assert ODD_ID in text_of(report.figures["montage"].with_suffix(".svg"))
    for path in study.reports_dir.rglob("*.csv"):
        cells = {cell for row in csv.reader(path.read_text(encoding="utf-8").splitlines()) for cell in row}
        assert not any(cell.startswith("=") for cell in cells), path
    latex = (study.reports_dir / "tables" / "exclusions.tex").read_text(encoding="utf-8")
    assert r"\textbackslash{}input\{x\}" in latex


def test_latex_escapes_what_would_end_or_extend_a_row():
    table = Table("t", "100%", ["a"], [[Cell("[1] & *_#$~^", "−1°")]], pd.DataFrame())
    row = r"{[}1{]} \& {*}\_\#\$\textasciitilde{}\textasciicircum{} {\scriptsize $-$1\textdegree{}} \\"
    assert row in table.to_latex().splitlines()


def test_figures_have_editable_text_and_say_that_they_are_simulated(report):
    assert set(report.figures) == {"overview", "target_map", "per_subject", "montage", "slip", "cost"}
    for png in report.figures.values():
        assert ">simulated</text>" in png.with_suffix(".svg").read_text(encoding="utf-8")
        assert b"/FontFile2" in png.with_suffix(".pdf").read_bytes()  # TrueType, and not outlines


def test_the_target_map_has_markers_in_proportion_to_error(study):
    lateral, axial = figures.target_map(load_results(study), ["refined"]).axes
    (orange, blue), (_, axial_blue) = lateral.collections, axial.collections
    assert orange.get_sizes() / blue.get_sizes() == approx([2.25, 2.25])
    assert axial_blue.get_sizes() / blue.get_sizes() == approx([1.5, 1.5])


def test_the_montage_opens_with_the_worst_frame_and_is_seeded(study):
    picks = [montage_frames(load_results(study), "codesigned") for _ in range(2)]
    assert picks[0].iloc[0][["subject", "frame", "iou"]].tolist() == ["S05", FIRST_TEST_FRAME + 4, 0]
    assert picks[0][["session", "frame"]].equals(picks[1][["session", "frame"]])


def test_an_unchanged_report_loads_nothing_heavy_and_rewrites_nothing(study, report):
    written = {path: path.stat().st_mtime_ns for path in study.reports_dir.rglob("*.*")}
    script = (
        "import sys, benchlab, benchlab.evaluation as e; e.build_report(benchlab.Study.open(sys.argv[1]));"
        "print({'torch', 'matplotlib', 'onnxruntime', 'scipy', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, study.folder], text=True).strip() == "set()"
    assert written == {path: path.stat().st_mtime_ns for path in study.reports_dir.rglob("*.*")}


def test_a_deleted_file_comes_back(study, report):
    table = study.reports_dir / "tables" / "headline.tex"
    before = table.read_bytes()
    table.unlink()
    build_report(study)
    assert table.read_bytes() == before


def test_a_real_eye_is_shown_only_while_its_owner_allows(tmp_path):
    study = make_study(tmp_path / "real", share_images=True, notes="a private remark")
    protocol = PROTOCOL.replace(random_states=RandomStates(count=9, x_mm=2, z_mm=3), neutral_at_end=False)
    labels = Labels.open(record(study, real=True, protocol=protocol))
    labels.set(FIRST_TEST_FRAME, "A", TRUE_PUPIL)
    labels.set(FIRST_TEST_FRAME, "B", (12, 8, 9, 9, 0))
    shared = build_report(study, simulations=False)
    assert "montage" in shared.figures
    assert "data:image/jpeg" in shared.html_path.read_text(encoding="utf-8")
    text = text_of(shared.html_path)
    assert "codesigned † never measured" in text
    assert "never measured: codesigned" in shared.overview()
    assert "1 labelled frame" in text
    agreement = pd.read_csv(study.reports_dir / "tables" / "labels.csv").iloc[0]
    assert agreement[["label_iou", "twice_labelled_frames", "labeller_iou"]].tolist() == approx(
        [0.905, 1, 0.81], abs=1e-3
    )
    assert "IoU between labellers" in text
    assert "private remark" not in text
    assert "simulated" not in text.lower()

    roster = study.roster.path
    roster.write_text(roster.read_text().replace("share_images: true", "share_images: false"))
    study = Study.open(study.folder)
    private = build_report(study, simulations=False)
    assert not list(study.reports_dir.rglob("montage*"))
    assert "data:image/jpeg" not in private.html_path.read_text(encoding="utf-8")
    assert not montage(load_results(study), training_rows=0).axes[0].images


@pytest.mark.parametrize("faulty", [{"role": "phantom"}, {"complete": False, "calibrates": False}])
def test_a_study_with_nothing_to_pool_still_shows_its_sessions(tmp_path, faulty):
    study = make_study(tmp_path / "study")
    record(study, **faulty)
    report = build_report(study, simulations=False)
    assert (report.summary["subjects"], report.summary["lenses"]["codesigned"]["iou"]) == (0, None)
    assert "Not pooled" in text_of(report.html_path)
    assert report.overview().endswith("report.html")


def test_a_study_in_which_no_eye_was_found_reports_total_loss(tmp_path):
    study = make_study(tmp_path / "study")
    record(study, calibrates=False, misses=range(24))
    scores = build_report(study, simulations=False).summary["lenses"]["codesigned"]
    assert (scores["data_loss"], scores["iou"], scores["gaze_error_deg"]["all"]) == (1, 0, None)


@pytest.mark.parametrize("frames", [0, 3])
def test_a_session_that_ended_before_any_test_is_shown_and_not_pooled(tmp_path, frames):
    study = make_study(tmp_path / "study")
    record(study, complete=False, most_frames=frames)
    report = build_report(study, simulations=False)
    assert (report.summary["frames"], report.warnings) == (0, [])
    assert "Not pooled: incomplete" in text_of(report.html_path)
