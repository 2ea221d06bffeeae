"""`benchlab export`, `labels` and `withdraw`."""

from pathlib import Path
from typing import Annotated

import typer

from benchlab.cli.common import SchedulerOption, SeedOption, StudyArgument, WorkersOption, progress_bars
from benchlab.errors import InputError

app = typer.Typer()
export = typer.Typer(no_args_is_help=True, help="Write a study in a form that others can read.")
labels = typer.Typer(no_args_is_help=True, help="Send pupil labels to CVAT, and take them back.")
app.add_typer(export, name="export")
app.add_typer(labels, name="labels")

SessionArgument = Annotated[Path, typer.Argument(metavar="SESSION", help="A session's .h5 file.")]
OutArgument = Annotated[Path, typer.Argument(metavar="OUT", help="A new or empty folder.")]


@export.command()
def bids(
    study: StudyArgument, out: OutArgument, workers: WorkersOption = None, scheduler: SchedulerOption = None
) -> None:
    """Gaze and targets as a BIDS data set, without images, notes or dates."""
    from benchlab.batch import open_executor
    from benchlab.evaluation.bids import export_bids
    from benchlab.study import Study

    opened = Study.open(study)
    with open_executor(scheduler, workers) as executor, progress_bars() as progress:
        result = export_bids(opened, out, executor, progress)
    for reason in result.left_out:
        typer.echo(f"Left out: {reason}", err=True)
    typer.echo(f"Wrote {result.sessions} session(s) of {result.subjects} subject(s) to {out}.")


@labels.command("export")
def export_labels(
    session: SessionArgument,
    out: OutArgument,
    sample: Annotated[int, typer.Option(min=0, help="Also include this many frames to label.")] = 0,
    seed: SeedOption = 0,
) -> None:
    """Write a session's labels as CVAT XML, with their images if the roster allows."""
    from benchlab.workflows.label_exchange import export_cvat

    result = export_cvat(session, out, sample, seed)
    typer.echo(f"Wrote {result.labels} label(s) on {result.frames} frame(s) to {out}.")
    if not result.with_images:
        typer.echo("No images were written: the roster's share_images does not allow it for this subject.")


@labels.command("import")
def import_labels(
    session: SessionArgument,
    source: Annotated[Path, typer.Argument(metavar="FILE", help="CVAT's export, as ZIP or XML.")],
    labeller: Annotated[str | None, typer.Option(help="Who made the labels that name nobody.")] = None,
) -> None:
    """Take in the new and changed labels of a CVAT export."""
    from benchlab.workflows.label_exchange import import_cvat

    result = import_cvat(session, source, labeller)
    typer.echo(f"Labels: {result.added} added, {result.changed} changed, {result.unchanged} unchanged.")


@app.command()
def withdraw(
    study: StudyArgument,
    subject: Annotated[str, typer.Option(metavar="ID", help="Who has withdrawn.")],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
) -> None:
    """Erase all that a study holds of a subject."""
    from benchlab.workflows import withdraw as workflow

    def confirm(erasure: workflow.Erasure) -> bool:
        typer.echo(
            f"This erases the roster entry and exclusions of {subject}{', and:' if erasure.paths else '.'}"
        )
        for path in erasure.paths:
            typer.echo(f"  {path}")
        return yes or typer.confirm("It cannot be undone. Erase?")

    erasure = workflow.withdraw(study, subject, confirm)
    if erasure is None:
        raise InputError("Nothing was erased.")
    typer.echo(
        f"Erased {subject}. Only their id and the date are kept. Run `benchlab report` for a new report."
    )
    typer.echo("benchlab cannot reach these, so deal with them yourself:")
    for thing in (*erasure.beyond_reach, "backups, and whatever was copied out of the study by hand"):
        typer.echo(f"  {thing}")
