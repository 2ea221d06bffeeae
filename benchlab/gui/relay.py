"""Carrying the bench's events to the window's thread."""

import threading
from collections.abc import Collection
from functools import partial

from benchlab.acquisition.events import Event, Listener
from benchlab.gui.tasks import Tasks


class Relay:
    """A listener that never waits for the window.

    Of each kind of event in `streams` the window gets only the newest, so no frames pile up while it is busy.
    """

    def __init__(self, tasks: Tasks, deliver: Listener, streams: Collection[type[Event]]) -> None:
        self._tasks, self._deliver, self._streams = tasks, deliver, streams
        self._newest: dict[type[Event], Event] = {}
        self._lock = threading.Lock()

    def __call__(self, event: Event) -> None:
        kind = type(event)
        if kind not in self._streams:
            self._tasks.soon(partial(self._deliver, event))
            return
        with self._lock:
            awaited = kind in self._newest
            self._newest[kind] = event
        if not awaited:
            self._tasks.soon(partial(self._deliver_newest, kind))

    def _deliver_newest(self, kind: type[Event]) -> None:
        with self._lock:
            event = self._newest.pop(kind)
        self._deliver(event)
