"""Matrices that move light between grids. Every grid is centred on the optical axis."""

import torch
from torch import Tensor


def centred(count: int, pitch: float | Tensor = 1.0) -> Tensor:
    """The positions of `count` samples, symmetric about zero."""
    return (torch.arange(count, dtype=torch.float64) - (count - 1) / 2) * pitch


def cubic(offset: Tensor) -> Tensor:
    """Keys' six-point interpolation kernel (1981), which reproduces cubics exactly."""
    s = offset.abs().clamp(max=3)
    near = (4 / 3 * s - 7 / 3) * s * s + 1
    middle = ((-7 / 12 * s + 3) * s - 59 / 12) * s + 5 / 2
    far = (s - 3) * (s - 3) * (s - 2) / 12
    return torch.where(s < 1, near, torch.where(s < 2, middle, far))


def spreading(source: Tensor, count: int, pitch: float) -> Tensor:
    """Shares (count, len(source)) of point masses at `source` that go to each sample of a grid.

    Unlike binning, this keeps the light's centre and width, so shifts of less than a sample survive.
    """
    return cubic((centred(count)[:, None] * pitch - source) / pitch).float()


def resampling(source_count: int, source_pitch: float, count: int, pitch: float) -> Tensor:
    """As `spreading`, for light that fills the samples of another grid, which may be the coarser."""
    width = max(source_pitch, pitch)
    offsets = centred(count, pitch)[:, None] - centred(source_count, source_pitch)
    return (cubic(offsets / width) * pitch / width).float()


def integrating(count: int, pixels: int, samples_per_pixel: Tensor) -> Tensor:
    """Weights (pixels, count) that average a row of samples over each pixel of a sensor.

    The running sum of the samples is interpolated at the pixels' edges, so the result is smooth in the
    pitch, and is plain binning where the edges coincide. Beyond the row, its last sample repeats.
    """
    edges = centred(pixels + 1, samples_per_pixel.cpu()) + count / 2
    knots = edges.detach().floor()[:, None] + torch.arange(-2, 4)
    taps = cubic(edges[:, None] - knots)
    # The running sum at knot n holds samples 0 to n - 1. Past either end it goes on in a straight line.
    inside = knots.clamp(0, count)
    at_knots = torch.zeros(pixels + 1, count + 1, dtype=taps.dtype).scatter_add(1, inside.long(), taps)
    sums = at_knots.flip(1).cumsum(1).flip(1)[:, 1:]
    sums[:, 0] += (taps * knots.clamp(max=0)).sum(1)
    sums[:, -1] += (taps * (knots - count).clamp(min=0)).sum(1)
    return (sums.diff(dim=0) / samples_per_pixel.cpu()).float().to(samples_per_pixel.device)


def spline_basis(position: Tensor, count: int) -> Tensor:
    """Values (..., count) of the uniform cubic B-splines whose coefficients span -1 to 1."""
    s = ((position[..., None].clamp(-1, 1) + 1) * (count - 3) / 2 + 1 - torch.arange(count)).abs()
    return ((2 - s).clamp(min=0) ** 3 - 4 * (1 - s).clamp(min=0) ** 3) / 6
