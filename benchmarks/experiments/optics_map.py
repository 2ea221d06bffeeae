"""Where the optics matter: the co-designed lens against the hyperbolic one, under harder conditions.

    python benchmarks/experiments/optics_map.py SCENES

SCENES is a set from `benchlab render`. Errors are the network's, on its held-out subjects.
"""

import sys
from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from benchlab.codesign.architecture import SMALLEST
from benchlab.codesign.export import load_network
from benchlab.codesign.loop import seeded
from benchlab.codesign.network import EyeNet, mmacs_of
from benchlab.codesign.scenes import Scenes
from benchlab.codesign.search_records import at_pitch
from benchlab.codesign.steps import Schedule, rendered_source, score_parts, sensor_of, train_network
from benchlab.evaluation.statistics import mean_interval
from benchlab.optics import read_out
from benchlab.study import shipped_lens

SHARED = Schedule(steps=700, frames_per_step=16, learning_rate=0.02)
OWN = Schedule(steps=150, frames_per_step=16, learning_rate=0.002, seed=1)


def show(condition, measure, plain, coded):
    gap = mean_interval(pd.Series(coded) - plain)
    means = f"hyperbolic {np.mean(plain):.3f}, codesigned {np.mean(coded):.3f}"
    print(
        f"{condition}, {measure}: {means}, difference {gap.mean:+.3f} ± {gap.high - gap.mean:.3f}", flush=True
    )


def compare(condition, scenes, networks, lenses, batches):
    frames = range(scenes.held_out)
    parts = [score_parts(*one, frames, scenes.group) for one in zip(networks, batches, lenses, strict=True)]
    for measure in ("gaze_deg", "z_mm"):
        show(condition, measure, *([getattr(score, measure) for score in scores] for scores in parts))


@torch.no_grad()
def uncalibrated_z_mm(scenes, network, lens, batch_of):
    errors_mm = []
    for frames in np.arange(scenes.held_out).reshape(-1, scenes.group):
        batch = batch_of(frames)
        image = read_out(batch.signal, sensor_of(lens), torch.Generator().manual_seed(int(frames[0])))
        errors_mm.append((network(image[:, None]).anchor - batch.anchor)[:, 2].abs().mean().item())
    return errors_mm


def compare_smallest(scenes, lenses):
    batches = scenes.cached(lenses)
    sources = [rendered_source(scenes, *pair) for pair in zip(batches, lenses, strict=True)]
    with seeded(0):
        shared = EyeNet(SMALLEST)
    train_network(shared, sources, SHARED)
    networks = [deepcopy(shared) for _ in lenses]
    for network, source in zip(networks, sources, strict=True):
        train_network(network, [source], OWN)
    condition = f"{mmacs_of(SMALLEST, lenses[0].shape_px):.0f} MMACs at {lenses[0].pitch_um:g} µm"
    compare(condition, scenes, networks, lenses, batches)


if __name__ == "__main__":
    scenes = Scenes(Path(sys.argv[1]), 5120)
    lenses = [shipped_lens(name) for name in ("hyperbolic", "codesigned")]
    networks, batches = [load_network(lens.model_path) for lens in lenses], scenes.cached(lenses)
    compare("as shipped", scenes, networks, lenses, batches)
    errors_mm = (uncalibrated_z_mm(scenes, *one) for one in zip(networks, lenses, batches, strict=True))
    show("no calibration", "z_mm", *errors_mm)
    dim = [
        lens.replace(sensor=lens.sensor.replace(electrons_per_um2=lens.sensor.electrons_per_um2 / 8))
        for lens in lenses
    ]
    compare("an eighth of the light", scenes, networks, dim, batches)
    compare_smallest(scenes, lenses)
    compare_smallest(scenes, [at_pitch(lens, 36) for lens in lenses])
