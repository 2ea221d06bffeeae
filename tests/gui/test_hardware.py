"""The app on real drivers, with emulated stages and camera behind them."""

import pytest
from PyQt6.QtCore import Qt
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QApplication

from benchlab import open_session
from benchlab.acquisition import load_seating
from benchlab.workflows import station
from tests.support.app import emulated_study


@pytest.fixture
def lab(tmp_path):
    with emulated_study(tmp_path / "study", speedup=20) as running:
        yield running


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


def test_stop_gets_through_during_a_move_and_offers_to_back_away(lab, app):
    page = app.seat(lab.study.folder)
    x, z = lab.x.carriage, lab.z.carriage
    for stop in (press_stop, escape_in_a_field, escape_in_an_open_list):
        app.page("Bench")
        z.speedup = 0.01
        app.type(page.step_field, "8")
        app.click("Z nearer")
        app.wait(lambda: z.moving)
        stops = len(x.stop_times_s), len(z.stop_times_s)
        stop(app)
        # With the event loop held, only the press itself can have reached the controllers.
        lab.z.wait_for(lambda stops=stops: len(x.stop_times_s) > stops[0] and len(z.stop_times_s) > stops[1])
        app.settle()
        assert "Both stages are halted" in app.news and not z.moving and z.position_mm > 11
    assert len(z.moves_mm) == 3 and not x.moves_mm
    z.speedup = 20
    app.click("Back the camera away")
    app.settle()
    assert z.position_mm == pytest.approx(24, abs=0.01) and not x.moves_mm


def test_nothing_nears_the_face_without_a_gap_or_homes_without_an_empty_chair(lab, app):
    app.open(lab.study.folder)
    app.page("Bench")
    app.click("Connect")
    app.click("Z nearer")
    app.settle()
    assert "gap" in app.news
    for answer in ("Cancel", "Stop"):
        app.click("Home")
        app.wait(lambda: app.button("The chair is empty"))
        app.click(answer)
        app.settle()
        assert not app.window.questions.isVisible()
    assert not lab.z.carriage.moves_mm and not lab.z.carriage.homings
    app.click("Home")
    app.click("The chair is empty")
    app.settle()
    assert (lab.x.carriage.homings, lab.z.carriage.homings) == (1, 1)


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


def test_an_unplugged_camera_keeps_the_data_and_the_session_resumes(lab, app):
    page = app.seat(lab.study.folder)
    run = app.start()
    app.click("Yes, approach")
    app.wait(lambda: app.button("Keep it"))
    lab.camera["unplugged"] = 1
    app.click("Keep it")
    app.settle()
    assert "camera" in app.news and "9 frames are safe" in app.news
    assert lab.x.carriage.stop_times_s and lab.z.carriage.stop_times_s
    path = lab.study.sessions_dir / "S01" / "codesigned_run-01.h5"
    assert not open_session(path).complete and len(open_session(path).images) == 9

    app.page("Bench")
    app.click("Connect")
    app.click("Park")
    app.settle()
    assert "fault" in page.states["camera"].text() and "kdc101" in page.states["z"].text()
    assert lab.z.carriage.position_mm == pytest.approx(24, abs=0.01)

    lab.camera["unplugged"] = 0
    app.start()
    app.wait(lambda: "stayed in the rest" in app.window.questions.text.text())
    app.click("Stop")
    app.settle()
    assert load_seating(lab.study, "S01", "codesigned")  # a stop is not a "no"
    app.start()
    app.click("Yes")
    app.settle()
    session = open_session(path)
    assert session.complete and run.status.text() == "The session is complete"
    assert (session.table["time_s"] - session.table["target_onset_s"]).min() >= 0.3


def test_the_screens_checks_and_no_live_view_without_consent(app, tmp_path):
    with emulated_study(tmp_path / "study", role="participant") as lab:
        app.open(lab.study.folder)
        page = app.page("Bench")
        app.click("Connect")
        app.wait(lambda: "consent of S01" in app.news and not page.live_box.isChecked())
        app.click("Check the size")
        app.click("No")
        app.wait(lambda: "display.size_mm" in app.news)
        app.click("Check the corners")
        app.click("Yes")
        app.wait(lambda: "hides no corner" in app.news)
        app.window.close()
