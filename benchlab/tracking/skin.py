"""The camera's slip, from the skin round the eye as it looked during calibration."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from benchlab.tracking.calibration import CalibrationError
from benchlab.tracking.frames import Image
from benchlab.tracking.geometry import Pinhole, Vector
from benchlab.tracking.network import Observation, between_cells
from benchlab.tracking.patches import kernel
from benchlab.tracking.template import Habits, Layout, Template, View

_PATCHES_ACROSS, _POINTS_ACROSS = 16, 7
_MIN_PATCHES = 12
_MIN_SKIN_SHARE = 0.7
_MIN_CORRELATION = 0.3  # the mean over patches, which chance alone brings to about 0.25
_FINEST_PX, _COARSEST_PX = 1.0, 9
_TERM_DEG = 10.0
# How skin plausibly moves on its own: a smooth stretch, a roll of the head, and lids that rise and fall.
_STRETCH_MODES, _STRETCH_SD_MM, _STRETCH_REACH_MM = 10, 0.12, 9.0
_ROLL_SD_DEG, _LID_SD_DEG = 0.3, 3.0
_HABITS = Habits(
    term_sds_px=np.array([1.0, 3.0, 3.0]),
    term_sds=np.array([1e3, 1e2, 1e2]),
    wander=4.0,  # the head drifts during calibration, far more than the skin is noisy
    overlap=4.0,
    least_own_px=0.08,
    settled_px=0.25,
    fitted_px=2.0,
)


class Skin:
    """Patches of skin at the network's depths. They move with slip, with gaze, and by a smooth stretch.

    Parameters
    ----------
    observations, slips_mm, gaze_deg, fixations
        The calibration frames, with rough slips (N, 3), gaze (N, 2) and their fixations' numbers (N,).
    """

    def __init__(
        self,
        pinhole: Pinhole,
        observations: Sequence[Observation],
        slips_mm: Vector,
        gaze_deg: Vector,
        fixations: NDArray[np.int_],
    ) -> None:
        self._camera, self._mean_gaze_deg = pinhole.matrix, gaze_deg.mean(axis=0)
        self._points = _skin_points(pinhole, observations)
        self._centres_mm = self._points.mean(axis=-1, dtype=np.float64).T.copy()
        self._modes_px = np.ascontiguousarray(
            _own_motions_mm(self._centres_mm) * pinhole.focal_px / np.median(self._centres_mm[:, 2])
        )
        views = [self._view(*frame) for frame in zip(observations, slips_mm, gaze_deg, strict=True)]
        middle = np.linalg.norm(gaze_deg - self._mean_gaze_deg, axis=1).argmin()
        at_rest = np.zeros((len(views), len(views[0].expected)))
        self._template = Template(_HABITS, views, at_rest, fixations, seeds=[views[middle]])

        # A lid that rises or falls on its own drags the skin as it does when the eye looks up or down.
        eye_mm = np.mean([pinhole.point(*observation.anchor) for observation in observations], axis=0)
        above = self._centres_mm[:, 1] / self._centres_mm[:, 2] < eye_mm[1] / eye_mm[2]
        lids_px = self._template.motion_px[..., 2:] * np.column_stack([above, ~above])[:, None]
        self._modes_px = np.concatenate([self._modes_px, lids_px * _LID_SD_DEG / _TERM_DEG], axis=-1).copy()

    def measure(self, observation: Observation, slip_mm: Vector, gaze_deg: Vector) -> Vector | None:
        """The slip (3,), given guesses at it and at the gaze. None if this is not the calibration's skin."""
        fit = self._template.fit(self._view(observation, slip_mm, gaze_deg))
        in_view = fit.correlation[~np.isnan(fit.correlation)]
        return (
            fit.parameters[:3] if len(in_view) >= _MIN_PATCHES and in_view.mean() > _MIN_CORRELATION else None
        )

    def _view(self, observation: Observation, slip_mm: Vector, gaze_deg: Vector) -> View:
        """The parameters are the slip in mm, and then the weights of the skin's own motions."""
        terms = np.array([1, *(gaze_deg - self._mean_gaze_deg) / _TERM_DEG])

        def layout(parameters: Vector) -> Layout:
            centres_px, slopes_px = _move(self._centres_mm, self._modes_px, self._camera, parameters)
            projection = np.empty((3, 4), np.float32)
            projection[:, :3], projection[:, 3] = self._camera, self._camera.dot(parameters[:3])
            return Layout(self._points, projection, centres_px, slopes_px, terms)

        expected = np.concatenate([slip_mm, np.zeros(self._modes_px.shape[-1])])
        return View(_texture(observation.image), expected, np.ones(len(expected)), layout)


@kernel
def _move(centres_mm: Vector, modes_px: Vector, camera: Vector, parameters: Vector) -> tuple[Vector, Vector]:
    """The patches' centres (K, 2) in pixels, and their slopes (K, 2, P) with the parameters."""
    centres_px, slopes_px = np.empty((len(centres_mm), 2)), np.zeros((len(centres_mm), 2, len(parameters)))
    for k in range(len(centres_mm)):
        distance_mm = centres_mm[k, 2] + parameters[2]
        for axis in range(2):
            offset_px = camera[axis, axis] * (centres_mm[k, axis] + parameters[axis]) / distance_mm
            slopes_px[k, axis, axis] = camera[axis, axis] / distance_mm
            slopes_px[k, axis, 2] = -offset_px / distance_mm
            for mode in range(modes_px.shape[2]):
                slopes_px[k, axis, 3 + mode] = modes_px[k, axis, mode]
                offset_px += modes_px[k, axis, mode] * parameters[3 + mode]
            centres_px[k, axis] = camera[axis, 2] + offset_px
    return centres_px, slopes_px


def _texture(image: Image) -> Image:
    """A frame's fine detail, free of its shading."""
    soft = cv2.GaussianBlur(image, (5, 5), _FINEST_PX)
    return np.asarray(soft - cv2.blur(soft, (_COARSEST_PX, _COARSEST_PX)), np.float32)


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
    shares = between_cells(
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
    return pinhole.point(pixels[..., 0], pixels[..., 1], between_cells(distance_mm, pixels)).astype(
        np.float32
    )


def _own_motions_mm(centres_mm: Vector) -> Vector:
    """(K, 2, M): the likeliest ways for patches to move without a slip, each by one standard deviation."""
    apart_mm = np.linalg.norm(centres_mm[:, None, :2] - centres_mm[:, :2], axis=-1)
    variances, shapes = np.linalg.eigh(np.exp(-0.5 * (apart_mm / _STRETCH_REACH_MM) ** 2))
    stretch_mm = _STRETCH_SD_MM * (shapes * np.sqrt(np.maximum(variances, 0)))[:, -_STRETCH_MODES:]
    roll_mm = np.radians(_ROLL_SD_DEG) * centres_mm[:, 1::-1] * [-1, 1]
    return np.concatenate([np.kron(np.eye(2), stretch_mm[:, None]), roll_mm[..., None]], axis=-1)
