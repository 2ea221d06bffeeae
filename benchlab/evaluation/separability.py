"""How well a lens tells a slip from a turn of the eye, on rendered eyes, before any network."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from benchlab.datasets.scenes import subject_rng
from benchlab.optics import DepthLayers, Imager, SceneSpectra
from benchlab.progress import Progress, silent
from benchlab.rendering import SCENE_VIEW, Face, Scene, render
from benchlab.rendering.labels import pupil_ellipse

SLIP_MM = 1.0
"""The slip whose image `Separability` compares with a rotation's."""

_STEP_MM, _STEP_DEG, _STEP_SIZE = 0.1, 0.5, 0.005
_LAYERS = DepthLayers(21, 48, 16)  # a slope in depth needs more layers than an image does
_FACE_STREAM = 10**9  # far beyond the subjects of any training set


@dataclass(frozen=True)
class Separability:
    """Both measures for one lens, with a value for each rendered eye.

    Attributes
    ----------
    z_mm
        The axial slip at which each eye was seen.
    sigma_z_mm
        The Cramér–Rao bound on axial slip from one frame, when gaze, lateral slip, the size of the pupil,
        the size of the whole face and the brightness are unknown.
    lateral_distances, axial_distances
        sqrt(Σ difference² / noise variance) between the images of a slip of `SLIP_MM` along X or Z and of
        the rotation of the eye that puts the pupil's centre in the same place.
    """

    z_mm: np.ndarray
    sigma_z_mm: np.ndarray
    lateral_distances: np.ndarray
    axial_distances: np.ndarray

    @property
    def cramer_rao(self) -> float:
        """1 mm over the root mean square bound. More is better."""
        return float(np.mean(self.sigma_z_mm**2) ** -0.5)

    @property
    def lateral_distance(self) -> float:
        return float(self.lateral_distances.mean())

    @property
    def axial_distance(self) -> float:
        return float(self.axial_distances.mean())


def separability(
    imagers: Sequence[Imager], eyes: int = 6, seed: int = 0, progress: Progress = silent
) -> list[Separability]:
    """Score lenses on the same eyes, which are spread evenly over axial slips of ±3 mm."""
    z_mm = ((np.arange(eyes) + 0.5) / eyes - 0.5) * 6
    scores = np.empty((len(imagers), 3, eyes))
    for eye in range(eyes):
        progress("Scoring separability", eye, eyes)
        scene = _draw_scene(subject_rng(seed, _FACE_STREAM + eye), float(z_mm[eye]))
        scenes = _LAYERS.split(*_variations(scene))
        for row, imager in zip(scores, imagers, strict=True):
            with torch.no_grad():
                row[:, eye] = _score(imager, scenes, scene.eye_distance_mm + z_mm[eye])
    progress("Scoring separability", eyes, eyes)
    return [Separability(z_mm, *row) for row in scores]


def matching_rotation(scene: Scene, slipped: Scene) -> Scene:
    """`scene` with the gaze that puts the pupil's centre where it lies in `slipped`."""

    def centre_px(scene: Scene) -> np.ndarray:
        return np.array(pupil_ellipse(scene, SCENE_VIEW)[:2])

    wanted_px = centre_px(slipped)
    for _ in range(4):  # Newton's method
        here_px = centre_px(scene)
        slopes = np.stack([centre_px(_turned(scene, *step)) - here_px for step in np.eye(2)], axis=1)
        scene = _turned(scene, *np.linalg.solve(slopes, wanted_px - here_px))
    return scene


def cramer_rao_bound(slopes: Tensor, variance: Tensor) -> Tensor:
    """The least standard deviation of each of P unknowns, from the slopes (P, ...) of noisy pixels."""
    whitened = (slopes / variance.sqrt()).flatten(1).double()
    return torch.linalg.inv(whitened @ whitened.T).diagonal().sqrt()


def _draw_scene(rng: np.random.Generator, z_mm: float) -> Scene:
    gaze_deg = (rng.uniform(-15, 15), rng.uniform(-10, 10))
    slip_mm = (rng.uniform(-2, 2), 0.0, z_mm)
    return Scene(Face.draw(rng), gaze_deg=gaze_deg, pupil_mm=rng.uniform(3, 5), slip_mm=slip_mm)


def _variations(scene: Scene) -> tuple[Tensor, Tensor]:
    """Radiance and depth of the scene and of its variations, in the order that `_score` takes them."""
    steps = [_slipped(scene, *step) for step in np.eye(3)[::-1] * _STEP_MM]
    steps += [_turned(scene, *step) for step in np.eye(2) * _STEP_DEG]
    steps.append(replace(scene, pupil_mm=scene.pupil_mm + _STEP_MM))
    slips = (_slipped(scene, SLIP_MM, 0, 0), _slipped(scene, 0, 0, SLIP_MM))
    twins = [twin for slipped in slips for twin in (slipped, matching_rotation(scene, slipped))]
    images = [render(variation) for variation in (scene, *steps, *twins)]
    # A face that is larger and as much further away looks the same through a pinhole.
    images += [replace(images[0], depth_mm=images[0].depth_mm * (1 + sign * _STEP_SIZE)) for sign in (1, -1)]
    radiance, depth_mm = np.stack([(image.radiance, image.depth_mm) for image in images], axis=1)
    return torch.from_numpy(radiance), torch.from_numpy(depth_mm)


def _score(imager: Imager, scenes: SceneSpectra, distance_mm: float) -> tuple[float, float, float]:
    signal, *steps, slid, turned_as_slid, pulled, turned_as_pulled, larger, smaller = imager.expose_spectra(
        scenes
    )
    variance = imager.sensor.variance
    along_z = (steps[0] - signal) / _STEP_MM
    size = (larger - smaller) / (2 * _STEP_SIZE) - distance_mm * along_z  # the face grows, but stays put
    slopes = torch.stack([along_z, *(step - signal for step in steps[1:]), size, signal])

    def distance(first: Tensor, second: Tensor) -> float:
        return float(((first - second) ** 2 / variance((first + second) / 2)).sum().sqrt())

    sigma_z_mm = float(cramer_rao_bound(slopes, variance(signal))[0])
    return sigma_z_mm, distance(slid, turned_as_slid), distance(pulled, turned_as_pulled)


def _slipped(scene: Scene, x_mm: float, y_mm: float, z_mm: float) -> Scene:
    x, y, z = scene.slip_mm
    return replace(scene, slip_mm=(x + x_mm, y + y_mm, z + z_mm))


def _turned(scene: Scene, azimuth_deg: float, elevation_deg: float) -> Scene:
    return replace(scene, gaze_deg=(scene.gaze_deg[0] + azimuth_deg, scene.gaze_deg[1] + elevation_deg))
