"""Tunes the defocused lens and the double helix by Cramér–Rao separability, and prints the best of each.

    python benchmarks/experiments/tune_baselines.py

A wide grid is scored on a few eyes, and its leaders and their neighbours on many. Reports score lenses on
other eyes than these.
"""

from itertools import product

import numpy as np
import torch

from benchlab.evaluation.separability import cramer_rao, probes
from benchlab.optics import Imager
from benchlab.study import shipped_lens
from benchlab.study.lens import Helix

FOCUS_MM = (19, 21, 23, 25, 27, 29, 31, 33, 36, 40, 45, 52, 60, 100)
HELICES = product((10, 20, 28, 36, 45, 70), (0.5, 0.8, 1.0, 1.25, 1.5))  # zones and exponent
VORTICES = product((2, 3, 5), (0.5, 1.0, 2.0))  # too few zones to make two lobes
SEED = 1


@torch.no_grad()
def ranked(candidates, eyes):
    plain = shipped_lens("hyperbolic")
    scores = {}
    for focus_mm, helix in candidates:
        imager = Imager(plain.replace(optics=plain.optics.replace(focus_mm=focus_mm, helix=helix)))
        scores[focus_mm, helix] = cramer_rao(np.array([eye.sigma_z_mm(imager).item() for eye in eyes]))
    return sorted(scores.items(), key=lambda item: -item[1])


def tune(name, candidates, eyes):
    leaders = [candidate for candidate, _ in ranked(candidates, eyes[2::5])[:4]]
    nearby = {
        (focus_mm + step_mm, helix): None for focus_mm, helix in leaders for step_mm in (-2, -1, 0, 1, 2)
    }
    for (focus_mm, helix), score in ranked(nearby, eyes)[:4]:
        print(f"{name}: {score:.1f} with focus_mm={focus_mm} {helix or ''}", flush=True)


if __name__ == "__main__":
    eyes = list(probes(20, SEED))
    tune("defocused", [(focus_mm, None) for focus_mm in FOCUS_MM], eyes)
    for name, shapes, focus_mm in (("double-helix", HELICES, (28, 31, 36)), ("vortex", VORTICES, (26, 30))):
        helices = [Helix(zones=zones, exponent=exponent) for zones, exponent in shapes]
        tune(name, list(product(focus_mm, helices)), eyes)
