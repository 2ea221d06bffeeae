"""The spherical eye fitted to one subject, and the small regressor from it to their visual axis."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchlab.errors import InputError
from benchlab.measures import Ellipse, angle_between_deg
from benchlab.tracking.geometry import UNSOLVED, Numbers, SphericalEye, Vector

MIN_TARGET_SHARE = 0.6
_MAX_SCATTER_DEG = 3.0
_MIN_SCATTER_DEG = 0.15
_OUTLIER_SCATTERS = 4.5
_GAINS = (0.6, 1.6)
_MIN_SPREAD_DEG = 2.0
_RADIUS_SD, _USUAL_SCATTER_DEG = 0.05, 0.5  # the first is between people, as a share
# How far each term plausibly departs from the spherical eye, for azimuth and then for elevation. With these
# priors a few targets give an offset alone, and many give a full quadratic.
#                      1    az     el     az²   az·el el²     pupil mm
_PRIORS = np.array([[100, 0.010, 0.008, 4e-4, 6e-4, 4e-4, 0.15],
                    [100, 0.012, 0.012, 4e-4, 4e-4, 1.2e-3, 0.10]])  # fmt: skip
# A rolled camera or a misplaced display departs further, so the data choose how far to loosen them.
_LOOSENINGS = np.array([1, 2, 4, 8])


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
    """Corrects the solver for this eye's kappa and cornea, and its pupil's shift with size."""

    centre: tuple[float, ...]
    weights: Vector  # (2, terms)

    def __call__(self, solved: Sequence[Numbers]) -> Vector:
        """Gaze (2, ...) from the solver's azimuth, elevation and pupil size."""
        gaze_deg: Vector = self.weights.dot(_terms(solved, self.centre))
        return gaze_deg


class GazeSolver:
    """From a pupil and a slip to gaze, for the subject who gave these calibration frames.

    Raises `CalibrationError` if too few frames show an eye on its target.

    Parameters
    ----------
    pupils, slips_mm, targets_deg
        One for each frame. The pupil is None, or the slip NaN, where it was not found.

    Attributes
    ----------
    used
        Which frames were tracked and looked at their target.
    """

    def __init__(
        self, eye: SphericalEye, pupils: Sequence[Ellipse | None], slips_mm: Vector, targets_deg: Vector
    ) -> None:
        def solve_all(eye: SphericalEye) -> Vector:
            frames = zip(pupils, slips_mm, strict=True)
            return np.array([eye.solve(pupil, slip_mm) if pupil else UNSOLVED for pupil, slip_mm in frames])

        # The eye's turn depends on its radius but the camera's slip does not, so no gain can stand in for it.
        solved = solve_all(eye)
        used = _fit_gaze_map(solved, targets_deg)[1]
        self.eye = eye.enlarged(_gain(solved[used, :2], targets_deg[used]))
        solved = solve_all(self.eye)
        self._map, self.used = _fit_gaze_map(solved, targets_deg)
        self.quality = CalibrationQuality(
            error_deg=float(angle_between_deg(self._map(list(solved.T)).T, targets_deg)[self.used].mean()),
            valid_share=float(np.isfinite(solved[:, 0]).mean()),
            used_share=float(self.used.mean()),
            targets=_count_targets(targets_deg),
            targets_used=_count_targets(targets_deg[self.used]),
        )

    def __call__(self, pupil: Ellipse, slip_mm: Vector) -> Vector:
        """Azimuth and elevation in degrees. They are NaN if the pupil does not lie on the eye."""
        return self._map(self.eye.solve(pupil, slip_mm))


def _fit_gaze_map(solved: Vector, targets_deg: Vector) -> tuple[GazeMap, NDArray[np.bool_]]:
    """Fit the solver's output (N, 3; NaN for a blink) to targets (N, 2), and say which frames were used."""
    seen = np.isfinite(solved.sum(axis=1))
    require_targets(seen, targets_deg, "The eye was found", "Check that it is open, lit and in view")
    solved, targets = solved[seen], targets_deg[seen]
    _check_gains(solved, targets)
    centre = tuple(np.median(solved, axis=0).tolist())
    terms, wanted = _terms(list(solved.T), centre).T, targets - solved[:, :2]
    share = _target_shares(targets)
    miss = np.linalg.norm(wanted - np.median(wanted, axis=0), axis=1)
    for _ in range(6):
        scatter = max(float(np.median(miss)), _MIN_SCATTER_DEG)
        trust = np.maximum(1 - (miss / (_OUTLIER_SCATTERS * scatter)) ** 4, 0) ** 2
        weights = _regress(terms, wanted, trust * share / scatter**2)
        miss = np.linalg.norm(wanted - terms @ weights, axis=1)
    used = seen.copy()
    used[seen] = (trust > 0) & (miss < 2 * _MAX_SCATTER_DEG) & (scatter < _MAX_SCATTER_DEG)
    require_targets(used, targets_deg, "The subject looked", "Ask them to follow the dot with a still head")
    weights[:3] += [centre[:2], (1, 0), (0, 1)]  # from the correction to the gaze itself
    return GazeMap(centre, weights.T.copy()), used


def _regress(terms: Vector, wanted: Vector, precision: Vector) -> Vector:
    """Bayesian regression (terms, 2), averaged over the loosenings of its priors by their evidence."""
    priors = _PRIORS * _LOOSENINGS[:, None, None]
    weighted = terms.T * precision
    normal = weighted @ terms + np.eye(len(weighted)) * priors[..., None] ** -2.0
    pull = (weighted @ wanted).T
    weights = np.linalg.solve(normal, pull[..., None])[..., 0]
    evidence = (((weights * pull).sum(-1) - np.linalg.slogdet(normal)[1]) / 2 - np.log(priors).sum(-1)).sum(1)
    belief = np.exp(evidence - evidence.max()) / _LOOSENINGS
    return np.average(weights, axis=0, weights=belief).T


def _gain(solved_deg: Vector, targets_deg: Vector) -> float:
    """How many times too far the solver turns the eye. It is 1 where the targets are too close to tell."""
    turned, asked = solved_deg - solved_deg.mean(axis=0), targets_deg - targets_deg.mean(axis=0)
    weighted, prior = asked * _target_shares(targets_deg)[:, None], (_USUAL_SCATTER_DEG / _RADIUS_SD) ** 2
    return float(((weighted * turned).sum() + prior) / ((weighted * asked).sum() + prior))


def _target_shares(targets_deg: Vector) -> Vector:
    """Each frame's share of its target. A fixation's frames err alike, so each target counts once."""
    _, target_of, frames = np.unique(targets_deg, axis=0, return_inverse=True, return_counts=True)
    return 1 / frames[target_of.ravel()]


def _count_targets(targets_deg: Vector) -> int:
    return len(np.unique(targets_deg, axis=0))


def require_targets(frames: NDArray[np.bool_], targets_deg: Vector, what: str, mend: str) -> None:
    """Refuse a calibration in which these frames cover too few of the targets."""
    covered, shown = _count_targets(targets_deg[frames]), _count_targets(targets_deg)
    if covered < MIN_TARGET_SHARE * shown:
        raise CalibrationError(
            f"The calibration is unusable. {what} at only {covered} of {shown} targets. "
            f"{mend}, then calibrate again."
        )


def _terms(solved: Sequence[Numbers], centre: Sequence[float]) -> Vector:
    azimuth, elevation, size = solved[0] - centre[0], solved[1] - centre[1], solved[2] - centre[2]
    return np.array([size**0, azimuth, elevation, azimuth**2, azimuth * elevation, elevation**2, size])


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
                f"The calibration is unusable. In {name} the eye turned {gain:.2f} times as far as the "
                "targets. Ask the subject to follow the dot, and check the display's size and distance in "
                "the rig file."
            )
