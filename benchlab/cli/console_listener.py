"""A terminal as the listener to a run."""

import sys
from contextlib import ExitStack, suppress
from typing import Self

from benchlab.acquisition import events
from benchlab.cli.common import progress_bars
from benchlab.progress import Progress
from benchlab.study import Rig
from benchlab.workflows.live import Calibrated

_BACK_AWAY = "The camera may still be at the face. Back it away with `benchlab stage STUDY park`."


class ConsoleListener:
    """Shows a run on standard error. When standard output is piped, it gets the count of stored frames."""

    def __init__(self, rig: Rig) -> None:
        self.complete = False
        self._rig = rig
        self._by_hand = any(stage.driver == "manual" for _, stage in rig.stages)
        self._approached = False
        self._piped = not sys.stdout.isatty()
        self._bars = ExitStack()
        self._progress: Progress | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._end_bar()
        if exception[0] and self._approached and self._rig.moves_hardware:
            with suppress(OSError):
                print(_BACK_AWAY, file=sys.stderr)

    def __call__(self, event: events.Event) -> None:
        with suppress(OSError):  # a reader that has gone away must not end the recording
            self._show(event)

    def _show(self, event: events.Event) -> None:
        match event:
            case events.Stored(frames=frames) if self._piped:
                print(f"stored {frames} frames", flush=True)
            case events.Progressed() if self._by_hand:  # a bar would draw over the requests to turn a stage
                print(f"Recording: {event.frames_done} of {event.frames_total}", file=sys.stderr)
            case events.Progressed():
                self._progress = self._progress or self._bars.enter_context(progress_bars())
                self._progress("Recording", event.frames_done, event.frames_total)
            case events.ActivityChanged(activity="moving"):
                self._approached = True
            case events.ActivityChanged(activity="reviewing" | "parking"):
                self._end_bar()  # it would draw over any question that follows
            case events.SessionStarted(path=path, resumed=resumed):
                print(f"{'Resuming' if resumed else 'Starting'} {path}", file=sys.stderr)
            case events.Notice(text=text, warning=warning):
                print(f"{'Warning: ' * warning}{text}", file=sys.stderr)
            case Calibrated(text=text, poor=poor) if self._rig.all_virtual or not sys.stdin.isatty():
                print(f"{'Warning: ' * poor}{text}", file=sys.stderr)  # otherwise the question says it
            case events.Finished(outcome="complete", path=path) if path:
                self.complete = True
            case events.Finished(outcome="stopped", path=path) if path:
                print(f"Stopped. The frames so far are in {path}.", file=sys.stderr)

    def _end_bar(self) -> None:
        self._progress = None
        self._bars.close()
