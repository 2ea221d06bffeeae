"""Recording a session from the Run page."""

import time

import numpy as np
import pytest

from benchlab import open_session
from benchlab.acquisition import events, load_seating, record_session
from tests.support.app import TINY, emulated_study, running_app


def test_a_session_is_the_same_watched_or_not(app, study):
    app.open(study.folder)
    app.start()
    app.click("Keep it")
    app.page("Bench")  # which must not take a frame for its live view
    app.settle()
    session = open_session(study.sessions_dir / "S01" / "codesigned_run-01.h5")
    assert session.complete and len(session.images) == study.protocol.frame_count
    unwatched = open_session(record_session(study, "S01", "codesigned", lock=False))
    np.testing.assert_array_equal(session.images, unwatched.images)


def test_no_frame_is_lost_while_the_window_is_blocked(tmp_path, qapp):
    protocol = TINY.replace(frames_per_target=10)
    with emulated_study(tmp_path / "study", protocol, speedup=20) as lab, running_app(tmp_path) as app:
        app.seat(lab.study.folder)
        app.start()
        app.click("Yes, approach")
        app.click("Keep it")
        path = lab.study.sessions_dir / "S01" / "codesigned_run-01.h5"
        time.sleep(2)
        lab.z.wait_for(path.exists, timeout_s=120)  # the event loop has not turned since the click
        session = open_session(path)
        assert session.complete and len(session.images) == protocol.frame_count
        app.settle()
        assert app.window.pages["Run"].status.text() == "The session is complete"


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
    app.wait(lambda: "stayed in the rest" in app.question)
    app.click("Stop")
    app.settle()
    assert load_seating(lab.study, "S01", "codesigned")  # a stop is not a "no"
    app.start()
    app.click("Yes")
    app.settle()
    session = open_session(path)
    assert session.complete and run.status.text() == "The session is complete"
    assert (session.table["time_s"] - session.table["target_onset_s"]).min() >= 0.3


def test_a_session_with_no_neutral_leads_to_the_bench(lab, app):
    app.open(lab.study.folder)
    app.start()
    assert "Neutral is not set for S01" in app.news
    app.click("Go to Bench")
    assert app.window.pages["Bench"].isVisible() and not lab.z.received
