"""`benchlab gui` and `benchlab game`."""

from pathlib import Path
from typing import Annotated

import typer

from benchlab.cli.common import StudyArgument
from benchlab.errors import InputError

app = typer.Typer()


@app.command()
def gui(
    study: Annotated[Path | None, typer.Argument(metavar="[STUDY]", help="The study folder.")] = None,
) -> None:
    """Open the operator's desktop app."""
    from benchlab.gui.app import run_app
    from benchlab.study.folder import study_folder

    run_app(study and study_folder(study))


@app.command()
def game(
    study: StudyArgument,
    subject: Annotated[str | None, typer.Option(metavar="ID", help="By default, the first.")] = None,
    lens: Annotated[str | None, typer.Option(metavar="NAME", help="By default, the first.")] = None,
) -> None:
    """Play whack-a-mole by gaze while the stages move the camera, until the window is closed."""
    from benchlab.gui.app import run_app
    from benchlab.study import Study

    opened = Study.open(study)
    if not opened.subjects:
        raise InputError(f"{opened.roster.path} has no subjects. Add one to play.")
    player = opened.subjects[0] if subject is None else opened.subject(subject)
    profile = opened.lens(next(iter(opened.lenses)) if lens is None else lens)
    run_app(opened.folder, (player.id, profile.name))
