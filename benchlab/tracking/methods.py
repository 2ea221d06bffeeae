"""The two ways from an observation to slip and gaze, each calibrated to one subject."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from benchlab.measures import angle_between_deg
from benchlab.tracking.calibration import (
    CalibrationQuality,
    GazeMap,
    count_targets,
    fit_gaze_map,
    require_targets,
)
from benchlab.tracking.geometry import Pinhole, Pose, SphericalEye, Vector
from benchlab.tracking.network import Observation

_TEMPLATE_FRAMES = 60
_UNSOLVED = (np.nan, np.nan, np.nan)


class NetworkMethod:
    """Each frame on its own: the network's anchor places the eye, and its pupil turns it."""

    def __init__(
        self, pinhole: Pinhole, tilt_deg: float, observations: Sequence[Observation], targets_deg: Vector
    ) -> None:
        self.pinhole = pinhole
        seen = np.array([observation.pupil is not None for observation in observations])
        require_targets(seen, targets_deg, "The eye was found", "Check that it is open, lit and in view")
        anchors_mm = np.array([pinhole.point(*observation.anchor) for observation in observations])
        self.eye = SphericalEye(pinhole, tilt_deg, anchors_mm[seen].mean(axis=0))
        slips_mm = anchors_mm - self.eye.anchor_mm
        solved = _solve_all(self.eye, observations, [Pose(slip_mm) for slip_mm in slips_mm])
        self.gaze_map, self.used = fit_gaze_map(solved, targets_deg)
        self.quality = _quality(self.gaze_map, solved, targets_deg, self.used)
        # The anchor errs a little with gaze. The gaze map has absorbed that, but the slip has not.
        design = np.column_stack([np.ones(len(targets_deg)), targets_deg])[self.used]
        self._slip_bias = np.linalg.solve(
            design.T @ design + np.diag([0, 100, 100]), design.T @ slips_mm[self.used]
        )

    def estimate(self, observation: Observation) -> tuple[Vector, Vector] | None:
        """Slip and gaze, or None if the pupil does not lie on the eye."""
        assert observation.pupil is not None
        slip_mm = self.pinhole.point(*observation.anchor) - self.eye.anchor_mm
        gaze_deg = self.gaze_map(self.eye.solve(observation.pupil, Pose(slip_mm)))
        if np.isnan(gaze_deg[0]):
            return None
        return slip_mm - self._slip_bias[0] - gaze_deg @ self._slip_bias[1:], gaze_deg


class RefinedMethod:
    """Starts from the network's slip, and registers the skin against the calibration frames."""

    def __init__(
        self, network: NetworkMethod, observations: Sequence[Observation], targets_deg: Vector
    ) -> None:
        from benchlab.tracking.registration import SkinTemplate, split_bands  # loads numba

        self._network, self._split_bands, self.eye = network, split_bands, network.eye
        used = np.flatnonzero(network.used)
        chosen = used[:: 1 + (len(used) - 1) // _TEMPLATE_FRAMES]
        self._skin = SkinTemplate(network.pinhole, [observations[i] for i in chosen], targets_deg[chosen])
        poses: list[Pose | None] = [None] * len(observations)
        for i, observation in enumerate(observations):
            if observation.pupil and (start := network.estimate(observation)):
                bands = split_bands(observation.image)
                gaze_deg = targets_deg[i] if network.used[i] else start[1]
                pose = self._skin.register(bands, Pose(start[0]), gaze_deg, 0)
                poses[i] = pose and self._skin.register(bands, pose, gaze_deg, 1)
        require_targets(
            np.array([pose is not None for pose in poses]),
            targets_deg,
            "The skin round the eye could be followed",
            "Check its focus and exposure, or use the method 'network'",
        )
        solved = _solve_all(self.eye, observations, poses)
        self.gaze_map, fitted = fit_gaze_map(solved, targets_deg)
        self.quality = _quality(self.gaze_map, solved, targets_deg, fitted)

    def estimate(self, observation: Observation) -> tuple[Vector, Vector] | None:
        """Slip and gaze, or None if the skin is not this subject's or the pupil does not lie on the eye."""
        assert observation.pupil is not None
        start = self._network.estimate(observation)
        if start is None:
            return None
        pose, gaze_deg = Pose(start[0]), start[1]
        bands = self._split_bands(observation.image)
        for level in (0, 1):
            pose = self._skin.register(bands, pose, gaze_deg, level)
            if pose is None:
                return None
            gaze_deg = self.gaze_map(self.eye.solve(observation.pupil, pose))
            if np.isnan(gaze_deg[0]):
                return None
        return pose.slip_mm, gaze_deg


def _solve_all(
    eye: SphericalEye, observations: Sequence[Observation], poses: Sequence[Pose | None]
) -> Vector:
    return np.array(
        [
            eye.solve(observation.pupil, pose) if observation.pupil and pose else _UNSOLVED
            for observation, pose in zip(observations, poses, strict=True)
        ]
    )


def _quality(
    gaze_map: GazeMap, solved: Vector, targets_deg: Vector, used: NDArray[np.bool_]
) -> CalibrationQuality:
    return CalibrationQuality(
        error_deg=float(angle_between_deg(gaze_map(solved[used]), targets_deg[used]).mean()),
        valid_share=float(np.isfinite(solved[:, 0]).mean()),
        used_share=float(used.mean()),
        targets=count_targets(targets_deg),
        targets_used=count_targets(targets_deg[used]),
    )
