"""A terminal as the listener to a run."""

import sys
from contextlib import ExitStack, suppress
from typing import Self

from benchlab.acquisition import events
from benchlab.cli.common import progress_bars
from benchlab.progress import Progress
from benchlab.workflows.live import Calibrated


class ConsoleListener:
    """Shows a run on standard error. When standard output is piped, it gets the count of stored frames."""

    def __init__(self) -> None:
        self._piped = not sys.stdout.isatty()
        self._bars = ExitStack()
        self._progress: Progress | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._end_bar()

    def __call__(self, event: events.Event) -> None:
        with suppress(OSError):  # a reader that has gone away must not end the recording
            self._show(event)

    def _show(self, event: events.Event) -> None:
        match event:
            case events.Stored(frames=frames) if self._piped:
                print(f"stored {frames} frames", flush=True)
            case events.Progressed():
                self._progress = self._progress or self._bars.enter_context(progress_bars())
                self._progress("Recording", event.frames_done, event.frames_total)
            case events.ActivityChanged(activity="reviewing"):
                self._end_bar()  # it would draw over the question that follows
            case events.SessionStarted(path=path, resumed=resumed):
                print(f"{'Resuming' if resumed else 'Starting'} {path}", file=sys.stderr)
            case events.Notice(text=text, warning=warning):
                print(f"{'Warning: ' * warning}{text}", file=sys.stderr)
            case Calibrated(text=text, poor=poor) if not sys.stdin.isatty():  # else the question says it
                print(f"{'Warning: ' * poor}{text}", file=sys.stderr)
            case events.Finished(outcome="stopped", path=path) if path:
                print(f"Stopped. The frames so far are in {path}.", file=sys.stderr)

    def _end_bar(self) -> None:
        self._progress = None
        self._bars.close()
