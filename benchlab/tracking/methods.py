"""The two ways from an observation to slip and gaze, each calibrated to one subject."""

import math
from collections.abc import Sequence

import numpy as np

from benchlab.measures import Ellipse
from benchlab.tracking.calibration import GazeSolver, require_targets
from benchlab.tracking.cues import Cues, SkinCue
from benchlab.tracking.geometry import Mount, SphericalEye, Vector
from benchlab.tracking.network import Observation

_TEMPLATE_FRAMES = 60
_SLIP_BIAS_RIDGE = np.diag([0, 100, 100])


class NetworkMethod:
    """Each frame on its own: the network's anchor places the eye, and its pupil turns it."""

    def __init__(self, mount: Mount, observations: Sequence[Observation], targets_deg: Vector) -> None:
        pupils = [observation.pupil for observation in observations]
        seen = np.array([pupil is not None for pupil in pupils])
        require_targets(seen, targets_deg, "The eye was found", "Check that it is open, lit and in view")
        self._pinhole = mount.pinhole
        anchors_mm = np.array([self._pinhole.point(*observation.anchor) for observation in observations])
        self._anchor_mm = anchors_mm[seen].mean(axis=0)
        slips_mm = anchors_mm - self._anchor_mm
        self.solver = GazeSolver(SphericalEye(mount, self._anchor_mm), pupils, slips_mm, targets_deg)
        # The anchor errs a little with gaze. The solver has absorbed that, but the slip has not.
        design = np.column_stack([np.ones(len(targets_deg)), targets_deg])[self.solver.used]
        self._slip_bias = np.linalg.solve(
            design.T @ design + _SLIP_BIAS_RIDGE, design.T @ slips_mm[self.solver.used]
        )

    def estimate(self, observation: Observation) -> tuple[Vector, Vector] | None:
        """Slip and gaze, or None if there is no pupil or it does not lie on the eye."""
        if observation.pupil is None:
            return None
        slip_mm = self._pinhole.point(*observation.anchor) - self._anchor_mm
        gaze_deg = self.solver(observation.pupil, slip_mm)
        if math.isnan(gaze_deg[0]):
            return None
        return slip_mm - self._slip_bias[0] - gaze_deg.dot(self._slip_bias[1:]), gaze_deg


class RefinedMethod:
    """Registers the skin and the iris against the calibration frames, and fuses them with the network."""

    def __init__(
        self, network: NetworkMethod, observations: Sequence[Observation], targets_deg: Vector
    ) -> None:
        # These load numba, which `network` can do without.
        from benchlab.tracking.fusion import SlipFilter
        from benchlab.tracking.iris import Iris
        from benchlab.tracking.skin import Skin

        self._network = network
        fixations = np.cumsum(
            np.diff(targets_deg, axis=0, prepend=targets_deg[:1]).any(axis=1), dtype=np.int_
        )
        starts = {i: start for i, seen in enumerate(observations) if (start := network.estimate(seen))}
        chosen = _thinned([i for i in starts if network.solver.used[i]])
        self._skin = Skin(
            network.solver.eye,
            [observations[i] for i in chosen],
            np.array([starts[i][0] for i in chosen]),
            targets_deg[chosen],
            fixations[chosen],
        )

        skins = {
            i: skin for i, start in starts.items() if (skin := self._skin.measure(observations[i], *start))
        }
        slips_mm = np.full((len(observations), 3), np.nan)
        for i, skin in skins.items():
            slips_mm[i] = skin.slip_mm
        followed = np.isfinite(slips_mm[:, 0])
        require_targets(
            followed,
            targets_deg,
            "The skin round the eye could be followed",
            "Check its focus and exposure, or use the method 'network'",
        )
        self._skin_zero_mm = slips_mm[followed].mean(axis=0)
        slips_mm -= self._skin_zero_mm

        pupils = {i: pupil for i, seen in enumerate(observations) if (pupil := seen.pupil) and followed[i]}
        rough = GazeSolver(network.solver.eye, [seen.pupil for seen in observations], slips_mm, targets_deg)
        chosen = _thinned([i for i in pupils if rough.used[i]])
        self._iris = Iris(
            rough.eye,
            [pupils[i] for i in chosen],
            [observations[i] for i in chosen],
            slips_mm[chosen],
            fixations[chosen],
        )

        cues = {
            i: self._cues(pupil, observations[i], skins[i], starts[i][0], 0.0) for i, pupil in pupils.items()
        }
        self.filter = SlipFilter(list(cues.values()), fixations[followed], rough.eye.arm_mm)
        finer = [cues[i].pupil if i in cues else None for i in range(len(observations))]
        self.solver = GazeSolver(rough.eye, finer, slips_mm, targets_deg)

    def estimate(self, observation: Observation) -> tuple[Vector, Vector] | None:
        """Slip and gaze in the next frame, or None if the eye is not found or its skin is not recognised."""
        start = self._network.estimate(observation)
        if start is None or observation.pupil is None:
            return None
        skin = self._skin.measure(observation, *start)
        if skin is None:
            return None
        roll_rad = self.filter.tilting * float(skin.tilt_rad[2])
        cues = self._cues(observation.pupil, observation, skin, start[0], roll_rad)
        pupil, slip_mm = self.solver.eye.untilted(cues.pupil, *self.filter.update(cues))
        gaze_deg = self.solver(pupil, slip_mm)
        return None if math.isnan(gaze_deg[0]) else (slip_mm, gaze_deg)

    def _cues(
        self, pupil: Ellipse, observation: Observation, skin: SkinCue, network_mm: Vector, roll_rad: float
    ) -> Cues:
        skin = SkinCue(skin.slip_mm - self._skin_zero_mm, *skin[1:])
        guess_mm = (skin.slip_mm + network_mm) / 2
        finer, iris_mm, covariance_mm2 = self._iris.measure(pupil, observation, guess_mm, roll_rad)
        return Cues(finer, skin, network_mm, iris_mm, covariance_mm2)


def _thinned(frames: list[int]) -> list[int]:
    """An even sample, so that a long calibration costs no more than a short one."""
    return frames[:: 1 + (len(frames) - 1) // _TEMPLATE_FRAMES]
