"""`benchlab render`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from benchlab.cli.common import SchedulerOption, SeedOption, WorkersOption, progress_bars

app = typer.Typer()


@app.command()
def render(
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The folder to write, or to carry on in.")],
    frames: Annotated[int, typer.Option(min=1, max=10_000_000, help="How many frames, at least.")] = 1024,
    kind: Annotated[
        Literal["lens", "photos", "eye-region"],
        typer.Option(
            help="What the set is for: a lens's model, the model of `benchlab pupil`, or `outpaint`."
        ),
    ] = "lens",
    seed: SeedOption = 0,
    samples: Annotated[int, typer.Option(min=1, max=4096, help="Paths a pixel.")] = 1,
    bounces: Annotated[int, typer.Option(min=0, max=16, help="0 is direct light, without noise.")] = 0,
    scheduler: SchedulerOption = None,
    workers: WorkersOption = None,
) -> None:
    """Render labelled eyes to train on."""
    from benchlab.batch import open_executor
    from benchlab.datasets.eye_regions import render_eye_regions
    from benchlab.datasets.rendered import SetRecipe, render_set

    recipe = SetRecipe(kind=kind, seed=seed, samples=samples, bounces=bounces)
    with open_executor(scheduler, workers) as executor, progress_bars() as progress:
        if kind == "eye-region":
            frames = render_eye_regions(out, frames, recipe, executor, progress)
        else:
            frames = len(render_set(out, frames, recipe, executor, progress))
    typer.echo(f"{out} holds {frames} simulated frames.")
