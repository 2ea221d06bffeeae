"""A study's gaze and targets as a BIDS eye-tracking data set. It holds no image, note or date."""

import gzip
import json
import re
import unicodedata
from collections.abc import Iterable
from concurrent.futures import Executor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchlab import __version__
from benchlab.errors import InputError
from benchlab.evaluation.results import load_results
from benchlab.progress import Progress, silent
from benchlab.recording import Session, open_session
from benchlab.study import Study, Subject
from benchlab.study.exports import exporting, require_empty
from benchlab.study.table import as_cell

_TASK = "slippage"
_OLDEST_AGE = 89  # BIDS caps age, since a greater one can identify a person
_SEXES = {"m": "M", "male": "M", "man": "M", "f": "F", "female": "F", "woman": "F", "o": "O", "other": "O"}


def _column(description: str, units: str | None = None) -> dict[str, str]:
    return {"Description": description} | ({"Units": units} if units else {})


# The name in BIDS: the name among the predictions, and what the sidecar says.
_SAMPLES = {
    "x_coordinate": ("refined_az_deg", _column("Fick azimuth of gaze, rightward (method: refined)", "deg")),
    "y_coordinate": ("refined_el_deg", _column("Fick elevation of gaze, upward (method: refined)", "deg")),
    "pupil_size": ("pupil_major", _column("Pupil diameter: the full major axis of its ellipse", "pixel")),
    "network_azimuth": ("network_az_deg", _column("Fick azimuth of gaze (method: network)", "deg")),
    "network_elevation": ("network_el_deg", _column("Fick elevation of gaze (method: network)", "deg")),
    "slip_x": ("refined_slip_x_mm", _column("Estimated slip of the camera, to the subject's right", "mm")),
    "slip_y": ("refined_slip_y_mm", _column("Estimated slip of the camera, upward", "mm")),
    "slip_z": ("refined_slip_z_mm", _column("Estimated slip of the camera, away from the eye", "mm")),
    "frame_time": ("time_s", _column("When the frame arrived; n/a where no frame was kept", "s")),
}
_EVENTS = {
    "trial_type": ("phase", _column("calibration or test. Gaze is estimated only in tests")),
    "state": ("state", _column("The slippage state")),
    "target_azimuth": ("target_az_deg", _column("Fick azimuth of the target, rightward", "deg")),
    "target_elevation": ("target_el_deg", _column("Fick elevation of the target, upward", "deg")),
    "stage_x": ("stage_x_mm", _column("Camera's displacement to the subject's right, as read back", "mm")),
    "stage_z": ("stage_z_mm", _column("Camera's displacement away from the eye, as read back", "mm")),
}
_PARTICIPANTS = {
    "age": _column(f"Age, capped at {_OLDEST_AGE}", "year"),
    "sex": _column("Sex") | {"Levels": {"F": "female", "M": "male", "O": "other"}},
    "role": _column("participant, pilot, or phantom for an artificial eye"),
    "correction": _column("Vision correction"),
}
_SCANS = {
    "lens": _column("The lens in front of the sensor"),
    "simulated": _column("yes if recorded on the virtual bench"),
    "pooled": _column("yes if it counts in the study's report; pilots, repeats and exclusions do not"),
}
_README = """\
Gaze of one eye while a camera on motorised stages slipped through set displacements, with one run for each
lens (acq). Exported by benchlab {version}. {simulated}

Frames were kept only once the eye had landed on a target. BIDS asks for regular samples, so each
frame is put at the nearest free tick of the camera's rate, and the ticks between are n/a. A row
with a frame_time and no gaze is a calibration frame or a lost sample. The events give each target
and the stages' position.
"""


class BidsExport(NamedTuple):
    subjects: int
    sessions: int
    left_out: list[str]


def export_bids(
    study: Study, out: Path, executor: Executor | None = None, progress: Progress = silent
) -> BidsExport:
    """Write every complete session of a consenting subject into a new or empty folder."""
    require_empty(out)
    results = load_results(study, executor, progress)
    left_out = [f"{name}: {problem}" for name, problem in results.problems.to_numpy()]
    consenting = {subject.id for subject in study.subjects if subject.consent or subject.role == "phantom"}
    chosen = []
    for row in results.sessions.to_dict("records"):
        if row["complete"] and row["subject"] in consenting:
            chosen.append(row)
        else:
            left_out.append(
                f"{row['session']}: {'no consent on the roster' if row['complete'] else 'incomplete'}"
            )
    if not chosen:
        raise InputError("\n".join([f"{study.folder} has no complete session to export.", *left_out]))
    subjects, lenses = _labels(row["subject"] for row in chosen), _labels(row["lens"] for row in chosen)
    with exporting(study.folder, out, subjects):
        scans: dict[str, list[dict[str, Any]]] = {name: [] for name in subjects.values()}
        for done, row in enumerate(chosen, start=1):
            job, name = results.jobs[row["session"]], subjects[row["subject"]]
            stem = f"beh/sub-{name}_task-{_TASK}_acq-{lenses[row['lens']]}_run-{row['run']}"
            predictions = pd.DataFrame(job.read("predictions")["frames"]).set_index("frame")
            file = _write_run(out / f"sub-{name}" / stem, open_session(job.path), predictions)
            flags = {flag: "yes" if row[flag] else "no" for flag in ("simulated", "pooled")}
            scans[name].append({"filename": f"beh/{file.name}", "lens": row["lens"], **flags})
            progress("Writing sessions", done, len(chosen))
        for name, rows in scans.items():
            _write_table(out / f"sub-{name}" / f"sub-{name}_scans.tsv", pd.DataFrame(rows), _SCANS)
        people = [_participant(study.subject(subject_id), name) for subject_id, name in subjects.items()]
        _write_table(out / "participants.tsv", pd.DataFrame(people), _PARTICIPANTS)
        _write_description(out, study, sum(row["simulated"] for row in chosen), len(chosen))
    return BidsExport(len(subjects), len(chosen), left_out)


def _labels(names: Iterable[str]) -> dict[str, str]:
    """A BIDS label for each name: letters and digits only, and distinct whatever their case."""
    labels: dict[str, str] = {}
    taken: set[str] = set()
    for name in sorted(set(names), key=lambda name: (not (name.isascii() and name.isalnum()), name)):
        label = plain = re.sub(r"[^A-Za-z0-9]", "", unicodedata.normalize("NFKD", name)) or "x"
        number = 1
        while label.lower() in taken:
            number += 1
            label = f"{plain}v{number}"
        labels[name] = label
        taken.add(label.lower())
    return labels


def _participant(subject: Subject, label: str) -> dict[str, Any]:
    return {
        "participant_id": f"sub-{label}",
        "age": None if subject.age is None else min(int(subject.age), _OLDEST_AGE),
        "sex": _SEXES.get((subject.sex or "").strip().lower()),
        "role": subject.role,
        "correction": subject.correction or None,
    }


def _write_run(stem: Path, session: Session, predictions: pd.DataFrame) -> Path:
    stem.parent.mkdir(parents=True, exist_ok=True)
    frames = session.table.join(predictions, how="inner")
    rate_hz, ticks = _regular_ticks(frames, session.rig.camera.frame_rate_hz)
    samples = (
        frames.reindex(columns=[source for source, _ in _SAMPLES.values()]).astype(float).set_axis(ticks)
    )
    path = Path(f"{stem}_recording-eye1_physio.tsv.gz")
    # With no name or time in the gzip header, as the validator asks.
    with path.open("wb") as file, gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
        lines = samples.to_csv(
            sep="\t", na_rep="n/a", header=False, index=False, float_format="%.6f"
        ).splitlines()
        by_tick, empty = dict(zip(ticks, lines, strict=True)), "\t".join(["n/a"] * len(_SAMPLES))
        for tick in range(ticks[-1] + 1):
            packed.write(f"{tick / rate_hz:.6f}\t{by_tick.get(tick, empty)}\n".encode())
    sidecar = {
        "TaskName": _TASK,
        "SamplingFrequency": rate_hz,
        "StartTime": 0,
        "Columns": ["timestamp", *_SAMPLES],
        "PhysioType": "eyetrack",
        "RecordedEye": session.eye,
        "SampleCoordinateSystem": "eye-in-head",
        "SoftwareVersions": f"benchlab {__version__}",
        "PupilFitMethod": "ellipse",
        "timestamp": _column("Time since the session started", "s"),
        **{name: description for name, (_, description) in _SAMPLES.items()},
    }
    _write_json(Path(f"{stem}_recording-eye1_physio.json"), sidecar)

    by_target = frames.groupby(["fixation", "target_onset_s"], sort=False)
    events = by_target.agg(
        end_s=("time_s", "max"), **{name: (source, "first") for name, (source, _) in _EVENTS.items()}
    )
    events = events.reset_index().rename(columns={"target_onset_s": "onset"})
    events["duration"] = events["end_s"] - events["onset"]
    described = {name: description for name, (_, description) in _EVENTS.items()}
    _write_table(
        Path(f"{stem}_events.tsv"), events[["onset", "duration", *_EVENTS]], {"TaskName": _TASK} | described
    )
    return path


def _regular_ticks(frames: pd.DataFrame, nominal_hz: float) -> tuple[float, list[int]]:
    """A rate no lower than the camera's real one, and a different tick of it for each frame."""
    spans = frames.groupby("fixation")["time_s"].agg(["min", "max", "size"])
    interval_s = ((spans["max"] - spans["min"]) / (spans["size"] - 1)).median()
    rate_hz = max(nominal_hz, round(1 / interval_s, 3) if interval_s > 1e-4 else 0.0)
    order = np.arange(len(frames))
    nearest = np.rint(frames["time_s"].to_numpy() * rate_hz).clip(0).astype(int)
    return rate_hz, (np.maximum.accumulate(nearest - order) + order).tolist()


def _write_description(out: Path, study: Study, simulated: int, sessions: int) -> None:
    remark = f"{simulated} of its {sessions} runs are simulated." if simulated else ""
    (out / "README").write_text(_README.format(version=__version__, simulated=remark), encoding="utf-8")
    description = {
        "Name": study.folder.resolve().name + " (simulated)" * (simulated == sessions),
        "BIDSVersion": "1.11.1",
        "DatasetType": "raw",
        "GeneratedBy": [{"Name": "benchlab", "Version": __version__}],
    }
    _write_json(out / "dataset_description.json", description)


def _write_table(path: Path, table: pd.DataFrame, sidecar: dict[str, Any]) -> None:
    cells = table.map(lambda cell: as_cell(" ".join(cell.split())) or None if isinstance(cell, str) else cell)
    cells.to_csv(path, sep="\t", na_rep="n/a", index=False, float_format="%.10g", lineterminator="\n")
    _write_json(path.with_suffix(".json"), sidecar)


def _write_json(path: Path, content: dict[str, Any]) -> None:
    path.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
