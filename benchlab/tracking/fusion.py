"""One slip from three measures of it, which err in different ways.

The skin is precise from one moment to the next, but creeps over the bone for seconds on end. The iris is
rigid, so it cannot creep, but it is noisy. The network lies between. A Kalman filter follows how far each
has strayed. It assumes nothing of the slip itself, so a sudden slip passes with no lag.

The filter's clock is the fixation, not the frame: within one, the measures repeat their errors.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from benchlab.measures import Ellipse
from benchlab.tracking.geometry import Vector

# The errors that the filter follows: the spread of each in X, Y and Z, the share of it that outlasts a
# fixation, and the slip that makes it a new one.
_SDS_MM, _LASTING, _REACH_MM = (
    np.ravel([(0.015, 0.02, 0.04), (0.09, 0.09, 0.16), (0.07, 0.08, 0.14), (0.015, 0.015, 0.06)]),
    np.repeat([0.0, 0.96, 0.93, 0.95], 3),
    np.repeat([1.0, 30.0, 10.0, 6.0], 3),
)  # in turn: the skin's noise, the skin's creep, the network's bias and the iris's bias
_SKIN_ERROR = np.kron([1, 1, 0, 0], np.eye(3))
_DIFFERENCES = np.vstack([np.kron(cue, np.eye(3)) - _SKIN_ERROR for cue in ([0, 0, 1, 0], [0, 0, 0, 1])])

_NETWORK_NOISE_MM = np.array([0.06, 0.06, 0.13])
_PRIOR_FIXATIONS = 4  # how many fixations' worth of belief the usual noises get
_NETWORK_CAUTION = 1.6  # its noise is partly the skin's, and larger away from neutral
_WILDEST = 25  # in variances: one wild calibration frame counts for no more than this
_SURPRISING = 10  # a χ² of three degrees of freedom beyond which the iris is doubted
_MOST_FIXATION_FRAMES = 30
_FIXATION_WIDTHS = 0.06  # the pupil moves by this share of its width in a turn of about 1.5°


class Cues(NamedTuple):
    """One frame's pupil, and its slip (3,) by each measure."""

    pupil: Ellipse
    skin_mm: Vector
    network_mm: Vector
    iris_mm: Vector
    iris_covariance_mm2: Vector

    @property
    def differences_mm(self) -> Vector:
        """(6,): the network's and the iris's slips less the skin's, which hold errors and nothing else."""
        return np.concatenate([self.network_mm - self.skin_mm, self.iris_mm - self.skin_mm])


class SlipFilter:
    """Learns from the calibration how noisy this subject's measures are. `fixations` numbers its frames'."""

    def __init__(self, calibration: Sequence[Cues], fixations: NDArray[np.int_]) -> None:
        # Creep is slow, so what changes from one fixation to the next is noise.
        anew = np.diff(fixations) > 0
        noise_mm2 = np.diff([cues.differences_mm for cues in calibration], axis=0)[anew] ** 2 / 2
        iris_mm2 = np.array([np.diag(cues.iris_covariance_mm2) for cues in calibration])[1:][anew]
        ratios = np.minimum(
            noise_mm2 / np.insert(iris_mm2, [0, 0, 0], _NETWORK_NOISE_MM**2, axis=1), _WILDEST
        )
        network, iris = ((ratios.sum(axis=0) + _PRIOR_FIXATIONS) / (len(ratios) + _PRIOR_FIXATIONS)).reshape(
            2, 3
        )
        iris[:2] = iris[:2].mean()
        self._network_noise_mm2 = np.diag(_NETWORK_CAUTION * network * _NETWORK_NOISE_MM**2)
        self._iris_scale = np.sqrt(np.outer(iris, iris))
        self.forget()

    def forget(self) -> None:
        self._before = self._after = (np.zeros(len(_SDS_MM)), np.diag(_SDS_MM**2))
        self._fixation: list[Cues] = []
        self._total_mm = np.zeros(6)

    def update(self, cues: Cues) -> Vector:
        """The slip (3,) in the next frame, in mm."""
        if self._fixation and self._ends_fixation(cues):
            self._advance(math.dist(cues.skin_mm, self._fixation[0].skin_mm))
        self._fixation.append(cues)
        self._total_mm += cues.differences_mm

        errors_mm, covariance = self._before
        surprise_mm = self._total_mm / len(self._fixation) - _DIFFERENCES @ errors_mm
        shared = _DIFFERENCES @ covariance
        spread, iris_noise_mm2 = shared @ _DIFFERENCES.T, cues.iris_covariance_mm2 * self._iris_scale
        spread[:3, :3] += self._network_noise_mm2
        spread[3:, 3:] += iris_noise_mm2
        chi_squared = surprise_mm[3:] @ cv2.invert(spread[3:, 3:])[1] @ surprise_mm[3:]
        spread[3:, 3:] += iris_noise_mm2 * max(chi_squared / _SURPRISING - 1, 0)
        gain = shared.T @ cv2.invert(spread)[1]
        covariance = covariance - gain @ shared
        self._after = (errors_mm + gain @ surprise_mm, (covariance + covariance.T) / 2)
        return cues.skin_mm - _SKIN_ERROR @ self._after[0]

    def _ends_fixation(self, cues: Cues) -> bool:
        first = self._fixation[0].pupil
        moved_px = math.dist(cues.pupil[:2], first[:2])
        return moved_px > _FIXATION_WIDTHS * first.major or len(self._fixation) == _MOST_FIXATION_FRAMES

    def _advance(self, slipped_mm: float) -> None:
        kept, (errors_mm, covariance) = _LASTING * np.exp(-slipped_mm / _REACH_MM), self._after
        self._before = (
            kept * errors_mm,
            kept[:, None] * covariance * kept + np.diag(_SDS_MM**2 * (1 - kept**2)),
        )
        self._fixation, self._total_mm = [], np.zeros(6)
