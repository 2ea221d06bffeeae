"""Where a training step's time goes, and how rendering and the search scale from one worker to two."""

import tempfile
import time
from itertools import count
from pathlib import Path

import numpy as np
import torch

from benchlab.batch import open_executor
from benchlab.codesign import objective
from benchlab.codesign.augment import targets_of
from benchlab.codesign.export import load_network
from benchlab.codesign.loop import fit, infer
from benchlab.codesign.scenes import Scenes
from benchlab.codesign.search import run_search
from benchlab.codesign.search_records import PRESETS, Settings
from benchlab.codesign.steps import Schedule, rendered_source, train_network, train_with_lens
from benchlab.datasets.rendered import SetRecipe, render_set
from benchlab.study import shipped_lens
from benchmarks.harness import Ratio, side_by_side

SCHEDULE = Schedule(steps=10, learning_rate=0.001)


def measure() -> list[Ratio]:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        render_set(folder / "scenes", 128, SetRecipe())
        return [*step_shares(Scenes(folder / "scenes")), *scaling(folder)]


def step_shares(scenes):
    """Data and optics are the whole step less the network's own passes and update."""
    lens = shipped_lens("codesigned")
    network = load_network(lens.model_path)
    source = rendered_source(scenes, scenes.cached([lens])[0], lens)
    ways = {
        "a fixed lens": lambda: train_network(network, [source], SCHEDULE),
        "a lens that learns": lambda: train_with_lens(
            network, lens, scenes, SCHEDULE, phase=True, pitch=True
        ),
    }
    rows = []
    for name, train in ways.items():
        whole_s, network_s = side_by_side(train, network_alone(network, source), 2, time.process_time)
        data_s, quarter_s = (whole_s - network_s) / SCHEDULE.steps, whole_s / 4 / SCHEDULE.steps
        rows.append(Ratio(f"data and optics in a step through {name}", "¼ of the step", data_s, quarter_s))
    return rows


def network_alone(network, source):
    batch = source.draw(SCHEDULE.frames_per_step, np.random.default_rng(0))
    image, targets = torch.clamp(batch.signal[:, None], 0, 1), targets_of(batch)
    return lambda: fit(
        network,
        lambda _: objective.measure(infer(network, image), targets).loss,
        SCHEDULE.steps,
        SCHEDULE.learning_rate,
    )


def scaling(folder):
    runs = count()
    preset = PRESETS["minutes"].replace(supernet_steps=2, inner_steps=3, final_steps=1, scored_frames=12)
    settings = Settings(budget_mmacs=60, preset=preset)
    jobs = {
        "render": lambda pool: render_set(folder / str(next(runs)), 256, SetRecipe(), pool),
        "search": lambda pool: run_search(folder / str(next(runs)), settings, folder / "scenes", pool),
    }
    with open_executor(workers=1) as one, open_executor(workers=2) as two:
        return [
            Ratio(
                f"{name} on two workers",
                "one worker",
                *side_by_side(lambda j=job: j(two), lambda j=job: j(one), 1),
            )
            for name, job in jobs.items()
        ]
