"""Directions in the head's frame: x to the subject's right, y up, z straight ahead."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def fick_to_vector(angles_deg: ArrayLike) -> NDArray[np.float64]:
    """Unit vectors (..., 3) of Fick angles (..., 2): azimuth to the right, then elevation upward."""
    angles_rad = np.radians(np.asarray(angles_deg, dtype=np.float64))
    azimuth, elevation = angles_rad[..., 0], angles_rad[..., 1]
    level = np.cos(elevation)
    return np.stack([level * np.sin(azimuth), np.sin(elevation), level * np.cos(azimuth)], axis=-1)


def vector_to_fick(vectors: ArrayLike) -> NDArray[np.float64]:
    """Fick azimuth and elevation (..., 2), in degrees, of vectors (..., 3) of any length."""
    xyz = np.asarray(vectors, dtype=np.float64)
    x, y, z = xyz[..., 0], xyz[..., 1], xyz[..., 2]
    return np.degrees(np.stack([np.arctan2(x, z), np.arctan2(y, np.hypot(x, z))], axis=-1))


def angle_between_deg(a_deg: ArrayLike, b_deg: ArrayLike) -> NDArray[np.float64]:
    """The angle (...) between directions given as Fick angles (..., 2).

    It is atan2(|a × b|, a · b), which stays exact for small angles, where an arccosine does not.
    """
    a, b = fick_to_vector(a_deg), fick_to_vector(b_deg)
    return np.degrees(np.arctan2(np.linalg.norm(np.cross(a, b), axis=-1), np.sum(a * b, axis=-1)))


def camera_axes(tilt_deg: float) -> NDArray[np.float64]:
    """The slip axes X, Y and Z, as rows in the head's frame.

    The camera looks up at the eye from `tilt_deg` below the line of sight. X points to the subject's
    right, Z along the camera's axis away from the eye, and Y upward at right angles to both.
    """
    sine, cosine = np.sin(np.radians(tilt_deg)), np.cos(np.radians(tilt_deg))
    return np.array([[1.0, 0.0, 0.0], [0.0, cosine, sine], [0.0, -sine, cosine]])
