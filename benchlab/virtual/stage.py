"""A simulated stage that travels at the commanded speed. It starts homed, at the rig's neutral."""

import math
import threading
from typing import Any

from benchlab.devices.interfaces import Clock, Setup, Stage, StageStatus
from benchlab.devices.motor import check_move
from benchlab.study.rig import StageConfig


class VirtualStage(Stage):
    def __init__(self, config: StageConfig, clock: Clock) -> None:
        self._config = config
        self._clock = clock
        self._lock = threading.RLock()
        self._from_mm = self._to_mm = config.park_mm if config.neutral_mm is None else config.neutral_mm
        self._speed_mm_s = config.speed_mm_s
        self._started_s = 0.0

    def true_position_mm(self) -> float:
        """Where the carriage is now, in the controller's coordinates."""
        with self._lock:
            way_mm = self._to_mm - self._from_mm
            gone_mm = max(self._clock.now_s() - self._started_s, 0.0) * self._speed_mm_s
            if gone_mm < abs(way_mm):
                return self._from_mm + math.copysign(gone_mm, way_mm)
            self._from_mm = self._to_mm  # a finished move stays finished if the clock is set back
            return self._to_mm

    def start_home(self) -> None:
        self.start_move(self._config.travel_mm[0], self._config.speed_mm_s)

    def start_move(self, position_mm: float, speed_mm_s: float) -> None:
        check_move("virtual stage", self._config, position_mm, speed_mm_s)
        with self._lock:
            self._from_mm = self.true_position_mm()
            self._to_mm, self._speed_mm_s, self._started_s = position_mm, speed_mm_s, self._clock.now_s()

    def stop(self) -> None:
        with self._lock:
            self._from_mm = self._to_mm = self.true_position_mm()

    def status(self) -> StageStatus:
        with self._lock:
            position_mm = self.true_position_mm()
            return StageStatus(position_mm, moving=position_mm != self._to_mm, homed=True)

    def describe(self) -> dict[str, Any]:
        return {"driver": "virtual", "model": "virtual stage"}

    def close(self) -> None:
        self.stop()


def connect(config: StageConfig, setup: Setup) -> VirtualStage:
    return VirtualStage(config, setup.clock)
