"""Folders of `<n>.jpg` or `<n>.png` with `<n>.json`, as UnityEyes writes them and benchlab does too."""

import hashlib
import json
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from benchlab.errors import InputError
from benchlab.study.reading import read_bytes

MAX_SIDE_PX = 4096
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg")


def _numbers(text: Any) -> Any:
    """`"(1.0, 2.0)"` as a list. Under a decimal-comma locale, Unity writes `"(1,0, 2,0)"`."""
    if not isinstance(text, str):
        return text
    parts = re.split(r",\s+" if ", " in text and "." not in text else ",", text.strip().strip("()"))
    return [part.replace(",", ".") for part in parts]


_Vector = Annotated[
    list[Annotated[float, Field(gt=-1e5, lt=1e5)]], BeforeValidator(_numbers), Field(min_length=3)
]
_Points = Annotated[list[_Vector], Field(min_length=3, max_length=1024)]


class Origin(BaseModel):
    """Which of benchlab's own scenes an image shows."""

    format_version: Literal[1] = 1
    seed: int = Field(ge=0)
    frame: int = Field(ge=0)
    subject: int = Field(ge=0)


class _EyeDetails(BaseModel):
    look_vec: _Vector


class _Labels(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    interior_margin_2d: _Points
    caruncle_2d: _Points
    iris_2d: _Points
    eye_details: _EyeDetails
    head_pose: _Vector
    benchlab: Origin | None = None


@dataclass(frozen=True)
class EyeLabels:
    """Points are (n, 2) pixels, x right and y down. Angles are pitch (up) and yaw (to the image's left)."""

    margin_px: NDArray[np.float64]
    caruncle_px: NDArray[np.float64]
    iris_px: NDArray[np.float64]
    gaze_deg: tuple[float, float]
    head_deg: tuple[float, float]
    origin: Origin | None
    person: str
    """The same for an image and its repainted twin, and for all the images of a benchlab subject."""


class EyePair(NamedTuple):
    """An image and its labels. Either may be missing, which reading then says."""

    name: str
    images: tuple[Path, ...]
    labels_path: Path | None

    def read(self) -> tuple[NDArray[np.uint8], EyeLabels]:
        """The pixels, grey (H, W) or RGB (H, W, 3), and the labels."""
        with self._open() as image:
            labels = self._labels(image.size)
            try:
                return np.asarray(image.convert("L" if image.mode == "L" else "RGB")), labels
            except OSError as error:
                raise InputError(f"{self.images[0]}: the image is damaged ({error}).") from error

    def read_labels(self) -> EyeLabels:
        with self._open() as image:
            return self._labels(image.size)

    def _open(self) -> Image.Image:
        if not self.images:
            raise InputError(f"{self.labels_path}: there is no {self.name}.jpg or .png beside it.")
        if len(self.images) > 1:
            raise InputError(f"{self.images[0]}: {self.images[1].name} has the same labels. Keep one.")
        try:
            image = Image.open(self.images[0], formats=("PNG", "JPEG"))
        except (OSError, Image.DecompressionBombError) as error:
            raise InputError(f"{self.images[0]}: this is not a readable PNG or JPEG ({error}).") from error
        if max(image.size) > MAX_SIDE_PX or image.mode.startswith("I"):
            image.close()
            raise InputError(
                f"{self.images[0]}: images must have 8 bits, and at most {MAX_SIDE_PX} px a side."
            )
        return image

    def _labels(self, size_px: tuple[int, int]) -> EyeLabels:
        path = self.labels_path
        if path is None:
            raise InputError(f"{self.images[0]}: there is no {self.name}.json beside it.")
        try:
            labels = _Labels.model_validate(json.loads(read_bytes(path), object_pairs_hook=_without_repeats))
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg']}.") from error
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}: this is not valid JSON ({error}).") from error

        # The file counts from the bottom left corner of the image.
        margin, caruncle, iris = (
            np.array([point[:2] for point in points]) * [1, -1] + [-0.5, size_px[1] - 0.5]
            for points in (labels.interior_margin_2d, labels.caruncle_2d, labels.iris_2d)
        )
        centre = margin.mean(axis=0)
        if (centre < 0).any() or (centre > size_px).any() or np.ptp(iris, axis=0).max() < 2:
            raise InputError(f"{path}: these landmarks mark no eye in a {size_px[0]}×{size_px[1]} image.")
        look = labels.eye_details.look_vec[:3]
        if not 0.98 < math.hypot(*look) < 1.02:
            raise InputError(f"{path}: eye_details.look_vec is not a unit vector.")
        camera_pitch_deg, camera_yaw_deg = labels.head_pose[:2]
        head_deg = (180 - (camera_pitch_deg + 180) % 360, 180 - camera_yaw_deg % 360)
        origin = labels.benchlab
        identity = (origin.seed, origin.subject) if origin else labels.iris_2d
        person = hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
        return EyeLabels(margin, caruncle, iris, pitch_yaw_deg(*look), head_deg, origin, person)


def list_pairs(folder: Path) -> list[EyePair]:
    """Every numbered image or label file in a folder, in the order of the numbers."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.")
    by_name: dict[str, list[Path]] = {}
    for path in sorted(folder.iterdir()):
        if path.stem.isdecimal() and path.suffix.lower() in (*_IMAGE_SUFFIXES, ".json"):
            by_name.setdefault(path.stem, []).append(path)
    if not by_name:
        raise InputError(f"{folder} holds no eye images. They are named <n>.jpg or <n>.png, with <n>.json.")
    return [
        EyePair(
            name,
            tuple(path for path in paths if path.suffix.lower() != ".json"),
            next((path for path in paths if path.suffix.lower() == ".json"), None),
        )
        for name, paths in sorted(by_name.items(), key=lambda item: int(item[0]))
    ]


def pitch_yaw_deg(right: float, up: float, away: float) -> tuple[float, float]:
    """The angles of a direction that is given along the image's right and up, and away from the camera."""
    return math.degrees(math.atan2(up, math.hypot(right, away))), math.degrees(math.atan2(-right, -away))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = dict(pairs)
    if len(values) < len(pairs):
        raise ValueError("a key is given twice")
    return values
