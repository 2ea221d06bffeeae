"""The skin as a height field z(x, y): lids that wrap the globe and follow gaze, in a sculpted face."""

from functools import lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from benchlab.rendering.face import Face, Lids
from benchlab.rendering.scene import Scene

Field = NDArray[Any]  # of float32, which OpenCV's and NumPy's annotations lose track of

# Nodes are densest at the eye: index = centre + position / (step × (1 + |position| / scale)).
STEP_X_MM, SCALE_X_MM, CENTRE_COLUMN = 0.22, 30.0, 92
STEP_Y_MM, SCALE_Y_MM, CENTRE_ROW = 0.12, 18.0, 114


def _node_positions(step_mm: float, scale_mm: float, centre: int) -> Field:
    even_mm = np.arange(-centre, centre + 1) * step_mm
    return (even_mm / (1 - np.abs(even_mm) / scale_mm)).astype(np.float32)


NODES_X_MM = _node_positions(STEP_X_MM, SCALE_X_MM, CENTRE_COLUMN)[None, :]
NODES_Y_MM = _node_positions(STEP_Y_MM, SCALE_Y_MM, CENTRE_ROW)[:, None]


class Skin(NamedTuple):
    height_mm: Field
    """(rows, columns). Inside the opening it lies under the globe, except at the corners."""
    material: Field
    """(rows, columns, 8): slope in x and y, texture position in x and y (mm), tint, share of light that
    scattering brings, distance outside the opening (mm), and padding."""


def build_skin(scene: Scene) -> Skin:
    face, lids = scene.face, scene.face.lids
    x, y = NODES_X_MM, NODES_Y_MM
    u, v = _undeformed(scene)

    upper, lower = margins_mm(scene, u)
    upper_rest, lower_rest = resting_margins_mm(lids, u)
    above, below = v - upper, lower - v
    # Margins are steep near the corners, where height above them overstates the distance.
    steepness = np.sqrt(1 + np.minimum(np.square(1.6 * (2 * _along(lids, u) - 1)), 9) * 0.6)
    outside = np.maximum(above, below) / steepness

    # Skin near a margin travels with it.
    travel = np.where(above > below, upper - upper_rest, lower - lower_rest)
    v = v - travel * np.exp(-np.maximum(outside, 0) / (4 + np.abs(travel)))

    globe = np.maximum(*_domes_mm(scene, 0.0, steepest=8.0))
    floor = face.socket_mm - 4.6 - 0.2 * x - 0.02 * y * y
    # Lids drape from the globe to the bone, so that the globe's outline does not show through them.
    draped = _smooth_max(*_domes_mm(scene, lids.thickness_mm, steepest=1.0), lids.thickness_mm)
    skin = _smooth_max(_bone_mm(face), draped, 5.5)
    beside = np.exp(-np.square(np.square((u + 1) / 15)))
    past_crease = v - _arch_mm(lids, u, lids.upper_mm) - lids.crease_mm
    past_bag = _arch_mm(lids, u, lids.lower_mm) - v - 4.5
    skin += beside * lids.fold_mm * np.tanh(past_crease / 0.6) * np.exp(-np.square(past_crease / 4)) * 0.6
    skin -= beside * lids.bag_mm * np.exp(-np.square(past_bag / 1.3))
    skin = np.maximum(skin, globe + 0.5)  # no crease cuts through to the eye

    # The margin rounds off from the lid's outer face down to the globe.
    caruncle = 0.9 * np.exp(-np.square((u - lids.nasal_corner_mm[0] - 2.2) / 1.3))
    under = np.minimum(_smooth_max(globe - 0.6, floor + caruncle, 8.0), skin - 0.5)
    bed = np.minimum(np.maximum(globe, under), skin - 0.5)
    rise = np.where(outside > 0, 1 - np.exp(-np.abs(outside) / 0.55), outside / 0.55)
    height = np.maximum(bed + (skin - bed) * rise, under).astype(np.float32)

    # Near-infrared light spreads under the skin, which softens its shading and fills its hollows.
    soft = cv2.GaussianBlur(height, (5, 7), 0)
    slope_y, slope_x = np.gradient(soft, y[:, 0], x[0], axis=(0, 1))
    hollow = cv2.blur(height, (17, 25)) - np.maximum(height, globe)
    scattered = np.clip(1 - 0.3 * hollow, 0.45, 1.1)
    scattered *= 1 - 0.45 * np.exp(-np.square(np.maximum(-above, outside) / 1.8))  # the lashes' shade
    tint = 1 - lids.liner * np.exp(-np.square((outside - 0.8) / 0.6)) * np.where(above > below, 1, 0.4)
    tint -= 0.25 * beside * min(lids.fold_mm, 0.8) * np.exp(-np.square(past_crease / 0.4))
    fields = (slope_x, slope_y, u, v, tint, scattered, outside, outside)
    return Skin(height, cv2.merge([np.asarray(field, np.float32) for field in fields]))


def resting_margins_mm(lids: Lids, x_mm: Field) -> tuple[Field, Field]:
    """Heights of the upper and lower margins. They cross at the corners."""
    return _margin_mm(lids, x_mm, lids.upper_mm, lids.upper_skew), _margin_mm(
        lids, x_mm, lids.lower_mm, lids.lower_skew
    )


def margins_mm(scene: Scene, x_mm: Field) -> tuple[Field, Field]:
    """Heights of the upper and lower margins, as gaze, expression and blinking leave them."""
    lids, elevation_deg = scene.face.lids, float(scene.gaze_deg[1])
    upper, lower = resting_margins_mm(lids, x_mm)
    along = _along(lids, x_mm)
    free = np.maximum(4 * along * (1 - along), 0)
    upper += free * float(lids.upper_mm_per_deg * elevation_deg + scene.expression.upper_lid_mm)
    lower += free * float(
        lids.lower_mm_per_deg * elevation_deg + scene.expression.lower_lid_mm + 1.2 * scene.closure
    )
    return upper - float(scene.closure) * np.maximum(upper - lower + 0.5 * free, 0), lower


def displacement_mm(scene: Scene, x_mm: Field, y_mm: Field) -> tuple[Field, Field]:
    """How far expression and a sideways turn of the eye have moved the skin at these points."""
    weights_mm = np.array(scene.expression.deformation_mm, np.float32).reshape(2, 3, 3)
    across, up = _waves(x_mm), _waves(y_mm)
    shift_x, shift_y = (
        sum(up[row] * sum(w * wave for w, wave in zip(weights[row], across, strict=True)) for row in range(3))
        for weights in weights_mm
    )
    azimuth_deg = float(np.degrees(np.arcsin(scene.gaze_direction[0])))
    near_eye = np.exp(-np.square(x_mm / 15)) * np.exp(-np.square(y_mm / 10))
    return shift_x + scene.face.lids.drag_mm_per_deg * azimuth_deg * near_eye, np.asarray(shift_y)


def _undeformed(scene: Scene) -> tuple[Field, Field]:
    shift_x, shift_y = displacement_mm(scene, NODES_X_MM, NODES_Y_MM)
    return NODES_X_MM - shift_x, NODES_Y_MM - shift_y


def _waves(position_mm: Field) -> list[Field]:
    """Three functions whose squares sum to one, so the field's variance is the same everywhere."""
    phase = position_mm * (2 * np.pi / 40)
    return [np.full_like(phase, 0.5**0.5), np.cos(phase) * 0.5**0.5, np.sin(phase) * 0.5**0.5]


def _along(lids: Lids, x_mm: Field) -> Field:
    """0 at the nasal corner and 1 at the temporal one."""
    return (x_mm - lids.nasal_corner_mm[0]) / (lids.temporal_corner_mm[0] - lids.nasal_corner_mm[0])


def _margin_mm(lids: Lids, x_mm: Field, height_mm: float, skew: float) -> Field:
    along = _along(lids, x_mm)
    nasal_mm, temporal_mm = lids.nasal_corner_mm[1], lids.temporal_corner_mm[1]
    bow = 4 * along * (1 - along) * (1 + skew * np.clip(2 * along - 1, -1, 1))
    return nasal_mm + (temporal_mm - nasal_mm) * along + (height_mm - (nasal_mm + temporal_mm) / 2) * bow


def _arch_mm(lids: Lids, x_mm: Field, height_mm: float) -> Field:
    """A line of the skin that runs beside a margin, but flatter."""
    return height_mm - 4.2 * float(np.sign(height_mm)) * np.square(2 * _along(lids, x_mm) - 1.05)


def _domes_mm(scene: Scene, thickness_mm: float, steepest: float) -> tuple[Field, Field]:
    """The fronts of the sclera and cornea under a covering. Past a slope of `steepest`, each is a cone."""
    eyeball, axis = scene.face.eyeball, scene.eye_to_head[:, 2]

    def dome(centre_mm: float, radius_mm: float, slope: float) -> Field:
        x_mm, y_mm, z_mm = (axis * centre_mm).tolist()
        out_mm = np.sqrt(np.square(NODES_X_MM - x_mm) + np.square(NODES_Y_MM - y_mm))
        on_sphere_mm = np.minimum(out_mm, radius_mm * slope / (1 + slope**2) ** 0.5)
        return z_mm + np.sqrt(radius_mm**2 - np.square(on_sphere_mm)) - slope * (out_mm - on_sphere_mm)

    return (
        dome(eyeball.pivot_behind_centre_mm, eyeball.radius_mm + thickness_mm, steepest),
        dome(eyeball.cornea_centre_mm, eyeball.cornea_radius_mm + 0.6 * thickness_mm, 8.0),
    )


@lru_cache(maxsize=4)
def _bone_mm(face: Face) -> Field:
    """The face without its eye: socket, brow, cheek, nose and temple."""
    x, y = NODES_X_MM, NODES_Y_MM
    brow = face.brow_mm * (1 + np.tanh((y - face.brow_height_mm + 4 + 0.006 * x * x) / 4.5)) / 2
    cheek = face.cheek_mm * (1 + np.tanh((-y - 14) / 6)) / 2
    nose = face.nose_mm * np.exp(-np.square((x + 31) / 10)) * (1 - 0.45 * np.tanh((y - 2) / 18))
    temple = face.temple_fall * 0.55 * (np.sqrt(np.square(np.maximum(x + 2, 0)) + 400) - 20)
    bumps = np.random.default_rng([face.texture_seed, 0]).normal(0, 0.16, (13, 13)).astype(np.float32)
    uneven = cv2.resize(bumps, (x.size, y.size), interpolation=cv2.INTER_CUBIC)
    return face.socket_mm + brow + cheek + nose - temple + uneven


def _smooth_max(a: Field, b: Field, width: float) -> Field:
    overlap = np.maximum(width - np.abs(a - b), 0)
    return np.maximum(a, b) + overlap * overlap / (4 * width)
