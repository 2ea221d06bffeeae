"""The only code that moves the stages. A person's eye is centimetres away, so it checks every move."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from benchlab.acquisition.interrupts import deferred_interrupts
from benchlab.acquisition.operator import Operator, Question
from benchlab.devices import Bench, DeviceError, SimulatedCamera, StageStatus
from benchlab.errors import InputError, RunError
from benchlab.study import Rig, State
from benchlab.study.rig import StageConfig
from benchlab.study.seating import Pair, Seating, beyond_travel

POLL_S = 0.02
STOP_UNSURE = "A stage may not have received the stop: if it still moves, switch its controller off."
_DEADLINE_FACTOR = 1.5
_DEADLINE_MARGIN_S = 3.0  # for speeding up, slowing down and the controller's replies
_OVERSHOOT_MM = 0.5  # a controller may pass its target and come back, to take up backlash


class Stopped(RunError):
    """The operator stopped the work."""


class Motion:
    """Checked moves on an open bench.

    A move returns once the stage has arrived and settled. If it is refused (`InputError`), nothing has
    moved. If it fails or is stopped (`RunError`), both stages have been told to halt.

    Parameters
    ----------
    seating
        Says where the face is. Without it, and outside `empty_chair`, only moves away from the face
        are allowed. It may be replaced between moves.
    """

    def __init__(self, rig: Rig, bench: Bench, seating: Seating | None = None) -> None:
        self.rig = rig
        self.bench = bench
        self.seating = seating
        self._stopped = False
        self._chair_empty = False
        self._sent_mm: dict[str, float] = {}
        self._busy = threading.RLock()

    def stop(self) -> None:
        """Halt both stages now, from any thread. Nothing moves again until `rearm`."""
        self.request_stop()
        self.bench.stop()

    def request_stop(self) -> None:
        """Have the thread that is moving a stage halt it. Unlike `stop`, this is safe in a signal handler."""
        self._stopped = True

    def rearm(self) -> None:
        """Allow moves again after a stop."""
        self._stopped = False

    def raise_if_stopped(self) -> None:
        if self._stopped:
            raise Stopped("Stopped by the operator.")

    @property
    def homed(self) -> bool:
        return self.bench.x.status().homed and self.bench.z.status().homed

    def position_mm(self) -> Pair:
        """X and Z as read back, in the controllers' coordinates."""
        return self.bench.x.status().position_mm, self.bench.z.status().position_mm

    def offset_mm(self) -> Pair:
        """X and Z as read back, relative to neutral."""
        return self._seating().offset_mm(self.rig, self.position_mm())

    def describe(self) -> str:
        """Where the stages are, as a sentence."""
        if not self.homed:
            return "The stages are not homed, so their positions are unknown."
        position_mm = self.position_mm()
        text = "X reads {:.3f} mm and Z {:.3f} mm".format(*position_mm)
        if self.seating is None:
            return f"{text}."
        return f"{text}, about {self.seating.clearance_mm(self.rig, position_mm):.1f} mm from the face."

    def seating_here(self, gap_mm: float) -> Seating:
        """A seating whose neutral is where the stages now rest, `gap_mm` from the face."""
        return Seating.at(self.rig, self._resting_position_mm(), gap_mm)

    def confirm_state(self, state: State) -> Pair:
        """The slip as read back. Raises `DeviceError` unless the stages are at rest in `state`."""
        x_mm, z_mm = self._seating().position_mm(self.rig, state)
        position_mm = self._confirm_at("x", x_mm), self._confirm_at("z", z_mm)
        return self._seating().offset_mm(self.rig, position_mm)

    @contextmanager
    def empty_chair(self, operator: Operator) -> Iterator[None]:
        """Ask whether the chair is empty. Within the block, and no longer, only travel limits a move."""
        was_empty = self._chair_empty
        question = Question("chair-empty", "The stages may run their whole travel. Is the chair empty?")
        if not (was_empty or operator.ask(question)):
            raise InputError("Nothing has moved. Try again once the chair is empty.")
        self._chair_empty = True
        try:
            yield
        finally:
            self._chair_empty = was_empty

    def home(self, operator: Operator) -> None:
        """Find each axis's reference, once the chair is confirmed empty, and then park."""
        with self.empty_chair(operator), self._moving():
            self._sent_mm.clear()
            for axis in ("z", "x"):
                self.raise_if_stopped()
                self.bench.stages[axis].start_home()
                status = self._wait_for_rest(axis, self._config(axis).home_timeout_s, "homing")
                if not status.homed:
                    raise DeviceError(f"The {axis.upper()} stage stopped before it found its home.")
                self._travel(axis, self._config(axis).park_mm)

    def jog(self, x_mm: float = 0.0, z_mm: float = 0.0) -> None:
        """Move from here: +X is to the subject's right, and +Z away from the eye."""
        self.move_to(*self.check_jog(x_mm, z_mm))

    def check_jog(self, x_mm: float, z_mm: float) -> tuple[float | None, float | None]:
        """Where a jog would send each stage, if anywhere. Raises `InputError` if it would be refused."""
        here_x_mm, here_z_mm = self._resting_position_mm()
        end_mm = (
            here_x_mm + self.rig.stages.x.direction * x_mm if x_mm else None,
            here_z_mm + self.rig.stages.z.direction * z_mm if z_mm else None,
        )
        self._checked_legs(*end_mm)
        return end_mm

    def move_to(self, x_mm: float | None = None, z_mm: float | None = None) -> None:
        """Move one axis or both, in the controllers' coordinates. X moves while Z is the further away."""
        with self._moving():
            for leg in self._checked_legs(x_mm, z_mm):
                self._travel(*leg)

    def move_to_state(self, state: State) -> None:
        self.move_to(*self._seating().position_mm(self.rig, state))
        if isinstance(camera := self.bench.devices.get("camera"), SimulatedCamera):
            camera.displace(state.y_mm, state.tilt_deg)

    def back_away(self) -> None:
        """Move Z out to its parking place, unless it is already further from the face."""
        park_mm = self.rig.stages.z.park_mm
        with self._moving():
            status = self.bench.z.status()  # X is not asked, so that a fault there cannot keep Z at the face
            if status.moving:
                status = self._wait_for_rest("z", _DEADLINE_MARGIN_S, "stopping")
            _require_homed("z", status)
            if self._is_further(park_mm, status.position_mm):
                self._travel("z", park_mm)

    def park(self) -> None:
        """Back Z away, and only then move X to its parking place, unless that is too near the face."""
        with self._moving():
            self.back_away()
            end_mm = self.rig.stages.x.park_mm, self._resting_position_mm()[1]
            if self._chair_empty or not (self.seating and self.seating.too_near(self.rig, end_mm)):
                self._travel("x", end_mm[0])

    def wait(self, duration_s: float, meanwhile: Callable[[], object] | None = None) -> None:
        """Let time pass, or keep calling `meanwhile`, which must take some. A stop ends the wait."""
        clock = self.bench.clock
        end_s = clock.now_s() + duration_s
        while (left_s := end_s - clock.now_s()) > 1e-6:
            self.raise_if_stopped()
            if meanwhile:
                meanwhile()
            else:
                clock.sleep(min(left_s, POLL_S))
        self.raise_if_stopped()

    @contextmanager
    def _moving(self) -> Iterator[None]:
        if not self._busy.acquire(blocking=False):
            raise InputError("The stages are already moving. Wait for them, or press Stop.")
        try:
            with deferred_interrupts(self.request_stop):
                try:
                    self.raise_if_stopped()
                    yield
                except InputError:
                    raise
                except BaseException as error:
                    self._sent_mm.clear()
                    halt(self.bench, error)
                    raise
        finally:
            self._busy.release()

    def _checked_legs(self, x_mm: float | None, z_mm: float | None) -> list[tuple[str, float]]:
        here_x_mm, here_z_mm = self._resting_position_mm()
        legs = [(axis, to_mm) for axis, to_mm in (("x", x_mm), ("z", z_mm)) if to_mm is not None]
        away = z_mm is None or self._is_further(z_mm, here_z_mm)
        problem = next(filter(None, (beyond_travel(self.rig, *leg) for leg in legs)), None)
        if not (problem or self._chair_empty) and (x_mm is not None or not away):
            # The end of this path is its nearest point to the face, unless the start is.
            end_mm = here_x_mm if x_mm is None else x_mm, here_z_mm if z_mm is None else z_mm
            problem = self._seating().too_near(self.rig, end_mm)
        if problem:
            raise InputError(f"That move is refused: {problem}.")
        return legs[::-1] if away else legs

    def _travel(self, axis: str, position_mm: float) -> None:
        config, stage = self._config(axis), self.bench.stages[axis]
        start_mm = stage.status().position_mm
        distance_mm = abs(position_mm - start_mm)
        # However small a new move is, it is sent. Only a repeat of the last one is spared.
        if self._sent_mm.get(axis) == position_mm and distance_mm <= config.tolerance_mm:
            return
        self.raise_if_stopped()
        stage.start_move(position_mm, config.speed_mm_s)
        allowed_s = _DEADLINE_FACTOR * distance_mm / config.speed_mm_s + _DEADLINE_MARGIN_S
        self._wait_for_rest(axis, allowed_s, f"moving to {position_mm:.3f} mm", (start_mm, position_mm))
        self.wait(config.settle_s)
        self._confirm_at(axis, position_mm)
        self._sent_mm[axis] = position_mm

    def _wait_for_rest(
        self, axis: str, allowed_s: float, doing: str, path_mm: Pair = (-math.inf, math.inf)
    ) -> StageStatus:
        deadline_s = self.bench.clock.now_s() + allowed_s
        while True:
            self.raise_if_stopped()  # at once, for a stop that reached the controller just before the move
            late = self.bench.clock.now_s() > deadline_s
            status = self.bench.stages[axis].status()
            if not status.moving:
                self.raise_if_stopped()
                return status
            if not min(path_mm) - _OVERSHOOT_MM <= status.position_mm <= max(path_mm) + _OVERSHOOT_MM:
                raise DeviceError(
                    f"The {axis.upper()} stage strayed to {status.position_mm:.3f} mm while {doing}. "
                    "Check its cable, and that nothing else drives it."
                )
            if late:
                raise DeviceError(
                    f"The {axis.upper()} stage was still {doing} after {allowed_s:.1f} s. "
                    "Check that nothing blocks it, and its cable."
                )
            self.bench.clock.sleep(POLL_S)

    def _confirm_at(self, axis: str, position_mm: float) -> float:
        status, tolerance_mm = self.bench.stages[axis].status(), self._config(axis).tolerance_mm
        if status.moving or not status.homed or not abs(status.position_mm - position_mm) <= tolerance_mm:
            condition = "moving" if status.moving else "at rest" if status.homed else "no longer homed"
            raise DeviceError(
                f"The {axis.upper()} stage is {condition} at {status.position_mm:.4f} mm, and should rest "
                f"within {tolerance_mm:g} mm of {position_mm:.4f} mm. Check that nothing blocks or turns it."
            )
        return status.position_mm

    def _resting_position_mm(self) -> Pair:
        statuses = {axis: self.bench.stages[axis].status() for axis in ("x", "z")}
        for axis, status in statuses.items():
            _require_homed(axis, status)
            if status.moving:
                raise InputError(f"The {axis.upper()} stage is still moving. Wait for it, or press Stop.")
        return statuses["x"].position_mm, statuses["z"].position_mm

    def _is_further(self, z_mm: float, than_mm: float) -> bool:
        return self.rig.stages.z.direction * (z_mm - than_mm) >= 0

    def _config(self, axis: str) -> StageConfig:
        return getattr(self.rig.stages, axis)

    def _seating(self) -> Seating:
        if self.seating is None:
            raise InputError(
                "The gap from the hardware to the face is not known, so only moves away from the face are "
                "allowed. Measure and enter the gap, or confirm that the chair is empty."
            )
        return self.seating


def halt(bench: Bench, cause: BaseException) -> bool:
    """Stop both stages because of `cause`. If one is out of reach, say so in its message and return False."""
    try:
        bench.stop()
    except DeviceError:
        add_to_message(cause, STOP_UNSURE)
        return False
    return True


def add_to_message(error: BaseException, sentence: str) -> None:
    if not isinstance(error, RunError):
        error.add_note(sentence)
    elif sentence not in str(error):
        error.args = (f"{error} {sentence}",)


def _require_homed(axis: str, status: StageStatus) -> None:
    if not status.homed:
        raise InputError(
            f"The {axis.upper()} stage is not homed, so its position is unknown. "
            "Home the stages with the chair empty: `benchlab stage STUDY home`."
        )
