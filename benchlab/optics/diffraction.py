"""From the field behind the lens to the light on the sensor.

This is scalar diffraction in Debye's form: the pupil is sampled evenly in the direction cosines of its rays,
which makes the field on the sensor its Fourier transform, with no paraxial approximation of the lens.
"""

import math

import torch
from scipy.fft import next_fast_len
from torch import Tensor

from benchlab.optics.design import unit
from benchlab.optics.sampling import centred, spreading
from benchlab.study.lens import Optics

_GUARD = 1.18  # the pupil's samples resolve a window this much wider than the one that is kept
_SAMPLES_PER_ZONE = 8


class PupilGrid:
    """Samples of the aperture, fine enough for rays that land within `window_um` on the sensor.

    `x_mm` and `y_mm` are their positions on the lens. `amplitude` is that of an even beam of unit power.
    """

    def __init__(self, optics: Optics, window_um: float, refinement: int = 1) -> None:
        distance_mm, radius_mm = optics.sensor_distance_mm, optics.aperture_mm / 2
        self.numerical_aperture = radius_mm / math.hypot(radius_mm, distance_mm)
        needed = _GUARD * window_um * 2000 * self.numerical_aperture / optics.wavelength_nm
        rings = _SAMPLES_PER_ZONE * optics.helix.zones if optics.helix else 0
        self.count = 32 * math.ceil(max(needed / 1.04, rings, 64) / 32) * refinement
        self.step = 2 * self.numerical_aperture / self.count
        self.cosines = centred(self.count, self.step)
        sine = torch.hypot(self.cosines, self.cosines[:, None])
        self.axial = (1 - sine.clamp(max=self.numerical_aperture + self.step) ** 2).clamp(min=1e-6).sqrt()
        self.x_mm = distance_mm * self.cosines / self.axial
        self.y_mm = distance_mm * self.cosines[:, None] / self.axial
        power = ((self.numerical_aperture - sine) / self.step + 0.5).clamp(0, 1) / self.axial**4
        self.amplitude = (power / power.sum()).sqrt().float()

    def focus(self, field: Tensor, wavelength_nm: float, pitch_um: float, size: int) -> Tensor:
        """The share of the light (D, size, size) at each sample on the sensor, from fields (D, n, n)."""
        period_um = wavelength_nm / 1000 / self.step
        if pitch_um <= period_um / (2 * self.count):  # fine enough to sample the intensity at points
            angles = -2e3 * math.pi / wavelength_nm * centred(size, pitch_um)[:, None] * self.cosines
            transform = (unit(angles) * math.sqrt(pitch_um / period_um)).to(field.device)
            return _squared(transform @ field @ transform.T)
        # Padding by m samples keeps the intensity free of aliases up to m cycles a period.
        padding = min(self.count, math.ceil(0.8 * period_um / pitch_um))
        length = next_fast_len(max(self.count + padding, math.ceil(2 * period_um / pitch_um)), real=True)
        positions_um = torch.fft.fftfreq(length, dtype=torch.float64) * period_um
        shares = (spreading(positions_um, size, pitch_um) / length).to(field.device)
        return shares @ _squared(torch.fft.fft2(field, s=(length, length))) @ shares.T


def resolved(phase_rad: Tensor) -> Tensor:
    """Where a smooth phase (D, n, n) is sampled finely enough.

    Rays from elsewhere land outside the window. An FFT would wrap them back in, so they must be dropped.
    """
    keep = torch.ones_like(phase_rad, dtype=torch.bool)
    for axis in (1, 2):
        gentle = phase_rad.diff(dim=axis).abs_() < math.pi
        inner = gentle.shape[axis] - 1
        # One gentle side is enough, so that a step in the phase costs no light.
        keep.narrow(axis, 1, inner).logical_and_(
            gentle.narrow(axis, 0, inner) | gentle.narrow(axis, 1, inner)
        )
    return keep


def _squared(field: Tensor) -> Tensor:
    return _SquaredMagnitude.apply(field)


class _SquaredMagnitude(torch.autograd.Function):
    """|field|², with a backward pass several times cheaper than the one through `abs`."""

    @staticmethod
    def forward(ctx: torch.autograd.function.FunctionCtx, field: Tensor) -> Tensor:
        ctx.save_for_backward(field)
        return torch.addcmul(field.real * field.real, field.imag, field.imag)

    @staticmethod
    def backward(ctx: torch.autograd.function.FunctionCtx, gradient: Tensor) -> Tensor:
        return ctx.saved_tensors[0] * (2 * gradient)  # type: ignore[attr-defined]
