"""`benchlab init`, `check` and `recover`."""

import json
from typing import Annotated

import typer

from benchlab.cli.common import SeedOption, StudyArgument
from benchlab.errors import RunError

app = typer.Typer()


@app.command()
def init(
    study: StudyArgument,
    protocol: Annotated[str, typer.Option(metavar="NAME", help="A shipped protocol.")] = "seven-states",
    seed: SeedOption = 0,
) -> None:
    """Start a study on the virtual rig, with example subjects."""
    from benchlab.study import Study

    created = Study.create(study, protocol=protocol, seed=seed)
    subject = created.subjects[0].id
    folder = f'"{study}"' if " " in str(study) else study
    typer.echo(
        f"Made {created.folder}. Edit its study.yaml and subjects.yaml, or try it as it is:\n"
        f"  benchlab check {folder}\n"
        f"  benchlab run {folder} --subject {subject} --lens {created.lens_order(subject)[0]}\n"
        f"  benchlab report {folder}"
    )


@app.command()
def check(
    study: StudyArgument,
    as_json: Annotated[bool, typer.Option("--json", help="Print the parsed study as JSON.")] = False,
) -> None:
    """Validate a study's files, and show its moves and duration."""
    from benchlab.study import Study
    from benchlab.study.summary import describe, summarise

    summary = summarise(Study.open(study))
    typer.echo(json.dumps(summary, indent=2) if as_json else describe(summary))


@app.command()
def recover(study: StudyArgument) -> None:
    """Seal the sessions that a crash left open."""
    from benchlab import recording
    from benchlab.study import study_folder

    entries = recording.recover(study_folder(study) / "sessions")
    for entry in entries:
        if entry.problem is None:
            outcome = "complete" if entry.complete else "incomplete; `benchlab run` resumes it"
            typer.echo(f"Sealed {entry.path}: {entry.frames} frames, {outcome}.")
    if not entries:
        typer.echo("Nothing to recover.")
    if problems := [entry.problem for entry in entries if entry.problem]:
        raise RunError("\n".join(problems))
