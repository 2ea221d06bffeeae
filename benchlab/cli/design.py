"""`benchlab train` and `benchlab search`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from benchlab.cli.common import SchedulerOption, SeedOption, WorkersOption, positive, progress_bars
from benchlab.errors import InputError

if TYPE_CHECKING:
    from benchlab.codesign.steps import Score

app = typer.Typer()

ScenesOption = Annotated[
    Path | None,
    typer.Option(metavar="FOLDER", help="A set from `benchlab render`. By default one is rendered, once."),
]


@app.command()
def train(
    target: Annotated[
        Path, typer.Argument(help="A study folder, or one lens profile. With --photos, the model to write.")
    ],
    lens: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="One of the study's lenses; all by default.")
    ] = None,
    scenes: ScenesOption = None,
    repainted: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Mix in rendered eye regions after `benchlab outpaint`."),
    ] = None,
    steps: Annotated[int, typer.Option(min=1, help="Training steps for each model.")] = 1500,
    shared_steps: Annotated[
        int, typer.Option(min=0, help="First train one network on all the lenses, for this many steps.")
    ] = 0,
    start: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL", help="A shipped model's name or an .onnx file; by default the lens's own."
        ),
    ] = None,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Keep only the starting model's architecture.")
    ] = False,
    sessions: Annotated[
        bool, typer.Option("--sessions", help="Fine-tune on the study's recordings.")
    ] = False,
    folds: Annotated[int, typer.Option(min=2, help="With --sessions: models that leave subjects out.")] = 4,
    phase: Annotated[
        Path | None,
        typer.Option(metavar="NEW.yaml", help="Train the phase too, and write the new lens here."),
    ] = None,
    photos: Annotated[bool, typer.Option("--photos", help="Train the model of `benchlab pupil`.")] = False,
    frames_per_step: Annotated[int, typer.Option(min=4, max=4096)] = 32,
    learning_rate: Annotated[
        float | None, typer.Option(max=1, callback=positive, help="By default, one that suits the job.")
    ] = None,
    seed: SeedOption = 0,
    workers: WorkersOption = None,
) -> None:
    """Train lenses' models, and name them in their profiles. Earlier models are kept."""
    modes = {"--sessions": sessions, "--phase": phase, "--photos": photos, "--shared-steps": shared_steps}
    if len(given := [name for name, value in modes.items() if value]) > 1:
        raise InputError(f"{given[0]} and {given[1]} are different ways to train. Give one of them.")
    if sessions and fresh:
        raise InputError("--sessions fine-tunes a trained model. Leave out --fresh.")
    if photos and (scenes is None or target.suffix.lower() != ".onnx" or lens or start or repainted):
        raise InputError(
            "Train that model with: benchlab train OUT.onnx --photos --scenes FOLDER [--steps N]"
        )

    from benchlab.batch import open_executor
    from benchlab.codesign import training
    from benchlab.codesign.photo_training import LEARNING_RATE, train_photo_model
    from benchlab.compute import workers_that_fit
    from benchlab.study import Study

    plan = training.Plan(
        steps=steps,
        shared_steps=shared_steps,
        start=start,
        fresh=fresh,
        scenes=scenes,
        repainted=repainted,
        frames_per_step=frames_per_step,
        learning_rate=learning_rate,
        seed=seed,
    )
    if photos and scenes:
        with open_executor(None, workers) as executor, progress_bars() as progress:
            train_photo_model(scenes, target, plan.schedule(steps, 0, LEARNING_RATE), executor, progress)
        typer.echo(f"Wrote {target}.")
        return
    paths = training.find_profiles(target, lens or ())
    if phase and len(paths) > 1:
        raise InputError("--phase trains one lens. Name it with --lens.")
    with open_executor(None, workers or workers_that_fit()) as executor, progress_bars() as progress:
        if sessions:
            trained = training.train_on_sessions(
                Study.open(target), lens or (), plan, folds, executor, progress
            )
        elif phase:
            trained = [training.train_phase(paths[0], phase, plan, executor, progress)]
        else:
            trained = training.train_lenses(paths, plan, executor, progress)
    for path, profile, score in trained:
        with_folds = f" and {len(profile.folds)} folds" if profile.folds else ""
        typer.echo(f"{path} now names {profile.model}{with_folds}. {_describe(score)}")


@app.command()
def search(
    budget_mmacs: Annotated[float, typer.Option(callback=positive, help="The most that a network may cost.")],
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="Where to write, or to carry on.")] = Path(
        "search"
    ),
    preset: Annotated[
        str, typer.Option(metavar="NAME", help="minutes, hour, overnight, gpu, or a YAML file of your own.")
    ] = "minutes",
    learn: Annotated[
        Literal["network", "pitch", "phase"],
        typer.Option(help="The network alone, the pitch as well, or the phase and the pitch as well."),
    ] = "phase",
    lens: Annotated[
        Path | None,
        typer.Option(metavar="PROFILE", help="The design to start from; by default a split pupil."),
    ] = None,
    scenes: ScenesOption = None,
    seed: SeedOption = 0,
    scheduler: SchedulerOption = None,
    workers: WorkersOption = None,
) -> None:
    """Co-design a metasurface, a pixel pitch and a network."""
    from benchlab.batch import open_executor
    from benchlab.codesign.search import run_search
    from benchlab.codesign.search_records import Settings, find_preset
    from benchlab.compute import workers_that_fit
    from benchlab.study import read_lens

    settings = Settings(budget_mmacs=budget_mmacs, preset=find_preset(preset), learn=learn, seed=seed)
    if lens:
        settings = settings.replace(lens=read_lens(lens))
    with open_executor(scheduler, workers or workers_that_fit()) as executor, progress_bars() as progress:
        outcome = run_search(out, settings, scenes, executor, progress)
    best = outcome.best
    typer.echo(f"Best: {best.architecture}, {best.mmacs:.1f} MMACs at {best.lens.pitch_um:g} µm.")
    typer.echo(f"{_describe(best.score)}\n{outcome.verdict}")
    typer.echo(f"The lens is {out / best.lens.name}.yaml, and the Pareto front is {out / 'pareto.csv'}.")


def _describe(score: "Score") -> str:
    return (
        f"On held-out simulated subjects: gaze {score.gaze_deg:.2f}°, slip {score.slip_mm:.3f} mm "
        f"(Z {score.z_mm:.3f} mm), pupil overlap {score.pupil_iou:.3f}."
    )
