"""The child process of `qt_display`: reads one JSON picture a line, and answers once it is drawn.

It ends when its input closes, so it never outlives its parent.
"""

import json
import signal
import sys
import threading
from typing import Any

from benchlab.devices.qt_start import start_qt
from benchlab.errors import BenchlabError

_EXPOSURE_TIMEOUT_MS = 5000


def _answer(**message: Any) -> None:
    print(json.dumps(message), flush=True)


def serve(monitor: int, size_mm: tuple[float, float], target_diameter_mm: float) -> None:
    application = start_qt()
    from PyQt6.QtCore import QObject, pyqtSignal
    from PyQt6.QtTest import QTest

    from benchlab.devices.qt_window import SubjectWindow, choose_monitor, fill_monitor

    class Input(QObject):
        line_read = pyqtSignal(str)
        ended = pyqtSignal()

        def read(self) -> None:
            for line in sys.stdin:
                self.line_read.emit(line)
            self.ended.emit()

    def draw(line: str) -> None:
        picture = json.loads(line)
        if picture.get("hidden"):
            window.hide()
        elif appear():
            window.present(picture.get("targets_mm", []), picture.get("ruler", False))
        else:
            _answer(number=picture["number"], error="It is not on the screen. Check its monitor and cable.")
            return
        _answer(number=picture["number"])

    def appear() -> bool:
        if screen not in application.screens():
            return False
        if window.isHidden() or window.isMinimized():
            fill_monitor(window, screen)
        return QTest.qWaitForWindowExposed(window, _EXPOSURE_TIMEOUT_MS)  # type: ignore[call-overload]

    screen = choose_monitor(monitor)
    window = SubjectWindow(size_mm, target_diameter_mm)
    window.stop_requested.connect(lambda: _answer(stop=True))
    application.setQuitOnLastWindowClosed(False)
    appear()
    lines = Input()
    lines.line_read.connect(draw)
    lines.ended.connect(application.exit)
    threading.Thread(target=lines.read, daemon=True).start()
    scaling, size, physical = screen.devicePixelRatio(), screen.size(), screen.physicalSize()
    _answer(
        monitor_name=screen.name(),
        resolution_px=[round(size.width() * scaling), round(size.height() * scaling)],
        scaling=scaling,
        refresh_hz=screen.refreshRate(),
        reported_size_mm=[physical.width(), physical.height()],
    )
    application.exec()


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    try:
        serve(*json.loads(sys.argv[1]))
    except BenchlabError as error:
        _answer(error=str(error), exit_status=error.exit_status)
