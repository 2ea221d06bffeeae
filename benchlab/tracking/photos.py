"""Finding the pupil in an eye photograph from any camera."""

from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from benchlab.measures import Ellipse
from benchlab.study.lens import MODELS_DIR
from benchlab.tracking.model import load_graph, open_runtime
from benchlab.tracking.pupil_map import ellipse_from_map

PHOTO_MODEL = MODELS_DIR / "photos.onnx"
SIDE_PX = 128
PASSES = 4
"""How often the network runs for one image: on the whole and on a close-up, each also mirrored."""
CLOSE_UP_PUPILS = 4.0
_SMALLEST_SIDE_PX = 16


class Window(NamedTuple):
    """A square of an image, which the network sees at `SIDE_PX` by `SIDE_PX`."""

    cx: float
    cy: float
    side_px: float

    @classmethod
    def whole(cls, image: NDArray[Any]) -> "Window":
        height, width = image.shape
        return cls((width - 1) / 2, (height - 1) / 2, max(height, width))

    def cut(self, image: NDArray[np.float32]) -> NDArray[np.float32]:
        """The window's pixels from 0 to 1, stretched so that neither black level nor glints set the range."""
        side = max(round(self.side_px), 1)
        square = cv2.getRectSubPix(image, (side, side), (self.cx, self.cy))
        smoothing = cv2.INTER_AREA if side > SIDE_PX else cv2.INTER_LINEAR
        pixels = cv2.resize(square, (SIDE_PX, SIDE_PX), interpolation=smoothing)
        ranked = np.sort(cv2.resize(pixels, (SIDE_PX // 4,) * 2, interpolation=cv2.INTER_AREA), axis=None)
        dark, light = float(ranked[0]), float(ranked[len(ranked) * 9 // 10])
        return np.clip((pixels - dark) * (0.6 / max(light - dark, 1e-12)) + 0.08, 0, 1, dtype=np.float32)

    def to_image(self, ellipse: Ellipse) -> Ellipse:
        return _rescaled(ellipse, ((SIDE_PX - 1) / 2,) * 2, (self.cx, self.cy), self._scale)

    def from_image(self, ellipse: Ellipse) -> Ellipse:
        return _rescaled(ellipse, (self.cx, self.cy), ((SIDE_PX - 1) / 2,) * 2, 1 / self._scale)

    @property
    def _scale(self) -> float:
        return max(round(self.side_px), 1) / SIDE_PX


class PupilFinder:
    """Finds a dark pupil in a picture of one eye, of any size and brightness."""

    def __init__(self, model_path: Path = PHOTO_MODEL) -> None:
        self._runtime = open_runtime(load_graph(model_path), model_path)

    def find(self, image: NDArray[Any]) -> tuple[Ellipse | None, float]:
        """The whole pupil in a grey (H, W) image, hidden parts included, and a confidence from 0 to 1.

        There is no ellipse where the confidence is under a half: the eye is closed, or there is none.
        """
        if min(image.shape) < _SMALLEST_SIDE_PX or not np.isfinite(image).all() or image.min() == image.max():
            return None, 0.0
        image = image.astype(np.float32)
        whole = Window.whole(image)
        rough, shows_in_whole = self._look(image, whole)
        if rough is None:
            return None, 0.0
        close_up = Window(rough.cx, rough.cy, min(CLOSE_UP_PUPILS * rough.major, 1.2 * whole.side_px))
        pupil, shows_close_up = self._look(image, close_up)
        confidence = shows_in_whole * shows_close_up  # a close-up of any dark spot looks like a pupil
        return ((pupil or rough) if confidence >= 0.5 else None), confidence

    def _look(self, image: NDArray[np.float32], window: Window) -> tuple[Ellipse | None, float]:
        pixels = window.cut(image)[None, None]
        shares, visible = self._runtime.run(["pupil", "visible"], {"image": pixels})
        mirrored, mirrored_visible = self._runtime.run(
            ["pupil", "visible"], {"image": pixels[..., ::-1].copy()}
        )
        ellipse, _ = ellipse_from_map((shares + mirrored[..., ::-1])[0, 0] / 2)
        return ellipse and window.to_image(ellipse), (visible + mirrored_visible).item() / 2


def _rescaled(ellipse: Ellipse, old: tuple[float, ...], new: tuple[float, ...], scale: float) -> Ellipse:
    cx, cy, major, minor, angle_deg = map(float, ellipse)
    return Ellipse(
        new[0] + (cx - old[0]) * scale,
        new[1] + (cy - old[1]) * scale,
        major * scale,
        minor * scale,
        angle_deg,
    )
