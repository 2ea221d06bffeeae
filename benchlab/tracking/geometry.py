"""The camera and the spherical eye.

Points are in the axes of the camera at neutral, in mm: x right and y down in the image, z toward the eye.
These are the slip axes reversed, so a slip of the camera moves the head by the same three numbers.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from benchlab.measures import Ellipse, camera_axes

Vector = NDArray[np.float64]

PUPIL_RADIUS_MM = 10.3
"""From the eye's centre of rotation to its entrance pupil."""


class Pose(NamedTuple):
    """The camera's slip from neutral, and its turn as a rotation vector. It sees p at turn(p + slip)."""

    slip_mm: Vector
    turn_rad: Vector = np.zeros(3)

    @property
    def rotation(self) -> Vector:
        return np.asarray(cv2.Rodrigues(self.turn_rad)[0], np.float64)


class Pinhole(NamedTuple):
    """The perspective of the model's pixels."""

    focal_px: float
    centre_x: float
    centre_y: float

    def point(self, column: ArrayLike, row: ArrayLike, distance_mm: ArrayLike) -> Vector:
        """The points (3, ...) seen at these pixels and distances along the axis, all of one shape."""
        point = np.array([column, row, distance_mm], np.float64)
        point[0] = (point[0] - self.centre_x) * point[2] / self.focal_px
        point[1] = (point[1] - self.centre_y) * point[2] / self.focal_px
        return point


class SphericalEye:
    """The pupil lies on a sphere round the eye's centre of rotation, which is fixed in the head."""

    def __init__(self, pinhole: Pinhole, tilt_deg: float, anchor_mm: Vector) -> None:
        self.anchor_mm = anchor_mm
        self._pinhole = pinhole
        self._to_head = -camera_axes(tilt_deg).T
        self._centre_mm = anchor_mm - PUPIL_RADIUS_MM * self._to_head[2]

    def solve(self, pupil: Ellipse, pose: Pose) -> tuple[float, float, float]:
        """The eye's Fick azimuth and elevation in the head's frame, in degrees, and the pupil's size in mm.

        All are NaN if the ray through the pupil misses the sphere.
        """
        ray = self._pinhole.point(pupil.cx, pupil.cy, 1.0) @ pose.rotation
        centre_mm = self._centre_mm + pose.slip_mm
        squared, along = ray @ ray, ray @ centre_mm
        reach = along**2 - squared * (centre_mm @ centre_mm - PUPIL_RADIUS_MM**2)
        if not reach > 0:
            return math.nan, math.nan, math.nan
        distance_mm = (along - math.sqrt(reach)) / squared
        x, y, z = (self._to_head @ (distance_mm * ray - centre_mm)).tolist()
        return (
            math.degrees(math.atan2(x, z)),
            math.degrees(math.atan2(y, math.hypot(x, z))),
            pupil.major * distance_mm / self._pinhole.focal_px,
        )
