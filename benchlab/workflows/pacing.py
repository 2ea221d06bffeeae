"""Keeping a bench in step with someone who is watching it."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from benchlab.acquisition import Motion
from benchlab.acquisition.capture import GRAB_TIMEOUT_S
from benchlab.devices import Bench, Clock, Frame
from benchlab.study import Rig
from benchlab.virtual.clock import VirtualClock

_MOST_CAUGHT_UP_S = 0.05
_MOST_FRAMES_SKIPPED = 256
_QUEUED_SHARE = 0.2  # a frame that comes in under this share of a period was already waiting


class PacedClock(VirtualClock):
    """Virtual time, held back to `pace` times real time. Its readings do not depend on the pace."""

    def __init__(self, pace: float = math.inf) -> None:
        super().__init__()
        self.pace = pace
        self.keeps_up = False
        """Whether time that a slow computer loses is skipped, at the cost of repeatable readings."""
        self._due_s = 0.0

    def sleep(self, duration_s: float) -> None:
        now_s = time.perf_counter()
        lost_s = max(now_s - _MOST_CAUGHT_UP_S - self._due_s, 0.0)
        self._due_s += lost_s + duration_s / self.pace
        if self._due_s > now_s:
            time.sleep(self._due_s - now_s)
        self.skip(duration_s + lost_s * self.keeps_up)

    def skip(self, duration_s: float) -> None:
        """Let virtual time pass at once."""
        super().sleep(duration_s)


@contextmanager
def in_real_time(clock: Clock) -> Iterator[None]:
    """Slow a hurried virtual clock to real time. One that is not paced at all is left to run free."""
    if not isinstance(clock, PacedClock) or math.isinf(clock.pace):
        yield
        return
    clock.sleep(0)  # time lost before now is not to be made up
    hurried, clock.pace, clock.keeps_up = clock.pace, 1.0, True
    try:
        yield
    finally:
        clock.pace, clock.keeps_up = hurried, False


def fresh_frame(bench: Bench, frame_rate_hz: float) -> Frame:
    """The camera's next new frame, past any that queued up while the caller was busy.

    `discard_stale` would do it too, but it restarts a camera's stream, which is too slow for every frame.
    """
    for _ in range(_MOST_FRAMES_SKIPPED):
        asked_s = bench.clock.now_s()
        frame = bench.camera.grab(GRAB_TIMEOUT_S)
        if frame.time_s - asked_s > _QUEUED_SHARE / frame_rate_hz:
            break
    return frame


class _BusyClock:
    def __init__(self, clock: Clock, meanwhile: Callable[[], None]) -> None:
        self.now_s, self._clock, self._meanwhile = clock.now_s, clock, meanwhile

    def sleep(self, duration_s: float) -> None:
        end_s = self.now_s() + duration_s
        self._meanwhile()
        self._clock.sleep(max(end_s - self.now_s(), 0.0))


def watched_motion(rig: Rig, bench: Bench, meanwhile: Callable[[], None]) -> Motion:
    """A `Motion` that calls `meanwhile` between its polls of the stages, so that frames keep coming."""
    clock = _BusyClock(bench.clock, meanwhile)
    return Motion(rig, Bench(bench.stages.get("x"), bench.z, None, None, clock))
