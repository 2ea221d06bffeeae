"""The phase that a lens is meant to have, as a function of trainable parameters.

Positions on the lens are in mm from its centre, x right and y down, in the frame of the upright image: half
a turn from the lens as the sensor sees it. A positive phase is a delay.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, grid_sample

from benchlab.optics.arrays import read_phase_map
from benchlab.optics.sampling import centred, spline_basis
from benchlab.study.lens import LensProfile, Optics

# A step of 1 in any parameter moves rays on the sensor by about this much, so one learning rate suits all.
_STEP_MM = 0.018
_MAP_SIDE = 1024


class Design(nn.Module):
    """The parameters are `defocus`, and `split` and `grid` where the profile has them."""

    def __init__(self, profile: LensProfile) -> None:
        super().__init__()
        self.optics = optics = profile.optics
        self.radius_mm = optics.aperture_mm / 2
        self.wavenumber = 2e6 * math.pi / optics.wavelength_nm  # rad / mm
        self._step_slope = self.wavenumber * _STEP_MM / optics.sensor_distance_mm  # rad / mm
        self._step_per_mm = _STEP_MM / (optics.sensor_distance_mm * self.radius_mm)
        self.defocus = nn.Parameter(torch.zeros(()))
        self.split = self.grid = self._map = None
        if optics.split_um:
            self.split = nn.Parameter(torch.tensor(optics.split_um) / (1000 * _STEP_MM))
        if optics.phase_grid_rad:
            self._step_rad = self._step_slope * optics.aperture_mm / (len(optics.phase_grid_rad) - 3)
            self.grid = nn.Parameter(torch.tensor(optics.phase_grid_rad) / self._step_rad)
        if optics.phase_map:
            self._map = self._without_carrier(read_phase_map(profile.array_path(optics.phase_map)))

    def carrier_rad(self, x_mm: Tensor, y_mm: Tensor) -> Tensor:
        """The plain lens that images the profile's `focus_mm` onto the sensor. Give it float64."""
        squared = x_mm**2 + y_mm**2
        path_mm = sag(squared, 1 / self.optics.sensor_distance_mm) + sag(squared, 1 / self.optics.focus_mm)
        return -self.wavenumber * path_mm

    def basis(self, x_mm: Tensor, y_mm: Tensor) -> tuple[Tensor, ...]:
        """What `smooth_rad` needs to know of some positions. It does not change in training."""
        side = 4 if self.grid is None else len(self.grid)
        splines = (spline_basis(position.float() / self.radius_mm, side) for position in (x_mm, y_mm))
        return tuple(part.float().to(self.defocus.device) for part in (x_mm, y_mm, *splines))

    def smooth_rad(self, basis: tuple[Tensor, ...]) -> Tensor:
        """The trainable phase, on top of the carrier. It has no jumps but along the split."""
        x_mm, y_mm, across, down = basis
        phase = (x_mm**2 + y_mm**2) * (self.defocus * (-self.wavenumber * self._step_per_mm / 2))
        if self.split is not None:
            phase = phase + (self.split[0] * x_mm + self.split[1] * y_mm) * (x_mm.sign() * self._step_slope)
        if self.grid is not None:
            phase = phase + torch.einsum("...i,...i->...", down @ (self.grid * self._step_rad), across)
        return phase

    def fixed_field(self, x_mm: Tensor, y_mm: Tensor, spacing_mm: float | None = None) -> Tensor:
        """The complex transmission of the helix or the phase map, on top of the carrier.

        With the positions' `spacing_mm`, a map loses the light of detail that would alias.
        """
        x, y = torch.broadcast_tensors(x_mm / self.radius_mm, y_mm / self.radius_mm)
        if self._map is not None:
            where = torch.stack([x, y], dim=-1).float()[None]
            field = _low_passed(self._map, self.radius_mm / spacing_mm) if spacing_mm else self._map
            parts = grid_sample(field[None], where, "bicubic", padding_mode="border", align_corners=False)
            return torch.complex(*parts[0])
        if helix := self.optics.helix:
            zone = (helix.zones * torch.hypot(x, y) ** (1 / helix.exponent)).ceil().clamp(1, helix.zones)
            return unit((2 * zone - 1) * torch.atan2(y, x))
        return torch.ones(x.shape, dtype=torch.complex64)

    def phase_rad(self, x_mm: Tensor, y_mm: Tensor) -> Tensor:
        """All of the phase, at float64 positions that broadcast to two dimensions."""
        code_rad = self.smooth_rad(self.basis(x_mm, y_mm)).cpu() + self.fixed_field(x_mm, y_mm).angle()
        return self.carrier_rad(x_mm, y_mm) + code_rad

    def to_optics(self) -> Optics:
        """The design as it stands, rounded far below a wavelength."""
        changes: dict[str, object] = {}
        if defocus := self.defocus.item():
            changes["focus_mm"] = round(1 / (1 / self.optics.focus_mm + defocus * self._step_per_mm), 4)
        if self.split is not None:
            changes["split_um"] = _rounded(self.split, 1000 * _STEP_MM)
        if self.grid is not None:
            changes["phase_grid_rad"] = _rounded(self.grid, self._step_rad)
        return self.optics.replace(**changes)

    def _without_carrier(self, phase_rad: Tensor) -> Tensor:
        """Real and imaginary parts. Averaging them loses the light of detail too fine to simulate."""
        axis_mm = centred(len(phase_rad), self.optics.aperture_mm / len(phase_rad))
        side = min(len(phase_rad), _MAP_SIDE)
        strips = []
        for rows, y_mm in zip(phase_rad.split(256), axis_mm.split(256), strict=True):
            field = unit(rows - self.carrier_rad(axis_mm, y_mm[:, None]))
            strips.append(adaptive_avg_pool2d(torch.stack([field.real, field.imag]), (len(rows), side)))
        return adaptive_avg_pool2d(torch.cat(strips, dim=1), (side, side))


def sag(radius_squared: Tensor, curvature: float | Tensor) -> Tensor:
    """How much further a point at 1 / `curvature` on the axis is from a radius than from the centre."""
    return radius_squared * curvature / (1 + (1 + radius_squared * curvature**2).sqrt())


def unit(phase_rad: Tensor) -> Tensor:
    """exp(i phase), as complex64."""
    return torch.complex(phase_rad.cos().float(), phase_rad.sin().float())


def _low_passed(images: Tensor, cycles: float) -> Tensor:
    """Square images (..., n, n), without what has more than `cycles` across or down them."""
    side = images.shape[-1]
    slow = torch.fft.fftfreq(side, 1 / side).abs() <= cycles
    return torch.fft.ifft2(torch.fft.fft2(images) * slow * slow[:, None]).real


def _rounded(parameter: Tensor, scale: float) -> list[float]:
    return (parameter.detach().double() * scale).round(decimals=3).add(0.0).tolist()  # adding 0 mends -0.0
