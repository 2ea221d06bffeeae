"""`benchlab outpaint` and `benchlab domain-gap`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from benchlab.cli.common import SchedulerOption, SeedOption, progress_bars
from benchlab.errors import InputError, RunError

app = typer.Typer()


@app.command()
def outpaint(
    source: Annotated[Path, Argument(metavar="IN", help="UnityEyes pairs, or a rendered eye-region set.")],
    out: Annotated[Path, Argument(metavar="OUT", help="The folder to write, or to carry on in.")],
    model: Annotated[
        str | None, Option(metavar="NAME_OR_FOLDER", help="By default Stable Diffusion 1.5 inpainting.")
    ] = None,
    steps: Annotated[int, Option(min=1, max=1000, help="Denoising steps.")] = 25,
    keep_all: Annotated[bool, Option("--keep-all", help="Keep every first try, seam or not.")] = False,
    tries: Annotated[int, Option(min=1, max=100, help="Seeds to try before an image is rejected.")] = 3,
    images: Annotated[int | None, Option(min=1, help="Stop when OUT holds this many.")] = None,
    hours: Annotated[float | None, Option(min=1e-6, help="Start no batch after this long.")] = None,
    size: Annotated[int, Option(min=32, max=2048, help="The longest side to paint at, in pixels.")] = 512,
    batch: Annotated[int, Option(min=1, max=256, help="Images in one call of the model.")] = 4,
    seed: SeedOption = 0,
    eight_bit: Annotated[bool, Option("--eight-bit", help="8-bit weights and offloading, for Flux.")] = False,
    offload: Annotated[bool, Option("--offload", help="Keep only the part in use on the GPU.")] = False,
    variant: Annotated[str | None, Option(help="The variant of the model's files, such as fp16.")] = None,
    revision: Annotated[str | None, Option(help="The model's commit on the hub.")] = None,
    trust_code: Annotated[bool, Option("--trust-code", help="Let the model run its own Python.")] = False,
    scheduler: SchedulerOption = None,
) -> None:
    """Have a diffusion model paint a face round synthetic eyes, and keep each eye exactly."""
    from benchlab.batch import open_executor
    from benchlab.outpainting.repaint import repaint
    from benchlab.outpainting.settings import DEFAULT_MODEL, Model, Settings
    from benchlab.workflows.outpaint import write_overview

    chosen = Model(
        name=str(Path(model).absolute()) if model and Path(model).is_dir() else model or DEFAULT_MODEL,
        revision=revision,
        variant=variant,
        trust_code=trust_code,
        eight_bit=eight_bit,
        offload=offload,
    )
    settings = Settings(model=chosen, steps=steps, side_px=size, seed=seed, tries=tries, keep_all=keep_all)
    # On one machine, one copy of the model already fills the GPU or the cores.
    with open_executor(scheduler) if scheduler else nullcontext() as executor, progress_bars() as progress:
        outcomes = repaint(source, out, settings, images, hours, batch, executor, progress)
    if outcomes:
        write_overview(out, outcomes)
    for outcome in outcomes:
        if outcome.problem:
            typer.echo(f"Skipped {outcome.problem}", err=True)
    painted, rejected, skipped = (
        sum(outcome.status == status for outcome in outcomes) for status in ("painted", "rejected", "skipped")
    )
    typer.echo(f"{out}: {painted} painted, {rejected} rejected for a seam, {skipped} skipped.")
    if outcomes and not painted:
        raise RunError(
            f"No image could be kept. See {out / 'manifest.csv'}; try another model, or --keep-all."
        )


@app.command("domain-gap")
def domain_gap(
    sets: Annotated[
        list[str],
        Argument(
            metavar="NAME=PATH...", help="Folders of image and label pairs, ETH-XGaze files, or studies."
        ),
    ],
    out: Annotated[Path, Option(help="The folder for the matrix and the models.")] = Path("domain-gap"),
    preset: Annotated[Literal["cpu", "thesis"], Option(help="How many images and epochs.")] = "cpu",
    backbone: Annotated[str, Option(metavar="NAME_OR_FOLDER", help="A ResNet.")] = "microsoft/resnet-50",
    seed: SeedOption = 0,
) -> None:
    """Train a gaze regressor on each set, and test each on all of them."""
    paths = {name: Path(path) for name, _, path in (text.partition("=") for text in sets) if name and path}
    if len(paths) < len(sets):
        raise InputError("Give each set as NAME=PATH, with a name of its own.")

    from benchlab.workflows.domain_gap import PRESETS, measure_domain_gap

    with progress_bars() as progress:
        gap = measure_domain_gap(paths, out, PRESETS[preset], backbone, seed, progress)
    for problem in gap.skipped:
        typer.echo(f"Skipped {problem}", err=True)
    typer.echo(f"{gap.overview()}\nThe table and the figure are in {out}.")
