"""How much of the slip accuracy that fabrication errors cost is won back by measuring the lens and training.

    python -m benchmarks.experiments.measured_lens FOLDER [--errors=100,3 --errors=-50,0]

On virtual benches with flawed lenses, this does what `benchlab lens measure` and `benchlab train` do, with
their defaults. Models are then scored on the same virtual subjects. As a control, the design gets as much
further training as each measured lens, which shows what training alone would win.
FOLDER keeps the measured lenses and their models, so a second run only scores them.
"""

import argparse
from functools import partial
from pathlib import Path
from shutil import rmtree

import numpy as np
import pandas as pd
from scipy.stats import bootstrap

from benchlab.acquisition import Operator
from benchlab.batch import open_executor, run_jobs
from benchlab.codesign.training import Plan, train_lenses
from benchlab.compute import workers_that_fit
from benchlab.progress import silent
from benchlab.study import Study, default_rig, shipped_lens, write_record
from benchlab.tracking import METHODS, Tracker
from benchlab.workflows.lens_measure import Sweep, measure_lens
from benchmarks.experiments.score_models import exposed, eye_of, scenes, score

FIRST_SEED = 5000  # apart from the subjects that the tracker and the training's defaults were tuned on
DIAMETER_ERROR_NM = 5
ERRORS = ("150,-35", "-150,35", "50,3", "100,3", "200,3", "-200,3")  # the first two are in focus


def flawed_rig(errors):
    spacing_um, wavelength_nm = map(float, errors.split(","))
    flaws = {"spacing_error_um": spacing_um, "wavelength_shift_nm": wavelength_nm}
    return default_rig().replace(virtual={**flaws, "diameter_error_nm": DIAMETER_ERROR_NM})


def trained_lens(folder, name, plan, errors):
    """The lens as measured with these errors, or the design if there are none, with its new model."""
    done = folder / errors / "trained"
    if not done.exists():
        rmtree(done.parent, ignore_errors=True)
        study = Study.create(done.parent)
        if errors != "none":
            write_record(study.rig_path, flawed_rig(errors))
            measure_lens(Study.open(study.folder), name, Sweep(), Operator())
        train_lenses([study.lens_paths[name]], plan)
        done.touch()
    return Study.open(done.parent).lens(name)


def subject_rows(shipped, control, measured, seed):
    """One subject's errors through the perfect lens and each flawed one, by model and method."""
    rendered, rows = scenes("seven-states", seed), []
    for errors in ("none", *measured):
        frames = exposed(shipped, dict(rendered), seed, None if errors == "none" else flawed_rig(errors))
        for model, lens in {"shipped": shipped, "control": control, "measured": measured.get(errors)}.items():
            scores = score(Tracker.for_lens(lens, eye=eye_of(seed)), frames) if lens else {}
            rows += [
                {"seed": seed, "method": method, "errors": errors, "model": model, **means}
                for method, means in scores.items()
            ]
    return rows


def with_interval(differences_mm):
    result = bootstrap([differences_mm], np.mean, method="percentile", rng=np.random.default_rng(0))
    return "{:.4f} [{:.4f}, {:.4f}]".format(differences_mm.mean(), *result.confidence_interval)


def summary(table, errors_tried, measure):
    slip_mm = table.pivot(index="seed", columns=["method", "errors", "model"], values=measure)
    for method in METHODS:
        for errors in errors_tried:
            own = slip_mm[method]
            cost_mm = own[errors, "shipped"] - own["none", "shipped"]
            won_mm, control_mm = (own[errors, "shipped"] - own[errors, m] for m in ("measured", "control"))
            yield {
                "method": method,
                "errors": errors,
                "cost, mm": with_interval(cost_mm),
                "won back, mm": with_interval(won_mm),
                "share": f"{won_mm.mean() / cost_mm.mean():.0%}" if cost_mm.mean() > 0 else "no cost",
                "won by the control, mm": f"{control_mm.mean():.4f}",
            }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--errors", action="append", help="spacing in µm, and wavelength in nm")
    parser.add_argument("--lens", default="codesigned")
    parser.add_argument("--scenes", type=Path, help="a set from `benchlab render`")
    parser.add_argument("--subjects", type=int, default=48)
    options = parser.parse_args()
    options.errors = options.errors or ERRORS
    plan = Plan(scenes=options.scenes)

    with open_executor(None, workers_that_fit()) as executor:
        plan.obtain_scenes(executor, silent)
        train = partial(trained_lens, options.folder, options.lens, plan)
        control, *lenses = executor.map(train, ["none", *options.errors])
        measured = dict(zip(options.errors, lenses, strict=True))
        work = partial(subject_rows, shipped_lens(options.lens), control, measured)
        seeds = range(FIRST_SEED, FIRST_SEED + options.subjects)
        table = pd.DataFrame(row for _, rows in run_jobs(work, seeds, executor, "Scoring") for row in rows)

    print(f"Simulated; {options.lens}; means of {options.subjects} subjects, with 95% intervals")
    columns = ["slip_mae", "true_slip", "true_x", "true_z", "gaze", "iou", "loss"]
    print(table.groupby(["method", "errors", "model"])[columns].mean().round(4).to_string())
    for measure in columns[:2]:
        print(measure, pd.DataFrame(summary(table, options.errors, measure)).to_string(index=False), sep="\n")


if __name__ == "__main__":
    main()
