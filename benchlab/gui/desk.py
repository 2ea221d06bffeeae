"""What the pages share: the open study, who is in the chair, and the one thread that works the bench."""

import gc
import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from PyQt6.QtCore import QObject, pyqtSignal

from benchlab.acquisition import Operator, Question, Stopped
from benchlab.acquisition.events import Event, FrameTaken, Notice
from benchlab.devices import DeviceError
from benchlab.errors import InputError
from benchlab.gui.banner import Answers, Banner
from benchlab.gui.tasks import Tasks
from benchlab.study import Study
from benchlab.workflows.game import GameCalibrating, GameFrame
from benchlab.workflows.live import Calibrated, Tracked
from benchlab.workflows.pacing import PacedClock
from benchlab.workflows.schedule import Schedule
from benchlab.workflows.station import GLANCE_S, InstrumentFailed, LiveFrame, StagesSeen, Station

Job = Callable[[Station], Any]
IDLE_PACE = 4.0
"""How much quicker than real ones the virtual stages move by hand."""

# Of these the window gets only the newest, so a busy window neither delays the bench nor piles up frames.
_STREAMS = (FrameTaken, Tracked, LiveFrame, StagesSeen, GameCalibrating, GameFrame)
_ANSWERS = {
    "chair-empty": ("The chair is empty", "Cancel"),
    "seated": ("Yes, approach", "Cancel"),
    "repeat-calibration": ("Repeat it", "Keep it"),
    "check-lens": ("Stop and check", "It is the right lens"),
    "device": ("Done", "Cancel"),
}


class BannerOperator(Operator):
    """Puts the bench's questions in the window, and waits for a click."""

    def __init__(self, banner: Banner, tasks: Tasks) -> None:
        self._banner, self._tasks = banner, tasks
        self.calibration_poor = False
        self._answers: queue.SimpleQueue[bool | None] = queue.SimpleQueue()

    def ask(self, question: Question) -> bool:
        names = _ANSWERS.get(question.kind, ("Yes", "No"))
        answers = {
            name: partial(self._answers.put, yes) for name, yes in zip(names, (True, False), strict=True)
        }
        role = "caution"
        if question.kind == "repeat-calibration" and not self.calibration_poor:
            answers, role = dict(reversed(answers.items())), "success"
        self._tasks.soon(lambda: self._banner.tell(question.text, role, answers))
        answer = self._answers.get()
        self._tasks.soon(self._banner.hide)
        if answer is None:
            raise Stopped("Stopped by the operator.")
        return answer

    def withdraw(self) -> None:
        """End the work that waits for an answer. That is not a "no", which may discard a seating."""
        self._answers.put(None)

    def forget(self) -> None:
        self._answers = queue.SimpleQueue()


class Desk(QObject):
    """Pages ask for work with `do`, one job at a time, and follow `changed` and `heard`.

    Attributes
    ----------
    doing
        What the bench is busy with, in words, or None.
    watched, live_view
        Whether the idle bench should report its stages, and its camera too.
    """

    changed = pyqtSignal()
    heard = pyqtSignal(object)
    page_wanted = pyqtSignal(str)

    def __init__(
        self, study: Study, schedule: Schedule, tasks: Tasks, news: Banner, questions: Banner
    ) -> None:
        super().__init__()
        self.study, self.schedule, self.tasks, self.news = study, schedule, tasks, news
        self.operator = BannerOperator(questions, tasks)
        first = next(iter(schedule.standing), ("", next(iter(study.lenses))))
        self.subject_id, self.lens_name = schedule.next_session() or first
        self.station: Station | None = None
        self.doing: str | None = None
        self.watched = self.live_view = False
        self.stopped = self._retreat_due = False
        self._newest_lock = threading.Lock()
        self.faulted = False
        self._newest: dict[type, Event] = {}
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="bench", daemon=True)
        self._thread.start()

    @property
    def connected(self) -> bool:
        return bool(self.station and self.station.identities)

    @property
    def ready(self) -> bool:
        """Whether the bench could take a job now."""
        return self.doing is None and bool(self.subject_id)

    def select(self, subject_id: str, lens_name: str) -> None:
        """Choose who is in the chair and which lens is fitted. Nothing moves."""
        if (subject_id, lens_name) != (self.subject_id, self.lens_name):
            self._require_idle()
            self.subject_id, self.lens_name = subject_id, lens_name
            self._follow_study()
        self.changed.emit()

    def update(self, change: Callable[[Study], Study], then: Callable[[], object] = lambda: None) -> None:
        """Change the study or read it again, in the background, and with it the table of sessions."""

        def read() -> tuple[Study, Schedule]:
            study = change(self.study)
            return study, Schedule.read(study)

        def take(found: tuple[Study, Schedule]) -> None:
            self.study, self.schedule = found
            if (self.subject_id, self.lens_name) not in self.schedule.standing and self.doing is None:
                self.subject_id, self.lens_name = self.schedule.next_session() or next(
                    iter(self.schedule.standing), ("", next(iter(self.study.lenses)))
                )
            self._follow_study()
            self.changed.emit()
            then()

        self.tasks.run(read, take)

    def do(self, doing: str, job: Job, then: Callable[[Any], object] = lambda result: None) -> None:
        """Run `job` on the bench's thread, and `then` here with its result. A fault shows in the window."""
        self._require_idle()
        self.doing, self.stopped = doing, False
        self.operator.forget()
        if self.station:
            self.station.rearm()
        self.tasks.pending += 1
        self._jobs.put(partial(self._attempt, job, then))
        self.changed.emit()

    def prepare(self, station: Station, pace: float) -> None:
        """On the bench's thread: have every instrument in order, connecting afresh after a fault."""
        if self.faulted:
            self.faulted = False
            station.close()
        station.require_all()
        self.set_pace(pace)
        gc.freeze()  # a full collection of the libraries just loaded would stall the window
        self.tasks.soon(self.changed.emit)

    def set_pace(self, pace: float) -> None:
        if self.station and isinstance(self.station.clock, PacedClock):
            self.station.clock.pace = pace

    def stop(self) -> None:
        """Halt both stages now, from any thread, and then offer to back the camera away."""
        self.stopped, self._retreat_due = True, False
        try:
            if station := self.station:
                station.stop()
        except DeviceError as error:
            text = f"{error} If a stage still moves, switch its controller off."
            self.tasks.soon(lambda: self.news.tell(text, "fault", self._retreats()))
        else:
            self.tasks.soon(self.tell_stopped)
        finally:
            self.operator.withdraw()

    def tell_stopped(self, more: str = "") -> None:
        if self.connected:
            self.news.tell(f"Stopped. Both stages are halted. {more}".strip(), "caution", self._retreats())
        else:
            self.news.tell("Stopped. No stage is connected, so nothing was moving.")

    def back_away(self) -> None:
        """Retreat as soon as the stopped work has let go of the bench, unless Stop is pressed again."""
        self._retreat_due = self.doing is not None
        if self._retreat_due:
            self.news.tell("The camera will back away as soon as the recording is saved.")
        else:
            self.do(
                "Backing the camera away", lambda station: station.motion.back_away(), self._tell_retreated
            )

    def shut_down(self) -> None:
        """Close the instruments. Call it when no job is in hand."""
        self._jobs.put(None)
        self._thread.join()

    def _tell_retreated(self, _: None) -> None:
        self.news.tell("The camera is backed away from the face.", "success")

    def _retreats(self) -> Answers:
        return {"Back the camera away": self.back_away, "Leave it": None}

    def _require_idle(self) -> None:
        if self.doing:
            self.changed.emit()
            raise InputError("The bench is busy. Wait for it, or press Stop.")

    def _suits(self, station: Station) -> bool:
        study = self.study
        return (
            station.study.rig == study.rig
            and station.subject.id == self.subject_id
            and station.subject in study.subjects
            and station.lens == study.lenses.get(self.lens_name)
        )

    def _follow_study(self) -> None:
        if self.station and self.ready and not self._suits(self.station):
            self.do("Connecting", Station.connect if self.connected else Station.close)

    def _work(self) -> None:
        while True:
            try:
                job = self._jobs.get(timeout=GLANCE_S)
            except queue.Empty:
                job = self._idle
            if job is None:
                break
            job()
        if self.station:
            with suppress(DeviceError):
                self.station.close()

    def _attempt(self, job: Job, then: Callable[[Any], object]) -> None:
        try:
            if self.station is None or not self._suits(self.station):
                if self.station:
                    self.station.close()
                self.station = Station(self.study, self.subject_id, self.lens_name, self.operator, self._hear)
                self.station.on_stop = self.stop
                if self.stopped:
                    self.station.stop()
            self.station.study = self.study
            self.set_pace(IDLE_PACE)
            outcome = partial(then, job(self.station))
        except Exception as error:
            self.faulted |= isinstance(error, DeviceError)
            outcome = partial(self._fail, error)
        self.tasks.soon(partial(self._finish, outcome))

    def _finish(self, outcome: Callable[[], object]) -> None:
        self.doing = None
        self.tasks.pending -= 1
        try:
            self.changed.emit()
            outcome()
            if self._retreat_due:
                self.back_away()
        finally:
            if not self.tasks.pending:
                self.tasks.idle.emit()

    def _fail(self, error: Exception) -> None:
        if isinstance(error, DeviceError) and self.connected:
            self.tasks.closing = False  # this must be read, not closed with the window
            advice = "Mend it and try again: the instruments are then connected afresh."
            self.news.tell(f"{error} {advice}", "fault", self._retreats())
        elif not isinstance(error, Stopped):
            self.tasks.failed.emit(error)

    def _idle(self) -> None:
        if not (station := self.station) or not station.identities:
            return
        try:
            if self.watched and self.live_view and "camera" in station.identities:
                station.begin_live_view()
            else:
                station.end_live_view()
            if self.watched:
                station.glance(idle=True)
        except Exception as error:
            self.live_view = False
            self.tasks.soon(partial(self.tasks.failed.emit, error))
            self.tasks.soon(self.changed.emit)

    def _hear(self, event: Event) -> None:
        if isinstance(event, Calibrated):
            self.operator.calibration_poor = event.poor
        if not isinstance(event, _STREAMS):
            self.tasks.soon(partial(self._pass_on, event))
            return
        with self._newest_lock:
            awaited = type(event) in self._newest
            self._newest[type(event)] = event
        if not awaited:
            self.tasks.soon(partial(self._pass_on_newest, type(event)))

    def _pass_on_newest(self, kind: type) -> None:
        with self._newest_lock:
            event = self._newest.pop(kind)
        self.heard.emit(event)

    def _pass_on(self, event: Event) -> None:
        if isinstance(event, Notice):
            self.news.tell(event.text, "caution" if event.warning else "info")
        elif isinstance(event, InstrumentFailed):
            self.news.tell(f"{event.text} Then press Connect on the Bench page.", "fault")
            self.changed.emit()
        self.heard.emit(event)
