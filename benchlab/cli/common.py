"""Arguments and progress bars that several commands share.

Command modules import the rest of benchlab inside their functions, so that `--help` stays quick.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from benchlab.progress import Progress

StudyArgument = Annotated[Path, typer.Argument(metavar="STUDY", help="The study folder.")]
SeedOption = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]
SchedulerOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler, not on local processes.")
]
WorkersOption = Annotated[int | None, typer.Option(min=1, help="Local processes; one a core by default.")]


def positive(value: float | None) -> float | None:
    """The callback of an option that must be a finite number above 0."""
    if value is not None and not 0 < value < float("inf"):
        raise typer.BadParameter("give a number above 0")
    return value


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Show progress on standard error: bars on a terminal, otherwise a line for each tenth."""
    from rich import progress as rich
    from rich.console import Console

    console = Console(stderr=True, markup=False, highlight=False)
    bars = rich.Progress(
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.MofNCompleteColumn(),
        rich.TimeRemainingColumn(elapsed_when_finished=True),
        console=console,
        disable=not console.is_terminal,
    )
    bar_ids: dict[str, rich.TaskID] = {}
    tenths: dict[str, int] = {}

    def show(task: str, done: int, total: int) -> None:
        if task not in bar_ids:
            bar_ids[task] = bars.add_task(task, total=total, completed=done)
        bars.update(bar_ids[task], completed=done, total=total)
        tenth = 10 * done // max(total, 1)
        if total and not console.is_terminal and tenths.get(task) != tenth:
            tenths[task] = tenth
            console.print(f"{task}: {done} of {total}")

    with bars:
        yield show
