"""How soon the command line answers, beside importing the libraries that a script would need."""

import subprocess
import sys
import tempfile
from functools import partial

from benchlab import Study
from benchmarks.harness import Ratio, side_by_side

PEER = "import numpy, pandas, h5py"


def _python(*arguments: str) -> None:
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def measure() -> list[Ratio]:
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        Study.create(folder)
        for command in (["--help"], ["check", folder]):
            ours = partial(_python, "-m", "benchlab", *command)
            ratios.append(
                Ratio(f"benchlab {command[0]}", PEER, *side_by_side(ours, partial(_python, "-c", PEER), 5))
            )
    return ratios
