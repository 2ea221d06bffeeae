"""`benchlab report`."""

from typing import Annotated

import typer

from benchlab.cli.common import SchedulerOption, StudyArgument, WorkersOption, progress_bars

app = typer.Typer()


@app.command()
def report(
    study: StudyArgument,
    simulations: Annotated[
        bool, typer.Option(help="Include the figures that need the renderer and the lens model.")
    ] = True,
    scheduler: SchedulerOption = None,
    workers: WorkersOption = None,
) -> None:
    """Evaluate every session, and write the report, its figures and its tables to reports/."""
    from benchlab.batch import open_executor
    from benchlab.evaluation import build_report
    from benchlab.study import Study

    opened = Study.open(study)
    with open_executor(scheduler, workers) as executor, progress_bars() as progress:
        built = build_report(opened, executor, progress, simulations=simulations)
    for warning in built.warnings:
        typer.echo(f"Warning: {warning}", err=True)
    typer.echo(built.overview())
