"""The small regressor from the solver's eye direction to the subject's visual axis."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from benchlab.errors import InputError
from benchlab.tracking.geometry import Vector

MIN_TARGET_SHARE = 0.6
_MAX_SCATTER_DEG = 3.0
_MIN_SCATTER_DEG = 0.15
_OUTLIER_SCATTERS = 4.5
_GAINS = (0.6, 1.6)
_MIN_SPREAD_DEG = 2.0
# How far each term plausibly departs from the spherical eye, for azimuth and then for elevation. With these
# priors a few targets give an offset alone, and many give a full quadratic.
#                      1    az    el    az²   az·el el²   pupil mm
_PRIORS = np.array([[100, 0.10, 0.03, 5e-4, 1e-3, 5e-4, 0.2],
                    [100, 0.03, 0.10, 1e-3, 5e-4, 1e-3, 0.2]])  # fmt: skip


class CalibrationError(InputError):
    """The frames do not show an eye that followed the targets."""


class CalibrationQuality(NamedTuple):
    """How well a calibration went.

    Attributes
    ----------
    error_deg
        The mean angle between estimate and target, over the frames that were used.
    valid_share
        The share of frames in which the eye was tracked.
    used_share
        The share of frames that were used: tracked, and looking at the target.
    targets, targets_used
        How many different targets were shown, and how many have a frame that was used.
    """

    error_deg: float
    valid_share: float
    used_share: float
    targets: int
    targets_used: int


@dataclass(frozen=True)
class GazeMap:
    """Corrects the solver for this eye's kappa, radius and cornea, and its pupil's shift with size."""

    centre: Vector
    weights: Vector

    def __call__(self, solved: ArrayLike) -> Vector:
        """Gaze (..., 2) from the solver's azimuth, elevation and pupil size (..., 3)."""
        values = np.asarray(solved)
        return values[..., :2] + _terms(values - self.centre) @ self.weights


def fit_gaze_map(solved: Vector, targets_deg: Vector) -> tuple[GazeMap, NDArray[np.bool_]]:
    """Fit the solver's output (N, 3; NaN for a blink) to targets (N, 2), and say which frames were used.

    Frames in which the subject looked elsewhere are left out. Raises `CalibrationError` if too few remain.
    """
    seen = np.isfinite(solved).all(axis=1)
    require_targets(seen, targets_deg, "The eye was found", "Check that it is open, lit and in view")
    solved, targets = solved[seen], targets_deg[seen]
    _check_gains(solved, targets)
    centre = np.median(solved, axis=0)
    terms, wanted = _terms(solved - centre), targets - solved[:, :2]
    _, target_of, frames = np.unique(targets, axis=0, return_inverse=True, return_counts=True)
    share = 1 / frames[target_of.ravel()]  # a fixation's frames err alike, so each target counts once
    miss = np.linalg.norm(wanted - np.median(wanted, axis=0), axis=1)
    for _ in range(10):
        scatter = max(float(np.median(miss)), _MIN_SCATTER_DEG)
        trust = np.maximum(1 - (miss / (_OUTLIER_SCATTERS * scatter)) ** 4, 0) ** 2
        weighted = terms.T * trust * share / scatter**2
        weights = np.column_stack(
            [
                np.linalg.solve(weighted @ terms + np.diag(prior**-2), weighted @ column)
                for prior, column in zip(_PRIORS, wanted.T, strict=True)
            ]
        )
        miss = np.linalg.norm(wanted - terms @ weights, axis=1)
    used = seen.copy()
    used[seen] = (trust > 0) & (miss < 2 * _MAX_SCATTER_DEG) & (scatter < _MAX_SCATTER_DEG)
    require_targets(used, targets_deg, "The subject looked", "Ask them to follow the dot with a still head")
    return GazeMap(centre, weights), used


def count_targets(targets_deg: Vector) -> int:
    return len(np.unique(targets_deg, axis=0))


def require_targets(frames: NDArray[np.bool_], targets_deg: Vector, what: str, mend: str) -> None:
    """Refuse a calibration in which these frames cover too few of the targets."""
    covered, shown = count_targets(targets_deg[frames]), count_targets(targets_deg)
    if covered < MIN_TARGET_SHARE * shown:
        raise CalibrationError(
            f"The calibration is unusable. {what} at only {covered} of {shown} targets. "
            f"{mend}, then calibrate again."
        )


def _terms(offsets: Vector) -> Vector:
    azimuth, elevation, size = offsets.T
    return np.array(
        [azimuth * 0 + 1, azimuth, elevation, azimuth**2, azimuth * elevation, elevation**2, size]
    ).T


def _check_gains(solved: Vector, targets_deg: Vector) -> None:
    """Refuse an eye that turned the wrong way or by the wrong amount, going by the median pair of frames."""
    every = 1 + len(solved) // 200
    for axis, (name, flip) in enumerate((("azimuth", "mirrored_x"), ("elevation", "mirrored_y"))):
        asked, turned = (np.subtract.outer(a[::every, axis], a[::every, axis]) for a in (targets_deg, solved))
        apart = asked > max(_MIN_SPREAD_DEG, asked.max() / 3)
        if not apart.any():
            continue
        gain = float(np.median(turned[apart] / asked[apart]))
        if gain < -_GAINS[0]:
            raise CalibrationError(
                f"The calibration is unusable. In {name} the eye turned away from the targets, so the image "
                f"is probably mirrored. Check camera.{flip} in the rig file."
            )
        if not _GAINS[0] < gain < _GAINS[1]:
            raise CalibrationError(
                f"The calibration is unusable. In {name} the eye turned {gain:.2f} times as far as the targets. "
                "Ask the subject to follow the dot, and check the display's size and distance in the rig file."
            )
