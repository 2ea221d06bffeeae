"""Stop, judged by what reaches the stages' controllers."""

import pytest
from PyQt6.QtCore import QPoint, Qt
from PyQt6.QtGui import QContextMenuEvent
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QApplication

from benchlab.workflows import station


def press_stop(app):
    QTest.mousePress(app.window.stop_button, Qt.MouseButton.LeftButton)
    QTest.mouseRelease(app.window.stop_button, Qt.MouseButton.LeftButton)


def escape_in_a_field(app):
    app.window.pages["Bench"].step_field.setFocus()
    QTest.keyClick(QApplication.focusWidget(), Qt.Key.Key_Escape)


def escape_in_an_open_list(app):
    app.page("Run").pace_box.show()
    app.window.pages["Run"].pace_box.showPopup()
    QTest.keyClick(QApplication.activePopupWidget().focusWidget(), Qt.Key.Key_Escape)
    assert QApplication.activePopupWidget() is None
    app.window.activateWindow()


def escape_in_a_menu(app):
    field = app.window.pages["Bench"].step_field
    field.setFocus()
    QApplication.sendEvent(field, QContextMenuEvent(QContextMenuEvent.Reason.Mouse, QPoint(2, 2)))
    QTest.keyClick(QApplication.activePopupWidget(), Qt.Key.Key_Escape)
    assert QApplication.activePopupWidget() is None
    app.window.activateWindow()


def test_stop_gets_through_during_a_move_and_offers_to_back_away(lab, app):
    page = app.seat(lab.study.folder)
    x, z = lab.x.carriage, lab.z.carriage
    for stop in (press_stop, escape_in_a_field, escape_in_an_open_list, escape_in_a_menu):
        app.page("Bench")
        z.speedup = 0.001
        app.type(page.step_field, "9")
        app.click("Z nearer")
        app.wait(lambda: z.moving)
        stops = len(x.stop_times_s), len(z.stop_times_s)
        stop(app)
        # With the event loop held, only the press itself can have reached the controllers.
        lab.z.wait_for(lambda stops=stops: len(x.stop_times_s) > stops[0] and len(z.stop_times_s) > stops[1])
        app.settle()
        assert "Both stages are halted" in app.news and not z.moving and z.position_mm > 11
    assert len(z.moves_mm) == 4 and not x.moves_mm
    z.speedup = 20
    app.click("Back the camera away")
    app.settle()
    assert z.position_mm == pytest.approx(24, abs=0.01) and not x.moves_mm


def test_a_stop_while_homing_moves_nothing_more(lab, app):
    app.seat(lab.study.folder)
    lab.z.carriage.speedup = 0.001
    app.click("Home")
    app.click("The chair is empty")
    app.wait(lambda: lab.z.carriage.homing)
    press_stop(app)
    app.settle()
    assert not (lab.z.carriage.moving or lab.z.carriage.moves_mm or lab.x.carriage.homings)


def test_a_stop_while_connecting_is_not_lost(app, study, monkeypatch):
    open_bench = station.open_bench

    def stopped_meanwhile(*arguments, **options):
        app.desk.stop()
        return open_bench(*arguments, **options)

    monkeypatch.setattr(station, "open_bench", stopped_meanwhile)
    app.open(study.folder)
    app.start()
    app.settle()
    assert app.news.startswith("Stopped") and not list(study.sessions_dir.glob("*/*.h5"))


def test_with_x_unplugged_z_still_halts_and_backs_away(lab, app):
    page = app.seat(lab.study.folder)
    z = lab.z.carriage
    z.speedup = 0.001
    app.type(page.step_field, "9")
    app.click("Z nearer")
    app.wait(lambda: z.moving)
    lab.x.fail("unplug")
    press_stop(app)
    app.settle()
    assert not z.moving and z.position_mm > 11 and "X stage" in app.news

    z.speedup = 20
    app.click("Connect")
    app.settle()
    assert "fault" in page.states["x"].text() and not app.button("Z nearer")
    app.click("Back away")
    app.settle()
    assert z.position_mm == pytest.approx(24, abs=0.01)


def test_escape_on_the_subjects_screen_withdraws_a_question(lab, app):
    app.seat(lab.study.folder)
    app.start()
    app.wait(lambda: app.button("Yes, approach"))
    app.desk.station.bench.display.on_stop()
    app.settle()
    assert not app.question and app.button("Back the camera away")
    assert lab.x.carriage.stop_times_s and lab.z.carriage.stop_times_s and not lab.z.carriage.moves_mm
