"""The Run page: a session's controls, its progress, and what the tracker makes of it."""

import math
from functools import partial
from pathlib import Path

from PyQt6.QtCore import QTimer
from PyQt6.QtWidgets import QLineEdit, QWidget

from benchlab.acquisition import Runner, events, obstacles
from benchlab.acquisition.checks import require_clear
from benchlab.gui import theme
from benchlab.gui.desk import Desk
from benchlab.gui.image_view import ImageView
from benchlab.gui.plots import Trace
from benchlab.gui.state_map import StateMap
from benchlab.gui.widgets import (
    button,
    card,
    check_box,
    choices,
    column,
    label,
    panel,
    progress_bar,
    refill,
    row,
    say,
    set_role,
)
from benchlab.study import Block
from benchlab.workflows.live import Calibrated, LiveRun, Tracked
from benchlab.workflows.station import Station

PACES = {"Watch at 4× speed": 4.0, "Real time": 1.0, "As fast as possible": math.inf}
_REDRAW_MS = 100
_ACTIVITIES = {
    "preparing": "Checking",
    "moving": "Moving to {block}",
    "recording": "Recording {block}",
    "reviewing": "Judging the calibration",
    "paused": "Paused, with the stages parked",
    "parking": "Parking",
    "sealing": "Saving the session",
}
_OFFERS = {
    None: ("Start", "Add a subject first"),
    "due": ("Start", "Ready to record {}"),
    "unfinished": ("Resume session", "Unfinished: {}"),
    "done": ("Record again", "Already recorded: {}. The report counts only the first complete run."),
}


class RunPage(QWidget):
    def __init__(self, desk: Desk) -> None:
        super().__init__()
        self.desk = desk
        self.runner: Runner | None = None
        self._running = self._paused = self._stale = False
        self._shown: object = None
        self._plan: tuple[Block, ...] = ()
        self._block: Block | None = None
        self._done: set[str] = set()
        self._frame: events.FrameTaken | Tracked | None = None
        self._tracking = self._started = False

        self.view = ImageView("The camera shows here during a session")
        self.state_map = StateMap()
        self.calibration_text = label(wrap=True)
        self.slip_trace = Trace("slip (mm)", 1.0, ("X", "Z"), ("stages", "predicted"), span_s=90)
        self.gaze_trace = Trace(
            "gaze (°)", 20.0, ("azimuth", "elevation"), ("target", "predicted"), span_s=25
        )
        self.note_field = QLineEdit()
        self.note_field.returnPressed.connect(self._note)
        self._note_button = button("Add note", self._note)
        seen = column((card("", (self.view, 1), self.calibration_text), 1), (card("", self.state_map), 1))
        traces = card(
            "", (self.slip_trace, 1), (self.gaze_trace, 1), row((self.note_field, 1), self._note_button)
        )
        self.setLayout(column(self._controls(), (row((seen, 1), (traces, 2)), 1)))
        self._redraws = QTimer(self)
        self._redraws.timeout.connect(self._redraw)
        desk.changed.connect(self._refresh)
        desk.heard.connect(self._hear)

    def _controls(self) -> QWidget:
        self.status, self.left_text = label(role="heading", wrap=True), label(role="muted")
        self.progress = progress_bar()
        self.start_button = button("Start", self.start, "primary")
        self.pause_button = button("Pause", self._pause, tip="Park the stages for a break")
        self.redo_box = choices()
        self._redo_button = button("Redo", self._redo, tip="Discard this state's frames and take them again")
        self._abort_button = button("Abort…", self._ask_to_abort)
        self.pace_box = choices(PACES)
        self.pace_box.activated.connect(lambda: self.desk.set_pace(self._pace()))
        self._lsl_box = check_box("Stream on LSL", "Anyone on the local network can then read the gaze")
        redo = panel(row(self._redo_button, self.redo_box))
        buttons = row(
            self.start_button, self.pause_button, self._abort_button, redo, None, self._lsl_box, self.pace_box
        )
        return card("", buttons, row((self.status, 1), self.left_text), self.progress)

    def start(self) -> None:
        desk, pace, lsl = self.desk, self._pace(), self._lsl_box.isChecked()
        if not desk.is_seated():
            return

        def record(station: Station) -> Path:
            names = station.subject.id, station.lens.name
            try:
                require_clear(obstacles(station.study, *names))
                desk.prepare(station, pace)
                run = LiveRun(station.study, *names, station.bench, station.operator, station.listener, lsl)
                with station.lent_to(run.runner):
                    self.runner = run.runner
                    desk.tasks.soon(desk.changed.emit)
                    return run.run()
            finally:
                desk.tasks.soon(self._ended)

        self.runner = None
        desk.do(f"Recording {desk.subject_id} with the {desk.lens_name} lens", record, self._tell_outcome)
        desk.news.hide()
        desk.recording, self._running, self._paused = True, True, False
        self._clear()
        self.status.setText("Connecting")
        self._redraws.start(_REDRAW_MS)
        self._refresh()

    def _pace(self) -> float:
        return PACES[self.pace_box.currentText()]

    def _pause(self) -> None:
        assert self.runner
        self._paused = not self._paused
        if self._paused:
            self.runner.pause()
        else:
            self.runner.resume()
        self._refresh()

    def _redo(self) -> None:
        assert self.runner
        self.runner.redo(self.redo_box.currentText())
        self.desk.news.tell(f"'{self.redo_box.currentText()}' will be recorded again.")

    def _note(self) -> None:
        if self.runner and (text := self.note_field.text().strip()):
            self.runner.note(text)
            self.note_field.clear()
            self.note_field.setPlaceholderText(f"Noted: {text}")

    def _ask_to_abort(self) -> None:
        def abort() -> None:
            if self.runner and self._running:
                self.runner.abort()
                self.desk.operator.withdraw()

        text = "Abort this session? The stages park, and its frames are kept so that it can be resumed."
        self.desk.news.tell(text, "caution", {"Abort the session": abort, "Carry on": None})

    def _ended(self) -> None:
        self._running = False
        self._redraws.stop()
        self._redraw()
        outcome = self.runner.outcome if self.runner and self._started else None
        verdict = {None: "did not start", "complete": "is complete"}.get(outcome, "is unfinished")
        self.status.setText(f"The session {verdict}")
        self.state_map.show_states([block.state for block in self._plan], self._done, None)
        if not self.desk.tasks.closing:
            self.desk.update(lambda study: study, self._offer_next if outcome == "complete" else lambda: None)

    def _tell_outcome(self, path: Path) -> None:
        assert self.runner
        kept = f"The frames so far are in {path.name}; press Resume session to go on."
        if self.runner.outcome == "stopped":
            self.desk.tell_stopped(kept)
        elif self.runner.outcome == "aborted":
            self.desk.news.tell(f"Aborted, and the stages are parked. {kept}")

    def _offer_next(self) -> None:
        desk = self.desk
        if desk.stopped or desk.faulted:
            return  # the stages are not parked, and the banner says why
        done = f"{desk.subject_id} is done with the {desk.lens_name} lens, and the stages are parked."
        results = {"See the results": lambda: desk.page_wanted.emit("Results")}
        if (due := desk.schedule.next_session(desk.subject_id)) is None:
            desk.news.tell(f"{done} That was the study's last session.", "success", results)
            return
        go_on = partial(desk.go_to_session, *due)
        seat = "" if due[0] == desk.subject_id else f"seat {due[0]} and "
        desk.news.tell(
            f"{done} Next: {seat}fit the {due[1]} lens.", "success", {"Next session": go_on, **results}
        )

    def _hear(self, event: events.Event) -> None:
        if isinstance(event, Tracked):
            taken, estimate = event.taken, event.estimate
            self.slip_trace.add(taken.time_s, taken.stage_mm, estimate.slip_mm[::2])
            self.gaze_trace.add(taken.time_s, taken.target_deg, estimate.gaze_deg)
            self._frame, self._stale, self._tracking = event, True, True
        elif isinstance(event, events.Notice) and event.warning:
            self._tracking = False  # it may have failed, so show bare frames until it is heard from
        elif isinstance(event, events.FrameTaken) and not self._tracking:
            self._frame, self._stale = event, True
        elif isinstance(event, events.ActivityChanged):
            name = self._block.name if self._block else "neutral"
            self.status.setText(_ACTIVITIES[event.activity].format(block=name))
            self._refresh()
        elif isinstance(event, events.SessionStarted):
            self._started = True
        elif isinstance(event, events.BlockStarted):
            self._block = event.block
            self.state_map.show_states([block.state for block in self._plan], self._done, event.block.state)
            self._offer_redos()
        elif isinstance(event, events.Progressed):
            self._done = set(event.blocks_done)
            self.progress.setMaximum(event.frames_total)
            self.progress.setValue(event.frames_done)
            minutes, seconds = divmod(round(event.time_left_s / self._real_pace()), 60)
            left = f" · {minutes}:{seconds:02} left" if minutes or seconds else ""
            self.left_text.setText(f"{event.frames_done} of {event.frames_total} frames{left}")
            self.state_map.show_states(self.state_map.states, self._done, self.state_map.present)
        elif isinstance(event, Calibrated):
            say(self.calibration_text, event.text, "error" if event.poor else "good")

    def _real_pace(self) -> float:
        return self._pace() if self.pace_box.isVisibleTo(self) else 1.0

    def _offer_redos(self) -> None:
        present = self._block.name if self._block else None
        refill(
            self.redo_box, (b.name for b in self._plan if b.name in self._done or b.name == present), present
        )

    def _redraw(self) -> None:
        if not (self._stale and self._frame and self.desk.station):
            return
        self._stale = False
        tracked = self._frame if isinstance(self._frame, Tracked) else None
        taken = self._frame.taken if isinstance(self._frame, Tracked) else self._frame
        self.view.show_image(taken.frame.image, self.desk.station.settings.full_scale)
        self.view.show_ellipse(theme.PREDICTED, tracked.estimate.pupil if tracked else None)
        self.slip_trace.redraw()
        self.gaze_trace.redraw()

    def _clear(self) -> None:
        study, subject_id = self.desk.study, self.desk.subject_id
        self._plan = study.protocol.plan(study.subject_index(subject_id) if subject_id else 0, study.seed)
        self._block, self._frame, self._done = None, None, set()
        self._tracking = self._started = False
        self.slip_trace.span_s = study.protocol.duration_s(study.rig)
        self.state_map.show_states([block.state for block in self._plan], set(), None)
        self.view.show_image(None)
        for trace in (self.slip_trace, self.gaze_trace):
            trace.samples.clear()
            trace.redraw()
        self.progress.setValue(0)
        self.note_field.setPlaceholderText("A note for this session's log")
        refill(self.redo_box, ["calibration"])
        self.left_text.setText(f"{study.protocol.name} · {study.protocol.frame_count} frames")
        say(self.calibration_text, "Not calibrated yet.", "muted")

    def _refresh(self) -> None:
        desk, rig = self.desk, self.desk.study.rig
        standing = desk.schedule.standing.get((desk.subject_id, desk.lens_name))
        action, status = _OFFERS.get(standing, _OFFERS["due"])
        chosen = desk.subject_id, desk.lens_name, desk.study.protocol
        if not self._running and chosen != self._shown:
            self._shown = chosen
            self._clear()
            self.status.setText(status.format(f"{desk.subject_id} with the {desk.lens_name} lens"))
        self.start_button.setText(action)
        set_role(self.start_button, "" if standing == "done" else "primary")
        self.start_button.setEnabled(desk.ready)
        self.pause_button.setText("Resume" if self._paused and self._running else "Pause")
        live = self._running and self.runner is not None
        for widget in (
            self.pause_button,
            self._abort_button,
            self._redo_button,
            self.redo_box,
            self._note_button,
        ):
            widget.setEnabled(live)
        self.note_field.setEnabled(live)
        self._lsl_box.setEnabled(not self._running)
        self.pace_box.setVisible(rig.all_virtual and not rig.virtual.realtime)
