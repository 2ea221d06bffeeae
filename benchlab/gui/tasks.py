"""Work that would hold up the window, done on other threads."""

import threading
from collections.abc import Callable
from typing import TypeVar

from PyQt6.QtCore import QObject, Qt, pyqtSignal

Result = TypeVar("Result")


class Tasks(QObject):
    """Runs jobs in the background, and brings their results and errors back to the window's thread."""

    failed = pyqtSignal(object)
    idle = pyqtSignal()
    _called = pyqtSignal(object)

    def __init__(self) -> None:
        super().__init__()
        self.pending = 0
        self.closing = False
        self._called.connect(self._call, Qt.ConnectionType.QueuedConnection)  # type: ignore[call-arg]

    def soon(self, action: Callable[[], object]) -> None:
        """Have the window's thread call `action`. Any thread may ask, and none waits."""
        self._called.emit(action)

    def run(
        self,
        job: Callable[[], Result],
        then: Callable[[Result], object],
        always: Callable[[], object] = lambda: None,
    ) -> None:
        def work() -> None:
            try:
                result = job()
                self.soon(lambda: finish(lambda: then(result)))
            except Exception as error:
                fault = error
                self.soon(lambda: finish(lambda: self.failed.emit(fault)))

        def finish(deliver: Callable[[], object]) -> None:
            self.pending -= 1
            try:
                if not self.closing:
                    always()
                    deliver()
            finally:
                if not self.pending:
                    self.idle.emit()

        self.pending += 1
        threading.Thread(target=work, name="background", daemon=True).start()

    def _call(self, action: Callable[[], object]) -> None:
        try:
            action()
        except Exception as error:
            self.failed.emit(error)
