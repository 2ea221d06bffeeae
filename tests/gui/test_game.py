"""Whack-a-mole, played by a virtual subject, and what keeps it in step with a real one."""

import csv
import time
from types import SimpleNamespace

from PyQt6.QtCore import Qt
from PyQt6.QtTest import QTest

from benchlab import Tracker, open_session
from benchlab.acquisition import record_session
from benchlab.devices import Frame
from benchlab.virtual.clock import VirtualClock
from benchlab.workflows import pacing
from benchlab.workflows.game import Calibration
from benchlab.workflows.pacing import PacedClock, fresh_frame, in_real_time


def test_a_game_goes_on_after_the_move_and_lends_its_calibration(app, study, monkeypatch):
    monkeypatch.setattr("benchlab.gui.game_page.IDLE_PACE", float("inf"))
    app.open(study.folder)
    page = app.page("Game")
    app.type(page.move_field, "2")
    app.click("Play")
    app.wait(lambda: page.game and page.game.score.hits["after"] >= 2)
    assert app.desk.station.bench.x.status().position_mm == 12.5 + 1.5
    assert not page.view.grab().isNull()
    app.click("End game")
    app.settle()
    assert app.desk.station.bench.z.status().position_mm == study.rig.stages.z.park_mm
    with page.game.log_path.open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert {"before", "after"} <= {row["period"] for row in rows if row["hit"] == "True"}
    after = [row for row in rows if row["period"] == "after"]
    assert page.tallies["after"].text() == "{} of {}".format(
        sum(row["hit"] == "True" for row in after), len(after)
    )

    app.choose(app.window.subject_box, "S02")
    app.settle()
    page.borrow_box.click()
    app.click("Play")
    app.wait(lambda: page.game and page.game.log_path)
    stage = app.desk.station.bench.z
    app.window.close()  # a virtual game has nothing to lose, so nothing is asked
    app.wait(lambda: not app.window.isVisible())
    assert stage.status().position_mm < study.rig.stages.z.park_mm
    with (study.sessions_dir / "S02" / "codesigned_game-01.csv").open(encoding="utf-8-sig") as file:
        first = next(csv.DictReader(file))
    assert (first["subject"], first["calibration_of"], first["simulated"]) == ("S02", "S01", "True")


def test_on_a_real_bench_the_game_has_the_subjects_screen_and_its_escape_key(lab, app, study):
    session = open_session(record_session(study, "S02", "codesigned"))
    calibrating = session.table.query("phase == 'calibration'")
    tracker = Tracker.for_session(session)
    tracker.calibrate(
        [session.images[row] for row in calibrating.index], calibrating[["target_az_deg", "target_el_deg"]]
    )
    app.seat(lab.study.folder)
    page = app.page("Game")
    page.last_calibration = Calibration("S02", tracker, 0.5)
    page.borrow_box.setChecked(True)
    app.type(page.move_field, "0")
    lab.z.carriage.speedup = 0.001
    app.click("Play")
    app.wait(lambda: app.button("Yes, approach"))
    assert not lab.z.carriage.moves_mm
    app.click("Yes, approach")
    app.wait(lambda: page.subject_view.isFullScreen() and lab.z.carriage.moving)
    QTest.keyClick(page.subject_view, Qt.Key.Key_Escape)
    app.settle()
    assert lab.z.carriage.stop_times_s and not lab.z.carriage.moving and not page.subject_view.isVisible()
    assert app.button("Back the camera away") and not page.game.score.hits  # this camera sees no eye


def test_time_spent_calibrating_is_not_taken_from_the_game(monkeypatch):
    clock = PacedClock(pace=4)
    clock.sleep(0.1)
    monkeypatch.setattr(
        pacing, "time", SimpleNamespace(perf_counter=lambda: time.perf_counter() + 60, sleep=time.sleep)
    )
    with in_real_time(clock):
        clock.sleep(0.1)
    assert clock.now_s() < 30


def test_the_mallet_skips_frames_that_queued_up():
    clock, queued = VirtualClock(), ["old", "older"]

    def grab(timeout_s):
        clock.sleep(0 if queued else 0.01)
        return Frame(queued.pop() if queued else "new", clock.now_s())

    bench = SimpleNamespace(clock=clock, camera=SimpleNamespace(grab=grab))
    assert fresh_frame(bench, frame_rate_hz=100).image == "new" and clock.now_s() == 0.01
