"""The bench as an operator holds it between sessions: connected, in live view, and moved by hand."""

import time
import typing
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import product
from typing import Any

from benchlab.acquisition import (
    ExposureMeter,
    Motion,
    Operator,
    Question,
    Stopped,
    confirm_seated,
    consent_obstacles,
    direction_check_passed,
    light_obstacles,
    load_seating,
)
from benchlab.acquisition.by_hand import set_neutral
from benchlab.acquisition.capture import GRAB_TIMEOUT_S
from benchlab.acquisition.checks import require_clear
from benchlab.acquisition.events import Event, Listener
from benchlab.devices import Bench, Clock, DeviceError, StageStatus, make_clock, open_bench
from benchlab.devices.qt_display import QtDisplay
from benchlab.errors import BenchlabError, InputError
from benchlab.study import CameraSettings, Study, study_lock
from benchlab.study.protocol import NEUTRAL
from benchlab.virtual.clock import VirtualClock
from benchlab.workflows.pacing import PacedClock, watched_motion
from benchlab.workflows.viewfinder import Viewfinder

PARTS = ("x", "z", "display", "camera")
GLANCE_S = 0.06


@dataclass(frozen=True)
class StagesSeen(Event):
    statuses: dict[str, StageStatus]
    offset_mm: tuple[float, float] | None
    """From the neutral that is set for this subject and lens, if there is one."""


@dataclass(frozen=True)
class InstrumentFailed(Event):
    part: str
    text: str


class Stoppable(typing.Protocol):
    def stop(self) -> None: ...


class Station:
    """One subject and lens at a study's bench. One thread does its work, and any thread may `stop` it.

    Attributes
    ----------
    failures
        What went wrong with each of `PARTS` that is out of order.
    on_stop
        Called when Escape is pressed in the subject's window.
    """

    def __init__(
        self, study: Study, subject_id: str, lens_name: str, operator: Operator, listener: Listener
    ) -> None:
        self.study, self.subject, self.lens = study, study.subject(subject_id), study.lens(lens_name)
        self.operator, self.listener = operator, listener
        clock = make_clock(study.rig)
        self.clock: Clock = PacedClock() if isinstance(clock, VirtualClock) else clock
        self.bench = Bench(None, None, None, None, self.clock)
        self.identities: dict[str, dict[str, Any]] = {}
        self.failures: dict[str, str] = {}
        self.settings = study.rig.camera_settings(lens_name)
        self.neutral = load_seating(study, subject_id, lens_name)
        self.on_stop: Callable[[], None] = self.stop
        self._motion: Motion | None = None
        self._work: Stoppable | None = None
        self._stopped = self._direction_trusted = False
        self._viewfinder: Viewfinder | None = None
        self._meter: ExposureMeter | None = None
        self._held, self._viewing = ExitStack(), ExitStack()
        self._glanced_s = 0.0

    @property
    def motion(self) -> Motion:
        if self._motion is None:
            raise InputError(self.failures.get("z", "The stages are not connected. Press Connect."))
        return self._motion

    @property
    def lent(self) -> bool:
        """Whether a run or a game has the bench."""
        return self._work is not None

    @property
    def screen(self) -> QtDisplay | None:
        """The subject's display, if it is connected and is a real monitor."""
        display = self.bench.devices.get("display")
        return display if isinstance(display, QtDisplay) else None

    def connect(self) -> None:
        """Open every instrument that will open. Nothing moves."""
        with suppress(DeviceError):  # an unplugged instrument may fail even to close
            self.close()
        with ExitStack() as held:
            held.enter_context(study_lock(self.study.folder))
            bench = held.enter_context(self._open_what_will())
            self.identities = bench.describe()
            self.bench, self._held = bench, held.pop_all()
        if "z" in bench.stages:
            self._motion = watched_motion(self.study.rig, bench, self.glance)
            self.forget_gap()
        if self._stopped:
            self.stop()  # it came while there was nothing to send it to
        if "display" in self.bench.devices:
            self.bench.display.on_stop = self.on_stop
            self.bench.display.show_target((0.0, 0.0))  # to look at while the camera is aligned
        if "camera" in self.bench.devices:
            self.configure(self.study.rig.camera_settings(self.lens.name))

    def require_all(self) -> None:
        """Connect, unless every instrument is already in order."""
        if self.failures or not self.identities:
            self.connect()
        if self.failures:
            raise InputError("\n".join(self.failures.values()))

    def close(self) -> None:
        self._motion, self.identities, self.failures = None, {}, {}
        self.bench = Bench(None, None, None, None, self.clock)
        with self._held:
            self.end_live_view()

    def stop(self) -> None:
        """Halt both stages now, and end whatever work is in hand. Nothing moves again until `rearm`."""
        self._stopped = True
        if motion := self._motion:
            motion.request_stop()
        (self._work or self.bench).stop()

    def rearm(self) -> None:
        """Call this when the operator asks for new work, before it is queued, so that no stop is lost."""
        self._stopped = False
        if self._motion:
            self._motion.rearm()

    @contextmanager
    def lent_to(self, work: Stoppable) -> Iterator[None]:
        """Let a run or a game have the bench. It gets every stop, and keeps its own log of the light."""
        self._work = work
        try:
            if self._stopped:
                raise Stopped("Stopped by the operator.")
            self.end_live_view()
            self.configure(self.study.rig.camera_settings(self.lens.name))
            yield
        finally:
            self._work = None
            self.forget_gap()

    def enter_gap(self, gap_mm: float) -> None:
        """Say how far the hardware now is from the face, which allows jogs within that room."""
        self.motion.seating = self.motion.seating_here(gap_mm)

    def set_neutral(self, gap_mm: float) -> list[str]:
        """Make this place neutral, and return why any of the protocol's states is out of reach from it."""
        obstacles = set_neutral(self.study, self.subject.id, self.lens.name, self.motion, gap_mm)
        self.neutral = self.motion.seating
        return obstacles

    def forget_gap(self) -> None:
        """The head may have moved, so real stages may not approach it until the gap is entered again."""
        self.neutral = load_seating(self.study, self.subject.id, self.lens.name)
        if self._motion:
            self._motion.seating = None if self.study.rig.moves_hardware else self.neutral

    def jog(self, x_mm: float, z_mm: float) -> None:
        """As `Motion.jog`. Real stages whose direction was never checked ask before their first."""
        self.motion.check_jog(x_mm, z_mm)
        if self.study.rig.moves_hardware and not (
            self._direction_trusted or direction_check_passed(self.study)
        ):
            text = (
                "The direction check (`benchlab doctor STUDY --move`) has not passed, so the stages may "
                "move the other way. Jog all the same?"
            )
            self._direction_trusted = self.operator.ask(Question("jog", text))
            if not self._direction_trusted:
                return
        self.motion.jog(x_mm, z_mm)

    def go_to_neutral(self) -> None:
        approach(self.study, self.subject.id, self.lens.name, self.motion, self.operator)

    def home(self) -> None:
        self.motion.home(self.operator)
        self.forget_gap()

    def park(self) -> None:
        self.motion.park()
        self.forget_gap()

    def needs_parking(self) -> bool:
        """Whether Z is known to be away from its parking place."""
        if "z" not in self.bench.stages:
            return False
        config, status = self.study.rig.stages.z, self.bench.z.status()
        return status.homed and abs(status.position_mm - config.park_mm) > config.tolerance_mm

    def check_ruler(self) -> bool:
        """Ask whether the rulers on the subject's screen are true to size."""
        assert self.screen
        self.screen.show_ruler()
        return self._ask_of_screen(
            "Hold a ruler to the subject's screen. Are both lines 100 mm, within 1 mm?"
        )

    def check_corners(self) -> bool:
        """Ask whether the subject can see the protocol's outermost targets past the camera."""
        assert self.screen
        targets_deg = [target for block in self.study.protocol.plan() for target in block.targets_deg]
        extremes_deg = ((min(axis), max(axis)) for axis in zip(*targets_deg, strict=True))
        self.screen.show_targets([(azimuth, elevation) for azimuth, elevation in product(*extremes_deg)])
        return self._ask_of_screen(
            f"With the camera at neutral, can {self.subject.id} see all four corner targets "
            f"with the {self.subject.eye} eye alone?"
        )

    def configure(self, settings: CameraSettings) -> None:
        """Set the camera for live view. Sessions use the rig file's settings."""
        self.settings, self._viewfinder = self.bench.camera.configure(settings), None

    def begin_live_view(self) -> None:
        """Show frames at each `glance`. The time counts toward the subject's limit for the light."""
        if self._meter is None:
            study, subject = self.study, self.subject
            require_clear(consent_obstacles(study, subject) + light_obstacles(study, subject))
            self._meter = self._viewing.enter_context(ExposureMeter(study, subject, self.clock))

    def end_live_view(self) -> None:
        self._meter = None
        self._viewing.close()

    def glance(self, idle: bool = False) -> None:
        """Tell the listener where the stages are and what the camera sees, at most every `GLANCE_S`."""
        if time.perf_counter() < self._glanced_s + GLANCE_S:
            return
        if idle and isinstance(self.clock, PacedClock):
            self.clock.skip(GLANCE_S)  # or a virtual blink would last for seconds
        statuses = {}
        for axis, stage in self.bench.stages.items():
            if axis not in self.failures:
                with self._noting_failure(axis):
                    statuses[axis] = stage.status()
        self.listener(StagesSeen(statuses, self._offset_mm(statuses)))
        if self._meter and "camera" not in self.failures:
            with self._noting_failure("camera"):
                self._view(self._meter)
        self._glanced_s = time.perf_counter()

    def _ask_of_screen(self, text: str) -> bool:
        try:
            return self.operator.ask(Question("screen", text))
        finally:
            self.bench.display.show_target((0.0, 0.0))

    def _open_what_will(self) -> Bench:
        try:
            return self._open(PARTS)
        except Stopped:
            raise
        except BenchlabError:
            # A dead camera or X stage must not keep the operator from backing Z away.
            for part in PARTS:
                try:
                    self._open([part]).close()
                except BenchlabError as error:
                    self.failures[part] = str(error)
            return self._open([part for part in PARTS if part not in self.failures])

    def _open(self, parts: Collection[str]) -> Bench:
        return open_bench(
            self.study.rig, self.lens, self.subject, self.operator.confirm, clock=self.clock, parts=parts
        )

    @contextmanager
    def _noting_failure(self, part: str) -> Iterator[None]:
        try:
            yield
        except DeviceError as error:
            self.failures[part] = str(error)
            self.listener(InstrumentFailed(part, str(error)))

    def _offset_mm(self, statuses: dict[str, StageStatus]) -> tuple[float, float] | None:
        if self.neutral is None or sum(status.homed for status in statuses.values()) < 2:
            return None
        return self.neutral.offset_mm(self.study.rig, (statuses["x"].position_mm, statuses["z"].position_mm))

    def _view(self, meter: ExposureMeter) -> None:
        try:
            meter.check()
        except BenchlabError:
            self.end_live_view()  # and `begin_live_view` will say why it may not go on
            return
        if self._viewfinder is None:
            self._viewfinder = Viewfinder(self.study.rig, self.lens, self.subject.eye, self.settings)
        self.bench.camera.discard_stale()
        self.listener(self._viewfinder.look(self.bench.camera.grab(GRAB_TIMEOUT_S).image))


def approach(study: Study, subject_id: str, lens_name: str, motion: Motion, operator: Operator) -> None:
    """Move to a subject's neutral. Real stages go only once the operator confirms the seating."""
    seating = load_seating(study, subject_id, lens_name)
    if seating is None:
        raise InputError(
            f"Neutral is not set for {subject_id} with the {lens_name} lens. "
            "Align the camera, enter the gap, and set neutral."
        )
    if study.rig.moves_hardware:
        confirm_seated(subject_id, seating, operator)
    motion.seating = seating
    motion.move_to_state(NEUTRAL)
