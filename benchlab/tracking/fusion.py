"""One slip and tilt from three measures, which err in different ways.

The skin is precise from one moment to the next, but creeps over the bone for seconds on end. The iris is
rigid, so it cannot creep, but it is noisy. The network lies between. A Kalman filter follows how far each
has strayed. It assumes nothing of the slip itself, so a sudden slip passes with no lag.

The iris tells which way the eye faces the camera, and the others which way it faces in the head. So a tilt
of the camera parts them just as creep does, and only the skin's perspective tells the two apart. Stages never
tilt and glasses do, so there is a filter for each kind of mount, weighed by how well it foresaw the measures.

The filter's clock is the fixation, not the frame: within one, the measures repeat their errors.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchlab.tracking.compiled import kernel, sweep
from benchlab.tracking.cues import Cues
from benchlab.tracking.geometry import Vector

# What the filter follows: the spread of each in or about X, Y and Z, the share of it that outlasts a
# fixation, and the slip in mm that makes it new.
_DEG = math.pi / 180
_FOLLOWED = np.array([
    (0.015,      0.02,       0.04,       0.0,  1.0),   # the skin's noise, in mm
    (0.09,       0.09,       0.16,       0.96, 30.0),  # the skin's creep
    (0.07,       0.08,       0.14,       0.93, 10.0),  # the network's bias
    (0.015,      0.015,      0.06,       0.95, 6.0),   # the iris's bias
    (0.5 * _DEG, 0.5 * _DEG, 0.3 * _DEG, 0.96, 10.0),  # the bias of the skin's tilt, in radians
    (1.2 * _DEG, 1.2 * _DEG, 1.2 * _DEG, 0.995, 1.0),  # the tilt
])  # fmt: skip
_SKIN_NOISE, _CREEP, _NETWORK_BIAS, _IRIS_BIAS, _TILT_BIAS, _TILT, _SIZE = range(0, 19, 3)
_STILL_MM = 0.2  # a smaller slip may be noise, and leaves the tilt as it was
# How `Cues.differences` depend on what is followed, apart from the tilt's share of the slips.
_DESIGN = np.kron([(-1, -1, 1, 0, 0, 0), (0, 0, 0, 0, 1, 1), (-1, -1, 0, 1, 0, 0)], np.eye(3))
_IRIS, _MEASURES = 6, 9

_MOUNT_TILTS = (0.02, 1.0)  # a stage's and a pair of glasses', as shares of the tilt above
_MOUNT_COSTS, _MOST_COST = (
    (0.0, 2.0),
    10.0,
)  # minus log odds: at first, and at most, so that either can return

_USUAL_NOISE = np.array([0.06, 0.06, 0.13, 0.3 * _DEG, 0.3 * _DEG, 0.1 * _DEG])  # the network's, the tilt's
_PRIOR_FIXATIONS = 4  # how many fixations' worth of belief the usual noises get
_NETWORK_CAUTION = 1.6  # its noise is partly the skin's, and larger away from neutral
_WILDEST = 25  # in variances: one wild calibration frame counts for no more than this
_SURPRISING = 10  # a χ² of three degrees of freedom beyond which the iris is doubted
_MOST_FIXATION_FRAMES = 30
_FIXATION_WIDTHS = 0.06  # the pupil moves by this share of its width in a turn of about 1.5°


class _Belief(NamedTuple):
    """What is followed, for a mount that does not tilt and for one that does."""

    means: Vector  # (2, _SIZE)
    covariances: Vector  # (2, _SIZE, _SIZE)
    costs: Vector  # (2,): minus the log of each kind's odds


class SlipFilter:
    """Learns from the calibration how noisy this subject's measures are.

    Parameters
    ----------
    fixations
        The number of each calibration frame's fixation.
    arm_mm
        From the eye's centre to the anchor.

    Attributes
    ----------
    tilting
        The probability, so far, that the mount is of a kind that tilts.
    """

    def __init__(self, calibration: Sequence[Cues], fixations: NDArray[np.int_], arm_mm: Vector) -> None:
        # Creep is slow, so what changes from one fixation to the next is noise.
        anew = np.diff(fixations) > 0
        squares = np.diff([cues.differences for cues in calibration], axis=0)[anew] ** 2 / 2
        usual = np.array([[*_USUAL_NOISE**2, *np.diag(cues.iris_covariance_mm2)] for cues in calibration])
        ratios = np.minimum(squares / usual[1:][anew], _WILDEST)
        ratios = (ratios.sum(axis=0) + _PRIOR_FIXATIONS) / (len(ratios) + _PRIOR_FIXATIONS)
        ratios[:3] *= _NETWORK_CAUTION
        ratios[_IRIS : _IRIS + 2] = ratios[_IRIS : _IRIS + 2].mean()
        # The iris's are factors, since each frame brings its own covariance.
        self._noise = np.sqrt(ratios) * [*_USUAL_NOISE, 1, 1, 1]

        self._sds = np.tile(_FOLLOWED[:, :3].ravel(), (len(_MOUNT_TILTS), 1))
        self._sds[:, _TILT:] *= np.array(_MOUNT_TILTS)[:, None]
        self._fading = _FOLLOWED[:, 3:].repeat(3, axis=0)
        self._design, self._centre_mm_per_rad = _DESIGN.copy(), np.cross(arm_mm, np.eye(3))
        self.forget()
        self.update(calibration[0])  # Compiles the kernels now, so that no frame has to wait for them.
        _advance(self._after, self._before, self._sds, self._fading, 0.0)
        self.forget()

    def forget(self) -> None:
        self._before, self._after = (
            _Belief(0 * self._sds, self._sds[..., None] ** 2 * np.eye(_SIZE), np.array(_MOUNT_COSTS))
            for _ in range(2)
        )
        self._first: Cues | None = None
        self._frames, self._total, self.tilting = 0, np.zeros(_MEASURES), 0.0

    def update(self, cues: Cues) -> tuple[Vector, Vector]:
        """The anchor's slip (3,) in mm and the tilt (3,) in radians, in the next frame."""
        first = self._first = self._first or cues
        moved_px = math.dist(cues.pupil[:2], first.pupil[:2])
        if moved_px > _FIXATION_WIDTHS * first.pupil.major or self._frames == _MOST_FIXATION_FRAMES:
            slipped_mm = math.dist(cues.skin.slip_mm.tolist(), first.skin.slip_mm.tolist())
            _advance(self._after, self._before, self._sds, self._fading, slipped_mm)
            self._first, self._frames, self._total = cues, 0, np.zeros(_MEASURES)
        self._frames += 1
        self._total += cues.differences
        skin_mm, skin_mm_per_rad = cues.skin[:2]
        _add_tilt(self._design, skin_mm_per_rad, self._centre_mm_per_rad)
        _correct(
            self._before,
            self._after,
            self._design,
            self._total,
            self._frames,
            self._noise,
            cues.iris_covariance_mm2,
        )
        slip_mm, tilt_rad, self.tilting = _conclude(self._after, skin_mm, skin_mm_per_rad)
        return slip_mm, tilt_rad


@kernel
def _advance(last: _Belief, into: _Belief, sds: Vector, fading: Vector, slipped_mm: float) -> None:
    """Carry a belief over to the next fixation."""
    kept, least_cost = np.empty(_SIZE), min(last.costs[0], last.costs[1])
    for i in range(_SIZE):
        beyond_mm = slipped_mm if i < _TILT else max(slipped_mm - _STILL_MM, 0.0)
        kept[i] = fading[i, 0] * math.exp(-beyond_mm / fading[i, 1])
    for mount in range(len(sds)):
        into.costs[mount] = min(last.costs[mount] - least_cost, _MOST_COST)
        for i in range(_SIZE):
            into.means[mount, i] = kept[i] * last.means[mount, i]
            for j in range(_SIZE):
                into.covariances[mount, i, j] = kept[i] * last.covariances[mount, i, j] * kept[j]
            into.covariances[mount, i, i] += sds[mount, i] * sds[mount, i] * (1 - kept[i] * kept[i])


@kernel
def _add_tilt(design: Vector, skin_mm_per_rad: Vector, centre_mm_per_rad: Vector) -> None:
    """The skin's slip leaves the tilt out, and the iris's is that of the eye's centre, not of the anchor."""
    for i in range(3):
        for j in range(3):
            design[i, _TILT + j] = skin_mm_per_rad[j, i]
            design[_IRIS + i, _TILT + j] = skin_mm_per_rad[j, i] + centre_mm_per_rad[j, i]


@kernel
def _correct(
    prior: _Belief, into: _Belief, design: Vector, total: Vector, frames: int, noise: Vector, iris_mm2: Vector
) -> None:
    """Condition a belief on the mean of a fixation's differences so far, whose sum is `total`."""
    # The joint covariance of the measures and what is followed, bordered by their means less what was seen.
    last = _MEASURES + _SIZE
    joint = np.empty((last + 1, last + 1))
    for mount in range(len(prior.costs)):
        for i in range(_SIZE):
            joint[last, _MEASURES + i] = joint[_MEASURES + i, last] = prior.means[mount, i]
            for j in range(_SIZE):
                joint[_MEASURES + i, _MEASURES + j] = prior.covariances[mount, i, j]
        for i in range(_MEASURES):
            for j in range(last, -1, -1):  # backward, since the measures' own block is made of the others
                if not i < j < _MEASURES:
                    shared = -total[i] / frames if j == last else 0.0
                    for k in range(_SIZE):
                        shared += design[i, k] * joint[j, _MEASURES + k]
                    joint[i, j] = joint[j, i] = shared
            if i < _IRIS:
                joint[i, i] += noise[i] * noise[i]
        joint[last, last] = 0
        cost, doubt = prior.costs[mount] + sweep(joint, 0, _IRIS) / 2, 1.0
        others_chi2 = -joint[last, last]
        for attempt in range(2):
            for i in range(3):
                for j in range(3):
                    joint[_IRIS + i, _IRIS + j] += (
                        doubt * noise[_IRIS + i] * iris_mm2[i, j] * noise[_IRIS + j]
                    )
            log_determinant = sweep(joint, _IRIS, _MEASURES)
            doubt = (-joint[last, last] - others_chi2) / _SURPRISING - 1
            if attempt or doubt <= 0:
                break
            sweep(joint, _IRIS, _MEASURES)  # A second sweep undoes the first.
        into.costs[mount] = cost + (log_determinant - joint[last, last]) / 2
        for i in range(_SIZE):
            into.means[mount, i] = joint[_MEASURES + i, last]
            for j in range(i + 1):
                into.covariances[mount, i, j] = into.covariances[mount, j, i] = joint[
                    _MEASURES + i, _MEASURES + j
                ]


@kernel
def _conclude(belief: _Belief, skin_mm: Vector, skin_mm_per_rad: Vector) -> tuple[Vector, Vector, float]:
    """The slip and the tilt, averaged over both kinds of mount, and the probability of the second."""
    odds = math.exp(min(belief.costs[0] - belief.costs[1], 50.0))
    tilting, means, slip_mm = odds / (1 + odds), np.empty(_SIZE), np.empty(3)
    for i in range(_SIZE):
        means[i] = belief.means[0, i] + tilting * (belief.means[1, i] - belief.means[0, i])
    for i in range(3):
        slip_mm[i] = skin_mm[i] - means[_SKIN_NOISE + i] - means[_CREEP + i]
        for j in range(3):
            slip_mm[i] += means[_TILT + j] * skin_mm_per_rad[j, i]
    return slip_mm, means[_TILT:], tilting
