"""Commands that test instruments: `grab` and `doctor`."""

from pathlib import Path
from typing import Annotated

import typer

from benchlab.cli.common import StudyArgument, progress_bars
from benchlab.errors import RunError

app = typer.Typer()


@app.command()
def grab(
    cti: Annotated[Path, typer.Option(metavar="FILE", help="The camera maker's GenTL producer.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the frames.")],
    frames: Annotated[int, typer.Option(min=1, help="How many frames.")] = 1,
    serial: Annotated[str | None, typer.Option(help="Which camera; the first by default.")] = None,
    exposure_ms: Annotated[float | None, typer.Option(help="By default, the camera's own.")] = None,
    gain_db: Annotated[float | None, typer.Option(help="By default, the camera's own.")] = None,
    pixel_format: Annotated[str | None, typer.Option(help="Mono8, Mono10, Mono12 or Mono16.")] = None,
) -> None:
    """Save raw frames from a GenICam camera as PNG files."""
    from benchlab.workflows.grab import grab_frames

    asked = {
        "exposure_ms": exposure_ms,
        "gain_db": gain_db,
        "pixel_format": pixel_format and pixel_format.title(),
    }
    changes = {name: value for name, value in asked.items() if value is not None}
    with progress_bars() as progress:
        camera = grab_frames(cti, frames, out, serial, progress, **changes)
    held = camera["settings"]
    typer.echo(f"Saved {frames} frames in {out} from {camera['model']}, serial {camera['serial']}.")
    shown = ", ".join(f"{name} {held[name]}" for name in asked if held[name] is not None)
    typer.echo(f"{held['roi']['width']}x{held['roi']['height']} pixels, {shown}.")
    typer.echo(f"{camera['dropped_frames']} dropped, {camera['incomplete_frames']} incomplete.")


@app.command()
def doctor(
    study: StudyArgument,
    lens: Annotated[
        str | None, typer.Option(metavar="NAME", help="The mounted lens; the first by default.")
    ] = None,
    move: Annotated[
        bool,
        typer.Option("--move", help="With the chair empty, also check direction, scale and repeatability."),
    ] = False,
) -> None:
    """Test each instrument, and say how to mend what fails. Nothing moves without --move."""
    from benchlab.cli.console import ConsoleOperator
    from benchlab.study import Study
    from benchlab.workflows.doctor import examine

    failures = 0
    for finding in examine(Study.open(study), lens, ConsoleOperator(), move=move):
        colour = {"ok": "green", "warning": "yellow", "failed": "red"}[finding.verdict]
        typer.echo(f"{typer.style(f'{finding.verdict:8}', colour)}{finding.topic}: {finding.text}")
        failures += finding.verdict == "failed"
    if failures:
        raise RunError(f"{failures} of the checks failed. Each line above says how to mend it.")
