"""`python -m benchmarks [TOPIC...]` prints one table of ratios, each measured beside its peer."""

import importlib
import os
import pkgutil
import sys
from pathlib import Path


def main() -> None:
    for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[variable] = "1"
    modules = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    topics = sys.argv[1:] or [name for name in modules if name not in ("__main__", "harness")]
    print("| job | beside | ours | theirs | theirs ÷ ours |\n|---|---|---|---|---|")
    for topic in topics:
        for row in importlib.import_module(f"benchmarks.{topic}").measure():
            costs = f"{row.ours:.3g} {row.unit} | {row.theirs:.3g} {row.unit}"
            print(f"| {row.job} | {row.peer} | {costs} | {row.advantage:.2f}× |", flush=True)


if __name__ == "__main__":
    main()
