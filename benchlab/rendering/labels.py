"""Exact labels, from the scene's geometry and not from its pixels."""

import math

import numpy as np
from numpy.typing import NDArray

from benchlab.measures import Ellipse, ellipse_from_moments
from benchlab.rendering.face import CORNEA_INDEX
from benchlab.rendering.geometry import along, dot, kernel, scaled, unit
from benchlab.rendering.scene import Scene, Vector, View

_ANGLES = np.linspace(0, 2 * np.pi, 96, endpoint=False)
# A polygon just outside the circle, so that the two have the same area.
_CIRCLE = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=-1) / np.sqrt(np.sinc(2 / len(_ANGLES)))


def pupil_ellipse(scene: Scene, view: View) -> Ellipse:
    """The ellipse with the second moments of the whole pupil's image through the cornea, hidden or not."""
    eyeball = scene.face.eyeball
    edge_mm = np.empty((len(_CIRCLE), 3))
    edge_mm[:, :2] = scene.pupil_centre_mm + _CIRCLE @ scene.pupil_shape_mm
    edge_mm[:, 2] = eyeball.iris_plane_mm - eyeball.cornea_centre_mm
    edge_mm = edge_mm @ scene.eye_to_head.T
    centre_mm = scene.eye_to_head[:, 2] * eyeball.cornea_centre_mm
    _move_to_cornea(edge_mm, tuple(scene.camera_mm - centre_mm), eyeball.cornea_radius_mm)

    outline_px = view.project(scene.to_camera(edge_mm + centre_mm))
    mean_px = outline_px.mean(axis=0)
    (x, y), (next_x, next_y) = (outline_px - mean_px).T, np.roll(outline_px - mean_px, -1, axis=0).T
    weight = x * next_y - next_x * y
    weight /= weight.sum()
    cx, cy = weight @ (x + next_x) / 3, weight @ (y + next_y) / 3
    sxx = weight @ (x * x + x * next_x + next_x * next_x) / 6 - cx * cx
    syy = weight @ (y * y + y * next_y + next_y * next_y) / 6 - cy * cy
    sxy = weight @ (2 * x * y + x * next_y + next_x * y + 2 * next_x * next_y) / 12 - cx * cy
    return Ellipse(*map(float, ellipse_from_moments(cx + mean_px[0], cy + mean_px[1], sxx, sxy, syy)))


def anchor(scene: Scene, view: View) -> Vector:
    """The anchor's pixel (u, v) and its distance along the camera's axis, in mm."""
    camera_mm = scene.to_camera(scene.anchor_mm)
    u_px, v_px = view.project(camera_mm)
    return float(u_px), float(v_px), float(camera_mm[2])


@kernel
def _move_to_cornea(points: NDArray[np.float64], camera: Vector, radius_mm: float) -> None:
    """Move each point inside a sphere at the origin to where its light leaves for the camera.

    By Fermat's principle that is where the optical path is shortest. It lies on the arc between the
    directions of the camera and of the point.
    """
    for index in range(len(points)):
        inner = (points[index, 0], points[index, 1], points[index, 2])
        first = unit(camera)
        across = along(inner, first, -dot(inner, first))
        second = scaled(across, 1 / math.sqrt(dot(across, across) + 1e-18))
        low, high, surface = 0.0, math.atan2(dot(inner, second), dot(inner, first)), first
        for _ in range(26):
            angle = (low + high) / 2
            cos, sin = math.cos(angle), math.sin(angle)
            surface = along(scaled(first, radius_mm * cos), second, radius_mm * sin)
            pull = along(unit(along(camera, surface, -1.0)), unit(along(inner, surface, -1.0)), CORNEA_INDEX)
            if dot(pull, along(scaled(first, -sin), second, cos)) > 0:
                low = angle
            else:
                high = angle
        points[index, 0], points[index, 1], points[index, 2] = surface
