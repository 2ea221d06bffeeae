"""`benchlab pupil`."""

from pathlib import Path
from typing import Annotated

import typer

from benchlab.cli.common import progress_bars

app = typer.Typer()


@app.command()
def pupil(
    paths: Annotated[
        list[Path], typer.Argument(metavar="IMAGE_OR_FOLDER...", help="Images, videos, or folders of them.")
    ],
    csv: Annotated[Path, typer.Option(metavar="OUT", help="The table to write, with a row for each frame.")],
    overlay: Annotated[
        Path | None, typer.Option(metavar="SHEET.png", help="Also draw the pupils on a contact sheet.")
    ] = None,
    skip_unreadable: Annotated[
        bool, typer.Option("--skip-unreadable", help="Name damaged files, but write the table anyway.")
    ] = False,
) -> None:
    """Find the pupil in near-infrared photographs or videos of one eye."""
    from benchlab.workflows.pupils import find_pupils

    with progress_bars() as progress:
        table, skipped = find_pupils(paths, csv, overlay, skip_unreadable, progress)
    for problem in skipped:
        typer.echo(f"Skipped {problem}", err=True)
    typer.echo(f"Found a pupil in {table['cx'].count()} of {len(table)} frames. Wrote {csv}")
