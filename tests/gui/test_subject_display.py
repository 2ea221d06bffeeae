"""The subject's display on a real X server, judged by the pixels on its screen."""

import math
import threading

import numpy as np
import pytest

from benchlab.devices import open_bench, qt_start
from benchlab.devices.interfaces import DeviceError
from benchlab.errors import InputError, RunError
from benchlab.study import Subject, default_rig, shipped_lens
from tests.support.xvfb import x_server

WIDTH_PX, HEIGHT_PX, PX_PER_MM = 1200, 600, 3


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with x_server(tmp_path_factory.mktemp("x"), WIDTH_PX, HEIGHT_PX) as running:
        yield running


@pytest.fixture
def open_display(server, monkeypatch):
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)

    def opened(parts=("display",), **changes):
        rig = default_rig()
        screen = {"size_mm": (400, 200), "distance_mm": 500, "left_eye_mm": (-30, 10), **changes}
        rig = rig.replace(display=rig.display.replace(driver="qt", **screen))
        return open_bench(rig, shipped_lens("hyperbolic"), Subject(id="S01", eye="left"), parts=parts)

    return opened


@pytest.mark.parametrize("scaling", ["1", "1.5"])
def test_targets_and_rulers_are_true_to_size_at_any_scaling(server, open_display, monkeypatch, scaling):
    monkeypatch.setenv("QT_SCALE_FACTOR", scaling)
    with open_display() as bench:
        assert bench.display.describe()["scaling"] == float(scaling)
        before_s = bench.clock.now_s()
        onset_s = bench.display.show_target((15, -8))
        assert before_s < onset_s <= bench.clock.now_s()
        rows, columns = np.nonzero(server.pixels() > 140)
        x_mm = (columns.mean() + 0.5 - WIDTH_PX / 2) / PX_PER_MM + 30
        y_mm = (HEIGHT_PX / 2 - rows.mean() - 0.5) / PX_PER_MM - 10
        assert math.degrees(math.atan2(x_mm, 500)) == pytest.approx(15, abs=0.03)
        assert math.degrees(math.atan2(y_mm, math.hypot(x_mm, 500))) == pytest.approx(-8, abs=0.03)

        bench.display.show_ruler()
        rows, columns = np.nonzero(server.pixels()[100:] > 100)
        assert np.ptp(rows) == pytest.approx(100 * PX_PER_MM, abs=2)
        assert np.ptp(columns) == pytest.approx(100 * PX_PER_MM, abs=2)

        bench.display.hide()
        bench.display.show_target(None)
        assert np.ptp(server.pixels()) == 0 < server.pixels().max()
        with pytest.raises(InputError, match="falls off the screen"):
            bench.display.show_target((40, 0))
    with pytest.raises(DeviceError, match="has closed"):
        bench.display.show_target((0, 0))


def test_escape_halts_both_stages_while_the_main_thread_waits(server, open_display):
    with open_display(parts=("stages", "display")) as bench:
        heard, halted = threading.Event(), threading.Event()
        bench.display.on_stop = heard.set

        def dead_stage():
            raise DeviceError("X is unplugged")

        bench.x.stop, bench.z.stop = dead_stage, halted.set
        server.press_escape()
        assert heard.wait(30) and halted.wait(30)
        del bench.x.stop


def test_a_missing_monitor_is_named(open_display):
    with pytest.raises(InputError, match=r"display.monitor is 2.*0 is .*1200 × 600"):
        open_display(monitor=2)


def test_no_screen_is_an_error_and_not_an_abort(open_display, monkeypatch):
    monkeypatch.delenv("DISPLAY")
    with pytest.raises(DeviceError, match="no screen to open a window on"):
        open_display()


def test_a_missing_system_library_names_its_package(monkeypatch):
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.setitem(qt_start.QT_LIBRARIES, "libabsent.so.9", "libabsent9")
    with pytest.raises(RunError, match=r"apt install .*libabsent9"):
        qt_start.start_qt()
