"""A study on the virtual bench, worked through the widgets."""

import csv
import json
import time
from datetime import date

import numpy as np
import pytest
from PyQt6.QtCore import QLocale, Qt
from PyQt6.QtWidgets import QFileDialog, QLabel, QScrollArea

from benchlab import Study, open_session
from benchlab.acquisition import events, load_seating, record_session
from benchlab.gui.widgets import button
from tests.support.app import running_app, shrink
from tests.support.sessions import record


def cells(table):
    return [[table.item(r, c).text() for c in range(table.columnCount())] for r in range(table.rowCount())]


def test_from_an_empty_folder_to_a_report(app, tmp_path, monkeypatch):
    folder = tmp_path / "Étude à lunettes"
    folder.mkdir()
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(folder))
    app.click("New study")
    app.settle()
    shrink(folder)
    app.click("Read files again")
    app.settle()
    page = app.window.pages["Study"]
    app.type(page.id_field, "010")
    app.choose(page.eye_box, "left")
    app.click("Add subject")
    app.settle()
    assert cells(page.table)[3] == ["010", "left", "missing", "2 · due", "1 · next"]

    app.start()
    app.settle()
    assert "the consent of 010 is not recorded" in app.news and not app.desk.connected
    app.page("Study")
    app.click("Record consent")
    app.settle()
    assert Study.open(folder).subject("010").consent == date.today()

    app.click("Go to this session")
    run = app.start()
    app.click("Repeat it")
    app.wait(lambda: not app.button("Repeat it"))
    app.type(run.note_field, "<b>sneezed</b>")
    app.click("Add note")
    app.wait(lambda: app.button("Keep it"))
    assert "calibration is" in run.calibration_text.text() and "simulated" in run.calibration_text.text()
    app.click("Keep it")
    app.settle()
    assert "fit the codesigned lens" in app.news and run.state_map.done == {"calibration", "neutral", "right"}
    session = open_session(folder / "sessions" / "010" / "hyperbolic_run-01.h5")
    assert session.complete and (session.table["phase"] == "discarded").sum() == 9
    assert [event["text"] for event in session.events if event["kind"] == "note"] == ["<b>sneezed</b>"]

    app.click("Next session")
    app.record()
    assert "seat S01" in app.news
    assert cells(page.table)[3][3:] == ["2 · done", "1 · done"]
    app.click("See the results")
    app.click("Build report")
    app.settle()
    results = app.window.pages["Results"]
    summary = json.loads((folder / "reports" / "summary.json").read_text())
    shown = {row[1]: row for row in cells(results.table)}
    for lens, measures in summary["lenses"].items():
        assert shown[lens][0] == "010" and shown[lens][3] == f"{measures['iou']:.3f}"
    assert len(shown) == 2 and app.button("Open in browser")
    app.choose(results.view_box, "Figure")
    assert results.figure.isVisible() and results.figure.image.width() > 500


def test_the_last_study_is_offered_again(qapp, study, tmp_path):
    with running_app(tmp_path) as first:
        first.open(study.folder)
    with running_app(tmp_path) as second:
        second.click("Reopen Études")
        second.settle()
        assert second.desk.study.folder == study.folder


def test_a_blocked_window_loses_no_frame_and_changes_none(app, study):
    app.open(study.folder)
    app.start()
    app.click("Keep it")
    time.sleep(2)
    path = study.sessions_dir / "S01" / "codesigned_run-01.h5"
    deadline_s = time.monotonic() + 120
    while not path.exists() and time.monotonic() < deadline_s:
        time.sleep(0.05)
    session = open_session(path)
    assert session.complete and len(session.images) == study.protocol.frame_count
    app.settle()
    unwatched = open_session(record_session(study, "S01", "codesigned", lock=False))
    np.testing.assert_array_equal(session.images, unwatched.images)


def test_pause_parks_and_redo_repeats_and_abort_leaves_a_session_to_resume(app, study):
    app.open(study.folder)
    run = app.start()
    app.wait(lambda: app.button("Keep it"))
    app.click("Pause")
    app.click("Keep it")
    app.wait(lambda: run.status.text().startswith("Paused"))
    assert app.desk.station.bench.z.status().position_mm == study.rig.stages.z.park_mm
    app.click("Redo")
    app.click("Resume")
    app.wait(lambda: app.button("Keep it"))
    app.click("Abort")
    app.click("Abort the session")
    app.settle()
    assert "Aborted" in app.news and run.start_button.text() == "Resume session"
    app.start()
    app.settle()
    (entry,) = app.desk.schedule.sessions
    assert entry.complete and entry.frames == study.protocol.frame_count + 9


def test_closing_mid_run_asks_first_and_keeps_the_data(app, study):
    app.open(study.folder)
    app.start()
    app.wait(lambda: app.button("Keep it"))
    assert not app.window.close()
    app.click("Keep working")
    assert app.desk.doing.startswith("Recording")
    stage, heard = app.desk.station.bench.x, []
    app.desk.heard.connect(lambda event: isinstance(event, events.BlockStarted) and heard.append(event.block))
    app.choose(app.window.pages["Run"].pace_box, "Real time")
    app.desk.set_pace(0.2)
    app.click("Keep it")
    app.wait(lambda: heard)
    app.window.close()
    app.click("Stop and close")
    app.wait(lambda: not app.window.isVisible())
    assert not stage.status().moving
    session = open_session(study.sessions_dir / "S01" / "codesigned_run-01.h5")
    assert not session.complete and (session.table["phase"] == "calibration").sum() == 9
    assert session.events[-1]["outcome"] == "stopped"
    assert record_session(study, "S01", "codesigned") == session.path  # the study's lock is free again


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


def test_a_game_goes_on_after_the_move_and_lends_its_calibration(app, study, monkeypatch):
    monkeypatch.setattr("benchlab.gui.game_page.IDLE_PACE", float("inf"))
    app.open(study.folder)
    page = app.page("Game")
    app.type(page.move_field, "1")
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
    assert page.tallies["after"].text().startswith(f"{page.game.score.hits['after']} of ")

    app.choose(app.window.subject_box, "S02")
    app.settle()
    page.borrow_box.click()
    app.click("Play")
    app.wait(lambda: page.game and page.game.log_path)
    app.click("Stop")
    app.settle()
    assert app.desk.station.bench.z.status().position_mm < study.rig.stages.z.park_mm
    with (study.sessions_dir / "S02" / "codesigned_game-01.csv").open(encoding="utf-8-sig") as file:
        first = next(csv.DictReader(file))
    assert (first["subject"], first["calibration_of"], first["simulated"]) == ("S02", "S01", "True")


def test_bad_input_is_explained_and_writes_nothing(app, study, tmp_path):
    app.window.open_study(tmp_path / "<b>absent")
    app.settle()
    assert "<b>absent is not a study" in app.news and app.desk is None
    app.open(study.folder)
    page, roster = app.window.pages["Study"], study.roster.path.read_bytes()
    for typed, complaint in (("../x", "cannot be a path"), ("s01", "is taken"), ("", "1 to 64")):
        app.type(page.id_field, typed)
        app.click("Add subject")
        app.settle()
        assert complaint in app.news
    for typed, complaint in (("03/04/2025", "ambiguous"), ("2999-01-01", "future")):
        app.type(page.consent_field, typed)
        app.click("Record consent")
        assert complaint in app.news
    assert study.roster.path.read_bytes() == roster
    assert {label.textFormat() for label in app.window.findChildren(QLabel)} == {Qt.TextFormat.PlainText}


def test_a_fault_in_a_slot_shows_in_the_window(app, capsys):
    button("broken", lambda: 1 / 0).click()
    assert "ZeroDivisionError" in app.news and app.window.isVisible()
    assert "Traceback" in capsys.readouterr().err


def test_the_table_shows_unfinished_and_damaged_sessions(app, study):
    record(study.sessions_dir, "S01", "codesigned")
    record(study.sessions_dir, "S01", "hyperbolic", complete=False)
    record(study.sessions_dir, "S02", "hyperbolic").write_bytes(b"cut short")
    app.open(study.folder)
    page = app.window.pages["Study"]
    assert [row[3:] for row in cells(page.table)[:2]] == [
        ["1 · done", "2 · unfinished"],
        ["2 · due", "1 · unreadable"],
    ]
    assert page.next_text.text() == "Next: S01 with the hyperbolic lens"


def test_every_page_fits_a_small_laptop_with_a_banner_showing(app, study):
    app.open(study.folder)
    app.window.resize(1366, 690)
    app.window.news.tell("A message")
    for name in app.window.pages:
        scroller = app.page(name).parent().parent()
        app.settle()
        assert isinstance(scroller, QScrollArea) and app.window.size().width() == 1366
        assert (scroller.horizontalScrollBar().maximum(), scroller.verticalScrollBar().maximum()) == (0, 0), (
            name
        )
        assert app.window.stop_button.isVisible()
