"""Finds the design that the search starts from: much Cramér–Rao separability, and skin that stays sharp.

    python benchmarks/experiments/start_design.py OUT.yaml [--sharpness 1]

With `--sharpness 0` it seeks separability alone, which shows how much of that there is to be had.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import conv2d

from benchlab.evaluation.separability import cramer_rao, probes
from benchlab.optics import Imager
from benchlab.study import shipped_lens, write_record

EYES, SEED = 20, 1
USUAL_SIGMA_Z_MM = 0.026  # makes the two terms of the loss alike in size
SKIN_ROWS = 26  # at the top and at the bottom


def skin_contrast(image):
    """The slopes of the band-passed log image above and below the eye, which registration follows."""

    def blurred(sigma_px):
        kernel = (-0.5 * (torch.arange(-12, 13) / sigma_px) ** 2).softmax(0)
        return conv2d(
            conv2d(image.clamp(min=0.02).log()[None], kernel.view(1, 1, -1, 1)), kernel.view(1, 1, 1, -1)
        )

    band = blurred(1) - blurred(5)
    skin = torch.cat([band[:, :SKIN_ROWS], band[:, -SKIN_ROWS:]])
    return (skin.diff(dim=1).square().mean() * skin.diff(dim=2).square().mean()) ** 0.25


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("--sharpness", type=float, default=1.0, help="the weight of skin contrast")
    parser.add_argument("--split-um", type=float, default=-9.0)
    parser.add_argument("--grid", type=int, default=12, help="rows of the smooth phase")
    parser.add_argument("--steps", type=int, default=120)
    options = parser.parse_args()

    plain = shipped_lens("hyperbolic")
    eyes, sharp = list(probes(EYES, SEED)), Imager(plain).requires_grad_(False)
    sharp_contrasts = [skin_contrast(eye.image(sharp)) for eye in eyes]
    grid_rad = np.random.default_rng(SEED).normal(0, 0.3, (options.grid, options.grid))  # breaks the symmetry
    optics = plain.optics.replace(split_um=(options.split_um, 0), phase_grid_rad=grid_rad.tolist())
    imager = Imager(plain.replace(name="codesigned", model="codesigned", description="", optics=optics))
    imager.log_pitch.requires_grad_(False)
    optimiser = torch.optim.Adam(imager.design.parameters(), 0.05, betas=(0.9, 0.99))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, options.steps)
    for step in range(options.steps):
        eye = eyes[7 * step % EYES]
        loss = (eye.sigma_z_mm(imager) / USUAL_SIGMA_Z_MM) ** 2 / 2
        optimiser.zero_grad()
        (loss - options.sharpness * skin_contrast(eye.image(imager)).log()).backward()
        optimiser.step()
        schedule.step()

    write_record(options.out, imager.to_profile())
    imager.requires_grad_(False)
    score = cramer_rao(np.array([eye.sigma_z_mm(imager) for eye in eyes]))
    contrast = np.mean(np.divide([skin_contrast(eye.image(imager)) for eye in eyes], sharp_contrasts))
    print(f"Simulated: separability {score:.1f}, with {contrast:.0%} of hyperbolic's skin contrast")


if __name__ == "__main__":
    main()
