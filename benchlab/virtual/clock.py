"""Time on the virtual bench, which jumps instead of passing."""

import threading


class VirtualClock:
    """Counts whole nanoseconds, so that the same sleeps give the same times on every machine."""

    def __init__(self) -> None:
        self._now_ns = 0
        self._lock = threading.Lock()

    def now_s(self) -> float:
        return self._now_ns / 1e9

    def sleep(self, duration_s: float) -> None:
        with self._lock:
            self._now_ns += max(round(duration_s * 1e9), 0)

    def set(self, time_s: float) -> None:
        """Jump forward or back. The runner does so to give every session the same timeline."""
        with self._lock:
            self._now_ns = round(time_s * 1e9)
