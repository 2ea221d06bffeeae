"""From a scene to an image with its labels."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from benchlab.measures import Ellipse
from benchlab.rendering import labels
from benchlab.rendering.hair import draw_hair
from benchlab.rendering.scene import Scene, Vector, View
from benchlab.rendering.skin import Field, Skin, build_skin
from benchlab.rendering.textures import iris_texture, skin_texture
from benchlab.rendering.tracer import Part, Pinhole, World, trace_distances, trace_image

SCENE_PITCH_UM = 9.0
"""Scenes for a lens are sampled this finely on its sensor, which is finer than any pixel that is searched."""
SCENE_VIEW = View(384, 256, 3000 / SCENE_PITCH_UM)
"""That grid, 3 mm behind the lens."""
OPEN_SHARE = 0.4
"""An eye counts as closed when less of its pupil shows than this."""


@dataclass(frozen=True)
class Render:
    radiance: Field
    """(H, W). 1 fills a pixel at the default exposure."""
    depth_mm: Field
    """(H, W), along the camera's axis. The iris is at the depth where it appears."""
    part: NDArray[np.uint8]
    """(H, W) values of `Part`. Hair is not counted."""
    pupil: Ellipse
    anchor: Vector
    """Pixel (u, v) and axial distance in mm of the point where the pupil rests in a straight-ahead gaze."""
    visible_share: float
    """The share of the pupil that neither the lids nor the image's border hide."""

    @property
    def is_open(self) -> bool:
        return self.visible_share >= OPEN_SHARE


def render(
    scene: Scene, view: View = SCENE_VIEW, samples: int = 1, bounces: int = 0, seed: int = 0
) -> Render:
    """Render a pinhole image.

    With `bounces=0` the light is direct, with a smooth stand-in for the rest, and has no noise. Otherwise
    `samples` paths a pixel are traced, each with up to `bounces` bounces.
    """
    skin = build_skin(scene)
    world, camera = _world(scene, view, skin), _pinhole(scene, view)
    coarse_mm = np.empty((-(-view.height // 4), -(-view.width // 4)), np.float32)
    trace_distances(world, camera, coarse_mm)
    start_mm = cv2.erode(coarse_mm, np.ones((3, 3), np.uint8)) - 0.25

    radiance, depth_mm = np.empty((2, view.height, view.width), np.float32)
    part = np.empty(radiance.shape, np.uint8)
    trace_image(world, camera, start_mm, samples, bounces, seed, radiance, depth_mm, part)
    draw_hair(scene, view, skin, radiance, depth_mm)

    pupil = labels.pupil_ellipse(scene, view)
    share = np.count_nonzero(part == Part.PUPIL.value) / (np.pi / 4 * pupil.major * pupil.minor)
    return Render(radiance, depth_mm, part, pupil, labels.anchor(scene, view), min(float(share), 1.0))


def _pinhole(scene: Scene, view: View) -> Pinhole:
    right, down = scene.image_axes[:2] / view.focal_px
    corner = scene.image_axes[2] - right * (view.width - 1) / 2 - down * (view.height - 1) / 2
    return Pinhole(*(_vector(v) for v in (scene.camera_mm, corner, right, down)))


def _world(scene: Scene, view: View, skin: Skin) -> World:
    face, eyeball = scene.face, scene.face.eyeball
    eye_x, eye_y, eye_z = scene.eye_to_head.T
    # Levels hold at the neutral distance, so a lamp that slips nearer is brighter.
    neutral_mm = np.reshape(scene.lighting.lamps_mm, (-1, 3)) + np.array([0, 0, scene.eye_distance_mm])
    powers = np.array(scene.lighting.lamp_levels) * np.square(neutral_mm).sum(axis=1)
    unshape = np.linalg.inv(scene.pupil_shape_mm)
    return World(
        height=skin.height_mm,
        material=skin.material,
        top_mm=float(skin.height_mm.max()) + 1,
        skin_texture=skin_texture(face),
        iris_texture=iris_texture(face),
        lamps=np.column_stack([scene.lamps_mm, powers]),
        ambient=float(scene.lighting.ambient),
        eye_x=_vector(eye_x),
        eye_y=_vector(eye_y),
        eye_z=_vector(eye_z),
        sclera_centre=_vector(eye_z * eyeball.pivot_behind_centre_mm),
        sclera_radius_mm=float(eyeball.radius_mm),
        cornea_centre=_vector(eye_z * eyeball.cornea_centre_mm),
        cornea_radius_mm=float(eyeball.cornea_radius_mm),
        iris_plane_mm=eyeball.iris_plane_mm,
        iris_radius_mm=float(eyeball.iris_radius_mm),
        pupil_centre_mm=(float(scene.pupil_centre_mm[0]), float(scene.pupil_centre_mm[1])),
        pupil_unshape=_vector(unshape.ravel()[[0, 1, 3]]),
        pupil_radius_mm=scene.pupil_mm / 2,
        edge_mm=scene.eye_distance_mm / view.focal_px,
        skin_albedo=float(face.skin_albedo),
        sclera_albedo=float(eyeball.sclera_albedo),
        iris_albedo=float(eyeball.iris_albedo),
        pupil_albedo=float(eyeball.pupil_albedo),
        limbus_width_mm=float(eyeball.limbus_width_mm),
        limbal_ring=float(eyeball.limbal_ring),
        sheen=float(face.sheen),
    )


def _vector(array: Field) -> Vector:
    x, y, z = array.tolist()
    return x, y, z
