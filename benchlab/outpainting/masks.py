"""Which pixels a model may paint, and how its painting is joined to the rest."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from benchlab.datasets.eye_pairs import EyeLabels
from benchlab.errors import InputError

_TOLERANCE = 4  # grey levels, for JPEG noise on a flat colour
_NARROWEST_PX = 7  # grey that reaches the background only through a narrower gap is part of the face
# JPEG rings as far as 15 px from an edge, since it keeps colour in blocks of 16.
_RINGING_TOLERANCE, _RINGING_PX = 20, 12
_FRINGE_PX, _BAND_PX = 3, 7  # the fringe is skin mixed with background
_EYE_MARGIN = 0.06  # of the eye's width


class Region(NamedTuple):
    """Both are (H, W)."""

    kept: NDArray[np.bool_]
    """What the model is shown. It paints the rest."""
    weight: NDArray[np.float32]
    """The share of the painting in the result: 1 in the background, 0 from a band's width inside the rim."""


def find_region(pixels: NDArray[np.uint8], labels: EyeLabels) -> Region:
    """Tell the flat background from the face. The labelled eye is kept whatever its colour."""
    height, width = pixels.shape[:2]
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    colour = np.atleast_1d(np.median(border, axis=0))
    smooth = cv2.medianBlur(pixels, 3)
    flat = cv2.inRange(smooth, colour - _TOLERANCE, colour + _TOLERANCE)
    flat = cv2.morphologyEx(flat, cv2.MORPH_OPEN, np.ones((_NARROWEST_PX,) * 2, np.uint8))

    landmarks = np.rint(np.concatenate([labels.margin_px, labels.caruncle_px, labels.iris_px])).astype(
        np.int32
    )
    outline = cv2.convexHull(landmarks)
    eye = cv2.fillConvexPoly(np.zeros((height, width), np.uint8), outline, (1,))
    cv2.polylines(eye, [outline], True, (1,), 2 * round(_EYE_MARGIN * np.ptp(landmarks, axis=0).max()) + 5)

    # The background is the flat colour that can be reached from the border without crossing the eye.
    framed = np.pad((flat > 0) & (eye == 0), 1, constant_values=True).astype(np.uint8)
    cv2.floodFill(framed, None, (0, 0), (2,))
    background = framed[1:-1, 1:-1] == 2
    if background.mean() < 0.05 or np.median(np.abs(border - colour)) > 1:
        raise InputError("it has no flat background to repaint")
    ringing = cv2.inRange(smooth, colour - _RINGING_TOLERANCE, colour + _RINGING_TOLERANCE) & (eye == 0)
    for _ in range(_RINGING_PX):
        background |= (cv2.dilate(background.view(np.uint8), np.ones((3, 3), np.uint8)) & ringing) > 0
    inside_px = cv2.distanceTransform((~background).view(np.uint8), cv2.DIST_L2, 3)
    from_eye_px = cv2.distanceTransform(1 - eye, cv2.DIST_L2, 3)
    to_rim_px = np.maximum(inside_px - _FRINGE_PX, 0)
    band_px = np.minimum(_BAND_PX, to_rim_px + from_eye_px + 1e-6)  # narrower where the eye is near the rim
    weight = np.where(eye > 0, 0, np.maximum(1 - to_rim_px / band_px, 0)).astype(np.float32)
    weight[background] = 1
    return Region(weight < 1, weight)


def paste(original: NDArray[np.uint8], painted: NDArray[np.uint8], region: Region) -> NDArray[Any]:
    """Join a painting of any size to the original, whose pixels stay exactly as they are at weight 0."""
    if original.ndim == 2:
        painted = np.asarray(cv2.cvtColor(painted, cv2.COLOR_RGB2GRAY), np.uint8)
    resized = cv2.resize(painted, original.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    blended = cv2.blendLinear(resized, original, region.weight, 1 - region.weight)
    cv2.copyTo(original, (region.weight == 0).view(np.uint8), blended)
    return blended
