"""Tunes the defocused lens and the double helix by Cramér–Rao separability, and prints the best of each.

    python benchmarks/experiments/tune_baselines.py

A wide grid is scored on a few eyes, and its leaders and their neighbours on many. Reports score lenses on
other eyes than these.
"""

from itertools import product

from benchlab.evaluation.separability import separability
from benchlab.optics import Imager
from benchlab.study import shipped_lens
from benchlab.study.lens import Helix

FOCUS_MM = (19, 21, 23, 25, 27, 29, 31, 33, 36, 40, 45, 52, 60, 100)
HELIX_FOCUS_MM = (23, 27, 30, 35, 43)
ZONES, EXPONENTS = (2, 3, 4, 6, 9, 13, 18, 26), (0.35, 0.5, 1.0)
SEED = 1


def ranked(candidates, eyes):
    plain = shipped_lens("hyperbolic")
    lenses = [plain.replace(optics=plain.optics.replace(focus_mm=f, helix=helix)) for f, helix in candidates]
    scores = []
    for start in range(0, len(lenses), 32):  # each lens keeps its transfer functions in memory
        scores += separability([Imager(lens) for lens in lenses[start : start + 32]], eyes, SEED)
    pairs = zip((score.cramer_rao for score in scores), candidates, strict=True)
    return sorted(pairs, key=lambda pair: -pair[0])


def tune(name, candidates):
    leaders = [candidate for _, candidate in ranked(candidates, eyes=4)[:5]]
    nearby = {(focus_mm + step_mm, helix): None for focus_mm, helix in leaders for step_mm in range(-2, 3)}
    for score, (focus_mm, helix) in ranked(list(nearby), eyes=24)[:8]:
        print(f"{name}: {score:.1f} with focus_mm={focus_mm} {helix or ''}", flush=True)


if __name__ == "__main__":
    tune("defocused", [(focus_mm, None) for focus_mm in FOCUS_MM])
    helices = [Helix(zones=zones, exponent=exponent) for zones, exponent in product(ZONES, EXPONENTS)]
    tune("double-helix", list(product(HELIX_FOCUS_MM, helices)))
