"""`benchlab demo`."""

from pathlib import Path
from typing import Annotated

import typer

from benchlab.cli.common import SeedOption, WorkersOption, progress_bars

app = typer.Typer()


@app.command()
def demo(
    study: Annotated[Path, typer.Argument(metavar="STUDY", help="The folder to make.")] = Path("demo-study"),
    subjects: Annotated[int, typer.Option(min=1, max=1000, help="How many virtual subjects.")] = 3,
    seed: SeedOption = 0,
    protocol: Annotated[str, typer.Option(metavar="NAME", help="A shipped protocol.")] = "seven-states",
    frames_per_target: Annotated[
        int | None, typer.Option(min=1, max=1000, help="In place of the protocol's own number.")
    ] = None,
    workers: WorkersOption = None,
) -> None:
    """Record virtual subjects through every lens, and report on them."""
    from benchlab.batch import open_executor
    from benchlab.workflows.demo import run_demo

    with open_executor(workers=workers) as executor, progress_bars() as progress:
        report = run_demo(study, subjects, seed, protocol, frames_per_target, executor, progress)
    for warning in report.warnings:
        typer.echo(f"Warning: {warning}", err=True)
    typer.echo(report.overview())
