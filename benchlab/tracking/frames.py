"""From a camera's raw frame to the pixels that a model reads, and back."""

import math

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from benchlab.errors import InputError
from benchlab.measures import Ellipse
from benchlab.study.lens import LensProfile
from benchlab.study.rig import SensorGeometry

Image = NDArray[np.float32]


class Crop:
    """The window of a raw frame that a lens's model reads: its field of view, round the lens's axis."""

    def __init__(self, raw_shape: tuple[int, ...], sensor: SensorGeometry, lens: LensProfile) -> None:
        if len(raw_shape) != 2:
            raise InputError(f"A frame must be one grey image, rows by columns, not of shape {raw_shape}.")
        self.raw_shape = raw_shape
        self._full_scale = np.float32(sensor.full_scale)
        self._shape = np.array(lens.shape_px)
        self._flipped = np.array([sensor.flip_y, sensor.flip_x])
        whole = np.array(raw_shape)
        centre = (whole - 1) / 2 if sensor.centre_px is None else np.array(sensor.centre_px[::-1])
        binning = lens.pitch_um / sensor.pitch_um
        self._size = np.maximum(np.rint(self._shape * binning), 1).astype(int)
        start = np.floor(centre - self._size / 2 + 1).astype(int)
        self._start = np.clip(start, 0, whole - self._size)
        if (self._size > whole).any() or (abs(self._start - start) > math.ceil(binning)).any():
            raise InputError(
                f"Lens '{lens.name}' needs {self._size[1]}×{self._size[0]} pixels of {sensor.pitch_um:g} µm "
                f"round ({centre[1]:g}, {centre[0]:g}), but the frame is {whole[1]}×{whole[0]}. "
                "Check the camera's roi, binning, centre_px and pixel_pitch_um in the rig file."
            )
        self._window = tuple(map(slice, self._start.tolist(), (self._start + self._size).tolist()))
        self._shape_px = lens.shape_px
        self._order = tuple(slice(None, None, -1 if flipped else 1) for flipped in self._flipped)
        self._scale = np.where(self._flipped, -1, 1) * self._size / self._shape
        self._origin = self._start + np.where(self._flipped, self._size, 0) + self._scale / 2 - 0.5

    def apply(self, raw: NDArray[np.generic]) -> Image:
        """The window, binned by area, unflipped, and scaled so that a saturated pixel is 1."""
        window = raw[self._window].astype(np.float32)
        if window.shape != self._shape_px:
            window = cv2.resize(window, self._shape_px[::-1], interpolation=cv2.INTER_AREA)  # type: ignore[assignment]
        return window[self._order] / self._full_scale

    def to_raw(self, ellipse: Ellipse) -> Ellipse:
        """An ellipse in the model's pixels, in the raw frame's."""
        return _mapped(ellipse, self._scale, self._origin)

    def from_raw(self, ellipse: Ellipse) -> Ellipse:
        """An ellipse in the raw frame's pixels, in the model's."""
        return _mapped(ellipse, 1 / self._scale, -self._origin / self._scale)


def crop_and_bin(raw: ArrayLike, sensor: SensorGeometry, lens: LensProfile) -> Image:
    """A raw frame as the lens's model reads it: `lens.shape_px`, from 0 to 1, unflipped."""
    frame = np.asarray(raw)
    return Crop(frame.shape, sensor, lens).apply(frame)


def _mapped(ellipse: Ellipse, scales: NDArray[np.float64], origin: NDArray[np.float64]) -> Ellipse:
    (scale_y, scale_x), (origin_y, origin_x) = scales.tolist(), origin.tolist()
    scale = math.sqrt(abs(scale_x * scale_y))
    return Ellipse(
        origin_x + scale_x * ellipse.cx,
        origin_y + scale_y * ellipse.cy,
        scale * ellipse.major,
        scale * ellipse.minor,
        ellipse.angle_deg if scale_x * scale_y > 0 else (180 - ellipse.angle_deg) % 180,
    )
