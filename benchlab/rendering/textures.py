"""Each face's own pattern of skin and iris, as factors near 1 on the albedo."""

from functools import lru_cache

import cv2
import numpy as np

from benchlab.rendering.face import Face
from benchlab.rendering.skin import Field

SKIN_TEXELS, SKIN_TEXEL_MM = 512, 0.125  # centred on the eye, and repeated beyond
IRIS_RINGS, IRIS_SPOKES = 32, 256
_NORMAL_SKIN_CONTRAST = 0.035


@lru_cache(maxsize=4)
def skin_texture(face: Face) -> Field:
    """Mottling, pores, a few spots, and fine lines that curve round the eye."""
    rng = np.random.default_rng([face.texture_seed, 1])
    size = (SKIN_TEXELS, SKIN_TEXELS)
    pattern = 0.55 * _noise(rng, (14, 14), size) + 0.45 * _noise(rng, (48, 48), size)
    pattern += rng.uniform(0.25, 0.6) * _noise(rng, (190, 190), size)

    position_mm = (np.arange(SKIN_TEXELS, dtype=np.float32) - SKIN_TEXELS / 2) * SKIN_TEXEL_MM
    x_mm, y_mm = position_mm[None, :], position_mm[:, None]
    rows = (y_mm + np.tanh(y_mm / 4) * (4.5 - 9 * np.exp(-np.square(x_mm / 17)))) / SKIN_TEXEL_MM
    columns = np.broadcast_to(x_mm / SKIN_TEXEL_MM, size)
    lines = _noise(rng, (150, 14), size)
    lines = cv2.remap(lines, columns + 256, rows + 256, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    pattern -= rng.uniform(0.5, 1.5) * np.maximum(lines - 0.4, 0) * np.exp(-np.square(y_mm / 15))

    spots = np.zeros(size, np.float32)
    for column, row in rng.integers(SKIN_TEXELS, size=(rng.integers(0, 25), 2)).tolist():
        cv2.circle(spots, (column, row), int(rng.integers(1, 5)), (rng.uniform(1, 3),), -1)
    pattern -= cv2.blur(spots, (5, 5))
    return 1 + _NORMAL_SKIN_CONTRAST * (1 - 2 / 3 * face.hardness) * pattern


@lru_cache(maxsize=4)
def iris_texture(face: Face) -> Field:
    """(rings from the pupil's edge to the limbus, spokes): fibres, crypts and a collarette."""
    rng = np.random.default_rng([face.texture_seed, 2])
    size = (IRIS_RINGS, IRIS_SPOKES)
    outward = np.linspace(0, 1, IRIS_RINGS, dtype=np.float32)[:, None]
    pattern = 0.7 * _noise(rng, (4, 90), size) * (1.2 - outward) + 0.5 * _noise(rng, (7, 24), size)
    collarette = outward - rng.uniform(0.2, 0.4) - 0.04 * _noise(rng, (1, 20), size)
    pattern += rng.uniform(-1, 2) * np.exp(-np.square(collarette / 0.12))
    pattern += rng.uniform(-2, 1.5) * (0.5 - outward)
    return np.maximum(1 + face.eyeball.iris_contrast * pattern, 0.2)


def _noise(rng: np.random.Generator, cells: tuple[int, int], size: tuple[int, int]) -> Field:
    coarse = rng.standard_normal(cells, np.float32)
    return np.asarray(cv2.resize(coarse, size[::-1], interpolation=cv2.INTER_CUBIC), np.float32)
