"""From a camera's pictures of a point source to point spread functions."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from scipy.ndimage import uniform_filter
from scipy.stats import median_abs_deviation
from torch import Tensor

from benchlab.optics.sampling import centred, spreading

_NEARLY_FULL = 0.95  # sensors are not linear up to their last level
_LEAST_SIGNAL_TO_NOISE = 30.0


class SpotError(ValueError):
    """The pictures cannot give a point spread function. The message says why, and the mend."""


@dataclass(frozen=True)
class Exposure:
    """The mean and the greatest of a few frames (H, W), in shares of full scale."""

    exposure_ms: float
    mean: np.ndarray
    peak: np.ndarray


def merge(lit: Sequence[Exposure], dark: Sequence[Exposure]) -> np.ndarray:
    """The source's light per millisecond, from all the exposures that do not fill each pixel."""
    light, weights = np.zeros((2, *lit[0].mean.shape), np.float32)
    for bright, black in zip(lit, dark, strict=True):
        weight = (bright.peak < _NEARLY_FULL) * np.float32(bright.exposure_ms**2)  # as for read noise
        light += weight * (bright.mean - black.mean) / bright.exposure_ms
        weights += weight
    stuck = np.all([black.peak >= _NEARLY_FULL for black in dark], axis=0)
    if np.any((weights == 0) & ~stuck):
        raise SpotError("the source fills pixels even at the shortest exposure. Dim it.")
    return light / np.where(weights > 0, weights, 1)


def cut_spot(image: np.ndarray, like: Tensor) -> Tensor:
    """The brightest spot of an image, with the grid, the centroid and the sum of the PSF `like` (n, n).

    Where the spot lies tells how the source was placed, and nothing of the blur.
    """
    side = len(like)
    window = find_spot(image, side)[0]
    down, across = (
        spreading(centred(side) + shift, side, 1.0) for shift in _centroid(like) - _centroid(window)
    )
    psf = down @ window @ across.T
    return psf * (like.sum() / psf.sum())


def spot_travel_px(before: tuple[Tensor, np.ndarray], after: tuple[Tensor, np.ndarray]) -> float:
    """How far apart two spots from `find_spot` lie. Matching them is far less noisy than their centroids."""
    first, second = ((window / window.max()).numpy() for window, _ in (before, after))
    try:
        warp = cv2.findTransformECC(first, second, np.eye(2, 3, dtype=np.float32), cv2.MOTION_TRANSLATION)[1]
    except cv2.error:
        raise SpotError("the spot changed its shape as X moved. Cover any other source of light.") from None
    return float(np.linalg.norm(after[1] - before[1] + warp[::-1, 2]))


def fit_perspective(z_mm: Sequence[float], gains: Sequence[float]) -> tuple[float, float]:
    """The distances in mm from the lens to the sensor, and to the source where Z is 0.

    `gains` say how far the spot moved on the sensor for each millimetre of X, at each Z. Such a gain is the
    one distance over the other, so its reciprocal is a straight line in Z.
    """
    slope, at_zero = np.polyfit(z_mm, 1 / np.maximum(gains, 1e-9), 1)
    return (float(1 / slope), float(at_zero / slope)) if slope > 0 else (np.inf, np.inf)


def find_spot(image: np.ndarray, side: int) -> tuple[Tensor, np.ndarray]:
    """A square round the brightest spot of an image, and the row and column of that square's corner."""
    centre = np.array(np.unravel_index(uniform_filter(image, side // 2).argmax(), image.shape), float)
    noise = median_abs_deviation(image[::4, ::4], axis=None, scale="normal") * side
    for _ in range(3):
        start = np.rint(centre - (side - 1) / 2).astype(int)
        top, left = np.maximum(start, 0)
        window = torch.from_numpy(image[top : top + side, left : left + side].copy())
        if not window.sum() > _LEAST_SIGNAL_TO_NOISE * noise:
            raise SpotError(
                "no source shows above the noise. Uncover it, aim it at the lens, or brighten it."
            )
        if start.min() < 0 or window.shape != (side, side):
            raise SpotError("the source's image is at the edge of the frame. Move it to the middle.")
        centre = start + (side - 1) / 2 + _centroid(window).numpy()
    return window, start


def _centroid(image: Tensor) -> Tensor:
    """Down and across from the middle, in samples."""
    return torch.stack([image.sum(1), image.sum(0)]).double() @ centred(len(image)) / image.sum()
