"""One person's eye and the face round it, as numbers.

Lengths are in the head frame of a right eye: x to the subject's right (the temple), y up, z ahead, with
the origin at the eye's centre of rotation. A left eye is its mirror image.
"""

import math
from dataclasses import dataclass

import numpy as np

CORNEA_INDEX = 1.336


@dataclass(frozen=True)
class Eyeball:
    """Two spheres and an iris plane. The optical axis is the eye's own +z."""

    radius_mm: float = 12.0
    pivot_behind_centre_mm: float = 0.2
    cornea_radius_mm: float = 7.8
    iris_radius_mm: float = 5.9
    chamber_depth_mm: float = 3.5
    kappa_deg: tuple[float, float] = (5.0, -1.5)
    """The optical axis's azimuth and elevation while the visual axis points straight ahead."""
    pupil_offset_mm: tuple[float, float] = (-0.2, 0.1)
    pupil_shift_per_mm: tuple[float, float] = (0.03, 0.0)
    """How far the pupil's centre moves for each millimetre that it widens."""
    pupil_ovality: tuple[float, float] = (0.0, 0.0)
    """Stretch along x against y, and along the diagonals."""
    sclera_albedo: float = 0.56
    iris_albedo: float = 0.3
    pupil_albedo: float = 0.02
    iris_contrast: float = 0.1
    limbus_width_mm: float = 0.7
    limbal_ring: float = 0.25

    @property
    def cornea_centre_mm(self) -> float:
        limbus_mm = math.sqrt(self.radius_mm**2 - self.iris_radius_mm**2)
        inset_mm = math.sqrt(self.cornea_radius_mm**2 - self.iris_radius_mm**2)
        return self.pivot_behind_centre_mm + limbus_mm - inset_mm

    @property
    def iris_plane_mm(self) -> float:
        return self.cornea_centre_mm + self.cornea_radius_mm - self.chamber_depth_mm

    @property
    def entrance_pupil_mm(self) -> float:
        """Where the cornea images the iris plane, for paraxial rays."""
        vergence = CORNEA_INDEX / self.chamber_depth_mm - (CORNEA_INDEX - 1) / self.cornea_radius_mm
        return self.cornea_centre_mm + self.cornea_radius_mm - 1 / vergence

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "Eyeball":
        return cls(
            radius_mm=_normal(rng, 12.0, 0.45),
            pivot_behind_centre_mm=_normal(rng, 0.2, 0.3),
            cornea_radius_mm=_normal(rng, 7.8, 0.25),
            iris_radius_mm=_normal(rng, 5.9, 0.23),
            chamber_depth_mm=_normal(rng, 3.5, 0.25),
            kappa_deg=(_normal(rng, 5.0, 1.5), _normal(rng, -1.5, 1.2)),
            pupil_offset_mm=(_normal(rng, -0.2, 0.12), _normal(rng, 0.1, 0.1)),
            pupil_shift_per_mm=(_normal(rng, 0.025, 0.015), _normal(rng, 0.0, 0.015)),
            pupil_ovality=(_normal(rng, 0.0, 0.015), _normal(rng, 0.0, 0.012)),
            sclera_albedo=rng.uniform(0.45, 0.7),
            iris_albedo=rng.uniform(0.16, 0.45),
            pupil_albedo=rng.uniform(0.005, 0.04),
            iris_contrast=rng.uniform(0.04, 0.16),
            limbus_width_mm=rng.uniform(0.6, 1.3),
            limbal_ring=rng.uniform(0.05, 0.4),
        )


@dataclass(frozen=True)
class Lids:
    """The opening while the eye looks straight ahead, and how it follows gaze."""

    nasal_corner_mm: tuple[float, float] = (-14.0, -1.8)
    temporal_corner_mm: tuple[float, float] = (11.3, 0.0)
    upper_mm: float = 4.4
    """The height of the upper margin above the eye's centre."""
    lower_mm: float = -5.4
    upper_skew: float = 0.0
    lower_skew: float = 0.3
    thickness_mm: float = 1.6
    crease_mm: float = 3.5
    fold_mm: float = 0.7
    bag_mm: float = 0.3
    upper_mm_per_deg: float = 0.17
    lower_mm_per_deg: float = 0.06
    drag_mm_per_deg: float = 0.015
    """How far a turn of the eye pulls the lids and corners sideways."""
    lash_count: int = 130
    lash_length_mm: float = 6.0
    lash_width_mm: float = 0.08
    lash_droop_deg: float = 30.0
    lash_curl_deg: float = 50.0
    lash_albedo: float = 0.12
    liner: float = 0.1
    """How much darker the skin is at the roots of the lashes."""

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "Lids":
        return cls(
            nasal_corner_mm=(_normal(rng, -14.0, 0.9), _normal(rng, -1.8, 0.7)),
            temporal_corner_mm=(_normal(rng, 11.3, 0.5), _normal(rng, 0.0, 0.9)),
            upper_mm=_normal(rng, 4.2, 0.7),
            lower_mm=_normal(rng, -5.6, 0.55),
            upper_skew=_normal(rng, 0.0, 0.15),
            lower_skew=_normal(rng, 0.3, 0.12),
            thickness_mm=rng.uniform(1.2, 2.0),
            crease_mm=rng.uniform(1.8, 5.5),
            fold_mm=rng.uniform(0.1, 1.2),
            bag_mm=rng.uniform(0.05, 0.55),
            upper_mm_per_deg=rng.uniform(0.14, 0.2),
            lower_mm_per_deg=rng.uniform(0.04, 0.1),
            drag_mm_per_deg=rng.uniform(0.008, 0.025),
            lash_count=int(rng.integers(80, 170)),
            lash_length_mm=rng.uniform(4.0, 7.5),
            lash_width_mm=rng.uniform(0.05, 0.1),
            lash_droop_deg=rng.uniform(5, 50),
            lash_curl_deg=rng.uniform(20, 80),
            lash_albedo=rng.uniform(0.03, 0.3),
            liner=rng.uniform(0.0, 0.35),
        )


@dataclass(frozen=True)
class Face:
    """A subject. The defaults are an average face; `draw` gives a random one."""

    eyeball: Eyeball = Eyeball()
    lids: Lids = Lids()
    texture_seed: int = 0
    skin_albedo: float = 0.6
    sheen: float = 0.05
    hardness: float = 0.0
    """0 is textured, steady skin. 1 has a third of the contrast, and deforms four times as much."""
    socket_mm: float = 7.6
    brow_mm: float = 6.0
    brow_height_mm: float = 16.0
    cheek_mm: float = 4.0
    nose_mm: float = 12.0
    temple_fall: float = 1.0

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "Face":
        return cls(
            eyeball=Eyeball.draw(rng),
            lids=Lids.draw(rng),
            texture_seed=int(rng.integers(2**32)),
            skin_albedo=rng.uniform(0.42, 0.72),
            sheen=rng.uniform(0.01, 0.1),
            hardness=rng.uniform(),
            socket_mm=_normal(rng, 7.6, 0.9),
            brow_mm=rng.uniform(3.0, 8.0),
            brow_height_mm=_normal(rng, 16.0, 1.6),
            cheek_mm=rng.uniform(2.0, 6.0),
            nose_mm=rng.uniform(7.0, 15.0),
            temple_fall=rng.uniform(0.75, 1.25),
        )


def _normal(rng: np.random.Generator, mean: float, sd: float) -> float:
    """A normal draw without the tails that no anatomy has."""
    return mean + sd * min(max(rng.normal(), -2.5), 2.5)
