"""The PSF stack of one training step, forward and backward, beside torchoptics in single precision.

torchoptics samples the sensor as it does the lens, so it needs a fine grid to add up the light on a pixel.
The first row gives it a coarse one whose PSFs are still near ours. The second gives it our own number of
samples, with which its PSFs are far off. Each row names the difference, as a share of the light.
"""

import time

import torch
import torchoptics

from benchlab.optics import DepthLayers, Imager
from benchlab.optics.layers import KERNEL_RADIUS
from benchlab.study import shipped_lens
from benchmarks.harness import Ratio, side_by_side
from tests.support.torchoptics_psfs import DirectPsfs

PITCH_UM, SIZE = 9.0, 2 * KERNEL_RADIUS + 1


def measure() -> list[Ratio]:
    torchoptics.set_default_dtype(torch.float32)
    return [beside_grid(spacing_um) for spacing_um in (3.0, 2000 / 256)]


def beside_grid(spacing_um: float) -> Ratio:
    lens, depths_mm = shipped_lens("codesigned"), DepthLayers().depths_mm
    imager = Imager(lens)
    direct = DirectPsfs(lens.optics, depths_mm, PITCH_UM, SIZE, spacing_um, torch.complex64)
    basis = imager.design.basis(direct.x_mm, direct.y_mm)
    weights = torch.randn(len(depths_mm), SIZE, SIZE, generator=torch.Generator().manual_seed(0))

    def ours():
        return imager.psfs(depths_mm, PITCH_UM, SIZE)

    def theirs():
        return direct.psfs(imager.design.smooth_rad(basis))

    times_s = side_by_side(
        lambda: (ours() * weights).sum().backward(),
        lambda: (theirs() * weights).sum().backward(),
        rounds=5,
        clock=time.process_time,
    )
    difference = (ours() - theirs()).abs().sum((1, 2)).mean().item()
    peer = f"torchoptics, {spacing_um:.2g} µm grid ({difference:.0%} off)"
    return Ratio("PSF stack, forward and backward", peer, *times_s)
