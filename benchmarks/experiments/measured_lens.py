"""How much of the slip accuracy that fabrication errors cost is won back by measuring the lens and training.

    python -m benchmarks.experiments.measured_lens --scenes FOLDER [--control]

On a virtual bench with a flawed lens, this does what `benchlab lens measure` and `benchlab train` do. Models
are then scored on the same virtual subjects. With `--control`, the design gets as much training as the
measured lens, so that training alone earns no credit.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.stats import bootstrap

from benchlab.acquisition import Operator
from benchlab.codesign.training import Plan, train_lenses
from benchlab.study import Study, write_record
from benchlab.tracking import METHODS, Tracker
from benchlab.workflows.lens_measure import Sweep, measure_lens
from benchmarks.experiments.score_models import FIRST_TUNING_SEED, exposed, scenes, score


def cost(perfect_mm, flawed_mm, measured_mm, axis=-1):
    return (flawed_mm - perfect_mm).mean(axis)


def won_back(perfect_mm, flawed_mm, measured_mm, axis=-1):
    return (flawed_mm - measured_mm).mean(axis)


def with_interval(statistic, samples):
    result = bootstrap(samples, statistic, paired=True, method="percentile", rng=np.random.default_rng(0))
    return "{:.3f} mm [{:.3f}, {:.3f}]".format(statistic(*samples), *result.confidence_interval)


def slip_errors(study, flawed_rig, lenses, subjects):
    """Each subject's slippage MAE in mm, by method, model and lens."""
    trackers = {name: Tracker.for_lens(lens) for name, lens in lenses.items()}
    rows = []
    for seed in range(FIRST_TUNING_SEED, FIRST_TUNING_SEED + subjects):
        rendered = scenes("seven-states", seed)
        for state, rig in (("perfect", study.rig), ("flawed", flawed_rig)):
            frames = exposed(lenses["shipped"], dict(rendered), seed, rig)
            for model, tracker in trackers.items():
                if (model, state) != ("measured", "perfect"):
                    rows += [
                        {"seed": seed, "method": method, "model": model, "lens": state, **means}
                        for method, means in score(tracker, frames).items()
                    ]
    table = pd.DataFrame(rows)
    print(table.groupby(["method", "model", "lens"])[["slip_mae", "true_z", "gaze", "loss"]].mean().round(3))
    return table.pivot(index="seed", columns=["method", "model", "lens"], values="slip_mae")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scenes", type=Path, help="a set from `benchlab render`")
    parser.add_argument("--lens", default="codesigned")
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--learning-rate", type=float)
    parser.add_argument("--subjects", type=int, default=8)
    parser.add_argument("--control", action="store_true")
    parser.add_argument("--spacing-error-um", type=float, default=300)
    options = parser.parse_args()
    flaws = {"diameter_error_nm": 5, "wavelength_shift_nm": 3, "spacing_error_um": options.spacing_error_um}
    plan = Plan(steps=options.steps, scenes=options.scenes, learning_rate=options.learning_rate)

    with TemporaryDirectory() as folder:
        study = Study.create(folder)
        flawed_rig = study.rig.replace(virtual=study.rig.virtual.replace(**flaws))
        write_record(study.rig_path, flawed_rig)
        measured = measure_lens(Study.open(folder), options.lens, Sweep(), Operator())
        paths = {"measured": study.lens_paths[options.lens]}
        paths |= {"control": measured.earlier_path} if options.control else {}
        trained = train_lenses(list(paths.values()), plan)
        lenses = {name: result.lens for name, result in zip(paths, trained, strict=True)}
        print(f"Simulated; mm and degrees; {options.subjects} subjects; {options.steps} steps; {flaws}")
        errors = slip_errors(
            study, flawed_rig, {"shipped": study.lens(options.lens), **lenses}, options.subjects
        )

    for method in METHODS:
        for model in ("shipped", "control")[: len(paths)]:
            own = errors[method]
            samples = [
                own[key].to_numpy() for key in ((model, "perfect"), (model, "flawed"), ("measured", "flawed"))
            ]
            lost_mm = cost(*samples)
            share = f"{won_back(*samples) / lost_mm:.0%}" if lost_mm > 0 else "nothing to win"
            print(
                f"{method}, {model} model: the errors cost {with_interval(cost, samples)}, "
                f"and measuring wins back {with_interval(won_back, samples)} ({share})"
            )


if __name__ == "__main__":
    main()
