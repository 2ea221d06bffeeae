"""Lashes and eyebrow. They are thinner than a pixel, so they are drawn over the traced image as lines."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from benchlab.rendering.face import Face
from benchlab.rendering.geometry import kernel, skin_height
from benchlab.rendering.scene import Scene, View
from benchlab.rendering.skin import Field, Skin, displacement_mm, margins_mm, resting_margins_mm

_JOINTS = 6


def draw_hair(scene: Scene, view: View, skin: Skin, radiance: Field, depth_mm: Field) -> None:
    """Blend the hairs into `radiance`, wherever no surface hides them."""
    lids, lighting = scene.face.lids, scene.lighting
    if lids.lash_count == 0:
        return
    strands = scene.to_camera(_strands_mm(scene, skin))
    widths_mm = lids.lash_width_mm * np.where(_follicles(scene.face)[0] > 0, 1.0, 0.55)
    ahead = (strands[..., 2] > 3).all(axis=1)
    strands = strands[ahead]
    points = np.concatenate([view.project(strands), strands[..., 2:]], axis=-1)
    shade = lids.lash_albedo * (sum(lighting.lamp_levels) + lighting.ambient)
    _draw_strands(points, widths_mm[ahead] * view.focal_px, shade, radiance, depth_mm)


@lru_cache(maxsize=4)
def _follicles(face: Face) -> NDArray[np.float64]:
    """Rows: side (1 upper lid, −1 lower lid, 0 brow), x, offset in y, length, yaw, pitch and curl."""
    rng, lids = np.random.default_rng([face.texture_seed, 3]), face.lids
    nasal_mm, temporal_mm = lids.nasal_corner_mm[0], lids.temporal_corner_mm[0]
    groups = []
    for side, count, length_mm in ((1, lids.lash_count, 1.0), (-1, lids.lash_count // 4, 0.45)):
        along = rng.uniform(0.16, 0.99, count)
        clumps = np.interp(along, np.linspace(0, 1, 30), rng.normal(0, 0.16, 30))
        length_mm *= lids.lash_length_mm
        groups.append(
            [
                np.full(count, side),
                nasal_mm + (temporal_mm - nasal_mm) * along,
                side * rng.uniform(0.55, 1.2, count),
                length_mm * rng.uniform(0.5, 1.1, count) * (0.35 + 0.65 * np.sin(np.pi * along**1.3) ** 0.5),
                1.3 * (along - 0.42) + clumps + rng.normal(0, 0.09, count),
                np.radians(rng.normal(-lids.lash_droop_deg if side > 0 else -15, 9, count)),
                side * np.radians(lids.lash_curl_deg) * rng.uniform(0.7, 1.2, count),
            ]
        )
    count = lids.lash_count * 2
    x_mm = rng.uniform(-19, 23, count)
    groups.append(
        [
            np.zeros(count),
            x_mm,
            face.brow_height_mm + 3 - 0.008 * (x_mm - 5) ** 2 + rng.normal(0, 1.7, count),
            rng.uniform(3, 7, count),
            rng.normal(1.2, 0.1, count),
            rng.normal(0.35 - 0.025 * x_mm, 0.2),
            rng.normal(-0.4, 0.2, count),
        ]
    )
    return np.hstack(groups)


def _strands_mm(scene: Scene, skin: Skin) -> NDArray[np.float64]:
    """(hairs, joints, 3), in the head frame."""
    side, x_mm, offset_mm, length_mm, yaw, pitch, curl = _follicles(scene.face)
    upper_mm, lower_mm = margins_mm(scene, x_mm)
    y_mm = offset_mm + np.select([side > 0, side < 0], [upper_mm, lower_mm])
    # The upper lid turns about the globe as it moves, and its lashes turn with it.
    pitch = pitch + (side > 0) * (upper_mm - resting_margins_mm(scene.face.lids, x_mm)[0]) / 11
    shift_x, shift_y = displacement_mm(scene, x_mm, y_mm)
    roots = np.stack([x_mm + shift_x, y_mm + shift_y, np.zeros_like(x_mm)], axis=-1)
    _plant(skin.height_mm, roots)
    pitches = pitch[:, None] + curl[:, None] * np.linspace(0, 1, _JOINTS)
    yaw = yaw[:, None]
    steps = np.stack([np.cos(pitches) * np.sin(yaw), np.sin(pitches), np.cos(pitches) * np.cos(yaw)], axis=-1)
    steps *= length_mm[:, None, None] / (_JOINTS - 1)
    return roots[:, None] + np.cumsum(steps, axis=1) - steps


@kernel
def _plant(height: Field, roots_mm: NDArray[np.float64]) -> None:
    for hair in range(len(roots_mm)):
        roots_mm[hair, 2] = skin_height(height, roots_mm[hair, 0], roots_mm[hair, 1])


@kernel
def _draw_strands(
    points: NDArray[np.float64],
    widths_px_mm: NDArray[np.float64],
    shade: float,
    radiance: Field,
    depth_mm: Field,
) -> None:
    """Draw tapering, antialiased lines through (hairs, joints, [x px, y px, distance mm])."""
    height, width = radiance.shape
    for hair in range(points.shape[0]):
        for joint in range(_JOINTS - 1):
            x0, y0, z0 = points[hair, joint, 0], points[hair, joint, 1], points[hair, joint, 2]
            dx, dy = points[hair, joint + 1, 0] - x0, points[hair, joint + 1, 1] - y0
            dz = points[hair, joint + 1, 2] - z0
            reach = widths_px_mm[hair] / z0 / 2 + 1
            inverse_square = 1 / (dx * dx + dy * dy + 1e-9)
            rows = range(
                max(int(min(y0, y0 + dy) - reach), 0), min(int(max(y0, y0 + dy) + reach) + 1, height)
            )
            for row in rows:
                left, right = int(min(x0, x0 + dx) - reach), int(max(x0, x0 + dx) + reach) + 1
                for column in range(max(left, 0), min(right, width)):
                    t = ((column - x0) * dx + (row - y0) * dy) * inverse_square
                    if t < 0 or t >= 1 or z0 + t * dz > depth_mm[row, column] + 0.3:
                        continue
                    half_px = (reach - 1) * (1 - 0.8 * ((joint + t) / (_JOINTS - 1)) ** 2)
                    off_px = abs((column - x0) * dy - (row - y0) * dx) * math.sqrt(inverse_square)
                    cover = min(off_px + 0.5, half_px) - max(off_px - 0.5, -half_px)
                    if cover > 0:
                        radiance[row, column] += cover * (shade - radiance[row, column])
