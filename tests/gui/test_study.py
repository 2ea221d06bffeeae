"""A study on the virtual bench, worked through the widgets."""

import json
from datetime import date

import pytest
from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QFileDialog, QLabel

from benchlab import Study, open_session
from benchlab.gui.widgets import button
from tests.support.app import cells, running_app, shrink
from tests.support.sessions import record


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
    assert "010 has no consent" in app.news and not app.desk.connected
    app.click("Go to Study")
    app.click("Record consent")
    app.settle()
    assert Study.open(folder).subject("010").consent == date.today()

    app.click("Go to this session")
    run = app.start()
    app.click("Repeat it")
    app.wait(lambda: not app.button("Repeat it"))
    app.wait(run.note_field.isEnabled)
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
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    app.click("Build report")
    app.settle()
    assert app.button("Open in browser"), app.news
    results = app.window.pages["Results"]
    summary = json.loads((folder / "reports" / "summary.json").read_text())
    shown = {row[1]: row for row in cells(results.table)}
    for lens, measures in summary["lenses"].items():
        assert shown[lens][0] == "010" and shown[lens][3] == f"{measures['iou']:.3f}"
    assert len(shown) == 2
    app.choose(results.view_box, "Figure")
    assert results.figure.isVisible() and results.figure.image.width() > 500


def test_the_last_study_is_offered_again(qapp, study, tmp_path):
    with running_app(tmp_path) as first:
        first.open(study.folder)
    with running_app(tmp_path) as second:
        second.click("Reopen Études")
        second.settle()
        assert second.desk.study.folder == study.folder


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


def test_a_date_of_consent_is_replaced_only_on_request(app, study):
    app.open(study.folder)
    for answer, day in (("Cancel", study.subject("S01").consent), ("Replace it", date.today())):
        app.click("Record consent")
        app.click(answer)
        app.settle()
        assert Study.open(study.folder).subject("S01").consent == day


def test_a_fault_in_a_slot_shows_in_the_window(app, capsys):
    button("broken", lambda: 1 / 0).click()
    assert "ZeroDivisionError" in app.news and app.window.isVisible()
    assert "Traceback" in capsys.readouterr().err


@pytest.mark.parametrize("size", [(1366, 690), (1920, 1000)])
def test_every_page_fits_the_screen_with_a_banner_showing(app, study, size):
    app.open(study.folder)
    app.window.resize(*size)
    app.window.news.tell("W" * 200)
    for name in app.window.pages:
        scroller = app.page(name).parent().parent()
        app.settle()
        assert (app.window.width(), app.window.height()) == size and app.window.stop_button.isVisible()
        assert not scroller.horizontalScrollBar().maximum() + scroller.verticalScrollBar().maximum(), name
