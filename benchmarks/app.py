"""How promptly the desktop app answers: Stop, the mallet, its event loop, and its start.

Windows are drawn off screen, so a monitor's own lag is left out. The stages and the camera of the real
drivers are emulated, and the rest is the virtual bench.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PyQt6.QtCore import QCoreApplication, QEvent, QObject, Qt, QTimer
from PyQt6.QtGui import QKeyEvent

from benchlab import open_session
from benchlab.workflows.game import GameFrame
from benchmarks.harness import Ratio, side_by_side
from tests.support.app import TINY, App, emulated_study, running_app, small_study

_STOPS = 10
_MALLET_FRAMES = 90
_HEARTBEAT_MS = 2
_BLOCKED_S = 2.0

# Both programs end the same way: once their window is ready, it is painted and the process exits.
_UNTIL_SHOWN = """
import os
from PyQt6.QtCore import QTimer
from PyQt6.QtWidgets import QApplication
application = QApplication([])
def leave_if_ready():
    for window in application.topLevelWidgets():
        if window.isVisible() and {ready}:
            window.repaint()
            os._exit(0)
timer = QTimer(interval=5, timeout=leave_if_ready)
timer.start()
"""
_BARE = "import pyqtgraph; plot = pyqtgraph.PlotWidget(); plot.show(); application.exec()"
_OURS = "from benchlab.cli.main import main; main()"


def _launch(program: str, ready: str, *arguments: str | Path) -> None:
    code = _UNTIL_SHOWN.format(ready=ready) + program
    subprocess.run([sys.executable, "-c", code, *arguments], check=True, capture_output=True)


def _start_up(folder: Path) -> Iterator[Ratio]:
    bare = partial(_launch, _BARE, "True")
    for job, ready in (("app: window up", "True"), ("app: window up, with a study open", "window.pages")):
        ours = partial(_launch, _OURS, ready, "gui", folder)
        yield Ratio(job, "a bare pyqtgraph window", *side_by_side(ours, bare, rounds=2))


def _on_real_drivers(folder: Path) -> Iterator[Ratio]:
    protocol = TINY.replace(frames_per_target=8)
    with emulated_study(folder / "real", protocol, speedup=20) as lab, running_app(folder) as app:
        page, carriages, delays_s = app.seat(lab.study.folder), (lab.x.carriage, lab.z.carriage), []
        app.type(page.step_field, "5")
        lab.z.carriage.speedup = 0.01
        for _ in range(_STOPS):
            app.click("Z away")
            app.wait(lambda: lab.z.carriage.moving)
            pressed_s = _press_escape_soon(app)
            app.settle()
            stops_s = [next(t for t in each.stop_times_s if t > pressed_s[0]) for each in carriages]
            delays_s.append(max(stops_s) - pressed_s[0])
        job = f"app: Stop to both controllers, worst of {_STOPS}"
        yield Ratio(job, "the goal", 1e3 * max(delays_s), 50, "ms")

        lab.z.carriage.speedup = 20
        app.start()
        app.click("Yes, approach")
        app.wait(lambda: app.window.pages["Run"].progress.value())
        time.sleep(_BLOCKED_S)
        app.click("Keep it")
        app.settle()
        stored = len(open_session(app.desk.schedule.sessions[0].path).images)
        job = f"app: frames due, with the window blocked for {_BLOCKED_S:g} s"
        yield Ratio(job, "frames stored", protocol.frame_count, stored, "frames")


def _press_escape_soon(app: App) -> list[float]:
    """From another thread, so that the key waits in the event queue as a real one does."""
    pressed_s: list[float] = []
    key = QKeyEvent(QEvent.Type.KeyPress, Qt.Key.Key_Escape, Qt.KeyboardModifier.NoModifier)

    def press() -> None:
        pressed_s.append(time.perf_counter())
        QCoreApplication.postEvent(app.window, key)

    threading.Timer(0.1, press).start()
    return pressed_s


def _longest_stall(app: App) -> Ratio:
    app.page("Bench")
    app.click("Connect")
    app.wait(app.window.pages["Bench"].light_text.text)
    page, beats_s = app.page("Run"), []
    app.settle()
    heart = QTimer(interval=_HEARTBEAT_MS, timerType=Qt.TimerType.PreciseTimer)
    heart.timeout.connect(lambda: beats_s.append(time.perf_counter()))
    heart.start()
    app.start("Watch")
    app.click("Keep it")
    app.settle()
    heart.stop()
    assert page.runner.outcome == "complete"
    stall_ms = 1e3 * np.diff(beats_s).max()
    return Ratio("app: longest event-loop stall while recording", "the goal", stall_ms, 50, "ms")


class _MalletWatch(QObject):
    """Times each frame from the camera's handing it over to the end of the paint that shows it."""

    def __init__(self, camera, view) -> None:
        super().__init__()
        self.delays_s: list[float] = []
        self._arrivals_s: dict[int, float] = {}
        self._grab, camera.grab = camera.grab, self._timed_grab
        view.installEventFilter(self)

    def _timed_grab(self, timeout_s: float):
        frame = self._grab(timeout_s)
        self._arrivals_s[id(frame.image)] = time.perf_counter()
        return frame

    def eventFilter(self, view, event) -> bool:
        if event.type() != QEvent.Type.Paint or not isinstance(shown := view.shown, GameFrame):
            return False
        view.paintEvent(event)
        if arrival_s := self._arrivals_s.pop(id(shown.image), None):
            self.delays_s.append(time.perf_counter() - arrival_s)
        return True


def _frame_to_mallet(app: App) -> Ratio:
    page = app.page("Game")
    watch = _MalletWatch(app.desk.station.bench.camera, page.view)
    app.click("Play")
    app.wait(lambda: len(watch.delays_s) >= _MALLET_FRAMES)
    return Ratio(
        "app: frame to mallet, median", "the goal", 1e3 * statistics.median(watch.delays_s), 20, "ms"
    )


def measure() -> list[Ratio]:
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["XDG_CONFIG_HOME"] = name  # so that the app does not remember this study
        study = small_study(folder / "virtual", TINY.replace(targets=TINY.calibration, frames_per_target=2))
        ratios = [*_start_up(study.folder), *_on_real_drivers(folder)]
        with running_app(folder) as app:
            app.open(study.folder)
            return [*ratios, _longest_stall(app), _frame_to_mallet(app)]
