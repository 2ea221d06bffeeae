"""The pillars that make a phase, from a table computed by rigorous coupled-wave analysis (RCWA)."""

import functools
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from benchlab.optics.design import unit
from benchlab.optics.sampling import spline_basis

TABLE_PATH = Path(__file__).with_name("pillar_table.csv")
LATTICE_NM = 350
HEIGHT_NM = 500
DESIGN_WAVELENGTH_NM = 850
SMALLEST_NM, LARGEST_NM = 80, 260
"""The diameters that can be made: no pillar thinner than 80 nm, and no gap narrower than 90 nm."""

_PHASE_LEVELS = 360
_ERROR_GRID_SIDE = 8


@dataclass(frozen=True)
class PillarTable:
    """Phase (unwrapped) and transmitted power, each (wavelengths, diameters), on evenly spaced axes."""

    wavelengths_nm: Tensor
    diameters_nm: Tensor
    phase_rad: Tensor
    power: Tensor

    def transmission(self, diameter_nm: Tensor, wavelength_nm: float = DESIGN_WAVELENGTH_NM) -> Tensor:
        """The complex amplitude behind pillars of these diameters. It is differentiable in them."""
        at_wavelength = torch.tensor(wavelength_nm)
        phase_rad, power = (
            _interpolate(
                diameter_nm, self.diameters_nm, _interpolate(at_wavelength, self.wavelengths_nm, values)
            )
            for values in (self.phase_rad, self.power)
        )
        return power.sqrt().float() * unit(phase_rad)

    def diameters_for(self, phase_rad: Tensor) -> Tensor:
        """The whole-nanometre diameters (int16), within the limits, that best give each phase."""
        level = (phase_rad * (_PHASE_LEVELS / (2 * math.pi))).round().long() % _PHASE_LEVELS
        return self._best_diameters[level]

    def efficiency(self, bias_nm: Tensor, wavelength_nm: float, scatter_nm: float = 0.0) -> Tensor:
        """The complex amplitude that goes into the designed wavefront, for each bias of the diameters.

        Across a few wavelengths of the lens the phase runs through every value, so this is the mean over
        phases of the transmission against the phase that was meant. The rest of the light is scattered.
        """
        field = self._mean_transmission(self._best_diameters + bias_nm[..., None], wavelength_nm, scatter_nm)
        return (field * unit(-_levels_rad())).mean(-1)

    def _mean_transmission(self, diameter_nm: Tensor, wavelength_nm: float, scatter_nm: float) -> Tensor:
        normals = torch.linspace(-3, 3, 25)
        fields = self.transmission(diameter_nm[..., None] + scatter_nm * normals, wavelength_nm)
        return (fields * (-(normals**2) / 2).softmax(0)).sum(-1)

    @functools.cached_property
    def _best_diameters(self) -> Tensor:
        """For each level, the pillar that sends most into that phase, also when it is made a little wrong."""
        diameters_nm = torch.arange(SMALLEST_NM, LARGEST_NM + 1)
        field = self._mean_transmission(diameters_nm, DESIGN_WAVELENGTH_NM, scatter_nm=1)
        useful = (field * unit(-_levels_rad())[:, None]).real
        return diameters_nm[useful.argmax(1)].short()


@functools.cache
def pillar_table() -> PillarTable:
    """Amorphous silicon on fused silica, as `benchmarks/experiments/pillar_table.py` computed it."""
    wavelength_nm, diameter_nm, phase_rad, power = torch.from_numpy(
        np.loadtxt(TABLE_PATH, delimiter=",", skiprows=1)
    ).T
    wavelengths_nm = wavelength_nm.unique()
    shape = (len(wavelengths_nm), -1)
    return PillarTable(wavelengths_nm, diameter_nm.unique(), phase_rad.reshape(shape), power.reshape(shape))


def pillar_response(x: Tensor, y: Tensor, wavelength_ratio: float, error_nm: float, seed: int) -> Tensor:
    """The field of a fabricated lens over that of a perfect one, at positions in units of its radius.

    `error_nm` is `Flaws.diameter_error_nm`. The table serves other design wavelengths by scaling.
    """
    part_nm = error_nm / math.sqrt(3)
    biases_nm, response = _response_to_bias(DESIGN_WAVELENGTH_NM * wavelength_ratio, part_nm)
    if not error_nm:
        return response[0]
    rng = np.random.default_rng(seed)
    coefficients = torch.from_numpy(rng.standard_normal((_ERROR_GRID_SIDE, _ERROR_GRID_SIDE))).float()
    across, down = (spline_basis(position.float(), _ERROR_GRID_SIDE) for position in (x, y))
    smooth = (down @ coefficients * across).sum(-1)
    bias_nm = part_nm * (rng.choice([-1, 1]) + (smooth - smooth.mean()) / smooth.std())
    return _interpolate(bias_nm, biases_nm, response)


@functools.lru_cache(maxsize=32)
def _response_to_bias(wavelength_nm: float, part_nm: float) -> tuple[Tensor, Tensor]:
    """Biases out to 6 × `part_nm`, and the efficiency at each with as much scatter, over a perfect lens's."""
    table, biases_nm = pillar_table(), part_nm * torch.linspace(-6, 6, 121 if part_nm else 1)
    perfect = table.efficiency(torch.zeros(()), DESIGN_WAVELENGTH_NM)
    return biases_nm, table.efficiency(biases_nm, wavelength_nm, part_nm) / perfect


def _levels_rad() -> Tensor:
    return torch.arange(_PHASE_LEVELS) * (2 * math.pi / _PHASE_LEVELS)


def _interpolate(position: Tensor, axis: Tensor, values: Tensor) -> Tensor:
    """Linear interpolation along the first dimension of `values`, held beyond the ends of an even `axis`."""
    index = ((position - axis[0]) / (axis[1] - axis[0])).clamp(0, len(axis) - 1)
    below = index.detach().floor().clamp(max=len(axis) - 2).long()
    return values[below] + (index - below) * (values[below + 1] - values[below])
