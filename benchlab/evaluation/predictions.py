"""A session's frames through the tracker: both methods and the ablations, from one pass of the network."""

from typing import Any

import numpy as np
import pandas as pd

from benchlab.errors import InputError
from benchlab.evaluation.outcomes import ELLIPSE_FIELDS, METHODS, TRUE_SLIP_COLUMNS
from benchlab.recording import Session
from benchlab.study.lens import LensProfile, file_sha256
from benchlab.study.roster import folded
from benchlab.tracking import CalibrationError, Estimate, Tracker
from benchlab.tracking.model import read_model_info

_SIGNAL_FRAMES = 100  # signal level and saturation are measured on about this many frames, evenly spread


def unseen_model(lens: LensProfile, subject_id: str) -> LensProfile:
    """The profile with the first of its models that was not trained on this subject."""
    for name, path in zip((lens.model, *lens.folds), lens.model_paths, strict=True):
        if folded(subject_id) not in map(folded, read_model_info(path).trained_on):
            return lens.replace(model=name)
    raise InputError(
        f"Every model of lens '{lens.name}' was trained on {subject_id}, so none may score them. "
        "Fine-tune in folds, and list those models under 'folds' in the lens's profile."
    )


def predict(session: Session, lens: LensProfile) -> dict[str, Any]:
    """Calibrate on the session's calibration frames, then track its test frames in order.

    Returns
    -------
    dict
        Plain JSON values. `frames` has a list for each column, over the calibration and test frames, and
        `facts` describes the model, the calibration and the signal.
    """
    # A virtual sensor has the pitch of the profile as run, whatever the model that now reads its frames.
    sensor = session.rig.sensor_geometry(session.lens_profile, session.camera_settings)
    tracker = Tracker(unseen_model(lens, session.subject), sensor, session.rig.camera.tilt_deg, session.eye)
    table = session.table
    calibration, test = (table[table["phase"] == phase] for phase in ("calibration", "test"))
    observations = [tracker.observe(image) for image in session.images.each(calibration.index)]
    methods, failure, error_deg = list(METHODS), "", np.nan
    for method in ("refined", "network"):  # `refined` builds on `network`, which may work where it does not
        tracker.method = method
        try:
            quality = tracker.calibrate_observed(
                observations, calibration[["target_az_deg", "target_el_deg"]]
            )
        except CalibrationError as error:
            failure = str(error)
            methods.remove(method)
        else:
            error_deg = quality.error_deg if method == "refined" else np.nan
            break

    # Calibration frames are never scored for gaze, but they may be labelled, so their pupils are kept.
    rows = {
        frame: _pupil(tracker.pupil_of(observation))
        for frame, observation in zip(calibration.index, observations, strict=True)
    }
    given_slips_mm = _given_slips_mm(session, calibration, test) if "refined" in methods else {}
    for place, (frame, image) in enumerate(zip(test.index, session.images.each(test.index), strict=True)):
        observation = tracker.observe(image)
        row = rows[frame] = _pupil(tracker.pupil_of(observation))
        for method in METHODS:
            estimate = tracker.estimate(observation, method) if method in methods else Estimate(False)
            row |= zip((f"{method}_slip_{axis}_mm" for axis in "xyz"), estimate.slip_mm, strict=True)
            row |= _gaze(method, estimate.gaze_deg)
        for source, slips_mm in given_slips_mm.items():
            row |= _gaze(source, tracker.gaze_with_slip(observation, slips_mm[place]))
    frames = pd.DataFrame.from_dict(rows, orient="index").sort_index()
    facts = {
        "model": tracker.model_path.name,
        "model_digest": file_sha256(tracker.model_path),
        "fine_tuned": bool(tracker.model_info.trained_on),
        "mmacs": tracker.mmacs,
        "calibration_error_deg": error_deg,
        "calibration_failure": failure,
        **_signal(session, frames.index, tracker.sensor.full_scale),
    }
    return {"facts": facts, "frames": frames.reset_index(names="frame").to_dict("list")}


def _pupil(ellipse: tuple[float, ...] | None) -> dict[str, float]:
    return {f"pupil_{field}": ellipse[i] if ellipse else np.nan for i, field in enumerate(ELLIPSE_FIELDS)}


def _gaze(source: str, gaze_deg: tuple[float, float]) -> dict[str, float]:
    return {f"{source}_az_deg": gaze_deg[0], f"{source}_el_deg": gaze_deg[1]}


def _given_slips_mm(session: Session, calibration: pd.DataFrame, test: pd.DataFrame) -> dict[str, Any]:
    """For each ablation, the slip (N, 3) from the calibration that it hands to the solver."""

    def since_calibration(columns: list[str]) -> Any:
        return (test[columns] - calibration[columns].mean()).to_numpy()

    x_mm, z_mm = since_calibration(["stage_x_mm", "stage_z_mm"]).T
    y_mm = [session.states[name].y_mm for name in test["state"]]
    slips_mm = {"pupil_only": np.zeros((len(test), 3)), "stage_slip": np.column_stack([x_mm, y_mm, z_mm])}
    if TRUE_SLIP_COLUMNS[0] in test:
        slips_mm["true_slip"] = since_calibration(TRUE_SLIP_COLUMNS)
    return slips_mm


def _signal(session: Session, frames: "pd.Index[int]", full_scale: int) -> dict[str, float]:
    images = session.images.each(frames[:: 1 + len(frames) // _SIGNAL_FRAMES])
    shares = [(image.mean() / full_scale, (image >= full_scale).mean()) for image in images]
    level, saturated = np.mean(shares, axis=0) if shares else (np.nan, np.nan)
    return {"signal_level": float(level), "saturated_share": float(saturated)}
