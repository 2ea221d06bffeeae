"""Three short searches from a plain lens: the network alone, then with the pitch, then with the phase.

    python benchmarks/experiments/ablations.py SCENES OUT

SCENES is a set from `benchlab render`.
"""

import sys
from pathlib import Path

from benchlab.codesign.search import run_search
from benchlab.codesign.search_records import PRESETS, Settings, split_pupil

if __name__ == "__main__":
    scenes, out = map(Path, sys.argv[1:])
    start = split_pupil()
    plain = start.replace(optics=start.optics.replace(split_um=(0, 0)))
    preset = PRESETS["minutes"].replace(supernet_steps=700, final_steps=100)
    for learn in ("network", "pitch", "phase"):
        settings = Settings(budget_mmacs=60, preset=preset, learn=learn, lens=plain)
        best = run_search(out / learn, settings, scenes).best
        print(f"{learn}: {best.mmacs:.0f} MMACs, {best.lens.pitch_um} µm, {best.score}, {best.objective:.3f}")
