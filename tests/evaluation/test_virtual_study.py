"""A report with every figure, from the virtual bench and the real tracker."""

import runpy
import sys
from pathlib import Path

import cv2
import h5py
import numpy as np
import pandas as pd
import pytest
from pytest import approx

from benchlab import Study, Tracker, open_session
from benchlab.acquisition import record_session
from benchlab.evaluation import build_report
from tests.support.short_study import short_study

SCRIPTS = sorted(path.stem for path in (Path(__file__).parents[2] / "analysis").glob("*.py"))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    study = short_study(tmp_path_factory.mktemp("virtual") / "une étude")
    study.protocol.replace(neutral_between=True, neutral_at_end=True).save(study.protocol_path)
    study = Study.open(study.folder)
    record_session(study, "S01", "codesigned")
    (study.folder / "study.yaml").write_text("rig: virtual\nprotocol: seven-states\nlenses: [codesigned]\n")
    return Study.open(study.folder)


@pytest.fixture(scope="module")
def report(study):
    return build_report(study)


def unit_vectors(angles_deg):
    azimuth, elevation = np.radians(angles_deg).T
    return np.stack(
        [np.cos(elevation) * np.sin(azimuth), np.sin(elevation), np.cos(elevation) * np.cos(azimuth)]
    )


def mean_angle_deg(first_deg, second_deg):
    cosines = (unit_vectors(first_deg) * unit_vectors(second_deg)).sum(axis=0)
    return np.nanmean(np.degrees(np.arccos(cosines)))


def drawn_iou(first, second):
    if np.isnan(first[0]):
        return 0.0
    masks = np.zeros((2, 2000, 2000), np.uint8)
    for mask, (cx, cy, major, minor, angle_deg) in zip(masks, (first, second), strict=True):
        centre = (1000 + 20 * (cx - second[0]), 1000 + 20 * (cy - second[1]))
        cv2.ellipse(mask, (centre, (20 * major, 20 * minor), angle_deg), 1, -1)
    return masks.all(axis=0).sum() / masks.any(axis=0).sum()


@pytest.mark.parametrize("method", ["refined", "network"])
def test_the_summary_is_what_a_script_gets_from_h5py_and_the_tracker(study, report, method):
    path = study.sessions_dir / "S01" / "codesigned_run-01.h5"
    with h5py.File(path) as file:
        calibration, test = (file["frames/phase"][:] == phase for phase in (b"calibration", b"test"))
        images, targets_deg = file["frames/image"][:], file["frames/target_deg"][:]
        stage_mm, true_deg, pupils = (
            file[n][:][test] for n in ("frames/stage_mm", "truth/gaze_deg", "truth/pupil")
        )
    tracker = Tracker.for_session(open_session(path), method=method)
    tracker.calibrate(images[calibration], targets_deg[calibration])
    estimates = [tracker.track(image) for image in images[test]]
    gaze_deg, slip_mm = (np.array([getattr(e, name) for e in estimates]) for name in ("gaze_deg", "slip_mm"))
    axial = abs(stage_mm[:, 1]) > 1

    scores = report.summary["lenses"]["codesigned"]
    scores = scores["network"] if method == "network" else scores
    assert scores["gaze_error_deg"]["all"] == approx(mean_angle_deg(gaze_deg, targets_deg[test]))
    assert scores["gaze_error_deg"]["axial"] == approx(
        mean_angle_deg(gaze_deg[axial], targets_deg[test][axial])
    )
    assert scores["true_gaze_error_deg"]["all"] == approx(mean_angle_deg(gaze_deg, true_deg))
    assert scores["slip_mae_mm"] == approx(np.nanmean(np.linalg.norm(slip_mm[:, ::2] - stage_mm, axis=1)))
    assert scores["slip_mae_z_mm"] == approx(np.nanmean(abs(slip_mm[:, 2] - stage_mm[:, 1])))
    assert scores["data_loss"] == approx(np.mean([not e.valid for e in estimates]))
    overlaps = [drawn_iou(e.pupil, true) for e, true in zip(estimates, pupils, strict=True) if true[2] > 0]
    assert scores["iou"] == approx(np.mean(overlaps), abs=0.005)
    frames = pd.read_csv(study.reports_dir / "frames.csv")
    assert frames[[f"{method}_az_deg", f"{method}_el_deg"]].to_numpy() == approx(gaze_deg, nan_ok=True)


def test_every_figure_is_drawn_and_has_a_script(report):
    assert report.warnings == []
    assert sorted(report.figures) == SCRIPTS
    page = report.html_path.read_text(encoding="utf-8")
    assert [name for name in SCRIPTS if f'id="figure-{name}"' not in page] == []


def test_the_sweeps_reach_sunlight_and_the_nose(study, report):
    levels = pd.read_csv(study.reports_dir / "tables" / "sweeps.csv").groupby("sweep")["level"].max()
    assert levels.to_dict() == {"ambient": 10, "nose_mm": 3}


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_studys_script_draws_the_reports_figure(study, report, name, monkeypatch):
    script = study.folder / "analysis" / f"{name}.py"
    monkeypatch.setattr(sys, "argv", [str(script)])
    runpy.run_path(str(script), run_name="__main__")
    drawn = study.reports_dir / "analysis" / f"{name}.svg"
    assert ">simulated</text>" in drawn.read_text(encoding="utf-8")
    assert drawn.with_suffix(".png").read_bytes() == report.figures[name].read_bytes()
