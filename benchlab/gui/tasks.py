"""Work that would hold up the window, done on other threads."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from PyQt6.QtCore import QObject, Qt, pyqtSignal

Result = TypeVar("Result")


class Tasks(QObject):
    """Runs jobs in the background, and brings their results and errors back to the window's thread.

    Attributes
    ----------
    pending
        How many jobs are in hand. `idle` is emitted when the last one ends.
    closing
        Whether the window waits for them in order to close.
    """

    failed = pyqtSignal(object)
    idle = pyqtSignal()
    _called = pyqtSignal(object)

    def __init__(self) -> None:
        super().__init__()
        self.pending = 0
        self.closing = False
        self._called.connect(self._call, Qt.ConnectionType.QueuedConnection)

    def soon(self, action: Callable[[], object]) -> None:
        """Have the window's thread call `action`. Any thread may ask, and none waits."""
        self._called.emit(action)

    def begin(self) -> None:
        """Count a job as in hand, until `ending`."""
        self.pending += 1

    @contextmanager
    def ending(self) -> Iterator[None]:
        """Deliver a job's outcome within this block. It may begin another."""
        self.pending -= 1
        try:
            yield
        finally:
            if not self.pending:
                self.idle.emit()

    def run(
        self,
        job: Callable[[], Result],
        then: Callable[[Result], object],
        always: Callable[[], object] = lambda: None,
    ) -> None:
        """Do `job` on a thread of its own. Afterwards call `always` here, and `then` if it succeeded."""

        def work() -> None:
            deliver: Callable[[], object]
            try:
                deliver = partial(then, job())
            except Exception as error:
                deliver = partial(self.failed.emit, error)
            self.soon(partial(finish, deliver))

        def finish(deliver: Callable[[], object]) -> None:
            with self.ending():
                always()
                if not self.closing:
                    deliver()

        self.begin()
        threading.Thread(target=work, name="background", daemon=True).start()

    def _call(self, action: Callable[[], object]) -> None:
        try:
            action()
        except Exception as error:
            self.failed.emit(error)
