"""Detecting a failed repaint: a visible frame round the region that was kept."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

SEAM_LIMIT = 1.0
"""A repaint whose `seam_score` is above this has a frame."""

_STATIONS = 240  # along an outline
_STRETCH = 12  # stations over which an edge must keep its sign
_OFFSETS_PX = np.arange(-12, 41, dtype=np.float32)
_FRAME_SHARE = 0.5  # of an outline, that an edge must follow
_FAINTEST_EDGE = 1.4  # grey levels a pixel
_ABOVE_TEXTURE = 2.0


def seam_score(pixels: NDArray[np.uint8], kept: NDArray[np.bool_]) -> float:
    """How plainly an edge or a line runs beside the kept region's outline, or beside the box round it.

    A face has edges too, but none that follows one of these outlines for half of its length.
    """
    grey = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (5, 5), 1.0)
    contours, _ = cv2.findContours(kept.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    outline = max(contours, key=len)[:, 0].astype(np.float32)
    (left, top), (right, bottom) = outline.min(axis=0), outline.max(axis=0)
    box = np.array([[left, top], [left, bottom], [right, bottom], [right, top]])
    return max(_edge_beside(smooth, corners) for corners in (outline, box))


def _edge_beside(image: NDArray[Any], corners: NDArray[np.float32]) -> float:
    closed = np.vstack([corners, corners[:1]])
    way_px = np.r_[0, np.cumsum(np.linalg.norm(np.diff(closed, axis=0), axis=1))]
    stations_px = np.linspace(0, way_px[-1], _STATIONS, endpoint=False)
    points = np.stack([np.interp(stations_px, way_px, axis) for axis in closed.T], axis=-1)
    along = np.roll(points, -2, axis=0) - np.roll(points, 2, axis=0)
    outward = along[:, ::-1] * [-1, 1] / (np.linalg.norm(along, axis=1, keepdims=True) + 1e-6)
    probes = (points[:, None] + outward[:, None] * _OFFSETS_PX[:, None]).astype(np.float32)
    profiles = cv2.remap(image, probes[..., 0], probes[..., 1], cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)

    slopes = cv2.blur(np.diff(profiles, axis=1), (1, _STRETCH))
    # A shaded cheek slopes too, but evenly: a seam is steeper than what lies to either side of it.
    steps = np.abs(slopes - cv2.blur(slopes, (31, 1)))
    strengths = np.quantile(cv2.dilate(steps, np.ones((1, 3), np.uint8)), 1 - _FRAME_SHARE, axis=0)
    return float(strengths.max() / max(_FAINTEST_EDGE, _ABOVE_TEXTURE * np.median(strengths)))
