"""How well a lens tells a slip from a turn of the eye, on rendered eyes, before any network."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from scipy.stats import bootstrap
from torch import Tensor

from benchlab.datasets.scenes import subject_rng
from benchlab.measures import angle_between_deg
from benchlab.optics import DepthLayers, Imager, SceneSpectra
from benchlab.progress import Progress, silent
from benchlab.rendering import SCENE_VIEW, Face, Render, Scene, render
from benchlab.rendering.labels import pupil_ellipse

SLIP_MM = 1.0
"""The slip whose image is compared with a rotation's."""

MEASURES = {
    "cramer_rao": "Cramér–Rao separability",
    "lateral_distance": "Distance, lateral slip",
    "axial_distance": "Distance, axial slip",
}
"""The names of `Separability`'s summaries, with their titles."""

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

    def summary(self, measure: str, eyes: np.ndarray | slice = slice(None)) -> np.ndarray:
        """One of `MEASURES` over all the eyes, or over those that each row of `eyes` picks."""
        if measure == "cramer_rao":
            return cramer_rao(self.sigma_z_mm[eyes])
        return getattr(self, f"{measure}s")[eyes].mean(axis=-1)


class Probe:
    """One eye, rendered in the variations that the measures compare. It serves any number of lenses."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene

    def image(self, imager: Imager) -> Tensor:
        """The clean image (h, w) of the scene itself."""
        return imager.expose_spectra(replace(self._steps, spectra=self._steps.spectra[:1]))[0]

    def sigma_z_mm(self, imager: Imager) -> Tensor:
        """The Cramér–Rao bound on axial slip. It is differentiable in the lens."""
        signal, *steps, larger, smaller = imager.expose_spectra(self._steps)
        distance_mm = self.scene.eye_distance_mm + self.scene.slip_mm[2]
        along_z = (steps[0] - signal) / _STEP_MM
        size = (larger - smaller) / (2 * _STEP_SIZE) - distance_mm * along_z  # the face grows, but stays put
        slopes = torch.stack([along_z, *(step - signal for step in steps[1:]), size, signal])
        return cramer_rao_bound(slopes, imager.sensor.variance(signal))[0]

    def twins(self, imager: Imager) -> Tensor:
        """Clean images (2, 2, h, w): for a slip along X, then Z, the slip and the rotation that mimics it."""
        return imager.expose_spectra(self._twins).unflatten(0, (2, 2))

    def mimicry(self, way: int, imager: Imager) -> tuple[float, np.ndarray]:
        """For a pair of `twins`, the rotation in degrees, and the pupil's centre (x, y) in their pixels."""
        turned = self._twin_scenes[2 * way + 1]
        from_axis = _pupil_centre_px(turned) - (np.array([SCENE_VIEW.width, SCENE_VIEW.height]) - 1) / 2
        centre_px = (
            from_axis * imager.scene_scale().item() + (np.array(imager.profile.shape_px[::-1]) - 1) / 2
        )
        return float(angle_between_deg(turned.gaze_deg, self.scene.gaze_deg)), centre_px

    @cached_property
    def _steps(self) -> SceneSpectra:
        scene = self.scene
        steps = [_slipped(scene, *step) for step in np.eye(3)[::-1] * _STEP_MM]
        steps += [_turned(scene, *step) for step in np.eye(2) * _STEP_DEG]
        steps.append(replace(scene, pupil_mm=scene.pupil_mm + _STEP_MM))
        images = [render(variation) for variation in (scene, *steps)]
        # A face that is larger and as much further away looks the same through a pinhole.
        scaled = [replace(images[0], depth_mm=images[0].depth_mm * (1 + s * _STEP_SIZE)) for s in (1, -1)]
        return _spectra(images + scaled)

    @cached_property
    def _twins(self) -> SceneSpectra:
        return _spectra([render(scene) for scene in self._twin_scenes])

    @cached_property
    def _twin_scenes(self) -> list[Scene]:
        slips = (_slipped(self.scene, SLIP_MM, 0, 0), _slipped(self.scene, 0, 0, SLIP_MM))
        return [twin for slipped in slips for twin in (slipped, matching_rotation(self.scene, slipped))]


def probes(eyes: int, seed: int = 0) -> Iterator[Probe]:
    """Eyes spread evenly over axial slips of ±3 mm, each with its own face, gaze, pupil and lateral slip."""
    for eye in range(eyes):
        rng = subject_rng(seed, _FACE_STREAM + eye)
        gaze_deg = (rng.uniform(-15, 15), rng.uniform(-10, 10))
        slip_mm = (rng.uniform(-2, 2), 0.0, ((eye + 0.5) / eyes - 0.5) * 6)
        yield Probe(Scene(Face.draw(rng), gaze_deg=gaze_deg, pupil_mm=rng.uniform(3, 5), slip_mm=slip_mm))


@torch.no_grad()
def separability(
    imagers: Sequence[Imager], eyes: int = 6, seed: int = 0, progress: Progress = silent
) -> list[Separability]:
    """Score lenses on the same eyes."""
    scores = np.empty((len(imagers), 4, eyes))
    for eye, probe in enumerate(probes(eyes, seed)):
        progress("Scoring separability", eye, eyes)
        for row, imager in zip(scores, imagers, strict=True):
            distances = [difference_in_noise(imager, *pair).norm().item() for pair in probe.twins(imager)]
            row[:, eye] = probe.scene.slip_mm[2], probe.sigma_z_mm(imager).item(), *distances
    progress("Scoring separability", eyes, eyes)
    return [Separability(*row) for row in scores]


def interval(
    measure: str, score: Separability, over: Separability | None = None
) -> tuple[float, float, float]:
    """One of `MEASURES`, or its ratio to another lens's on the same eyes, and a 95% bootstrap interval."""

    def statistic(eyes: np.ndarray, axis: int = -1) -> np.ndarray:
        return score.summary(measure, eyes) / (over.summary(measure, eyes) if over else 1)

    eyes = np.arange(len(score.z_mm))
    limits = bootstrap(
        (eyes,), statistic, method="percentile", rng=np.random.default_rng(0)
    ).confidence_interval
    return float(statistic(eyes)), float(limits.low), float(limits.high)


def cramer_rao(sigma_z_mm: np.ndarray) -> np.ndarray:
    """The Cramér–Rao separability of some eyes: 1 mm over their root mean square bound. More is better."""
    return np.mean(sigma_z_mm**2, axis=-1) ** -0.5


def difference_in_noise(imager: Imager, first: Tensor, second: Tensor) -> Tensor:
    """The difference of two clean images, in standard deviations of each pixel's noise."""
    return (first - second) / imager.sensor.variance((first + second) / 2).sqrt()


def matching_rotation(scene: Scene, slipped: Scene) -> Scene:
    """`scene` with the gaze that puts the pupil's centre where it lies in `slipped`."""
    wanted_px = _pupil_centre_px(slipped)
    for _ in range(4):  # Newton's method
        here_px = _pupil_centre_px(scene)
        slopes = np.stack([_pupil_centre_px(_turned(scene, *step)) - here_px for step in np.eye(2)], axis=1)
        scene = _turned(scene, *np.linalg.solve(slopes, wanted_px - here_px))
    return scene


def cramer_rao_bound(slopes: Tensor, variance: Tensor) -> Tensor:
    """The least standard deviation of each of P unknowns, from the slopes (P, ...) of noisy pixels."""
    whitened = (slopes / variance.sqrt()).flatten(1).double()
    return torch.linalg.inv(whitened @ whitened.T).diagonal().sqrt()


def _pupil_centre_px(scene: Scene) -> np.ndarray:
    return np.array(pupil_ellipse(scene, SCENE_VIEW)[:2])


def _spectra(images: Sequence[Render]) -> SceneSpectra:
    radiance, depth_mm = np.stack([(image.radiance, image.depth_mm) for image in images], axis=1)
    return _LAYERS.split(torch.from_numpy(radiance), torch.from_numpy(depth_mm))


def _slipped(scene: Scene, x_mm: float, y_mm: float, z_mm: float) -> Scene:
    x, y, z = scene.slip_mm
    return replace(scene, slip_mm=(x + x_mm, y + y_mm, z + z_mm))


def _turned(scene: Scene, azimuth_deg: float, elevation_deg: float) -> Scene:
    return replace(scene, gaze_deg=(scene.gaze_deg[0] + azimuth_deg, scene.gaze_deg[1] + elevation_deg))
