"""The camera's slip and tilt, from the skin round the eye as it looked during calibration."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from benchlab.tracking.calibration import CalibrationError
from benchlab.tracking.compiled import kernel, sweep
from benchlab.tracking.cues import SkinCue
from benchlab.tracking.frames import Image
from benchlab.tracking.geometry import Pinhole, SphericalEye, Vector
from benchlab.tracking.network import CELL_PX, Observation
from benchlab.tracking.template import Habits, Layout, Template, View

_PATCHES_ACROSS, _POINTS_ACROSS = 12, 8
_MIN_PATCHES = 8
_MIN_SKIN_SHARE = 0.7
_MIN_LIKENESS, _MIN_CORRELATION = 0.65, 0.3  # the first is a share of the calibration's correlation
_TERM_DEG = 10.0
_NO_TERM_SLOPES = np.empty((3, 0))
# How skin plausibly moves on its own: a smooth stretch, and lids that rise and fall.
_STRETCH_MODES, _STRETCH_SD_MM, _STRETCH_REACH_MM = 10, 0.12, 9.0
_LID_SD_DEG = 3.0
_CALIBRATION_TILT_SDS_RAD, _FREE_TILT_SDS_RAD = np.radians([(0.01, 0.01, 0.3), (5.0, 5.0, 5.0)])
_HABITS = Habits(  # in pixels of a frame at half its size: creep, not detail, limits what the skin can tell
    term_sds_px=np.array([0.5, 1.5, 1.5]),
    term_sds=np.array([1e3, 1e2, 1e2]),
    wander=4.0,  # the head drifts during calibration, far more than the skin is noisy
    overlap=4.0,
    least_own_px=0.04,
    settled_px=0.25,
    fitted_px=1.0,
)


class Skin:
    """Patches of skin at the network's depths. They move with slip, tilt and gaze, and by a smooth stretch.

    Parameters
    ----------
    observations, slips_mm, gaze_deg, fixations
        The calibration frames, with rough slips (N, 3), gaze (N, 2) and their fixations' numbers (N,).
    """

    def __init__(
        self,
        eye: SphericalEye,
        observations: Sequence[Observation],
        slips_mm: Vector,
        gaze_deg: Vector,
        fixations: NDArray[np.int_],
    ) -> None:
        pinhole, self._anchor_mm = eye.mount.pinhole, eye.anchor_mm
        self._camera, self._mean_gaze_deg = pinhole.matrix / [[2], [2], [1]], gaze_deg.mean(axis=0).tolist()
        self._points = _skin_points(pinhole, observations)
        self._centres_mm = self._points.mean(axis=-1, dtype=np.float64).T.copy()
        self._showing = np.ones(len(self._centres_mm), np.bool_)
        stretch_px = _stretches_mm(self._centres_mm) * self._camera[0, 0] / np.median(self._centres_mm[:, 2])
        self._allow(_CALIBRATION_TILT_SDS_RAD, stretch_px)
        views = [self._view(*frame) for frame in zip(observations, slips_mm, gaze_deg, strict=True)]
        middle = np.linalg.norm(gaze_deg - self._mean_gaze_deg, axis=1).argmin()
        at_rest = np.zeros((len(views), len(self._sds)))
        self._template = Template(_HABITS, views, at_rest, fixations, seeds=[views[middle]])
        self._min_correlation = max(_MIN_LIKENESS * self._template.correlation, _MIN_CORRELATION)

        # A lid that rises or falls on its own drags the skin as it does when the eye looks up or down.
        above = self._centres_mm[:, 1] / self._centres_mm[:, 2] < eye.anchor_mm[1] / eye.anchor_mm[2]
        lids_px = self._template.motion_px[..., 2] * np.array([above, ~above])[..., None]
        self._allow(_FREE_TILT_SDS_RAD, np.concatenate([stretch_px, lids_px * _LID_SD_DEG / _TERM_DEG]))

    def measure(self, observation: Observation, slip_mm: Vector, gaze_deg: Vector) -> SkinCue | None:
        """The skin's pose, given guesses at the slip and gaze. None if this is not the calibration's skin."""
        fit = self._template.fit(self._view(observation, slip_mm, gaze_deg))
        if fit.in_view < _MIN_PATCHES or not fit.correlation > self._min_correlation:
            return None
        return SkinCue(*_tilt_apart(fit.parameters, fit.covariance))

    def _allow(self, tilt_sds_rad: Vector, modes_px: Vector) -> None:
        """Let later fits tilt this far, and move the patches in these ways (M, K, 2)."""
        self._modes_px = np.ascontiguousarray(modes_px)
        self._sds = np.concatenate([tilt_sds_rad, np.ones(3 + len(modes_px))])

    def _view(self, observation: Observation, slip_mm: Vector, gaze_deg: Vector) -> View:
        """The parameters are the tilt, the anchor's slip, and the weights of the skin's own motions."""
        (azimuth_deg, elevation_deg), mean_deg = gaze_deg.tolist(), self._mean_gaze_deg
        terms = np.array(
            [1.0, (azimuth_deg - mean_deg[0]) / _TERM_DEG, (elevation_deg - mean_deg[1]) / _TERM_DEG]
        )

        def layout(parameters: Vector) -> Layout:
            projection, centres_px, slopes_px = _move(
                self._centres_mm, self._anchor_mm, self._modes_px, self._camera, parameters
            )
            return Layout(
                self._points, projection, centres_px, slopes_px, terms, _NO_TERM_SLOPES, self._showing
            )

        expected = np.zeros(len(self._sds))
        expected[3:6] = slip_mm
        return View(np.asarray(cv2.pyrDown(observation.image), np.float32), expected, self._sds, layout)


@kernel
def _move(
    centres_mm: Vector, anchor_mm: Vector, modes_px: Vector, camera: Vector, parameters: Vector
) -> tuple[Image, Vector, Vector]:
    """A `Layout`'s projection, centres and slopes. A tilt is small, and turns the skin about the anchor."""
    count = len(centres_mm)
    projection, centres_px = np.empty((3, 4), np.float32), np.empty((count, 2))
    slopes_px, moved_mm = np.empty((len(parameters), count, 2)), np.empty(3)
    for i in range(3):
        projection[i, 3] = 0
        for j in range(3):
            after, before = (j + 1) % 3, (j + 2) % 3
            turned = camera[i, after] * parameters[before] - camera[i, before] * parameters[after]
            projection[i, j] = camera[i, j] + turned
            projection[i, 3] += camera[i, j] * parameters[3 + j] - turned * anchor_mm[j]
    for k in range(count):
        x, y, z = centres_mm[k, 0], centres_mm[k, 1], centres_mm[k, 2]
        for i in range(3):
            moved_mm[i] = (
                projection[i, 0] * x + projection[i, 1] * y + projection[i, 2] * z + projection[i, 3]
            )
        x, y, z = x - anchor_mm[0], y - anchor_mm[1], z - anchor_mm[2]
        for axis in range(2):
            centre_px = moved_mm[axis] / moved_mm[2]
            slopes = slopes_px[:, k, axis]
            for j in range(3):
                slopes[3 + j] = (camera[axis, j] - centre_px * camera[2, j]) / moved_mm[2]
            slopes[0] = y * slopes[5] - z * slopes[4]
            slopes[1] = z * slopes[3] - x * slopes[5]
            slopes[2] = x * slopes[4] - y * slopes[3]
            for mode in range(len(modes_px)):
                slopes[6 + mode] = modes_px[mode, k, axis]
                centre_px += modes_px[mode, k, axis] * parameters[6 + mode]
            centres_px[k, axis] = centre_px
    return projection, centres_px, slopes_px


@kernel
def _tilt_apart(parameters: Vector, covariance: Vector) -> tuple[Vector, Vector, Vector]:
    """A `SkinCue`'s fields. A slip moves the skin much as a tilt does, so a fit trades one for the other."""
    system, slip_mm = np.empty((3, 6)), np.empty(3)
    for i in range(3):
        for j in range(6):
            system[i, j] = covariance[i, j]
    sweep(system, 0, 3)
    for j in range(3):
        slip_mm[j] = parameters[3 + j]
        for i in range(3):
            slip_mm[j] -= parameters[i] * system[i, 3 + j]
    return slip_mm, system[:, 3:], parameters[:3]


def _skin_points(pinhole: Pinhole, observations: Sequence[Observation]) -> Image:
    """(3, K, m): square patches of what the network took for skin in nearly all of these frames."""
    height, width = observations[0].image.shape
    spacing_px = (width - 2) / _PATCHES_ACROSS / _POINTS_ACROSS

    def lines(size_px: int) -> Vector:
        count = int(_PATCHES_ACROSS * (size_px - 2) / (width - 2)) * _POINTS_ACROSS
        return ((np.arange(count) - (count - 1) / 2) * spacing_px + (size_px - 1) / 2).reshape(
            -1, _POINTS_ACROSS
        )

    grid = np.broadcast_arrays(lines(width)[None, :, None, :], lines(height)[:, None, :, None])
    pixels = np.stack(grid, axis=-1).reshape(-1, _POINTS_ACROSS**2, 2)
    shares = _between_cells(
        np.quantile([observation.skin for observation in observations], 0.1, axis=0), pixels
    )
    pixels = pixels[shares.min(axis=1) > _MIN_SKIN_SHARE]
    if len(pixels) < _MIN_PATCHES:
        raise CalibrationError(
            "The calibration is unusable. Too little skin shows round the eye. Use the method 'network'."
        )
    distance_mm = np.mean(
        [observation.anchor[2] + observation.depth_mm for observation in observations], axis=0
    )
    return pinhole.point(pixels[..., 0], pixels[..., 1], _between_cells(distance_mm, pixels)).astype(
        np.float32
    )


def _between_cells(cells: NDArray[np.floating], pixels: Vector) -> Image:
    """An observation's coarse map, read (a, b) at these columns and rows (a, b, 2) of its image."""
    places = ((pixels + 0.5) / CELL_PX - 0.5).astype(np.float32)
    values = cv2.remap(
        cells.astype(np.float32), places, np.empty(0), cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
    return np.asarray(values, np.float32)


def _stretches_mm(centres_mm: Vector) -> Vector:
    """(M, K, 2): the likeliest ways for patches to move without a slip, each by one standard deviation."""
    apart_mm = np.linalg.norm(centres_mm[:, None, :2] - centres_mm[:, :2], axis=-1)
    variances, shapes = np.linalg.eigh(np.exp(-0.5 * (apart_mm / _STRETCH_REACH_MM) ** 2))
    stretch_mm = _STRETCH_SD_MM * (shapes * np.sqrt(np.maximum(variances, 0)))[:, -_STRETCH_MODES:]
    return np.kron(np.eye(2), stretch_mm[:, None]).transpose(2, 0, 1)
