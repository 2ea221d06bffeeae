"""The camera's slip, from the outlines of the pupil and the limbus.

How much they are foreshortened tells which way the eye faces, and so where its centre lies behind the
pupil. The limbus's size tells the distance. Neither depends on the skin.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from benchlab.measures import Ellipse
from benchlab.tracking.compiled import kernel
from benchlab.tracking.cornea import see_iris
from benchlab.tracking.frames import Image
from benchlab.tracking.geometry import SphericalEye, Vector
from benchlab.tracking.network import CELL_PX, Observation
from benchlab.tracking.template import Habits, Layout, Template, View

# Two rings of patches, with radii as they appear through the cornea.
_SECTORS, _POINTS_OUTWARD, _POINTS_ROUND = 16, 10, 8
_RIM_MM, _LIMBUS_MM, _IRIS_ROOT_MM = 0.8, (4.6, 6.8), 6.6
_MOST_SKIN_SHARE = 0.3
_LID_PROBE_MM, _LID_BRIGHTNESS = 0.6, 1.25  # just outside the pupil, only a lid far outshines the iris
_SLIP_SDS_MM, _CENTRE_SD_PX, _WIDENING_SD_MM = (0.5, 0.5, 1.0), 0.3, 0.2
_TERM_SINE = 0.2
_NUDGE = 1e-4
_NUDGES = np.vstack([np.zeros(6), _NUDGE * np.eye(6)])
_HABITS = Habits(  # the terms are a quadratic in the direction of view, and the pupil's widening
    term_sds_px=np.array([0.3, 0.3, 0.3, 0.05, 0.05, 0.05, 0.2]),
    term_sds=np.array([1e3, 3.0, 3.0, 0.7, 0.7, 0.7, 2.0]),
    wander=0.7,
    overlap=2.0,
    least_own_px=0.012,
    settled_px=0.1,
    fitted_px=0.35,
    blurs_px=(1.0, 4.0),  # focus changes with Z, and a hundredth of a pixel matters here
)


class Iris:
    """Patches round the pupil's rim and the limbus of a schematic eye, corrected to this subject's.

    Parameters
    ----------
    pupils, observations, slips_mm, fixations
        The calibration frames, with the skin's slips (N, 3) and their fixations' numbers (N,).
    """

    def __init__(
        self,
        eye: SphericalEye,
        pupils: Sequence[Ellipse],
        observations: Sequence[Observation],
        slips_mm: Vector,
        fixations: NDArray[np.int_],
    ) -> None:
        self._eye, self._camera = eye, eye.mount.pinhole.matrix
        self._sphere_mm, self._to_head = np.append(eye.centre_mm, eye.radius_mm), eye.to_head.copy()
        self._sds = np.array(
            [*_SLIP_SDS_MM, *[_CENTRE_SD_PX / eye.mount.pinhole.focal_px] * 2, _WIDENING_SD_MM]
        )
        sizes_mm = [eye.solve(*frame)[2] for frame in zip(pupils, slips_mm, strict=True)]
        self._radius_mm = float(np.nanmedian(sizes_mm)) / 2
        self._points, self._widening = _rings(self._radius_mm)
        self._marks = (
            np.vstack([self._points[:2], self._widening[:2]]).mean(axis=-1, dtype=np.float64).T.copy()
        )
        views = [self._view(*frame) for frame in zip(pupils, observations, slips_mm, strict=True)]
        frames = self._see(np.array([view.expected for view in views]))[1]
        self._mean_sines = np.mean([_sines_of_view(frame) for frame in frames], axis=0)
        self._template = Template(_HABITS, views, slips_mm, fixations, seeds=views)

    def measure(
        self, pupil: Ellipse, observation: Observation, slip_mm: Vector, roll_rad: float
    ) -> tuple[Ellipse, Vector, Vector]:
        """A finer centre and size for the pupil, the slip (3,) and its covariance, from a guess at each.

        `roll_rad` is the head's turn about the camera's axis, which the iris would mistake for a slip.
        """
        fit = self._template.fit(self._view(pupil, observation, slip_mm, roll_rad))
        focal_px, centre_x, centre_y = self._eye.mount.pinhole
        right, down, widening_mm = fit.parameters[3:].tolist()
        major = 2 * (self._radius_mm + widening_mm) * focal_px / float(fit.layout.projection[2, 3])
        pupil = Ellipse(centre_x + focal_px * right, centre_y + focal_px * down, major, *pupil[3:])
        return pupil, fit.parameters[:3], fit.covariance[:3, :3] * self._template.doubt(fit)

    def _view(self, pupil: Ellipse, observation: Observation, slip_mm: Vector, roll_rad: float = 0.0) -> View:
        """The parameters are a pose, as `see_iris` takes it."""

        showing = None

        def layout(pose: Vector) -> Layout:
            nonlocal showing
            directions, frames = self._see(pose + _NUDGES, roll_rad)
            projection, centres_px, slopes_px, terms, term_slopes = _differentiate(
                directions, frames, self._camera, self._mean_sines, pose[5]
            )
            if showing is None:
                showing = _showing(observation.image, observation.skin, centres_px, self._radius_mm)
            points = _widened(self._points, self._widening, pose[5])
            return Layout(points, projection, centres_px, slopes_px, terms, term_slopes, showing)

        size_mm = self._eye.solve(pupil, slip_mm)[2]
        widening_mm = size_mm / 2 - self._radius_mm if size_mm > 0 else 0.0
        focal_px, centre_x, centre_y = self._eye.mount.pinhole
        pose = (
            *slip_mm.tolist(),
            (pupil.cx - centre_x) / focal_px,
            (pupil.cy - centre_y) / focal_px,
            widening_mm,
        )
        return View(observation.image, np.array(pose), self._sds, layout)

    def _see(self, poses: Vector, roll_rad: float = 0.0) -> tuple[Vector, Vector]:
        return see_iris(poses, self._sphere_mm, self._to_head, roll_rad, self._marks, _SECTORS)


def _rings(pupil_radius_mm: float) -> tuple[Image, Image]:
    """(3, K, m) twice: the patches' points in the eye's frame, and how they move as the pupil widens."""
    steps = (np.arange(_POINTS_OUTWARD) + 0.5) / _POINTS_OUTWARD
    rim_mm, limbus_mm = pupil_radius_mm + _RIM_MM * (2 * steps - 1), np.interp(steps, (0, 1), _LIMBUS_MM)
    # The iris stretches evenly between the pupil and its root.
    follows = np.interp(rim_mm, (pupil_radius_mm, _IRIS_ROOT_MM), (1, 0))
    count = _SECTORS * _POINTS_ROUND
    angles = ((np.arange(count) + 0.5) * 2 * np.pi / count).reshape(1, _SECTORS, 1, _POINTS_ROUND)
    outward = np.array([np.cos(angles), np.sin(angles), 0 * angles])
    points, widening = (
        (outward * np.array(rings)[:, None, :, None]).reshape(3, 2 * _SECTORS, -1).astype(np.float32)
        for rings in ((rim_mm, limbus_mm), (follows, 0 * follows))
    )
    return points, widening


@kernel
def _widened(points: Image, widening: Image, widening_mm: float) -> Image:
    widened = np.empty(points.shape, np.float32)
    for axis in range(3):
        for k in range(points.shape[1]):
            for i in range(points.shape[2]):
                widened[axis, k, i] = points[axis, k, i] + np.float32(widening_mm) * widening[axis, k, i]
    return widened


@kernel
def _showing(image: Image, skin: Image, centres_px: Vector, radius_mm: float) -> NDArray[np.bool_]:
    """Which of the patches at (K, 2) no lid covers. The network's map is too coarse for the rim."""
    showing, beyond = np.empty(len(centres_px), np.bool_), np.empty(_SECTORS)
    for k in range(len(centres_px)):
        column, row = (centres_px[k, 0] + 0.5) / CELL_PX - 0.5, (centres_px[k, 1] + 0.5) / CELL_PX - 0.5
        showing[k] = _between_pixels(skin, column, row) < _MOST_SKIN_SHARE
    outward = _LID_PROBE_MM / radius_mm / 2
    for k in range(_SECTORS):
        rim, opposite = (
            centres_px[k],
            centres_px[k - _SECTORS // 2 if k >= _SECTORS // 2 else k + _SECTORS // 2],
        )
        column, row = rim[0] + outward * (rim[0] - opposite[0]), rim[1] + outward * (rim[1] - opposite[1])
        beyond[k] = _between_pixels(image, column, row)
    for k in range(_SECTORS):
        outshone = 0
        for other in range(_SECTORS):
            outshone += beyond[k] >= _LID_BRIGHTNESS * beyond[other]
        showing[k] &= outshone <= _SECTORS // 2
    return showing


@kernel
def _between_pixels(image: Image, column: float, row: float) -> float:
    """Linear interpolation. Beyond the image's edge, the edge goes on."""
    left, top = min(max(int(column), 0), image.shape[1] - 2), min(max(int(row), 0), image.shape[0] - 2)
    across, down = min(max(column - left, 0.0), 1.0), min(max(row - top, 0.0), 1.0)
    upper = image[top, left] + across * (image[top, left + 1] - image[top, left])
    lower = image[top + 1, left] + across * (image[top + 1, left + 1] - image[top + 1, left])
    return float(upper + down * (lower - upper))


@kernel
def _differentiate(
    directions: Vector, frames: Vector, camera: Vector, mean_sines: Vector, widening_mm: float
) -> tuple[Image, Vector, Vector, Vector, Vector]:
    """A `Layout`'s projection, centres, terms and their slopes, from `see_iris` at a pose and its nudges."""
    projection = np.empty((3, 4), np.float32)
    for i in range(3):
        for j in range(4):
            projection[i, j] = (
                camera[i, 0] * frames[0, 0, j]
                + camera[i, 1] * frames[0, 1, j]
                + camera[i, 2] * frames[0, 2, j]
            )
    poses, count, _ = directions.shape
    centres_px, slopes_px = np.empty((count, 2)), np.empty((poses - 1, count, 2))
    for k in range(count):
        for axis in range(2):
            centres_px[k, axis] = camera[axis, axis] * directions[0, k, axis] + camera[axis, 2]
            for n in range(1, poses):
                change = directions[n, k, axis] - directions[0, k, axis]
                slopes_px[n - 1, k, axis] = camera[axis, axis] * change / _NUDGE
    terms, term_slopes = np.empty(7), np.empty((7, poses - 1))
    for n in range(poses):
        across, up = _sines_of_view(frames[n])
        a, b = (across - mean_sines[0]) / _TERM_SINE, (up - mean_sines[1]) / _TERM_SINE
        for t, term in enumerate((1.0, a, b, a * a, a * b, b * b, widening_mm + _NUDGES[n, 5])):
            if n:
                term_slopes[t, n - 1] = (term - terms[t]) / _NUDGE
            else:
                terms[t] = term
    return projection, centres_px, slopes_px, terms, term_slopes


@kernel
def _sines_of_view(frame: Vector) -> tuple[float, float]:
    """How far along the eye's x and y axes the ray to its pupil points, for a frame from `see_iris`."""
    across = up = squared = 0.0
    for i in range(3):
        across, up = across + frame[i, 0] * frame[i, 3], up + frame[i, 1] * frame[i, 3]
        squared += frame[i, 3] ** 2
    return across / squared**0.5, up / squared**0.5
