"""The Bench page, on the virtual rig and on real drivers with emulators behind them."""

import pytest
from PyQt6.QtCore import QLocale, QPoint

from benchlab import Study
from benchlab.acquisition import load_seating, record_direction_check
from tests.support.app import emulated_study


def test_aligning_by_hand(app, study):
    QLocale.setDefault(QLocale("fr_FR"))
    try:
        app.open(study.folder)
    finally:
        QLocale.setDefault(QLocale.system())
    page = app.page("Bench")
    app.click("Connect")
    app.wait(lambda: page.light_text.text() == "No saturation.")
    stages = app.desk.station.bench.stages
    for typed, complaint in (
        ("1,500", "could mean 1.500 or 1500"),
        ("1..5", "not a number"),
        ("11", "refused"),
    ):
        app.type(page.step_field, typed)
        app.click("Z nearer")
        app.settle()
        assert complaint in app.news and stages["z"].status().position_mm == 10
    app.type(page.step_field, "1,5")
    for _ in range(2):
        app.click("X right")
    app.settle()
    assert stages["x"].status().position_mm == 15.5
    app.wait(lambda: "+3.00 from neutral" in page.position_text.text() and "X left" in page.guide_text.text())
    assert float(page.guide_text.text().split()[4]) == pytest.approx(3, abs=1.2)  # nobody sits dead centre

    app.type(page.gap_field, "12,5")
    app.click("Set neutral")
    app.settle()
    seating = load_seating(study, "S01", "codesigned")
    assert (seating.neutral_x_mm, seating.gap_mm) == (15.5, 12.5)

    app.type(page.exposure_field, "40")
    app.click("Try")
    app.wait(lambda: "saturated" in page.light_text.text())
    assert Study.open(study.folder).rig == study.rig
    app.type(page.exposure_field, "4")
    app.click("Keep for this lens")
    app.settle()
    rig = Study.open(study.folder).rig
    assert [rig.camera_settings(lens).exposure_ms for lens in study.lenses] == [4, 5]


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


def test_stages_of_unchecked_direction_ask_before_their_first_jog(lab, app):
    record_direction_check(lab.study, passed=False)
    app.seat(lab.study.folder)
    for answer, moves in (("Cancel", 0), ("Jog", 1), (None, 2)):
        app.click("Z away")
        if answer:
            app.click(answer)
        app.settle()
        assert len(lab.z.carriage.moves_mm) == moves


def test_a_message_does_not_move_the_jog_buttons(app, study):
    app.open(study.folder)
    app.page("Bench")
    app.click("Connect")
    app.settle()
    jog = app.button("Z nearer")
    place = jog.mapToGlobal(QPoint())
    app.window.news.tell("A message")
    app.settle()
    assert jog.mapToGlobal(QPoint()) == place


def test_live_view_outlasts_another_benchlab_a_reconnection_and_a_pulled_cable(lab, app, benchlab_cli):
    def next_frame():
        page.light_text.clear()
        app.wait(page.light_text.text)

    page = app.seat(lab.study.folder)
    next_frame()
    refusal = benchlab_cli("stage", lab.study.folder, "park", status=2).stderr
    assert "Another benchlab" in refusal and not lab.z.carriage.moves_mm
    next_frame()

    app.click("Connect")
    app.settle()
    assert "not parked" in app.news
    next_frame()

    lab.camera["unplugged"] = 1
    app.wait(lambda: "fault" in page.states["camera"].text())
    assert "cable" in app.news and "Connect" in app.news
    lab.camera["unplugged"] = 0
    app.click("Connect")
    app.click("Park now")
    app.settle()
    next_frame()
    assert lab.z.carriage.position_mm == pytest.approx(24, abs=0.01)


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
