"""The bench as an operator holds it between sessions: connected, in live view, and moved by hand."""

import math
import time
import typing
from collections.abc import Callable, Collection
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import product
from typing import Any

from numpy.typing import NDArray

from benchlab.acquisition import (
    ExposureMeter,
    Motion,
    Operator,
    Question,
    Stopped,
    consent_obstacles,
    light_obstacles,
    load_seating,
    save_seating,
)
from benchlab.acquisition.capture import GRAB_TIMEOUT_S
from benchlab.acquisition.checks import require_clear
from benchlab.acquisition.events import Event, Listener, Notice
from benchlab.devices import Bench, Clock, StageStatus, make_clock, open_bench
from benchlab.devices.qt_display import QtDisplay
from benchlab.errors import BenchlabError, InputError
from benchlab.measures import Ellipse
from benchlab.study import CameraSettings, Study, study_lock
from benchlab.study.protocol import NEUTRAL
from benchlab.tracking import Tracker
from benchlab.virtual.clock import VirtualClock
from benchlab.workflows.pacing import PacedClock, watched_motion

PARTS = ("stages", "display", "camera")
GLANCE_S = 0.125
_SATURATED_SHARE = 0.01


@dataclass(frozen=True)
class StagesSeen(Event):
    statuses: dict[str, StageStatus]
    offset_mm: tuple[float, float] | None
    """From the neutral that is set for this subject and lens, if there is one."""


@dataclass(frozen=True)
class LiveFrame(Event):
    image: NDArray[Any]
    pupil: Ellipse | None
    saturated_share: float
    centre_px: tuple[float, float]
    """Where the lens's axis meets the frame, and so where the pupil belongs at neutral."""
    px_per_mm: float
    """On the eye, at its nominal distance."""
    off_centre_mm: tuple[float, float]
    """The pupil's X and Y from the lens's axis: the camera should move this far. NaN without a pupil."""

    @property
    def saturated(self) -> bool:
        return self.saturated_share > _SATURATED_SHARE


@dataclass(frozen=True)
class InstrumentFailed(Event):
    part: str
    text: str


class Stoppable(typing.Protocol):
    def stop(self) -> None: ...


def may_be_viewed(study: Study, subject_id: str) -> None:
    """Raise `InputError` unless this subject may face the camera and its light."""
    subject = study.subject(subject_id)
    require_clear(consent_obstacles(study, subject) + light_obstacles(study, subject))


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
        self._stopped = False
        self._tracker: Tracker | None = None
        self._meter: ExposureMeter | None = None
        self._held, self._viewing = ExitStack(), ExitStack()
        self._glanced_s = 0.0

    @property
    def motion(self) -> Motion:
        if self._motion is None:
            raise InputError(self.failures.get("stages", "The stages are not connected. Press Connect."))
        return self._motion

    @property
    def live(self) -> bool:
        return self._meter is not None

    @property
    def screen(self) -> QtDisplay | None:
        """The subject's display, if it is connected and is a real monitor."""
        display = self.bench.devices.get("display")
        return display if isinstance(display, QtDisplay) else None

    def connect(self) -> None:
        """Open every instrument that will open. Nothing moves."""
        self.close()
        self._held.enter_context(study_lock(self.study.folder))
        try:
            self.bench = self._open(PARTS)
        except BenchlabError:
            # A dead camera must not keep the operator from backing the stages away.
            for part in PARTS:
                try:
                    self._open([part]).close()
                except BenchlabError as error:
                    self.failures[part] = str(error)
            self.bench = self._open([part for part in PARTS if part not in self.failures])
        self._held.enter_context(self.bench)
        self.identities = self.bench.describe()
        if self.bench.stages:
            self._motion = watched_motion(self.study.rig, self.bench, self.glance)
            self.forget_gap()
            if self._stopped:
                self._motion.request_stop()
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
        self._stopped, self._work = False, None
        if self._motion:
            self._motion.rearm()

    def raise_if_stopped(self) -> None:
        if self._stopped:
            raise Stopped("Stopped by the operator.")

    def hand_over(self, work: Stoppable) -> None:
        """Let a run or a game have the bench. It gets every stop, and keeps its own log of the light."""
        self._work = work
        self.raise_if_stopped()
        self.end_live_view()
        self.forget_gap()
        self.configure(self.study.rig.camera_settings(self.lens.name))

    def enter_gap(self, gap_mm: float) -> None:
        """Say how far the hardware now is from the face, which allows jogs within that room."""
        self.motion.seating = self.motion.seating_here(gap_mm)

    def set_neutral(self, gap_mm: float) -> None:
        self.enter_gap(gap_mm)
        assert self.motion.seating
        save_seating(self.study, self.subject.id, self.lens.name, self.motion.seating)
        self.neutral = self.motion.seating

    def forget_gap(self) -> None:
        """The head may have moved, so real stages may not approach it until the gap is entered again."""
        self.neutral = load_seating(self.study, self.subject.id, self.lens.name)
        if self._motion:
            self._motion.seating = None if self.study.rig.moves_hardware else self.neutral

    def go_to_neutral(self) -> None:
        approach(self.study, self.subject.id, self.lens.name, self.motion, self.operator)

    def home(self) -> None:
        self.motion.home(self.operator)
        self.forget_gap()

    def park(self) -> None:
        self.motion.park()
        self.forget_gap()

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
        self.settings, self._tracker = self.bench.camera.configure(settings), None

    def begin_live_view(self) -> None:
        """Show frames at each `glance`. The time counts toward the subject's limit for the light."""
        if not self.live:
            may_be_viewed(self.study, self.subject.id)
            self._meter = self._viewing.enter_context(ExposureMeter(self.study, self.subject, self.clock))

    def end_live_view(self) -> None:
        self._meter = None
        self._viewing.close()

    def glance(self, idle: bool = False) -> None:
        """Tell the listener where the stages are and what the camera sees, at most every `GLANCE_S`."""
        if time.perf_counter() < self._glanced_s + GLANCE_S:
            return
        if idle and isinstance(self.clock, PacedClock):
            self.clock.skip(GLANCE_S)  # or a virtual blink would last for seconds
        for part, look in (("stages", self._read_stages), ("camera", self._view)):
            try:
                if part not in self.failures:
                    look()
            except BenchlabError as error:
                self.failures[part] = str(error)
                self.listener(InstrumentFailed(part, str(error)))
        self._glanced_s = time.perf_counter()

    def _ask_of_screen(self, text: str) -> bool:
        try:
            return self.operator.ask(Question("screen", text))
        finally:
            self.bench.display.show_target((0.0, 0.0))

    def _open(self, parts: Collection[str]) -> Bench:
        return open_bench(
            self.study.rig, self.lens, self.subject, self.operator.confirm, clock=self.clock, parts=parts
        )

    def _read_stages(self) -> None:
        if statuses := {axis: stage.status() for axis, stage in self.bench.stages.items()}:
            position_mm = statuses["x"].position_mm, statuses["z"].position_mm
            known = self.neutral if all(status.homed for status in statuses.values()) else None
            self.listener(StagesSeen(statuses, known and known.offset_mm(self.study.rig, position_mm)))

    def _view(self) -> None:
        if self._meter is None:
            return
        try:
            self._meter.check()
            rig = self.study.rig
            self._tracker = self._tracker or Tracker.for_bench(
                rig, self.lens, self.subject.eye, self.settings
            )
        except BenchlabError as error:
            self.end_live_view()
            self.listener(Notice(str(error), warning=True))
            return
        self.bench.camera.discard_stale()
        image = self.bench.camera.grab(GRAB_TIMEOUT_S).image
        sensor, pupil = self._tracker.sensor, self._tracker.find_pupil(image)
        centre_px = sensor.centre_px or ((image.shape[1] - 1) / 2, (image.shape[0] - 1) / 2)
        px_per_mm = self.lens.focal_px * self.lens.pitch_um / sensor.pitch_um / rig.camera.eye_distance_mm
        cx, cy = pupil[:2] if pupil else (math.nan, math.nan)
        # Unflipped, the subject's right is on the image's left, and the brow at its top.
        off_centre_mm = (
            (cx - centre_px[0]) / px_per_mm * (1 if sensor.flip_x else -1),
            (cy - centre_px[1]) / px_per_mm * (1 if sensor.flip_y else -1),
        )
        saturated_share = float((image >= sensor.full_scale).mean())
        self.listener(LiveFrame(image, pupil, saturated_share, centre_px, px_per_mm, off_centre_mm))


def approach(study: Study, subject_id: str, lens_name: str, motion: Motion, operator: Operator) -> None:
    """Move to a subject's neutral. Real stages go only once the operator confirms the seating."""
    seating = load_seating(study, subject_id, lens_name)
    if seating is None:
        raise InputError(
            f"Neutral is not set for {subject_id} with the {lens_name} lens. "
            "Align the camera, enter the gap, and set neutral."
        )
    text = (
        f"The camera will approach. Is {subject_id} seated as on {seating.set_at}, "
        f"when the gap at neutral was {seating.gap_mm:g} mm?"
    )
    if study.rig.moves_hardware and not operator.ask(Question("seated", text)):
        raise InputError("Nothing has moved. Seat the subject, and set neutral and the gap.")
    motion.seating = seating
    motion.move_to_state(NEUTRAL)
