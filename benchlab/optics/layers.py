"""A scene with depth, as a few layers that are each blurred by one kernel.

Defocus is linear in 1 / depth, and a transfer function is smooth in defocus. So the layers are Chebyshev
polynomials of 1 / depth, not slices: they need fewer FFTs for the same error, and leave no steps in depth
that a network could learn.
"""

import math
from dataclasses import dataclass

import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.nn.functional import pad

KERNEL_RADIUS = 16
"""Scene samples from a kernel's centre to its edge. Light that lands further out is lost."""


@dataclass(frozen=True)
class SceneSpectra:
    """The layers of a batch of scenes, ready for any lens: (layers, scenes, rows, columns) for each run."""

    spectra: list[Tensor]
    shape: tuple[int, int]
    layers: "DepthLayers"


@dataclass(frozen=True)
class DepthLayers:
    """How depth is resolved. What lies beyond `near_mm` or `far_mm` is blurred as if it lay there."""

    near_mm: float = 21.0
    far_mm: float = 46.0
    count: int = 10

    @property
    def depths_mm(self) -> list[float]:
        """The depths whose kernels `transfer_functions` takes."""
        return (1 / (self._middle + self._half_range * self._node_angles.cos())).tolist()

    def split(self, radiance: Tensor, depth_mm: Tensor) -> SceneSpectra:
        """Transform scenes (B, H, W). Do it once to expose them through several lenses."""
        height, width = radiance.shape[1:]
        rows, columns = padded_shape((height, width))
        margins = (
            KERNEL_RADIUS,
            columns - width - KERNEL_RADIUS,
            KERNEL_RADIUS,
            rows - height - KERNEL_RADIUS,
        )
        spectra = []
        run = scenes_at_once(radiance.device)
        for light, depth in zip(radiance.split(run), depth_mm.split(run), strict=True):
            nearness = depth.float().clamp(self.near_mm, self.far_mm).reciprocal()
            position = (nearness - self._middle) / self._half_range
            light, position = (pad(part, margins, mode="replicate") for part in (light.float(), position))
            layers = [light, light * position]
            while len(layers) < self.count:
                layers.append(torch.addcmul(layers[-2].neg(), layers[-1], position, value=2))
            spectra.append(torch.fft.rfft2(torch.stack(layers)))
        return SceneSpectra(spectra, (height, width), self)

    def transfer_functions(self, kernels: Tensor, shape: tuple[int, int]) -> Tensor:
        """What multiplies each layer's spectrum, from the kernels at `depths_mm`, for scenes of `shape`."""
        fit = torch.cos(torch.arange(self.count)[:, None] * self._node_angles) * 2 / self.count
        fit[0] /= 2
        return torch.fft.rfft2(torch.tensordot(fit.to(kernels), kernels, dims=1), s=padded_shape(shape))

    @property
    def _node_angles(self) -> Tensor:
        return (torch.arange(self.count, dtype=torch.float64) + 0.5) * math.pi / self.count

    @property
    def _middle(self) -> float:
        return (1 / self.near_mm + 1 / self.far_mm) / 2

    @property
    def _half_range(self) -> float:
        return (1 / self.near_mm - 1 / self.far_mm) / 2


def scenes_at_once(device: torch.device) -> int:
    """One scene stays in a CPU's cache, while a GPU needs many to be kept busy."""
    return 32 if device.type == "cuda" else 1


def padded_shape(shape: tuple[int, int]) -> tuple[int, int]:
    rows, columns = (2 * next_fast_len(math.ceil(side / 2) + KERNEL_RADIUS, real=True) for side in shape)
    return rows, columns


def blur(spectrum: Tensor, transfers: tuple[Tensor, ...], shape: tuple[int, int]) -> Tensor:
    """The images (B, H, W) of one run of scenes."""
    total = spectrum[0] * transfers[0]
    for layer, transfer in zip(spectrum[1:], transfers[1:], strict=True):
        total += layer * transfer
    start = 2 * KERNEL_RADIUS  # the margin, and as much again because kernels start at their corner
    images = torch.fft.irfft2(total, s=padded_shape(shape))
    return images[:, start : start + shape[0], start : start + shape[1]]
