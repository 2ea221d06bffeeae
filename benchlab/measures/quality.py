"""Data quality within a fixation, as Niehorster et al. (2026, doi:10.3758/s13428-026-03039-4) define it.

Each function takes gaze (..., n, 2): `n` successive samples of Fick azimuth and elevation in degrees, with
lost samples kept in place as NaN. It returns (...), which is NaN where too few samples remain.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from benchlab.measures.angles import angle_between_deg, fick_to_vector, vector_to_fick

Floats = NDArray[np.float64]
BCEA_SHARE = 0.68


def accuracy_deg(gaze_deg: ArrayLike, target_deg: ArrayLike) -> Floats:
    """The angle from the target (..., 2) to the mean of the samples' unit vectors.

    Noise averages out of this, unlike the mean error per frame: samples at ±1° have an accuracy of 0°.
    """
    return angle_between_deg(vector_to_fick(_mean(fick_to_vector(_whole(gaze_deg)))), target_deg)


def rms_s2s_deg(gaze_deg: ArrayLike) -> Floats:
    """√mean(Δazimuth² + Δelevation²) over successive samples. It never steps across a lost one."""
    return np.sqrt(_mean(np.diff(_whole(gaze_deg), axis=-2) ** 2).sum(axis=-1))


def std_deg(gaze_deg: ArrayLike) -> Floats:
    """√(var azimuth + var elevation), with ddof 0. It needs two samples."""
    offsets, count = _centred(gaze_deg)
    return np.where(count >= 2, np.sqrt(_mean(offsets**2).sum(axis=-1)), np.nan)


def bcea_deg2(gaze_deg: ArrayLike, share: float = BCEA_SHARE) -> Floats:
    """The bivariate contour ellipse's area: 2πk·σaz·σel·√(1 − ρ²), with k = −ln(1 − share) and ddof 1.

    It needs three samples, since any two lie on a line and would give an area of zero.
    """
    offsets, count = _centred(gaze_deg)
    offsets = np.nan_to_num(offsets)
    determinant = np.maximum(np.linalg.det(offsets.mT @ offsets), 0)
    spread = np.sqrt(determinant) / np.where(count >= 3, count - 1, np.nan)
    return -2 * np.pi * np.log(1 - share) * spread


def _whole(gaze_deg: ArrayLike) -> Floats:
    """The samples, with both angles NaN wherever one is."""
    samples = np.asarray(gaze_deg, dtype=np.float64)
    return np.where(np.isnan(samples).any(axis=-1, keepdims=True), np.nan, samples)


def _mean(values: Floats) -> Floats:
    """The mean over samples. Unlike `np.nanmean`, it does not warn when all are lost."""
    count = np.isfinite(values).sum(axis=-2)
    return np.nansum(values, axis=-2) / np.where(count > 0, count, np.nan)


def _centred(gaze_deg: ArrayLike) -> tuple[Floats, NDArray[np.int_]]:
    samples = _whole(gaze_deg)
    return samples - _mean(samples)[..., None, :], np.isfinite(samples[..., 0]).sum(axis=-1)
