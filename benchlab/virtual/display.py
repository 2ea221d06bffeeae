"""A screen that only a virtual subject sees."""

from typing import Any

from benchlab.devices.interfaces import Clock, Display, Setup
from benchlab.study.rig import DisplayConfig


class VirtualDisplay(Display):
    """Remembers the target on show (None for a blank screen), when it appeared, and the one before."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.target_deg: tuple[float, float] | None = None
        self.previous_target_deg: tuple[float, float] | None = None
        self.onset_s = clock.now_s()

    def show_target(self, target_deg: tuple[float, float] | None) -> float:
        self.onset_s = self._clock.now_s()
        self.previous_target_deg, self.target_deg = self.target_deg, target_deg
        return self.onset_s

    def describe(self) -> dict[str, Any]:
        return {"driver": "virtual", "model": "virtual display"}

    def close(self) -> None:
        self.target_deg = None


def connect(config: DisplayConfig, setup: Setup) -> VirtualDisplay:
    return VirtualDisplay(setup.clock)
