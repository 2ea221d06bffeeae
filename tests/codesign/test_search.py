import csv
import shutil

import pytest

from benchlab.codesign.architecture import SMALLEST
from benchlab.codesign.search import run_search
from benchlab.codesign.search_records import Outcome, Result, pareto_front, split_pupil
from benchlab.codesign.steps import Score
from benchlab.errors import InputError
from benchlab.study import read_lens
from benchlab.tracking import Tracker


@pytest.fixture(scope="module")
def searched(tmp_path_factory, tiny_search, scenes_folder):
    out = tmp_path_factory.mktemp("search")
    return out, run_search(out, tiny_search, scenes_folder)


def test_a_search_gives_a_new_lens_whose_model_is_within_the_budget(searched, tiny_search):
    out, outcome = searched
    lens = read_lens(out / "codesigned.yaml")
    assert lens.optics.phase_grid_rad != tiny_search.lens.optics.phase_grid_rad
    assert lens.pitch_um not in tiny_search.preset.pitches_um
    assert Tracker.for_lens(lens).mmacs == pytest.approx(outcome.best.mmacs)

    candidates, front = (
        list(csv.DictReader((out / name).read_text("utf-8-sig").splitlines()))
        for name in ("candidates.csv", "pareto.csv")
    )
    assert [row["name"].split("-")[0] for row in candidates].count("random") == 4 and len(candidates) == 6
    assert all(float(row["mmacs"]) <= 40 for row in candidates)
    assert sorted(row["rows"] for row in candidates if "random" in row["name"]) == ["128", "128", "64", "64"]
    assert front and all(row in candidates for row in front)
    assert outcome.best.name == min(candidates[:4], key=lambda row: float(row["objective"]))["name"]


def test_an_interrupted_search_repeats_only_what_it_lost(searched, tiny_search, scenes_folder, tmp_path):
    out = shutil.copytree(searched[0], tmp_path / "again")
    for name in ("candidates/evolved-02-002.json", "summary.json", "codesigned.onnx"):
        (out / name).unlink()
    totals = {}
    outcome = run_search(
        out, tiny_search, scenes_folder, None, lambda task, _, total: totals.update({task: total})
    )
    assert (totals["Generation 1"], totals["Generation 2"], totals["Random control"]) == (0, 1, 0)
    assert outcome == searched[1]
    for name in ("candidates.csv", "codesigned.onnx"):
        assert (out / name).read_bytes() == (searched[0] / name).read_bytes()


def test_searching_the_network_alone_leaves_lens_and_pitch(tiny_search, scenes_folder, tmp_path):
    settings = tiny_search.replace(learn="network", preset=tiny_search.preset.replace(generations=1))
    outcome = run_search(tmp_path, settings, scenes_folder)
    assert (outcome.best.lens.fingerprint, outcome.best.lens.pitch_um) == (settings.lens.fingerprint, 18)
    assert "did not beat" in outcome.verdict


def test_other_settings_never_mix_with_an_earlier_search(searched, tiny_search, scenes_folder):
    with pytest.raises(InputError, match="another seed"):
        run_search(searched[0], tiny_search.replace(seed=4), scenes_folder)
    with pytest.raises(InputError, match="holds no search"):
        run_search(scenes_folder, tiny_search, scenes_folder)


def test_a_budget_that_nothing_meets_is_bad_input(benchlab_cli, tmp_path):
    result = benchlab_cli("search", "--budget-mmacs", 5, "--out", tmp_path / "out", status=2)
    assert "smallest subnet" in result.stderr and not (tmp_path / "out").exists()


def result(name, mmacs, gaze_deg, slip_mm):
    score = Score(gaze_deg=gaze_deg, slip_mm=slip_mm, z_mm=0, pupil_iou=1)
    return Result(name=name, architecture=SMALLEST, lens=split_pupil(), mmacs=mmacs, score=score, objective=0)


def test_the_front_drops_only_what_is_dominated():
    rows = [
        ("dear", 50, 0.7, 0.2),
        ("cheap", 20, 1.0, 0.3),
        ("worse", 50, 0.8, 0.2),
        ("steady", 60, 0.9, 0.1),
    ]
    assert [kept.name for kept in pareto_front([result(*row) for row in rows])] == ["cheap", "dear", "steady"]


@pytest.mark.parametrize(("gain", "word"), [(0.03, "beat"), (0.01, "tied with"), (-0.03, "lost to")])
def test_a_gain_within_its_interval_is_a_tie(gain, word):
    outcome = Outcome(
        best=result("a", 1, 1, 1), best_random=result("b", 1, 1, 1), gain=gain, gain_margin=0.02
    )
    assert outcome.verdict.startswith(f"Evolution {word} ")
