"""A contact sheet of frames with their pupils outlined."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from benchlab.files import replacing
from benchlab.measures import Ellipse, ellipse_outline

MAX_TILES = 400
_TILE_PX, _CAPTION_PX, _GAP_PX = 192, 18, 4
_CAPTION_LETTERS = 24
_FOUND_BGR, _MISSED_BGR = (60, 220, 60), (60, 160, 255)
_SUBPIXEL_BITS = 4


class OverlaySheet:
    """Keeps every frame up to `MAX_TILES`, and from there on an even sample of them."""

    def __init__(self) -> None:
        self._tiles: list[NDArray[np.uint8]] = []
        self._seen, self._every = 0, 1

    def add(self, image: NDArray[Any], pupil: Ellipse | None, caption: str) -> None:
        if self._seen % self._every == 0:
            self._tiles.append(_tile(image, pupil, caption))
        self._seen += 1
        if len(self._tiles) > MAX_TILES:
            self._tiles, self._every = self._tiles[::2], 2 * self._every

    def save(self, path: Path) -> None:
        """Write the sheet in the format of the path's suffix."""
        columns = int(np.ceil(np.sqrt(len(self._tiles))))
        height, width = max(len(tile) for tile in self._tiles) + _GAP_PX, _TILE_PX + _GAP_PX
        sheet = np.zeros((-(-len(self._tiles) // columns) * height, columns * width, 3), np.uint8)
        for index, tile in enumerate(self._tiles):
            top, left = index // columns * height, index % columns * width
            sheet[top : top + len(tile), left : left + tile.shape[1]] = tile
        with replacing(path) as temporary:
            temporary.write_bytes(cv2.imencode(path.suffix, sheet)[1].tobytes())


def _tile(image: NDArray[Any], pupil: Ellipse | None, caption: str) -> NDArray[np.uint8]:
    whole = np.array(image.shape[::-1])
    width, height = np.maximum(whole * _TILE_PX // whole.max(), 1).tolist()
    smoothing = cv2.INTER_AREA if whole.max() > _TILE_PX else cv2.INTER_LINEAR
    small = cv2.resize(np.nan_to_num(image.astype(np.float32)), (width, height), interpolation=smoothing)
    darkest, brightest = np.percentile(small, [0, 99])
    tile = np.zeros((_CAPTION_PX + height, _TILE_PX, 3), np.uint8)
    picture = tile[_CAPTION_PX:]
    picture[:, :width] = 255 * np.clip((small[..., None] - darkest) / (brightest - darkest or 1), 0, 1)
    if pupil:
        outline = (ellipse_outline(pupil) + 0.5) * [width, height] / whole - 0.5
        corners = np.rint(outline * 2**_SUBPIXEL_BITS).astype(np.int32)
        cv2.polylines(picture, [corners], True, _FOUND_BGR, 1, cv2.LINE_AA, _SUBPIXEL_BITS)
    # OpenCV's built-in font has only ASCII.
    text = caption[-_CAPTION_LETTERS:].encode("ascii", "replace").decode()
    colour = (255, 255, 255) if pupil else _MISSED_BGR
    cv2.putText(tile, text, (2, _CAPTION_PX - 5), cv2.FONT_HERSHEY_SIMPLEX, 0.4, colour, 1, cv2.LINE_AA)
    return tile
