"""What a session says of itself, and of each frame."""

import platform
import typing
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple

import h5py
import numpy as np
from pydantic import Field

from benchlab import __version__
from benchlab.errors import InputError
from benchlab.study import CameraSettings, LensProfile, Protocol, Rig, State
from benchlab.study.protocol import MAX_FRAMES
from benchlab.study.record import Record
from benchlab.study.subjects import FileName

FORMAT_VERSION = 1
MAX_IMAGE_SIDE_PX = 8192
MAX_SESSION_FRAMES = 2 * MAX_FRAMES  # the largest protocol, with room for what is redone
PHASES = ("calibration", "test", "settling", "discarded")


def check_version(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, from a newer benchlab. This one reads up to version "
            f"{FORMAT_VERSION}: update benchlab to open it."
        )


def timestamp() -> str:
    """The wall clock, for people to read. Nothing is ever ordered by it."""
    return datetime.now().astimezone().isoformat(timespec="seconds")


def _versions() -> dict[str, str]:
    return {
        "benchlab": __version__,
        "python": platform.python_version(),
        "system": platform.system(),
        "numpy": np.__version__,
        "h5py": h5py.__version__,
    }


class SessionHeader(Record):
    """Everything that is fixed when a session starts. Of the roster, only id, eye and role are here."""

    subject: FileName
    eye: Literal["left", "right"]
    role: Literal["participant", "pilot", "phantom"] = "participant"
    lens_profile: LensProfile
    rig: Rig
    protocol: Protocol
    states: tuple[State, ...]
    """The states of this subject's plan."""
    camera_settings: CameraSettings
    """As read back from the camera."""
    devices: dict[str, Any] = Field(default_factory=dict)
    details: dict[str, Any] = Field(default_factory=dict)
    """Further JSON values, such as the seed and the seating."""
    started: str = Field(default_factory=timestamp)
    versions: dict[str, str] = Field(default_factory=_versions)


class FrameTruth(typing.Protocol):
    """What a simulated subject really did."""

    @property
    def gaze_deg(self) -> tuple[float, float]: ...
    @property
    def pupil(self) -> tuple[float, float, float, float, float]: ...
    @property
    def slip_mm(self) -> tuple[float, float, float]: ...


class FrameRow(NamedTuple):
    """What is known of one frame, besides its pixels."""

    time_s: float
    phase: str
    state: str
    stage_mm: tuple[float, float]
    """X and Z as read back, relative to neutral."""
    target_deg: tuple[float, float]
    target_onset_s: float
    fixation: int
    """A running number for each target shown."""
    truth: FrameTruth | None = None
    frame_id: int | None = None
    device_time_ns: int | None = None


class Column(NamedTuple):
    """A dataset with one row for each frame, and its names in `Session.table`."""

    dataset: str
    names: tuple[str, ...]
    kind: type


COLUMNS = (
    Column("frames/time_s", ("time_s",), float),
    Column("frames/phase", ("phase",), str),
    Column("frames/state", ("state",), str),
    Column("frames/stage_mm", ("stage_x_mm", "stage_z_mm"), float),
    Column("frames/target_deg", ("target_az_deg", "target_el_deg"), float),
    Column("frames/target_onset_s", ("target_onset_s",), float),
    Column("frames/fixation", ("fixation",), int),
    Column("frames/frame_id", ("frame_id",), int),
    Column("frames/device_time_ns", ("device_time_ns",), int),
)
TRUTH_COLUMNS = (
    Column("truth/gaze_deg", ("true_az_deg", "true_el_deg"), float),
    Column("truth/pupil", ("true_cx", "true_cy", "true_major", "true_minor", "true_angle_deg"), float),
    Column("truth/slip_mm", ("true_slip_x_mm", "true_slip_y_mm", "true_slip_z_mm"), float),
)


def flatten(row: FrameRow) -> list[Any]:
    """A row as JSON values, in the order of `COLUMNS` and then, if it has any, `TRUTH_COLUMNS`."""
    if row.phase not in PHASES:
        raise ValueError(f"a frame's phase is one of {PHASES}, not {row.phase!r}")
    (x_mm, z_mm), (az_deg, el_deg) = row.stage_mm, row.target_deg
    values: list[Any] = [float(row.time_s), row.phase, str(row.state)]
    values += [*map(float, (x_mm, z_mm, az_deg, el_deg, row.target_onset_s)), int(row.fixation)]
    values += [-1 if count is None else int(count) % 2**63 for count in (row.frame_id, row.device_time_ns)]
    if row.truth is not None:
        values += map(float, (*row.truth.gaze_deg, *row.truth.pupil, *row.truth.slip_mm))
    return values
