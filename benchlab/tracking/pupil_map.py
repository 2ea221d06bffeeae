"""From a network's pupil map to an ellipse."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from benchlab.measures import Ellipse, ellipse_from_moments

_MIN_CELLS = 3
_HAZE = 0.03  # a sigmoid never quite reaches 0 or 1
_RIM_CELLS = 2
_NEIGHBOURS = np.ones((2 * _RIM_CELLS + 1,) * 2, np.uint8)


def ellipse_from_map(shares: NDArray[np.float32], cell_px: float = 2) -> tuple[Ellipse | None, float]:
    """The ellipse of the strongest blob in a map of how much of each cell lies inside the pupil.

    Parameters
    ----------
    shares
        (h, w), from 0 to 1.
    cell_px
        The side of a cell in the image's pixels.

    Returns
    -------
    ellipse
        In the image's pixels, or None where there is no blob.
    crispness
        From 0 to 1: the blob's area over that of the ellipse with its moments, times its share of all
        blobs. A lone, sharp ellipse gives nearly 1; a haze, a crescent or a rival blob gives less.
    """
    inside = (shares > 0.5).view(np.uint8)
    outlines = cv2.findContours(inside, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    if not outlines:
        return None, 0.0
    largest = max(outlines, key=cv2.contourArea)
    x, y, width, height = cv2.boundingRect(largest)
    left, top = max(x - _RIM_CELLS, 0), max(y - _RIM_CELLS, 0)
    window = slice(top, y + height + _RIM_CELLS), slice(left, x + width + _RIM_CELLS)
    near = inside[window]
    blob = cv2.drawContours(np.zeros(near.shape, np.uint8), [largest], 0, (1,), -1, offset=(-left, -top))
    cells = cv2.countNonZero(cv2.bitwise_and(blob, near))
    if cells < _MIN_CELLS:
        return None, 0.0
    capped = cv2.threshold(shares[window], 1 - _HAZE, 0, cv2.THRESH_TRUNC)[1]
    clear = cv2.threshold(capped - _HAZE, 0, 0, cv2.THRESH_TOZERO)[1]
    moments = cv2.moments(cv2.copyTo(clear, cv2.dilate(blob, _NEIGHBOURS)))
    mass = moments["m00"]
    sxx, sxy, syy = moments["mu20"] / mass, moments["mu11"] / mass, moments["mu02"] / mass
    # Cells and soft edges add the same variance to both axes but keep the area, which tells how much.
    area_variance = mass / (1 - 2 * _HAZE) / (4 * math.pi)
    blur = (sxx + syy) / 2 - math.hypot((sxx - syy) / 2, sxy, area_variance)
    ellipse = ellipse_from_moments(
        (left + moments["m10"] / mass + 0.5) * cell_px - 0.5,
        (top + moments["m01"] / mass + 0.5) * cell_px - 0.5,
        *(cell_px**2 * variance for variance in (sxx - blur, sxy, syy - blur)),
    )
    return ellipse, area_variance / (area_variance + max(blur - 1 / 12, 0)) * cells / cv2.countNonZero(inside)
