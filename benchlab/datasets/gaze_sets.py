"""Eye images from any source, with one gaze convention and comparable crops.

Angles are (pitch, yaw) in degrees, relative to the camera: up, and toward the image's left. Every crop is a
grey square of `CROP_MM` at the eye. Left eyes are mirrored, with their yaws, so the nose is on the right.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import h5py
import numpy as np
from numpy.typing import NDArray

from benchlab.datasets.eye_pairs import EyePair, list_pairs, pitch_yaw_deg
from benchlab.errors import InputError
from benchlab.measures import camera_axes, fick_to_vector
from benchlab.recording import Session, list_sessions, open_session
from benchlab.study import Study

CROP_MM = 46.0
_IRIS_MM = 11.8
_XGAZE_PX_PER_MM = 960 / 600 / 224  # for each pixel of the patch's side
# From a patch's centre, the middle of the eyes and nose, to the right eye: image right, down, away.
_XGAZE_EYE_MM = np.array([-31.5, -17.0, 4.0])

Angles = tuple[float, float]
_Square = tuple[NDArray[Any], tuple[float, float], float]  # an image from 0 to 255, a centre and a side


@dataclass(frozen=True)
class GazeSample:
    person: str
    gaze_deg: Angles
    head_deg: Angles
    mirrored: bool
    _read: Callable[[], _Square]

    def crop(self, side_px: int) -> NDArray[np.uint8]:
        image, centre_px, source_px = self._read()
        grey = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        square = cv2.getRectSubPix(grey, (max(round(source_px), 1),) * 2, centre_px)
        pixels = cv2.resize(square, (side_px, side_px), interpolation=cv2.INTER_AREA).astype(np.uint8)
        return pixels[:, ::-1] if self.mirrored else pixels


@dataclass(frozen=True)
class GazeSet:
    samples: list[GazeSample]
    simulated: bool
    skipped: list[str]
    """What was wrong with each file that was left out."""


def read_gaze_set(path: Path) -> GazeSet:
    """A study's sessions, ETH-XGaze HDF5 files, or a folder of pairs: UnityEyes, rendered or repainted."""
    if (path / "study.yaml").is_file():
        return _read_study(Study.open(path))
    if files := [path] if path.is_file() else sorted(path.glob("*.h5")):
        return GazeSet([sample for file in files for sample in _read_xgaze(file)], False, [])
    samples, skipped = [], []
    for pair in list_pairs(path):
        try:
            labels = pair.read_labels()
        except InputError as error:
            skipped.append(str(error))
            continue
        left = labels.caruncle_px[:, 0].mean() < labels.margin_px[:, 0].mean()
        samples.append(
            _sample(labels.person, labels.gaze_deg, labels.head_deg, left, partial(_of_pair, pair))
        )
    return GazeSet(samples, True, skipped)


def _sample(person: str, gaze_deg: Any, head_deg: Any, left: bool, read: Callable[[], _Square]) -> GazeSample:
    gaze, head = ((float(pitch), float(-yaw if left else yaw)) for pitch, yaw in (gaze_deg, head_deg))
    return GazeSample(person, gaze, head, bool(left), read)


def _of_pair(pair: EyePair) -> _Square:
    pixels, labels = pair.read()
    # The iris's longest diameter does not shrink as the eye or the head turns.
    iris_px = np.linalg.norm(labels.iris_px[:, None] - labels.iris_px, axis=-1).max()
    x_px, y_px = labels.margin_px.mean(axis=0).tolist()
    return pixels, (x_px, y_px), iris_px * CROP_MM / _IRIS_MM


def _read_xgaze(path: Path) -> Iterator[GazeSample]:
    try:
        with h5py.File(path, "r") as file:
            gaze_deg, head_deg = (np.degrees(file[name][:]) for name in ("face_gaze", "face_head_pose"))
            shape = file["face_patch"].shape
    except (OSError, KeyError) as error:
        raise InputError(f"{path} is not a labelled ETH-XGaze file: {error}") from error
    if len(shape) != 4 or shape[3] != 3 or not gaze_deg.shape == head_deg.shape == (shape[0], 2):
        raise InputError(f"{path}: face_patch must be N×S×S×3, with face_gaze and face_head_pose N×2.")
    for frame, (gaze, head) in enumerate(zip(gaze_deg, head_deg, strict=True)):
        yield _sample(f"xgaze/{path.stem}", gaze, head, False, partial(_of_xgaze, path, frame, head))


def _of_xgaze(path: Path, frame: int, head_deg: NDArray[np.float64]) -> _Square:
    with h5py.File(path, "r") as file:
        grey = cv2.cvtColor(file["face_patch"][frame], cv2.COLOR_BGR2GRAY)
    pitch_rad, yaw_rad = np.radians(head_deg)
    yaw, pitch = (cv2.Rodrigues(np.array(turn))[0] for turn in ([0, yaw_rad, 0], [-pitch_rad, 0, 0]))
    px_per_mm = _XGAZE_PX_PER_MM * len(grey)
    x_px, y_px = ((len(grey) - 1) / 2 + px_per_mm * (yaw @ pitch @ _XGAZE_EYE_MM)[:2]).tolist()
    return grey, (x_px, y_px), CROP_MM * px_per_mm


def _read_study(study: Study) -> GazeSet:
    samples: list[GazeSample] = []
    skipped, simulated = [], set()
    for entry in list_sessions(study.sessions_dir):
        if entry.problem:
            skipped.append(entry.problem)
        elif entry.complete and (session := open_session(entry.path)).role != "phantom":
            samples += _read_session(session)
            simulated.add(session.simulated)
    if len(simulated) > 1:
        raise InputError(f"{study.folder} has both simulated and real sessions, which are never pooled.")
    return GazeSet(samples, True in simulated, skipped)


def _read_session(session: Session) -> Iterator[GazeSample]:
    """Gaze is the truth in a simulated session, where closed eyes are left out, and otherwise the target."""
    table, axes = session.table, camera_axes(session.rig.camera.tilt_deg)
    source = "true" if "true_az_deg" in table else "target"
    table = table[table["phase"].isin(["calibration", "test"]) & table[f"{source}_az_deg"].notna()]
    directions = fick_to_vector(table[[f"{source}_az_deg", f"{source}_el_deg"]].to_numpy()) @ axes.T
    to_image = np.array([-1, 1, -1])  # X is toward the image's left, and Z toward the camera
    head_deg = pitch_yaw_deg(*axes[:, 2] * to_image)
    person = f"session/{session.rig.virtual.seed if session.simulated else ''}/{session.subject}"
    for frame, direction in zip(table.index, directions, strict=True):
        read = partial(_of_session, session, frame)
        yield _sample(person, pitch_yaw_deg(*direction * to_image), head_deg, session.eye == "left", read)


def _of_session(session: Session, frame: int) -> _Square:
    lens = session.lens_profile
    geometry = session.rig.sensor_geometry(lens, session.camera_settings)
    image = session.images[frame].astype(np.float32) * (255 / geometry.full_scale)
    middle_px = (np.array(image.shape[::-1]) - 1) / 2
    signs = np.where([geometry.flip_x, geometry.flip_y], -1, 1)
    x_px, y_px = (middle_px + signs * ((geometry.centre_px or middle_px) - middle_px)).tolist()
    px_per_mm = 1000 * lens.sensor_distance_mm / geometry.pitch_um / session.rig.camera.eye_distance_mm
    return np.ascontiguousarray(image[:: signs[1], :: signs[0]]), (x_px, y_px), CROP_MM * px_per_mm
