"""The camera and the spherical eye.

Points are in the axes of the camera at neutral, in mm: x right and y down in the image, z toward the eye.
These are the slip axes reversed, so a slip of the camera moves the head by the same three numbers.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from benchlab.measures import Ellipse, camera_axes, fick_to_vector

Vector = NDArray[np.float64]
Numbers = float | NDArray[np.floating]

PUPIL_RADIUS_MM = 10.3
"""From an average eye's centre of rotation to its entrance pupil."""
UNSOLVED = (math.nan, math.nan, math.nan)
# From the visual axis to the line through that centre and the pupil, which points toward the temple.
_KAPPA_DEG = {"right": (4.0, -1.0), "left": (-4.0, -1.0)}


class Pinhole(NamedTuple):
    """The perspective of the model's pixels."""

    focal_px: float
    centre_x: float
    centre_y: float

    def point(self, column: Numbers, row: Numbers, distance_mm: Numbers) -> Vector:
        """The points (3, ...) seen at these pixels and distances along the axis, all of one shape."""
        scale = distance_mm / self.focal_px
        return np.array(
            [(column - self.centre_x) * scale, (row - self.centre_y) * scale, distance_mm], np.float64
        )

    @property
    def matrix(self) -> Vector:
        """(3, 3), from a point to homogeneous pixels."""
        return np.array([[self.focal_px, 0, self.centre_x], [0, self.focal_px, self.centre_y], [0, 0, 1]])


class Mount(NamedTuple):
    """How the camera sees the head: its perspective, how far below the line of sight it is, and which eye."""

    pinhole: Pinhole
    tilt_deg: float
    eye: str


class SphericalEye:
    """The pupil lies on a sphere round the eye's centre of rotation, which is fixed in the head.

    `anchor_mm` is where the pupil is while the eye looks straight ahead.
    """

    def __init__(self, mount: Mount, anchor_mm: Vector, radius_mm: float = PUPIL_RADIUS_MM) -> None:
        self.mount, self.anchor_mm, self.radius_mm = mount, anchor_mm, radius_mm
        self.to_head = -camera_axes(mount.tilt_deg).T
        self._kappa_deg = _KAPPA_DEG[mount.eye]
        self.arm_mm = radius_mm * fick_to_vector(self._kappa_deg) @ self.to_head
        self.centre_mm = anchor_mm - self.arm_mm

    def enlarged(self, factor: float) -> Self:
        """An eye with the same anchor, and a radius this many times as long."""
        return type(self)(self.mount, self.anchor_mm, self.radius_mm * factor)

    def untilted(self, pupil: Ellipse, slip_mm: Vector, tilt_rad: Vector) -> tuple[Ellipse, Vector]:
        """The pupil and the slip that the camera would see from the same place if it had not tilted.

        `slip_mm` is how far the anchor seems to have moved, and `tilt_rad` the head's small seeming rotation.
        """
        focal_px, centre_x, centre_y = self.mount.pinhole
        a, b, c = tilt_rad.tolist()

        def turned_back(x: float, y: float, z: float) -> tuple[float, float, float]:
            return x - b * z + c * y, y - c * x + a * z, z - a * y + b * x

        x, y, z = turned_back(pupil.cx - centre_x, pupil.cy - centre_y, focal_px)
        pupil = Ellipse(centre_x + focal_px * x / z, centre_y + focal_px * y / z, *pupil[2:])
        return pupil, np.array(turned_back(*(self.anchor_mm + slip_mm).tolist())) - self.anchor_mm

    def solve(self, pupil: Ellipse, slip_mm: Vector) -> tuple[float, float, float]:
        """The eye's Fick azimuth and elevation in the head's frame, in degrees, and the pupil's size in mm.

        All are NaN if the ray through the pupil misses the sphere.
        """
        # Plain floats, since this runs several times for each frame.
        focal_px, centre_x, centre_y = self.mount.pinhole
        right, down = (pupil.cx - centre_x) / focal_px, (pupil.cy - centre_y) / focal_px
        x, y, z = (self.centre_mm + slip_mm).tolist()
        squared, along = right * right + down * down + 1, right * x + down * y + z
        reach = along**2 - squared * (x * x + y * y + z * z - self.radius_mm**2)
        if not reach > 0:
            return UNSOLVED
        distance_mm = (along - math.sqrt(reach)) / squared
        u, v, w = distance_mm * right - x, distance_mm * down - y, distance_mm - z
        (a, b, c), (d, e, f), (g, h, i) = self.to_head.tolist()
        x, y, z = a * u + b * v + c * w, d * u + e * v + f * w, g * u + h * v + i * w
        return (
            math.degrees(math.atan2(x, z)) - self._kappa_deg[0],
            math.degrees(math.atan2(y, math.hypot(x, z))) - self._kappa_deg[1],
            pupil.major * distance_mm / focal_px,
        )
