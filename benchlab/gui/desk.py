"""What the pages share: the open study, who is in the chair, and the one thread that works the bench."""

import gc
import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from PyQt6.QtCore import QObject, pyqtSignal

from benchlab.acquisition import Stopped, consent_obstacles, load_seating
from benchlab.acquisition.events import Event, FrameTaken, Notice
from benchlab.acquisition.motion import STOP_UNSURE
from benchlab.devices import DeviceError
from benchlab.errors import InputError
from benchlab.gui.banner import Answers, Banner
from benchlab.gui.questions import BannerOperator
from benchlab.gui.relay import Relay
from benchlab.gui.tasks import Tasks
from benchlab.study import Study
from benchlab.workflows.game import GameCalibrating, GameFrame
from benchlab.workflows.live import Calibrated, Tracked
from benchlab.workflows.pacing import PacedClock
from benchlab.workflows.schedule import Schedule
from benchlab.workflows.station import GLANCE_S, InstrumentFailed, StagesSeen, Station
from benchlab.workflows.viewfinder import LiveFrame

Job = Callable[[Station], Any]
IDLE_PACE = 4.0
"""How much quicker than real ones the virtual stages move by hand."""
_STREAMS = (FrameTaken, Tracked, LiveFrame, StagesSeen, GameCalibrating, GameFrame)


class Desk(QObject):
    """Pages ask for work with `do`, one job at a time, and follow `changed` and `heard`.

    Attributes
    ----------
    doing
        What the bench is busy with, in words, or None.
    recording
        Whether that is a session.
    stopped
        Whether Stop was pressed since the last job was asked for.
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
        self.operator = BannerOperator(questions, tasks, lambda: self.stopped)
        self.subject_id, self.lens_name = self._first_session()
        self.station: Station | None = None
        self.doing: str | None = None
        self.recording = self.stopped = self.faulted = self.watched = False
        self.live_view = True
        self._retreat_due = False
        self._relay = Relay(tasks, self._pass_on, _STREAMS)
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

    def go_to_session(self, subject_id: str, lens_name: str) -> None:
        """Select a session, and show the page where it starts: a real bench must first be aligned."""
        self.select(subject_id, lens_name)
        self.page_wanted.emit("Run" if self.study.rig.all_virtual else "Bench")

    def update(self, change: Callable[[Study], Study], then: Callable[[], object] = lambda: None) -> None:
        """Change the study or read it again, in the background, and with it the table of sessions."""

        def read() -> tuple[Study, Schedule]:
            study = change(self.study)
            return study, Schedule.read(study)

        def take(found: tuple[Study, Schedule]) -> None:
            self.study, self.schedule = found
            if (self.subject_id, self.lens_name) not in self.schedule.standing and self.doing is None:
                self.subject_id, self.lens_name = self._first_session()
            self._follow_study()
            self.changed.emit()
            then()

        self.tasks.run(read, take)

    def do(self, doing: str, job: Job, then: Callable[[Any], object] = lambda result: None) -> None:
        """Run `job` on the bench's thread, and `then` here with its result. A fault shows in the window."""
        self._require_idle()
        self.doing, self.stopped = doing, False
        if self.station:
            self.station.rearm()
        self.tasks.begin()
        self._jobs.put(partial(self._attempt, job, then))
        self.changed.emit()

    def connect_bench(self) -> None:
        """Connect for whoever is selected, and offer to park a camera that was left near the chair."""

        def connect(station: Station) -> bool:
            self.faulted = False
            station.connect()
            gc.freeze()
            return station.study.rig.moves_hardware and station.needs_parking()

        def tell(needs_parking: bool) -> None:
            assert self.station
            if failures := self.station.failures:
                self.news.tell("\n".join(failures.values()), "fault")
            elif needs_parking and not self.stopped:
                text = "The stages are not parked. Park them before you seat someone or change the lens."
                self.news.tell(text, "caution", {"Park now": self.park, "Leave them": None})

        self.do("Connecting", connect, tell)
        self.news.hide()

    def park(self) -> None:
        self.do("Parking", Station.park)

    def is_seated(self) -> bool:
        """Whether the subject has consented and has a neutral. If not, the banner leads to the right page."""
        subject_id, lens_name = self.subject_id, self.lens_name
        if consent_obstacles(self.study, self.study.subject(subject_id)):
            text, page = f"{subject_id} has no consent on record. Record it on the Study page.", "Study"
        elif load_seating(self.study, subject_id, lens_name) is None:
            text, page = f"Neutral is not set for {subject_id} with the {lens_name} lens.", "Bench"
        else:
            return True
        self.news.tell(text, "caution", {f"Go to {page}": partial(self.page_wanted.emit, page)})
        return False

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
            text = f"{error} {STOP_UNSURE}"
            self.tasks.soon(lambda: self.news.tell(text, "fault", self._retreats()))
        else:
            self.tasks.soon(self.tell_stopped)
        finally:
            self.operator.withdraw()

    def tell_stopped(self, more: str = "") -> None:
        stages = self.station.bench.stages if self.station else {}
        halted = {2: "Both stages are halted.", 1: "The one connected stage is halted."}
        text = f"Stopped. {halted.get(len(stages), 'No stage is connected.')} {more}".strip()
        self.news.tell(text, "caution", self._retreats())

    def back_away(self) -> None:
        """Retreat as soon as the stopped work has let go of the bench, unless Stop is pressed again."""
        self._retreat_due = self.doing is not None
        if self._retreat_due:
            self.news.tell("The camera will back away as soon as the bench is free.")
        else:
            told = partial(self.news.tell, "The camera is backed away from the face.", "success")
            self.do("Backing the camera away", lambda station: station.motion.back_away(), lambda _: told())
            self.news.hide()

    def shut_down(self) -> None:
        """Close the instruments. Call it when no job is in hand."""
        self._jobs.put(None)
        self._thread.join()

    def _first_session(self) -> tuple[str, str]:
        nobody = "", next(iter(self.study.lenses))
        return self.schedule.next_session() or next(iter(self.schedule.standing), nobody)

    def _retreats(self) -> Answers | None:
        if self.station and "z" in self.station.bench.stages:
            return {"Back the camera away": self.back_away, "Leave it": None}
        return None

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
            if self.connected:
                self.connect_bench()
            else:
                self.do("Disconnecting", Station.close)

    def _work(self) -> None:
        while True:
            try:
                job = self._jobs.get(timeout=GLANCE_S)
            except queue.Empty:
                job = self._idle
            if job is None:
                break
            job()
        self._close_station()

    def _close_station(self) -> None:
        if self.station:
            with suppress(DeviceError):  # an unplugged instrument may fail even to close
                self.station.close()

    def _attempt(self, job: Job, then: Callable[[Any], object]) -> None:
        outcome: Callable[[], object]
        try:
            if self.station is None or not self._suits(self.station):
                self._close_station()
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
        self.doing, self.recording = None, False
        with self.tasks.ending():
            self.changed.emit()
            outcome()
            if self._retreat_due and not self.tasks.closing:
                self.back_away()

    def _fail(self, error: Exception) -> None:
        if isinstance(error, DeviceError) and self.connected:
            self.tasks.closing = False  # this must be read, not closed with the window
            advice = "Once it is mended, start again, or press Connect on the Bench page."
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
        self._relay(event)

    def _pass_on(self, event: Event) -> None:
        if isinstance(event, Notice):
            self.news.tell(event.text, "caution" if event.warning else "info")
        elif isinstance(event, InstrumentFailed):
            self.news.tell(f"{event.text} Then press Connect on the Bench page.", "fault")
            self.changed.emit()
        self.heard.emit(event)
