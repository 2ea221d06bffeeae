"""The path tracer beside Mitsuba 3, on one scene and one core, as the time to reach the same noise.

Mitsuba runs with its least noisy sampler, and its set-up is not timed. Its vectorised variant needs LLVM 18
or later: name the library in DRJIT_LIBLLVM_PATH to include it.
"""

import os
import time
from functools import partial

import drjit
import numpy as np

from benchlab.rendering import View, render
from benchmarks.harness import Ratio, side_by_side
from tests.support import mitsuba_scene

SAMPLES, BOUNCES = 16, 4


def measure() -> list[Ratio]:
    drjit.set_thread_count(1)
    scene = mitsuba_scene.plain_scene(gaze_deg=(-8, 3), slip_mm=(-1, 0.5, 1))
    view = View(192, 128, 166.7)

    def ours(seed=0):
        return render(scene, view, SAMPLES, BOUNCES, seed).radiance

    rows = []
    for variant in ["scalar_rgb"] + ["llvm_ad_rgb"] * ("DRJIT_LIBLLVM_PATH" in os.environ):
        loaded = mitsuba_scene.load(scene, view, BOUNCES, "multijitter", variant)
        theirs = partial(mitsuba_scene.render, loaded, SAMPLES)
        ours_s, theirs_s = side_by_side(ours, theirs, clock=time.process_time)
        # Variance falls in proportion to the number of samples.
        more_samples = np.var(theirs(1) - theirs(2)) / np.var(ours(1) - ours(2))
        rows.append(
            Ratio("path tracing, same noise", f"Mitsuba 3 {variant}", ours_s, theirs_s * more_samples)
        )
    return rows
