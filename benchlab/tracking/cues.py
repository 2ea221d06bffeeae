"""What the skin, the iris and the network each say of one frame.

A slip here is the anchor's, as the camera sees it. A tilt is the head's turn about the anchor, as a rotation
vector in the camera's axes.
"""

from typing import NamedTuple

import numpy as np

from benchlab.measures import Ellipse
from benchlab.tracking.geometry import Vector


class SkinCue(NamedTuple):
    """The skin's slip if there is no tilt, how that grows with one (tilt, slip), and its likeliest tilt."""

    slip_mm: Vector
    slip_mm_per_rad: Vector
    tilt_rad: Vector


class Cues(NamedTuple):
    """One frame's pupil, and its slip (3,) by each measure."""

    pupil: Ellipse
    skin: SkinCue
    network_mm: Vector
    iris_mm: Vector
    iris_covariance_mm2: Vector

    @property
    def differences(self) -> Vector:
        """(9,): the network's slip less the skin's, the skin's tilt, and the iris's slip less the skin's."""
        skin_mm = self.skin.slip_mm
        return np.concatenate([self.network_mm - skin_mm, self.skin.tilt_rad, self.iris_mm - skin_mm])
