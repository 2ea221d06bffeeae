"""A lens and its sensor: scenes in, images out."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from benchlab.optics.arrays import PsfStack
from benchlab.optics.design import Design
from benchlab.optics.layers import KERNEL_RADIUS, DepthLayers, SceneSpectra, blur
from benchlab.optics.propagation import Flaws, Propagation
from benchlab.optics.sampling import integrating
from benchlab.optics.sensor import SensorModel
from benchlab.study.lens import LensProfile

SCENE_DISTANCE_MM = 3.0
"""Scenes are pinhole images on a plane this far behind the lens, whatever the profile's sensor distance."""

SCENE_PITCH_UM = 9.0

Value = TypeVar("Value")


class Imager(nn.Module):
    """The camera that a lens profile describes.

    The parameters are `design.parameters()`, in which a step of 1 moves rays by about 18 µm, and
    `log_pitch`. Freeze either with `requires_grad_(False)`. Whatever needs no gradient is cached.

    Parameters
    ----------
    diameter_error_nm, wavelength_shift_nm, spacing_error_um, seed
        The lens as fabricated: see `Flaws`. A measured profile shows its own flaws, and ignores these.
    layers
        The range of depths in the scenes, and how finely it is resolved.
    refinement
        Samples the aperture this many times more finely, to check a result.
    """

    def __init__(
        self,
        profile: LensProfile,
        diameter_error_nm: float = 0.0,
        seed: int = 0,
        *,
        wavelength_shift_nm: float = 0.0,
        spacing_error_um: float = 0.0,
        layers: DepthLayers | None = None,
        refinement: int = 1,
    ) -> None:
        super().__init__()
        self.profile = profile
        self.flaws = Flaws(diameter_error_nm, wavelength_shift_nm, spacing_error_um, seed)
        self.layers = layers or DepthLayers()
        self.refinement = refinement
        self.design = Design(profile)
        self.log_pitch = nn.Parameter(torch.zeros(()))
        self.stack = None
        if profile.optics.psf_stack:
            self.stack = PsfStack.read(profile.array_path(profile.optics.psf_stack))
            self.design.requires_grad_(False)
        self._cache: dict[str, tuple[Hashable, Any]] = {}

    @property
    def pitch_um(self) -> Tensor:
        return self.profile.pitch_um * self.log_pitch.exp()

    @property
    def sensor(self) -> SensorModel:
        """What `read_out` needs, at the present pitch."""
        return SensorModel.at_pitch(self.profile.sensor, self.pitch_um)

    @property
    def sensor_distance_mm(self) -> float:
        """As mounted. The ray through a lens's centre runs straight, so this sets the magnification."""
        return self.profile.sensor_distance_mm + (0 if self.stack else self.flaws.spacing_error_um / 1000)

    @property
    def kernel_pitch_um(self) -> float:
        """One sample of a usual scene, on the sensor. Kernels reach `KERNEL_RADIUS` of them."""
        return self._on_sensor_um(SCENE_PITCH_UM)

    @torch.no_grad()
    def light_kept(self, depths_mm: Sequence[float]) -> float:
        """The least share, among these depths, of a point's light that lands within its kernel."""
        return self.psfs(depths_mm, self.kernel_pitch_um, 2 * KERNEL_RADIUS + 1).sum((1, 2)).min().item()

    def psfs(self, depths_mm: Sequence[float] | Tensor, pitch_um: float = 3.0, size: int = 97) -> Tensor:
        """Point spread functions (D, size, size) of points on the axis, which meets the grid's centre.

        Each value is the share of a perfect lens's light that falls on one sample. Light outside the grid is
        lost, not scaled back in. Samples coarser than the diffraction limit can be slightly negative.
        """
        depths = tuple(float(depth) for depth in depths_mm)
        if self.stack:
            psfs = self.stack.resample(torch.tensor(depths, dtype=torch.float64), pitch_um, size)
            return psfs.to(self.log_pitch.device)
        job = (depths, pitch_um, size, self.refinement)
        return self._cached("propagation", job, lambda: Propagation(self.design, self.flaws, *job)).psfs()

    def expose(
        self,
        radiance: Tensor,
        depth_mm: Tensor,
        scene_pitch_um: float = SCENE_PITCH_UM,
        shape_px: tuple[int, int] | None = None,
    ) -> Tensor:
        """The clean signal (B, h, w) of scenes (B, H, W), where a radiance of 1 gives full scale.

        The sensor is centred on the scene, and has the profile's shape unless `shape_px` gives another.
        """
        return self.expose_spectra(self.layers.split(radiance, depth_mm), scene_pitch_um, shape_px)

    def expose_spectra(
        self,
        scenes: SceneSpectra,
        scene_pitch_um: float = SCENE_PITCH_UM,
        shape_px: tuple[int, int] | None = None,
    ) -> Tensor:
        """As `expose`, for scenes that `DepthLayers.split` has prepared."""
        sample_um, shape_px = self._on_sensor_um(scene_pitch_um), shape_px or self.profile.shape_px

        def make_transfers() -> tuple[Tensor, ...]:
            kernels = self.psfs(scenes.layers.depths_mm, sample_um, 2 * KERNEL_RADIUS + 1)
            return scenes.layers.transfer_functions(kernels, scenes.shape).unbind()

        def make_pixels() -> list[Tensor]:
            sides = zip(scenes.shape, shape_px, strict=True)
            return [integrating(samples, pixels, self.pitch_um / sample_um) for samples, pixels in sides]

        job = (scenes.shape, sample_um)
        transfers = self._cached(
            "transfers", (*job, scenes.layers), make_transfers, *self.design.parameters()
        )
        down, across = self._cached("pixels", (*job, shape_px), make_pixels, self.log_pitch)
        return torch.cat(
            [down @ blur(spectrum, transfers, scenes.shape) @ across.T for spectrum in scenes.spectra]
        )

    def scene_scale(self, scene_pitch_um: float = SCENE_PITCH_UM) -> Tensor:
        """Sensor pixels for each scene sample. Labels scale by it about the centres of the two grids."""
        return self._on_sensor_um(scene_pitch_um) / self.pitch_um

    def to_profile(self) -> LensProfile:
        """The profile with the design and the pitch as they stand."""
        pitch_um = round(self.pitch_um.item(), 3) if self.log_pitch.item() else self.profile.pitch_um
        return self.profile.replace(optics=self.design.to_optics(), pitch_um=pitch_um)

    def _on_sensor_um(self, scene_pitch_um: float) -> float:
        return scene_pitch_um * self.sensor_distance_mm / SCENE_DISTANCE_MM

    def _cached(self, name: str, job: Hashable, make: Callable[[], Value], *parameters: Tensor) -> Value:
        """What `make` last gave, if the job and the parameters are the same and no gradient is wanted."""
        if torch.is_grad_enabled() and any(parameter.requires_grad for parameter in parameters):
            return make()
        values = tuple(parameter.detach().cpu().numpy().tobytes() for parameter in parameters)
        key = (job, values, self.log_pitch.device, torch.is_inference_mode_enabled())
        if name not in self._cache or self._cache[name][0] != key:
            self._cache[name] = (key, make())
        return self._cache[name][1]
