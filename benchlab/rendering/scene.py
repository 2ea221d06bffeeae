"""A face at one instant, with its light and the camera's pose."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, Literal

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from benchlab.measures import camera_axes, fick_to_vector
from benchlab.rendering.face import Face

Vector = tuple[float, float, float]

_AIM_MM = np.array([0.0, 0.0, 10.3])  # an average eye's entrance pupil
_NOSE_DIRECTION = np.array([0.0, -0.82, 0.57])  # down the bridge, which slopes 35° from the vertical
_DEFORMATION_TERMS = 9


@dataclass(frozen=True)
class View:
    """A pinhole image whose centre lies on the camera's axis."""

    width: int
    height: int
    focal_px: float

    def project(self, camera_mm: NDArray[np.float64]) -> NDArray[np.float64]:
        """Pixels (..., 2) of points (..., 3) given as image right, image down and distance."""
        centre_px = np.array([self.width - 1, self.height - 1]) / 2
        return centre_px + self.focal_px * camera_mm[..., :2] / camera_mm[..., 2:]


@dataclass(frozen=True)
class Lighting:
    """Point lamps that move with the camera, and an even sky."""

    lamps_mm: tuple[Vector, ...] = ((-13.0, 5.0, 6.0), (13.0, 5.0, 6.0))
    """Positions from the camera, along its X, Y and Z."""
    lamp_levels: tuple[float, ...] = (0.3, 0.3)
    """The radiance that each lamp gives a white surface which faces it at the eye."""
    ambient: float = 0.06

    def varied(self, rng: np.random.Generator) -> "Lighting":
        """The same lamps on another occasion."""
        levels = np.array(self.lamp_levels) * rng.uniform(0.92, 1.08, len(self.lamp_levels))
        return Lighting(self.lamps_mm, tuple(levels.tolist()), self.ambient * rng.uniform(0.3, 1.7))


@dataclass(frozen=True)
class Expression:
    """What the skin and lids do apart from following gaze."""

    upper_lid_mm: float = 0.0
    lower_lid_mm: float = 0.0
    deformation_mm: tuple[float, ...] = (0.0,) * (2 * _DEFORMATION_TERMS)
    """Weights of a smooth displacement field, 3 × 3 terms for x and then for y."""

    SIZE: ClassVar[int] = 2 * _DEFORMATION_TERMS + 2

    @classmethod
    def of(cls, face: Face, normals: NDArray[np.float64]) -> "Expression":
        """From `SIZE` unit normals. Skin moves by 0.05 mm RMS an axis at hardness 0, and 0.2 mm at 1."""
        lid_sd_mm = 0.15 + 0.35 * face.hardness
        skin_sd_mm = 0.05 + 0.15 * face.hardness
        *weights, upper, lower = normals.tolist()
        return cls(lid_sd_mm * upper, lid_sd_mm / 2 * lower, tuple(skin_sd_mm * w for w in weights))

    @classmethod
    def draw(cls, face: Face, rng: np.random.Generator) -> "Expression":
        return cls.of(face, rng.standard_normal(cls.SIZE))


@dataclass(frozen=True)
class Scene:
    """Everything that one image depends on. Angles and slip follow docs/measures.md."""

    face: Face = field(default_factory=Face)
    eye: Literal["left", "right"] = "right"
    gaze_deg: tuple[float, float] = (0.0, 0.0)
    pupil_mm: float = 4.0
    closure: float = 0.0
    """0 with the lids at rest, 1 with the eye shut."""
    slip_mm: Vector = (0.0, 0.0, 0.0)
    tilt_deg: Vector = (0.0, 0.0, 0.0)
    """The camera's turn about its own X, Y and Z."""
    expression: Expression = Expression()
    lighting: Lighting = Lighting()
    camera_tilt_deg: float = 25.0
    camera_yaw_deg: float = 0.0
    """How far round the eye, toward the subject's right, the camera is mounted."""
    eye_distance_mm: float = 30.0

    # Faces are modelled as right eyes. The properties below are in that face's frame, so for a left eye
    # they mirror the camera and the gaze, and the image comes out mirrored with no further step.

    @property
    def _mirror(self) -> NDArray[np.float64]:
        return np.array([1.0 if self.eye == "right" else -1.0, 1.0, 1.0])

    @cached_property
    def gaze_direction(self) -> NDArray[np.float64]:
        return fick_to_vector(np.array(self.gaze_deg)) * self._mirror

    @cached_property
    def eye_to_head(self) -> NDArray[np.float64]:
        """The eye's rotation, with the torsion of Listing's law."""
        return _turn_from_ahead(self.gaze_direction) @ self._resting_rotation

    @cached_property
    def anchor_mm(self) -> NDArray[np.float64]:
        """The entrance pupil's centre while the eye looks straight ahead."""
        eyeball = self.face.eyeball
        return self._resting_rotation @ np.array([*eyeball.pupil_offset_mm, eyeball.entrance_pupil_mm])

    @cached_property
    def pupil_centre_mm(self) -> NDArray[np.float64]:
        """In the iris plane."""
        eyeball = self.face.eyeball
        return np.array(eyeball.pupil_offset_mm) + np.array(eyeball.pupil_shift_per_mm) * (self.pupil_mm - 4)

    @cached_property
    def pupil_shape_mm(self) -> NDArray[np.float64]:
        """The matrix that maps the unit circle to the pupil's edge."""
        stretch, shear = self.face.eyeball.pupil_ovality
        return self.pupil_mm / 2 * np.array([[1 + stretch, shear], [shear, 1 - stretch]])

    @cached_property
    def camera_mm(self) -> NDArray[np.float64]:
        offset_mm = np.array(self.slip_mm) + np.array([0.0, 0.0, self.eye_distance_mm])
        return _AIM_MM + offset_mm @ self._mount_axes

    @cached_property
    def lamps_mm(self) -> NDArray[np.float64]:
        return self.camera_mm + np.reshape(self.lighting.lamps_mm, (-1, 3)) @ self._camera_axes

    @cached_property
    def image_axes(self) -> NDArray[np.float64]:
        """Rows: image right, image down, and the viewing direction."""
        return -self._camera_axes

    def to_camera(self, head_mm: NDArray[np.float64]) -> NDArray[np.float64]:
        """Points (..., 3) as image right, image down and distance along the axis."""
        return (head_mm - self.camera_mm) @ self.image_axes.T

    @cached_property
    def _resting_rotation(self) -> NDArray[np.float64]:
        return _turn_from_ahead(fick_to_vector(np.array(self.face.eyeball.kappa_deg)))

    @cached_property
    def _mount_axes(self) -> NDArray[np.float64]:
        yaw = _rotation(np.radians([0.0, self.camera_yaw_deg, 0.0]))
        return camera_axes(self.camera_tilt_deg) @ yaw.T * self._mirror

    @cached_property
    def _camera_axes(self) -> NDArray[np.float64]:
        return _rotation(np.radians(self.tilt_deg)).T @ self._mount_axes


def nose_slip_mm(distance_mm: float, camera_tilt_deg: float = 25.0) -> Vector:
    """The slip (X, Y, Z) of glasses that slide this far down the nose."""
    x_mm, y_mm, z_mm = camera_axes(camera_tilt_deg) @ _NOSE_DIRECTION * distance_mm
    return float(x_mm), float(y_mm), float(z_mm)


def _rotation(vector_rad: ArrayLike) -> NDArray[np.float64]:
    return np.asarray(cv2.Rodrigues(np.asarray(vector_rad, np.float64))[0], np.float64)


def _turn_from_ahead(direction: NDArray[np.float64]) -> NDArray[np.float64]:
    x, y, z = direction
    angle_rad = np.arccos(min(z, 1.0))
    return _rotation(np.array([-y, x, 0.0]) / np.sinc(angle_rad / np.pi))
