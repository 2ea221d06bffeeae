"""Ellipses in pixels, which count from the centre of the top-left one, x right and y down."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

_IOU_ROWS = 128  # gives the IoU to about 1e-4


class Ellipse(NamedTuple):
    """A centre, full axes, and the major axis's angle from +x toward +y, in [0, 180)."""

    cx: float
    cy: float
    major: float
    minor: float
    angle_deg: float


def ellipse_from_moments(cx: float, cy: float, sxx: float, sxy: float, syy: float) -> Ellipse:
    """The filled ellipse with this centroid and these central second moments (variances and covariance)."""
    mean, spread = (sxx + syy) / 2, math.hypot((sxx - syy) / 2, sxy)
    major, minor = (4 * math.sqrt(max(variance, 0.0)) for variance in (mean + spread, mean - spread))
    angle_deg = (math.degrees(math.atan2(2 * sxy, sxx - syy)) / 2 + 180) % 180
    return Ellipse(float(cx), float(cy), major, minor, angle_deg)


def ellipse_outline(ellipse: ArrayLike, n: int = 64) -> NDArray[np.float64]:
    """`n` points (..., n, 2) round ellipses (..., 5). The last repeats the first, to close a plotted line."""
    cx, cy, major, minor, angle_deg = _columns(ellipse)
    turn_rad, angle_rad = np.linspace(0, 2 * np.pi, n), np.radians(angle_deg)
    along, across = major / 2 * np.cos(turn_rad), minor / 2 * np.sin(turn_rad)
    cosine, sine = np.cos(angle_rad), np.sin(angle_rad)
    return np.stack([cx + along * cosine - across * sine, cy + along * sine + across * cosine], axis=-1)


def ellipse_iou(a: ArrayLike, b: ArrayLike) -> NDArray[np.float64]:
    """Intersection over union (...) of the areas of ellipses (..., 5). NaN where either is NaN.

    The overlap of their horizontal chords is integrated over the rows that both span, so the result does
    not depend on a pixel grid.
    """
    first, second = _Chords(a), _Chords(b)
    top = np.maximum(first.cy - first.half_height, second.cy - second.half_height)
    bottom = np.minimum(first.cy + first.half_height, second.cy + second.half_height)
    half_span = np.maximum(bottom - top, 0) / 2
    # Rows crowd toward both ends, where a chord's length changes fastest.
    step_rad = np.pi / _IOU_ROWS
    turn_rad = (np.arange(_IOU_ROWS) + 0.5) * step_rad
    rows = top + half_span * (1 - np.cos(turn_rad))
    (left_a, right_a), (left_b, right_b) = first.at(rows), second.at(rows)
    overlap = np.maximum(np.minimum(right_a, right_b) - np.maximum(left_a, left_b), 0)
    shared = np.sum(overlap * half_span * np.sin(turn_rad) * step_rad, axis=-1)
    union = (first.area + second.area)[..., 0] - shared
    return np.minimum(shared / np.maximum(union, np.finfo(float).tiny), 1.0)


def _columns(ellipses: ArrayLike) -> NDArray[np.float64]:
    """The five fields, each shaped (..., 1)."""
    return np.moveaxis(np.asarray(ellipses, dtype=np.float64), -1, 0)[..., None]


class _Chords:
    """Ellipses as stacks of horizontal chords."""

    def __init__(self, ellipses: ArrayLike) -> None:
        self.cx, self.cy, major, minor, angle_deg = _columns(ellipses)
        cosine, sine = np.cos(np.radians(angle_deg)), np.sin(np.radians(angle_deg))
        self.area = np.pi * major * minor / 4
        self.half_height = np.maximum(np.hypot(major * sine, minor * cosine) / 2, 1e-12)
        self._shear = (major**2 - minor**2) / 4 * sine * cosine / self.half_height**2

    def at(self, rows: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The left and right ends of the chord in each row."""
        offset = rows - self.cy
        middle = self.cx + self._shear * offset
        widest = self.area / (np.pi * self.half_height)
        half_length = widest * np.sqrt(np.maximum(1 - (offset / self.half_height) ** 2, 0))
        return middle - half_length, middle + half_length
