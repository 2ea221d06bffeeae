"""Whack-a-mole's rules: one mole at a time, which a steady gaze hits."""

import math
import random
from dataclasses import dataclass

from benchlab.measures import angle_between_deg

Direction = tuple[float, float]

HOLES_DEG: tuple[Direction, ...] = tuple((az, el) for el in (7.0, 0.0, -7.0) for az in (-11.0, 0.0, 11.0))
REACH_DEG = 3.0
DWELL_S = 0.4
MOLE_LIFE_S = 3.0
REST_S = 0.4


@dataclass(frozen=True)
class Mole:
    """A mole that has gone down again. `error_deg` is the gaze's last distance from it, if there was one."""

    hole_deg: Direction
    up_s: float
    down_s: float
    hit: bool
    error_deg: float


class WhackAMole:
    """The state of play. It has no clock of its own: each gaze sample brings the time."""

    def __init__(self, seed: int = 0) -> None:
        self.hole_deg: Direction | None = None
        """Where a mole is up, if one is."""
        self.dwell = 0.0
        """How far the gaze is on its way to a hit, 0 to 1."""
        self.last: Mole | None = None
        self._random = random.Random(seed)
        self._up_s = 0.0
        self._dwell_s = 0.0
        self._last_on_mole_s: float | None = None
        self._error_deg = math.nan

    def advance(self, time_s: float, gaze_deg: Direction | None) -> Mole | None:
        """Take one gaze sample, None for a lost eye. Returns the mole that it ended, if any."""
        if self.hole_deg is None:
            if self.last is None or time_s >= self.last.down_s + REST_S:
                self._raise_mole(time_s)
            return None
        if gaze_deg is None:
            self._last_on_mole_s = None  # a blink holds the dwell, but adds nothing to it
        else:
            self._error_deg = float(angle_between_deg(gaze_deg, self.hole_deg))
            if self._error_deg > REACH_DEG:
                self._dwell_s, self._last_on_mole_s = 0.0, None
            else:
                self._dwell_s += 0 if self._last_on_mole_s is None else time_s - self._last_on_mole_s
                self._last_on_mole_s = time_s
        self.dwell = min(self._dwell_s / DWELL_S, 1.0)
        if self.dwell < 1 and time_s < self._up_s + MOLE_LIFE_S:
            return None
        self.last = Mole(self.hole_deg, self._up_s, time_s, self.dwell == 1, self._error_deg)
        self.hole_deg, self.dwell = None, 0.0
        return self.last

    def _raise_mole(self, time_s: float) -> None:
        # Never the same hole twice, or a fixed stare would score.
        self.hole_deg = self._random.choice(
            [h for h in HOLES_DEG if not self.last or h != self.last.hole_deg]
        )
        self._up_s, self._dwell_s, self._last_on_mole_s, self._error_deg = time_s, 0.0, None, math.nan
