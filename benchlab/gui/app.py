"""Starting the app."""

import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from benchlab.devices.qt_start import start_qt

if TYPE_CHECKING:
    from PyQt6.QtCore import QSettings

    from benchlab.gui.window import MainWindow


def open_window(settings: "QSettings | None" = None) -> "MainWindow":
    """Show the main window. From now on a fault in a slot appears in it, where Qt would abort."""
    start_qt().setStyle("Fusion")
    from PyQt6.QtCore import QSettings

    from benchlab.gui.window import MainWindow

    window = MainWindow(settings or QSettings("benchlab", "benchlab"))
    sys.excepthook = lambda kind, error, trace: window.show_error(error)
    sys.setswitchinterval(0.001)  # the window waits this long for a busy thread at each call into Qt
    window.show()
    return window


def run_app(folder: Path | None = None, player: tuple[str, str] | None = None) -> None:
    """Run until the window is closed. A `player`, a subject and a lens, starts the game at once."""
    window = open_window()
    from PyQt6.QtCore import QTimer

    def play() -> None:
        from benchlab.gui.game_page import GamePage

        if player and window.desk and isinstance(page := window.pages["Game"], GamePage):
            window.desk.select(*player)
            window.show_page("Game")
            page.play()

    if folder:
        QTimer.singleShot(0, lambda: window.open_study(folder, then=play))
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: window.tasks.soon(window.stop_and_close))
    waker = QTimer(window)  # Python hears a signal only while it runs, and Qt's idle loop runs none
    waker.timeout.connect(lambda: None)
    waker.start(50)
    start_qt().exec()
