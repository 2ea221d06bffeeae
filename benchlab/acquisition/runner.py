"""Running one session: the order of its steps, and the operator's controls over them."""

import time
import typing
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, runtime_checkable

from numpy.typing import NDArray

from benchlab.acquisition import events
from benchlab.acquisition.capture import GRAB_TIMEOUT_S, Capture
from benchlab.acquisition.events import Activity, Listener, Outcome
from benchlab.acquisition.exposure import ExposureMeter
from benchlab.acquisition.interrupts import deferred_interrupts
from benchlab.acquisition.motion import POLL_S, STOP_UNSURE, Motion, Stopped, add_to_message, halt
from benchlab.acquisition.operator import Operator
from benchlab.acquisition.preparing import confirm_head_stayed, prepare
from benchlab.acquisition.resuming import Ledger
from benchlab.devices import Bench, DeviceError
from benchlab.errors import InputError, RunError
from benchlab.recording import Recorder, Session, SessionHeader
from benchlab.study import Block, Study
from benchlab.study.protocol import CALIBRATION, NEUTRAL
from benchlab.study.reading import suggest


class Reviewer(typing.Protocol):
    """Judges what the camera sees. It is called on the runner's thread, with the stages at rest."""

    def begin(self, header: SessionHeader, earlier: Session | None) -> None:
        """A session is about to record. `earlier` is what it holds already."""

    def check_view(self, image: NDArray[Any], header: SessionHeader) -> str | None:
        """See the eye at neutral before recording. Return a warning to log, or raise `InputError`."""

    def accept_calibration(self) -> bool:
        """Whether to keep the calibration just taken. If not, it is repeated."""


@runtime_checkable
class _JumpingClock(typing.Protocol):
    def set(self, time_s: float) -> None: ...


class Runner:
    """Records one session on an open bench, or finishes one that was interrupted.

    `run` works on the caller's thread, once. Any thread may call the other methods, before it too.

    Attributes
    ----------
    outcome
        How the run ended, once it has.
    """

    def __init__(
        self,
        study: Study,
        subject_id: str,
        lens_name: str,
        bench: Bench,
        operator: Operator | None = None,
        listener: Listener | None = None,
        reviewer: Reviewer | None = None,
    ) -> None:
        self.study, self.subject, self.lens = study, study.subject(subject_id), study.lens(lens_name)
        self.plan = study.protocol.plan(study.subject_index(subject_id), study.seed)
        self.motion = Motion(study.rig, bench)
        self.outcome: Outcome | None = None
        self._bench, self._reviewer = bench, reviewer
        self._operator, self._emit = operator or Operator(), listener or events.ignore
        self._meter = ExposureMeter(study, self.subject, bench.clock)
        self._paused = self._aborted = self._stopped = self._sealing = False
        self._redos: deque[str] = deque()
        self._notes: deque[tuple[str, str]] = deque()
        self._path: Path | None = None

    def pause(self) -> None:
        """Park the stages within about a second, and wait for `resume`."""
        self._paused = True

    def resume(self) -> None:
        self._paused = False

    def redo(self, state: str) -> None:
        """Discard a state's frames, or the `calibration`'s, and take them again."""
        names = [block.name for block in self.plan]
        if state not in names:
            raise InputError(f"This session has no state {state!r}. {suggest(state, names)}")
        if self.outcome:
            raise InputError("This run has ended, so nothing can be taken again. Record a new run.")
        self._redos.append(state)

    def note(self, text: str) -> None:
        """Put the operator's words into the session's event log."""
        if self._sealing:
            raise InputError("This run has ended, and its session can no longer be changed.")
        self._notes.append(("note", text))

    def abort(self) -> None:
        """End the run and keep its frames. If recording had begun, the stages then park."""
        self._aborted = True
        self.motion.request_stop()

    def stop(self) -> None:
        """Halt both stages now, and end the run, keeping its frames. Nothing moves afterwards."""
        self._request_stop()
        self._bench.stop()

    def run(self) -> Path:
        """Record, park and seal. The bench stays open.

        Returns
        -------
        The session's file. After `abort` or `stop` it is incomplete, and `outcome` says so.

        Raises
        ------
        InputError
            The session may not start or go on.
        Stopped
            It was stopped or aborted before there was a session.
        RunError
            An instrument or the disk failed. The stages were halted, and the frames kept.
        """
        display = self._bench.display
        earlier_on_stop = display.on_stop
        display.on_stop = partial(self._stop_from_display, earlier_on_stop)
        with deferred_interrupts(self._request_stop):
            try:
                self._run()
            except BaseException as error:
                halted = isinstance(error, InputError) or halt(self._bench, error)
                if not halted and isinstance(error, Stopped | KeyboardInterrupt):  # whose message goes unread
                    self._emit(events.Notice(STOP_UNSURE, warning=True))
                self.outcome = self.outcome or self._outcome_of(error)
                if not (isinstance(error, Stopped) and self._path):
                    raise
            finally:
                self._sealing = True
                display.on_stop = earlier_on_stop
                self._emit(events.Finished(self.outcome or "failed", self._path))
        assert self._path is not None
        return self._path

    def _run(self) -> None:
        self.motion.raise_if_stopped()
        self._doing("preparing")
        names = self.subject.id, self.lens.name
        ledger, header = prepare(self.study, *names, self.motion, self._operator, self._emit)
        self.plan = ledger.plan  # the one that was checked
        with self._meter:
            if ledger.blocks_left:
                self._approach(header)
            self._record(ledger, header)

    def _approach(self, header: SessionHeader) -> None:
        self._doing("moving")
        self._bench.display.show_target((0.0, 0.0))
        self.motion.move_to_state(NEUTRAL)
        if self._reviewer:
            self._bench.camera.discard_stale()
            try:
                warning = self._reviewer.check_view(self._bench.camera.grab(GRAB_TIMEOUT_S).image, header)
            except InputError:
                self.motion.park()
                raise
            if warning:
                self._notes.append(("warning", warning))
        self.motion.raise_if_stopped()

    def _record(self, ledger: Ledger, header: SessionHeader) -> None:
        def on_stored(frames: int) -> None:
            self._emit(events.Stored(frames))

        clock = self._bench.clock
        origin_s, preview = clock.now_s() - ledger.time_s, self._reviewer is not None
        if self.study.rig.all_virtual and isinstance(clock, _JumpingClock):
            clock.set(ledger.time_s)  # the same timeline for every lens, whatever came before
            origin_s, preview = 0.0, False
        self._ledger = ledger
        self._recorder = recorder = (
            Recorder.resume(ledger.path, on_stored)
            if ledger.path
            else Recorder.start(self.study.sessions_dir, header, on_stored)
        )
        self._capture = Capture(self.motion, recorder, ledger, self._emit, origin_s, preview)
        try:
            self._log("resumed" if ledger.path else "started", devices=header.devices)
            self._emit(events.SessionStarted(recorder.path, self.plan, resumed=ledger.path is not None))
            if self._reviewer:
                self._reviewer.begin(recorder.header, recorder.earlier)
            if ledger.awaits_review:
                self._review_calibration()
            self._record_blocks()
            self.outcome = "complete"
            self._park()
        except InputError as refusal:  # by now things have moved and been written, so it is a fault
            self._end_early(fault := RunError(str(refusal)))
            raise fault from refusal
        except BaseException as error:
            self._end_early(error)
            raise
        self._seal()

    def _record_blocks(self) -> None:
        block: Block | None = None
        while True:
            self._take_requests()
            if self._paused:
                self._wait_out_pause()
                block = None
            elif block is None or not self._ledger.missing(block):
                block = next((each for each in self.plan if self._ledger.missing(each)), None)
                if block is None:
                    return
                self._begin(block)
            else:
                self._meter.check(self.study.protocol.landing_s)
                self._capture.take_next(block, self._may_carry_on)
                self._report_progress()
                if block.phase == CALIBRATION and not self._ledger.missing(block):
                    self._review_calibration()

    def _begin(self, block: Block) -> None:
        self._bench.display.show_target(None)
        self._emit(events.BlockStarted(block, self.plan.index(block)))
        self._report_progress()
        self._doing("moving")
        self.motion.move_to_state(block.state)
        self._log("state", name=block.name, stage_mm=self.motion.confirm_state(block.state))
        self._doing("recording")

    def _review_calibration(self) -> None:
        if self._reviewer is None:
            return
        self._doing("reviewing")
        self._bench.display.show_target(None)
        accepted = self._reviewer.accept_calibration()
        self.motion.raise_if_stopped()
        self._log("calibration", accepted=accepted)
        if not accepted:
            self._redos.append(CALIBRATION)
            self._doing("recording")

    def _may_carry_on(self) -> bool:
        self._meter.check()
        self._write_notes()
        return not (self._paused or self._redos)

    def _take_requests(self) -> None:
        self.motion.raise_if_stopped()
        self._write_notes()
        while self._redos:
            name = self._redos.popleft()
            if fixations := self._ledger.reopen(name):
                self._recorder.discard(fixations)
                self._log("redo", name=name)
                self._report_progress()

    def _wait_out_pause(self) -> None:
        self._log("paused")
        self._park()
        self._doing("paused")
        while self._paused:
            self._take_requests()
            self._meter.check()
            time.sleep(POLL_S)  # not on the bench's clock: virtual time stands still in a pause
        if self.study.rig.moves_hardware:
            confirm_head_stayed(self.study, self.subject.id, self.lens.name, self._operator)
        self._log("continued")

    def _park(self) -> None:
        self._doing("parking")
        self._bench.display.show_target(None)
        self.motion.park()

    def _end_early(self, error: BaseException) -> None:
        """Halt first, then keep the data, and let no later fault hide `error`."""
        halt(self._bench, error)
        self.outcome = self.outcome or self._outcome_of(error)
        try:
            with suppress(DeviceError):
                self._bench.display.show_target(None)
            if self.outcome == "aborted":
                self.motion.rearm()
                if not self._stopped:
                    self._park()
        finally:
            with suppress(RunError, OSError):
                self._seal(str(error) or type(error).__name__)
            stored = self._recorder.stored
            if self._path is None:
                kept = (
                    f"{stored} frames are safe in a journal: run `benchlab recover` once the disk has room."
                )
            elif self.outcome == "complete":
                kept = f"The session is complete, in {self._path}, but the stages are not parked."
            else:
                kept = f"{stored} frames are safe in {self._path}."
            add_to_message(error, kept)

    def _seal(self, reason: str | None = None) -> None:
        self._sealing = True
        try:
            self._doing("sealing")
            camera = None
            with suppress(DeviceError):
                camera = self._bench.camera.describe()  # it counts dropped and incomplete frames
            self._write_notes()
            self._log(
                "ended", outcome=self.outcome, reason=reason, camera=camera, exposure_s=self._meter.elapsed_s
            )
        finally:
            self._path = self._recorder.seal(complete=self.outcome == "complete")

    def _report_progress(self) -> None:
        ledger, protocol = self._ledger, self.study.protocol
        left = ledger.blocks_left
        done = frozenset(block.name for block in self.plan if not ledger.missing(block))
        time_left_s = protocol.duration_s(self.study.rig, left)
        self._emit(events.Progressed(ledger.frames.total(), protocol.frame_count, time_left_s, done))

    def _write_notes(self) -> None:
        while self._notes:
            kind, text = self._notes.popleft()
            self._log(kind, text=text)

    def _log(self, kind: str, **details: Any) -> None:
        self._recorder.add_event(kind, time_s=self._capture.time_s(), **details)

    def _doing(self, activity: Activity) -> None:
        self._emit(events.ActivityChanged(activity))

    def _outcome_of(self, error: BaseException) -> Outcome:
        if self._stopped or isinstance(error, KeyboardInterrupt):
            return "stopped"
        return "failed" if not isinstance(error, Stopped) else "aborted" if self._aborted else "stopped"

    def _request_stop(self) -> None:
        self._stopped = True
        self.motion.request_stop()

    def _stop_from_display(self, then: Callable[[], None] | None) -> None:
        with suppress(DeviceError):  # the running thread halts them too, and tells of any failure
            self.stop()
        if then:
            then()
