"""Working the desktop app as an operator does: by what its buttons say."""

import sys
import time
from contextlib import contextmanager
from types import SimpleNamespace

from PyQt6.QtCore import QEventLoop, QSettings, Qt, QTimer
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QApplication, QPushButton

from benchlab.acquisition import record_direction_check
from benchlab.gui.app import open_window
from benchlab.study import Protocol, State, Study, Subject, write_record
from benchlab.study.protocol import Targets
from tests.support.gentl_producer import Producer
from tests.support.kdc101_emulator import Kdc101Emulator
from tests.support.rigs import emulated_rig

TINY = Protocol(
    name="tiny",
    states=[State(name="right", x_mm=2)],
    calibration=Targets(columns=3, rows=3),
    targets=Targets(columns=2, rows=1),
    frames_per_target=1,
    neutral_at_end=False,
    landing_s=0.3,
)


def shrink(folder, protocol=TINY, lenses="codesigned, hyperbolic"):
    """Give a new study a short protocol, two lenses and a quick report."""
    protocol.save(folder / "protocols" / "short.yaml")
    (folder / "study.yaml").write_text(
        f"rig: virtual\nprotocol: short\nlenses: [{lenses}]\nanalysis:\n  simulations: false\n"
    )
    return Study.open(folder)


def small_study(folder, protocol=TINY):
    Study.create(folder)
    return shrink(folder, protocol)


@contextmanager
def emulated_study(folder, protocol=TINY, speedup=1.0, role="phantom"):
    """A study on real drivers: two emulated KDC101s, a GenTL producer and the Qt display."""
    study = Study.create(folder, [Subject(id="S01", eye="right", role=role)])
    lens = study.lens("codesigned")
    camera = Producer(folder, shape=lens.shape_px)
    camera.sensor[:] = 30000
    with Kdc101Emulator(1, 20, speedup=speedup) as x, Kdc101Emulator(2, 12, speedup=speedup) as z:
        config = camera.camera_config(frame_rate_hz=50, pixel_pitch_um=lens.pitch_um)
        parts = {"camera": config, "display": {"driver": "qt"}}
        rig = emulated_rig(x.stage_config(park_mm=20), z.stage_config(), **parts)
        write_record(study.rig_path, rig)
        study = shrink(folder, protocol, "codesigned")
        record_direction_check(study, passed=True)
        yield SimpleNamespace(study=study, x=x, z=z, camera=camera)


def cells(table):
    return [[table.item(r, c).text() for c in range(table.columnCount())] for r in range(table.rowCount())]


class App:
    def __init__(self, window):
        self.window = window

    @property
    def desk(self):
        return self.window.desk

    @property
    def news(self):
        return self.window.news.text.text() if self.window.news.isVisible() else ""

    @property
    def question(self):
        return self.window.questions.text.text() if self.window.questions.isVisible() else ""

    def wait(self, condition, timeout_s=120):
        deadline_s = time.monotonic() + timeout_s
        QApplication.processEvents()
        while "fault of its own" not in self.news and not condition():
            assert time.monotonic() < deadline_s, f"waited in vain; the window says {self.news!r}"
            turn = QEventLoop()  # unlike `QTest.qWait`, it answers events as soon as they come
            QTimer.singleShot(15, turn.quit)
            turn.exec()
        assert "fault of its own" not in self.news, self.news

    def settle(self):
        self.wait(lambda: not self.window.tasks.pending)

    def open(self, folder):
        self.window.open_study(folder)
        self.settle()
        assert self.desk, self.news

    def button(self, text):
        """The visible, enabled button whose text starts so, or None."""
        buttons = self.window.findChildren(QPushButton)
        found = [b for b in buttons if b.isVisible() and b.isEnabled() and b.text().startswith(text)]
        return min(found, key=lambda each: len(each.text()), default=None)

    def click(self, text):
        self.wait(lambda: self.button(text))
        QTest.mouseClick(self.button(text), Qt.MouseButton.LeftButton)

    def page(self, name):
        self.click(name)
        return self.window.pages[name]

    def type(self, field, text):
        field.clear()
        field.insert(text)

    def choose(self, box, text):
        box.setCurrentIndex(box.findText(text, Qt.MatchFlag.MatchStartsWith))
        assert box.isEnabled() and box.currentIndex() >= 0
        box.activated.emit(box.currentIndex())

    def start(self, pace="As fast"):
        page = self.page("Run")
        if page.pace_box.isVisible():
            self.choose(page.pace_box, pace)
        self.wait(page.start_button.isEnabled)
        QTest.mouseClick(page.start_button, Qt.MouseButton.LeftButton)
        return page

    def seat(self, folder):
        """Open a real rig's study, connect, and set neutral where the stages are."""
        self.open(folder)
        page = self.page("Bench")
        self.click("Connect")
        self.type(page.gap_field, "15")
        self.click("Set neutral")
        self.settle()
        return page

    def record(self):
        page = self.start()
        self.click("Keep it")
        self.settle()
        return page


@contextmanager
def running_app(settings_folder):
    hook, interval_s = sys.excepthook, sys.getswitchinterval()
    app = App(open_window(QSettings(str(settings_folder / "app.ini"), QSettings.Format.IniFormat)))
    try:
        app.window.activateWindow()
        QTest.qWaitForWindowExposed(app.window)
        yield app
    finally:
        if app.window.isVisible():
            app.window.news.hide()
            app.window.stop_and_close()
            app.wait(
                lambda: not app.window.isVisible() or (not app.window.tasks.pending and app.window.close())
            )
        app.window.deleteLater()
        QTest.qWait(1)
        sys.excepthook = hook
        sys.setswitchinterval(interval_s)
