"""A lens as designed or as fabricated, and its point spread functions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from benchlab.optics.design import Design, sag, unit
from benchlab.optics.diffraction import PupilGrid, resolved
from benchlab.optics.pillars import pillar_response

_SIGMAS_IN_FWHM = 2.355
_MOST_WAVELENGTHS = 15


@dataclass(frozen=True)
class Flaws:
    """How a fabricated and mounted lens differs from its design.

    Attributes
    ----------
    diameter_error_nm
        The root mean square error of the pillars' diameters. Its variance falls equally to a bias of the
        whole lens, a smooth variation across it, and scatter from one pillar to the next.
    wavelength_shift_nm
        The source's wavelength minus the design's.
    spacing_error_um
        The sensor's distance from the lens minus the design's.
    """

    diameter_error_nm: float = 0.0
    wavelength_shift_nm: float = 0.0
    spacing_error_um: float = 0.0
    seed: int = 0


class Propagation:
    """Point sources at fixed depths, through a design, onto a fixed grid on the sensor.

    Building one does all the work that does not depend on the design's parameters.
    """

    def __init__(
        self,
        design: Design,
        flaws: Flaws,
        depths_mm: Sequence[float],
        pitch_um: float,
        size: int,
        refinement: int,
    ) -> None:
        self.design, self.pitch_um, self.size = design, pitch_um, size
        optics, device = design.optics, design.defocus.device
        curvatures = 1 / torch.tensor(depths_mm, dtype=torch.float64)[:, None, None]
        self.grid = grid = PupilGrid(optics, pitch_um * size, refinement)
        self.basis = design.basis(grid.x_mm, grid.y_mm)
        squared = grid.x_mm**2 + grid.y_mm**2
        path_mm = sag(squared, curvatures) + sag(squared, 1 / optics.sensor_distance_mm)
        path_mm += flaws.spacing_error_um / 1000 * (grid.axial - 1)
        carrier_rad = design.carrier_rad(grid.x_mm, grid.y_mm)
        fixed = grid.amplitude * design.fixed_field(
            grid.x_mm, grid.y_mm, grid.step * optics.sensor_distance_mm
        )
        self.colours = []
        spectrum = _spectrum(design, pitch_um)
        for offset_nm, weight in spectrum:
            wavelength_nm = optics.wavelength_nm + flaws.wavelength_shift_nm + offset_nm
            phase_rad = (2e6 * math.pi / wavelength_nm * path_mm + carrier_rad).float()
            field = fixed * math.sqrt(weight)
            if flaws.diameter_error_nm or wavelength_nm != optics.wavelength_nm:
                position = (grid.x_mm / design.radius_mm, grid.y_mm / design.radius_mm)
                ratio = wavelength_nm / optics.wavelength_nm
                field = field * pillar_response(*position, ratio, flaws.diameter_error_nm, flaws.seed)
            self.colours.append((wavelength_nm, phase_rad.to(device), (unit(phase_rad) * field).to(device)))

    def psfs(self) -> Tensor:
        smooth_rad = self.design.smooth_rad(self.basis)
        code = unit(smooth_rad)
        stacks = []
        for wavelength_nm, phase_rad, field in self.colours:
            kept = field * resolved(phase_rad + smooth_rad.detach())
            stacks.append(self.grid.focus(kept * code, wavelength_nm, self.pitch_um, self.size))
        return sum(stacks[1:], stacks[0])


def _spectrum(design: Design, pitch_um: float) -> list[tuple[float, float]]:
    """Offsets in nm and weights over a Gaussian line: as many as samples of `pitch_um` can tell apart."""
    optics = design.optics
    # A metalens's focal length goes as 1 / wavelength, which blurs by the aperture times the relative width.
    blur_um = 1000 * optics.aperture_mm * optics.bandwidth_nm / optics.wavelength_nm
    count = min(1 + 2 * math.floor(blur_um / pitch_um + 0.6), _MOST_WAVELENGTHS)
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    offsets_nm = nodes * optics.bandwidth_nm / _SIGMAS_IN_FWHM
    return list(zip(offsets_nm.tolist(), (weights / weights.sum()).tolist(), strict=True))
