"""A benchlab scene as Mitsuba 3 takes it: the oracle for the renderer's tests, and its benchmark's peer.

Mitsuba gets the same geometry as meshes, and does its own intersection, refraction and light transport.
The scene is lit by the sky alone, because no path tracer can find a point lamp through the cornea.
"""

from dataclasses import replace

import mitsuba as mi
import numpy as np

from benchlab.rendering import Face, Lighting, Scene
from benchlab.rendering.face import CORNEA_INDEX
from benchlab.rendering.skin import NODES_X_MM, NODES_Y_MM, build_skin


def plain_scene(face=None, **pose):
    """A scene with only what both renderers can draw: no hair, lamps, soft limbus or iris pattern."""
    face = face or Face()
    eyeball = replace(face.eyeball, iris_contrast=0, limbal_ring=0, limbus_width_mm=1e-3)
    lids = replace(face.lids, lash_count=0, liner=0)
    face = replace(face, eyeball=eyeball, lids=lids, hardness=1.5, sheen=0)
    return Scene(face, lighting=Lighting((), (), 1.0), **pose)


def load(scene, view, bounces, sampler="independent", variant="scalar_rgb"):
    mi.set_variant(variant)
    mi.set_log_level(mi.LogLevel.Error)  # the vertices under the cornea belong to no face, and have no normal
    eyeball = scene.face.eyeball
    skin_x, skin_y = np.broadcast_arrays(NODES_X_MM, NODES_Y_MM)
    skin = np.stack([skin_x, skin_y, build_skin(scene).height_mm], axis=-1)

    turn = np.linspace(0, 2 * np.pi, 129)
    circle = np.stack([np.cos(turn), np.sin(turn)], axis=-1)

    def of_eye(rings, heights_mm):
        heights_mm = np.broadcast_to(np.reshape(heights_mm, (-1, 1, 1)), (*rings.shape[:2], 1))
        return (np.concatenate([rings, heights_mm], axis=-1) @ scene.eye_to_head.T).swapaxes(0, 1)

    def cap(radius_mm, centre_mm, angles):
        rings = radius_mm * np.sin(angles)[:, None, None] * circle
        return of_eye(rings, centre_mm + radius_mm * np.cos(angles))

    limbus_on_sclera = np.arcsin(eyeball.iris_radius_mm / eyeball.radius_mm)
    limbus_on_cornea = np.arcsin(eyeball.iris_radius_mm / eyeball.cornea_radius_mm)
    sclera = cap(eyeball.radius_mm, eyeball.pivot_behind_centre_mm, np.linspace(limbus_on_sclera, 2.2, 64))
    cornea = cap(eyeball.cornea_radius_mm, eyeball.cornea_centre_mm, np.linspace(1e-4, limbus_on_cornea, 64))
    edge = scene.pupil_centre_mm + circle @ scene.pupil_shape_mm
    iris = of_eye(np.stack([edge, circle * 7.0]), eyeball.iris_plane_mm)
    pupil = of_eye(np.stack([scene.pupil_centre_mm + 1e-4 * circle, edge]), eyeball.iris_plane_mm)

    # The height field runs on under the eye, where only refracted rays could meet it.
    in_eye = skin @ scene.eye_to_head
    under_cornea = np.hypot(in_eye[..., 0], in_eye[..., 1]) < 7.2
    from_sclera = np.linalg.norm(in_eye - [0, 0, eyeball.pivot_behind_centre_mm], axis=-1)
    from_cornea = np.linalg.norm(in_eye - [0, 0, eyeball.cornea_centre_mm], axis=-1)
    buried = (from_sclera < eyeball.radius_mm) | (from_cornea < eyeball.cornea_radius_mm)

    def matt(albedo):
        return {"type": "diffuse", "reflectance": {"type": "rgb", "value": albedo}}

    _, down, ahead = scene.image_axes
    camera = mi.ScalarTransform4f().look_at(scene.camera_mm, scene.camera_mm + ahead, -down)
    film = {"type": "hdrfilm", "width": view.width, "height": view.height, "rfilter": {"type": "box"}}
    return mi.load_dict(
        {
            "type": "scene",
            "integrator": {"type": "path", "max_depth": bounces + 3},  # the cornea takes two more vertices
            "sensor": {
                "type": "perspective",
                "fov": float(np.degrees(2 * np.arctan(view.width / 2 / view.focal_px))),
                "to_world": camera,
                "film": {**film, "pixel_format": "luminance"},
                "sampler": {"type": sampler},
            },
            "sky": {"type": "constant", "radiance": {"type": "rgb", "value": scene.lighting.ambient}},
            "skin": _mesh(skin, matt(scene.face.skin_albedo), without=buried & under_cornea),
            "sclera": _mesh(sclera, matt(eyeball.sclera_albedo)),
            "cornea": _mesh(cornea, {"type": "dielectric", "int_ior": CORNEA_INDEX, "ext_ior": 1.0}),
            "iris": _mesh(iris, matt(eyeball.iris_albedo)),
            "pupil": _mesh(pupil, matt(eyeball.pupil_albedo)),
        }
    )


def render(loaded, samples, seed=0):
    """Mitsuba's axes are right-handed and the head's are not, so its image is mirrored back."""
    return np.array(mi.render(loaded, spp=samples, seed=seed))[:, ::-1, 0]


def _mesh(grid, material, without=None):
    rows, columns, _ = grid.shape
    corner = (np.arange(rows - 1)[:, None] * columns + np.arange(columns - 1)).reshape(-1, 1)
    faces = np.concatenate(
        [corner + np.array([0, 1, columns + 1]), corner + np.array([0, columns + 1, columns])]
    )
    if without is not None:
        faces = faces[~without.ravel()[faces].all(axis=1)]
    properties = mi.Properties()
    properties["bsdf"] = mi.load_dict(material)
    mesh = mi.Mesh("grid", rows * columns, len(faces), properties, has_vertex_normals=True)
    buffers = mi.traverse(mesh)
    buffers["vertex_positions"] = grid.astype(np.float32).ravel()
    buffers["faces"] = faces.astype(np.uint32).ravel()
    buffers.update()
    return mesh
