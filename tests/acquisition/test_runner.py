"""Whole sessions on a bench whose camera writes the stages' true places into each image."""

import errno
import os
import signal
from dataclasses import replace

import numpy as np
import pytest

from benchlab.acquisition import Runner, Stopped, events, load_seating
from benchlab.acquisition.motion import STOP_UNSURE
from benchlab.devices import DeviceError
from benchlab.errors import InputError, RunError
from benchlab.study import State
from tests.support import benches
from tests.support.benches import LENS, TINY, Answers, make_ready, mislabelled_frames, moves, read_telltale

BOTH_STOPPED = [("z", "stop"), ("x", "stop")]
PARKING = [("z", 24), ("x", 20)]


def at_frame(number, action):
    """Do `action(runner)` as the camera's nth frame arrives."""

    def when(event, runner):
        if isinstance(event, events.FrameTaken) and event.frame.frame_id == number:
            action(runner)

    return when


def counted(session):
    """The camera's numbers for the frames that count."""
    rows = np.flatnonzero(session.columns["phase"] != "discarded")
    return [read_telltale(image)[0] for image in session.images.each(rows)]


def logged(session, kind):
    return [event for event in session.events if event["kind"] == kind]


def warnings(lab):
    return [event.text for event in lab.events if isinstance(event, events.Notice) and event.warning]


class Judge:
    def __init__(self, *verdicts):
        self.verdicts = list(verdicts)

    def begin(self, header, earlier):
        pass

    def check_view(self, image, header):
        return None

    def accept_calibration(self):
        if isinstance(verdict := self.verdicts.pop(0), BaseException):
            raise verdict
        return verdict


def test_a_session_takes_each_target_at_rest_in_its_state_and_then_parks(lab):
    session = lab.run()
    table = session.table
    assert session.complete and counted(session) == list(range(1, 28))
    assert not mislabelled_frames(session)
    assert (
        list(table["state"]) == np.repeat(["neutral", "right", "near", "neutral-end"], [18, 3, 3, 3]).tolist()
    )
    assert list(table["phase"]) == ["calibration"] * 15 + ["test"] * 12
    shown = set(zip(table["target_az_deg"], table["target_el_deg"], strict=True))
    assert shown == {*TINY.calibration.points_deg, (5, 0)}
    assert (table["time_s"] - table["target_onset_s"]).min() > TINY.landing_s
    assert moves(lab.bench) == [
        *(("x", 12.5), ("z", 10), ("x", 14.5), ("x", 12.5), ("z", 7), ("z", 10)),
        *PARKING,
    ]
    stored = [event.frames for event in lab.events if isinstance(event, events.Stored)]
    assert stored == sorted(set(stored)) and stored[-1] == 27
    assert lab.events[-1] == events.Finished("complete", session.path)


def test_the_estimated_duration_is_close_to_the_real_one(lab):
    taken_s = lab.run().columns["time_s"][-1]
    assert TINY.duration_s(lab.study.rig) == pytest.approx(taken_s, rel=0.05)


def test_a_camera_that_fails_names_the_target_halts_the_stages_and_keeps_the_frames(lab):
    def fail(number, frame):
        if number == 20:
            raise DeviceError("The camera gave no frame.")
        return frame

    lab.bench.camera.tamper = fail
    with pytest.raises(DeviceError, match=r"At target 1 of 'right': The camera.*19 frames are safe"):
        lab.run()
    assert lab.bench.log[-2:] == BOTH_STOPPED and moves(lab.bench)[-1] == ("x", 14.5)
    assert not lab.session().complete and counted(lab.session()) == list(range(1, 19))
    assert "gave no frame" in logged(lab.session(), "ended")[0]["reason"]


def test_frames_taken_while_a_stage_was_knocked_do_not_count(lab):
    with pytest.raises(DeviceError, match=r"X stage is at rest at 12\.6"):
        lab.run(at_frame(5, lambda runner: lab.bench.x.push(0.1)))
    assert counted(lab.session()) == [1, 2, 3]
    session = lab.run()
    assert session.complete and len(counted(session)) == 27 and not mislabelled_frames(session)


def test_black_frames_and_a_camera_clock_that_steps_back_are_kept_and_flagged(lab):
    def spoil(number, frame):
        return replace(
            frame, image=frame.image * (number != 4), device_time_ns=5 if number == 8 else 9 * number
        )

    lab.bench.camera.tamper = spoil
    session = lab.run()
    assert session.complete and len(session.images) == 27 and (np.diff(session.columns["time_s"]) > 0).all()
    assert [event["frames"] for event in logged(session, "dark-frames")] == [[3]]
    assert [event["frames"] for event in logged(session, "camera-time-out-of-order")] == [[7]]
    assert len(warnings(lab)) == 2


def test_a_full_disk_halts_the_stages_says_what_was_saved_and_can_be_resumed(lab, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    def fill_disk(event, runner):
        if isinstance(event, events.Stored) and event.frames >= 5:
            patch.setattr(os, "write", full)
        elif isinstance(event, events.TargetShown):
            runner._recorder.flush()  # a virtual clock would outrun the disk

    with monkeypatch.context() as patch, pytest.raises(RunError, match=r"No space.* 6 frames are safe"):
        lab.run(fill_disk)
    assert lab.bench.log[-2:] == BOTH_STOPPED
    session = lab.run()
    assert session.complete and session.run == 1 and counted(session)[:6] == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("control", ["stop", "abort"])
@pytest.mark.parametrize("activity", [None, "preparing", "moving"])
def test_a_stop_during_start_up_is_not_ignored(lab, control, activity):
    def listen(event):
        if event == events.ActivityChanged(activity):
            getattr(runner, control)()

    runner = Runner(lab.study, "S01", LENS, lab.bench, Answers(), listen)
    listen(events.ActivityChanged(None))
    with pytest.raises(Stopped):
        runner.run()
    assert not moves(lab.bench) and not list(lab.study.sessions_dir.glob("*/*_run-*"))


@pytest.mark.parametrize(
    "end, outcome, last_moves",
    [
        (Runner.stop, "stopped", [("z", 10), ("x", 14.5)]),
        (lambda runner: runner.motion.bench.display.on_stop(), "stopped", [("z", 10), ("x", 14.5)]),
        (Runner.abort, "aborted", PARKING),
    ],
    ids=["stop", "escape", "abort"],
)
def test_a_stop_leaves_the_stages_and_an_abort_parks_them(lab, end, outcome, last_moves):
    session = lab.run(at_frame(19, end))
    assert (lab.runner.outcome, moves(lab.bench)[-2:]) == (outcome, last_moves)
    assert not session.complete and counted(session) == list(range(1, 19))


def test_ctrl_c_at_every_later_step_cannot_cut_the_stopping_or_the_saving_short(lab):
    def press(event, runner):
        if lab.bench.camera.count >= 19 and not isinstance(event, events.Stored):
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        lab.run(press)
    assert lab.bench.log[-2:] == BOTH_STOPPED and counted(lab.session()) == list(range(1, 19))


def test_a_stop_that_may_not_have_arrived_is_told_even_after_ctrl_c(lab):
    def unplugged():
        raise DeviceError("The Z stage was lost.")

    lab.bench.z.stop = unplugged
    with pytest.raises(KeyboardInterrupt):
        lab.run(at_frame(2, lambda runner: signal.raise_signal(signal.SIGINT)))
    assert warnings(lab) == [STOP_UNSURE] and lab.bench.log[-1] == ("x", "stop")


@pytest.mark.parametrize("number", [1, 15, 16, 23])
def test_resuming_takes_just_what_is_missing(lab, number):
    before = counted(lab.run(at_frame(number, Runner.stop)))
    session = lab.run()
    assert lab.operator.asked == ["head-stayed"]
    assert session.complete and session.run == 1 and counted(session)[: len(before)] == before
    counting = session.table.query("phase != 'discarded'")
    assert set(counting.groupby(["phase", "state", "target_az_deg", "target_el_deg"]).size()) == {3}
    assert len(counting) == 27 and not mislabelled_frames(session)
    assert (np.diff(session.columns["time_s"]) > 0).all()


@pytest.mark.parametrize("why", ["head has moved", "lost their home"])
def test_once_the_head_has_left_the_next_run_needs_a_new_neutral_and_calibration(lab, why):
    first = lab.run(at_frame(19, Runner.abort)).path
    content, lab.bench.z.homed = first.read_bytes(), why == "head has moved"
    lab.bench.log.clear()
    with pytest.raises(InputError, match=why):
        lab.run(operator=Answers(head_stayed=why != "head has moved"))
    assert lab.bench.log == [] and load_seating(lab.study, "S01", LENS) is None
    make_ready(lab.study, gap_mm=9)
    session = lab.run()
    assert (session.run, len(session.images), first.read_bytes()) == (2, 27, content)


@pytest.mark.parametrize(
    "what, change",
    [
        ("The protocol", lambda study: replace(study, protocol=TINY.replace(frames_per_target=2))),
        ("A camera setting", lambda study: benches.with_rig(study, camera={"settings": {"exposure_ms": 9}})),
        ("The seating or the order of states", lambda study: replace(study, seed=1)),
    ],
)
def test_a_session_is_not_resumed_under_other_conditions(lab, what, change):
    lab.run(at_frame(19, Runner.abort))
    lab.study = change(lab.study)
    benches.record_direction_check(lab.study, True)
    assert lab.run().run == 2
    assert any(f"{what} changed" in getattr(event, "text", "") for event in lab.events)


def test_a_journal_that_cannot_be_sealed_is_not_passed_over(lab):
    (lab.study.sessions_dir / "S01" / f"{LENS}_run-01.journal").write_bytes(b"damaged")
    with pytest.raises(InputError, match="must be sealed before this one starts"):
        lab.run()
    assert lab.bench.log == []


def test_a_pause_parks_and_asks_about_the_head_before_coming_back(lab):
    def when(event, runner):
        at_frame(19, Runner.pause)(event, runner)
        if event == events.ActivityChanged("paused"):
            assert moves(lab.bench)[-2:] == PARKING and lab.bench.display.target_deg is None
            runner.note("<b>blinking</b> a lot")
            runner.resume()

    session = lab.run(when)
    assert lab.operator.asked == ["seated", "head-stayed"]
    assert session.complete and len(counted(session)) == 27 and not mislabelled_frames(session)
    assert logged(session, "note")[0]["text"] == "<b>blinking</b> a lot"


def test_a_state_that_is_redone_keeps_its_old_frames_as_discarded(lab):
    session = lab.run(at_frame(22, lambda runner: runner.redo("right")))
    assert counted(session) == [*range(1, 19), *range(22, 31)] and len(session.images) == 30
    assert list(session.columns["state"][24:27]) == ["right"] * 3 and not mislabelled_frames(session)
    with pytest.raises(InputError, match="Did you mean 'right'"):
        lab.runner.redo("rihgt")


def test_a_redo_that_comes_too_late_is_refused_and_not_dropped(lab):
    def when(event, runner):
        if event == events.ActivityChanged("parking"):
            with pytest.raises(InputError, match="has ended"):
                runner.redo("right")

    assert lab.run(when).complete


def test_only_the_accepted_calibration_counts(lab):
    session = lab.run(reviewer=Judge(False, True))
    assert list(session.columns["phase"]) == ["discarded"] * 15 + ["calibration"] * 15 + ["test"] * 12


def test_a_calibration_that_was_never_judged_is_judged_on_resuming(lab):
    with pytest.raises(KeyboardInterrupt):
        lab.run(reviewer=Judge(KeyboardInterrupt()))
    session = lab.run(reviewer=Judge(False, True))
    assert [event["accepted"] for event in logged(session, "calibration")] == [False, True]
    assert len(counted(session)) == 27


def test_the_virtual_bench_needs_no_operator_and_slips_along_y(tmp_path):
    protocol = TINY.replace(states=[State(name="up", y_mm=1, tilt_deg=(0, 2, 0))])
    study = benches.tiny_study(tmp_path, protocol=protocol)
    bench = benches.telltale_bench(study.rig)
    Runner(study, "S01", LENS, bench).run()
    assert bench.camera.displacements[-2:] == [(1, (0, 2, 0)), (0, (0, 0, 0))]
