"""Whack-a-mole on a bench: one calibration, then play by gaze alone while the camera slips."""

import csv
import itertools
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from numpy.typing import NDArray

from benchlab.acquisition import (
    ExposureMeter,
    Stopped,
    capture_target,
    load_seating,
    move_obstacles,
    obstacles,
)
from benchlab.acquisition.checks import require_clear
from benchlab.acquisition.events import Event
from benchlab.acquisition.motion import halt
from benchlab.devices import DeviceError
from benchlab.errors import InputError
from benchlab.study import Block, State
from benchlab.study.table import as_cell
from benchlab.tracking import Estimate, Tracker
from benchlab.virtual.display import VirtualDisplay
from benchlab.workflows.game_rules import Direction, Mole, WhackAMole
from benchlab.workflows.pacing import fresh_frame, in_real_time, watched_motion
from benchlab.workflows.station import Station, approach

SLIP = State(name="whack-a-mole", x_mm=1.5, z_mm=2.0)
MOVE_AFTER_S = 15.0

Period = Literal["before", "during", "after"]
PERIODS: tuple[Period, ...] = ("before", "during", "after")
_LOG_COLUMNS = (
    *("subject", "lens", "simulated", "calibration_of", "method", "period"),
    *("up_s", "down_s", "mole_az_deg", "mole_el_deg", "hit", "error_deg"),
)


@dataclass(frozen=True)
class Calibration:
    """A calibrated tracker, and whose eye it learned."""

    subject_id: str
    tracker: Tracker
    error_deg: float


@dataclass(frozen=True)
class Score:
    """Hits and moles, by whether they came before, during or after the stages' move."""

    hits: Counter[Period]
    moles: Counter[Period]


@dataclass(frozen=True)
class GameCalibrating(Event):
    image: NDArray[Any]
    target_deg: Direction
    done: int
    total: int


@dataclass(frozen=True)
class GameFrame(Event):
    image: NDArray[Any]
    estimate: Estimate
    time_s: float
    hole_deg: Direction | None
    dwell: float
    last: Mole | None
    period: Period
    score: Score


class Game:
    """One game at a connected station. `run` works on the caller's thread; any thread may `end` or `stop`.

    Parameters
    ----------
    borrowed
        An earlier player's calibration, to play on without calibrating.

    Attributes
    ----------
    calibration
        The one in use, which the next game may borrow.
    log_path
        A CSV file beside the subject's sessions, with a row for each mole.
    """

    def __init__(
        self, station: Station, borrowed: Calibration | None = None, move_after_s: float = MOVE_AFTER_S
    ) -> None:
        self.calibration = borrowed
        self.score = Score(Counter(), Counter())
        self.log_path: Path | None = None
        self._station, self._bench, self._move_after_s = station, station.bench, move_after_s
        self._motion = watched_motion(station.study.rig, station.bench, self._play_while_moving)
        self._meter = ExposureMeter(station.study, station.subject, station.clock)
        self._rules = WhackAMole(station.study.seed + station.study.subject_index(station.subject.id))
        self._period: Period = "before"
        self._start_s: float | None = None
        self._ended = self._stopped = False

    def end(self) -> None:
        """Finish the game. The stages then park."""
        if not self._ended:  # a second call would halt the parking
            self._ended = True
            self._motion.request_stop()

    def stop(self) -> None:
        """Halt both stages now, and finish the game. Nothing moves afterwards."""
        self._stopped = True
        self._motion.stop()

    def run(self) -> Score:
        """Play until `end` or `stop`."""
        with self._station.lent_to(self):
            self._check()
            self._play_until_ended()
            self._motion.rearm()
            if self._ended and not self._stopped:
                self._motion.park()
        return self.score

    def _play_until_ended(self) -> None:
        station = self._station
        try:
            with self._meter:
                approach(station.study, station.subject.id, station.lens.name, self._motion, station.operator)
                self.calibration = self.calibration or self._calibrate()
                self.calibration.tracker.forget()  # a borrowed one remembers its last game
                with in_real_time(station.clock):
                    self._play()
        except Stopped:
            pass
        except BaseException as error:
            halt(self._bench, error)
            raise
        finally:
            self._start_s = None
            with suppress(DeviceError):
                self._bench.display.show_target(None)

    def _check(self) -> None:
        study, subject, lens = self._station.study, self._station.subject, self._station.lens
        require_clear(obstacles(study, subject.id, lens.name))
        seating = load_seating(study, subject.id, lens.name)
        assert seating  # its absence is an obstacle
        require_clear(move_obstacles(study, seating, [Block("test", SLIP, ())]))
        if (lent := self.calibration) and (lent.tracker.lens.name, lent.tracker.eye) != (
            lens.name,
            subject.eye,
        ):
            raise InputError(
                f"The calibration of {lent.subject_id} is for a {lent.tracker.eye} eye and the "
                f"{lent.tracker.lens.name} lens. Calibrate {subject.id} instead."
            )

    def _calibrate(self) -> Calibration:
        station, protocol = self._station, self._station.study.protocol
        tracker = Tracker.for_bench(station.study.rig, station.lens, station.subject.eye, station.settings)
        targets_deg = protocol.plan(seed=station.study.seed)[0].targets_deg
        observations, shown_deg = [], []
        for done, target_deg in enumerate(targets_deg, start=1):
            self._motion.raise_if_stopped()
            self._meter.check(protocol.landing_s)
            for frame in capture_target(self._bench, protocol, target_deg):
                self._motion.raise_if_stopped()
                observations.append(tracker.observe(frame.image))
                shown_deg.append(target_deg)
                station.listener(GameCalibrating(frame.image, target_deg, done, len(targets_deg)))
        quality = tracker.calibrate_observed(observations, shown_deg)
        return Calibration(station.subject.id, tracker, quality.error_deg)

    def _play(self) -> None:
        self._bench.display.show_target(None)
        if screen := self._station.screen:
            screen.hide()  # the front end draws the game on its monitor
        self._bench.camera.discard_stale()
        self._start_s = start_s = self._bench.clock.now_s()
        while self._bench.clock.now_s() < start_s + self._move_after_s:
            self._step()
        self._period = "during"
        self._motion.move_to_state(SLIP)
        self._period = "after"
        self._bench.camera.discard_stale()
        while True:
            self._step()

    def _play_while_moving(self) -> None:
        if self._start_s is not None:
            self._step()

    @property
    def _method(self) -> str:
        # `refined` registers the skin against the calibration's, which is no use on another face.
        own = self.calibration and self.calibration.subject_id == self._station.subject.id
        return "refined" if own else "network"

    def _step(self) -> None:
        assert self.calibration and self._start_s is not None
        self._motion.raise_if_stopped()
        self._meter.check()
        frame = fresh_frame(self._bench, self._station.study.rig.camera.frame_rate_hz)
        tracker, rules = self.calibration.tracker, self._rules
        estimate = tracker.estimate(tracker.observe(frame.image), self._method)
        time_s = frame.time_s - self._start_s
        mole = rules.advance(time_s, estimate.gaze_deg if estimate.valid else None)
        if mole:
            self.score = Score(
                self.score.hits + Counter([self._period] * mole.hit),
                self.score.moles + Counter([self._period]),
            )
        self._station.listener(
            GameFrame(
                frame.image,
                estimate,
                time_s,
                rules.hole_deg,
                rules.dwell,
                rules.last,
                self._period,
                self.score,
            )
        )
        display = self._bench.display
        if isinstance(display, VirtualDisplay) and rules.hole_deg not in (None, display.target_deg):
            display.show_target(rules.hole_deg)  # a virtual player sees the mole as a target
        if mole:
            self._log(mole, self.calibration)

    def _log(self, mole: Mole, calibration: Calibration) -> None:
        station = self._station
        names = station.subject.id, station.lens.name, station.study.rig.simulated, calibration.subject_id
        timing = round(mole.up_s, 3), round(mole.down_s, 3)
        row = *names, self._method, self._period, *timing, *mole.hole_deg, mole.hit, round(mole.error_deg, 2)
        rows = [row] if self.log_path else [_LOG_COLUMNS, row]
        self.log_path = self.log_path or self._new_log_path()
        with self.log_path.open("a", encoding="utf-8-sig", newline="") as file:
            csv.writer(file).writerows([as_cell(c) if isinstance(c, str) else c for c in row] for row in rows)

    def _new_log_path(self) -> Path:
        folder = self._station.study.sessions_dir / self._station.subject.id
        folder.mkdir(parents=True, exist_ok=True)
        paths = (folder / f"{self._station.lens.name}_game-{number:02}.csv" for number in itertools.count(1))
        return next(path for path in paths if not path.exists())
