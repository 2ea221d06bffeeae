"""Side-by-side timing. Each benchmark module has `measure() -> list[Ratio]`."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Ratio:
    """Our cost beside a peer's or a budget, in the same unit. Less is better."""

    job: str
    peer: str
    ours: float
    theirs: float
    unit: str = "s"

    @property
    def advantage(self) -> float:
        return self.theirs / self.ours


def side_by_side(
    ours: Callable[[], object],
    theirs: Callable[[], object],
    rounds: int = 7,
    clock: Callable[[], float] = time.perf_counter,
) -> tuple[float, float]:
    """Median seconds of each after a warm-up, run in turns so that both meet the same load."""
    times_s: tuple[list[float], list[float]] = ([], [])
    for _ in range(rounds + 1):
        for work, record in zip((ours, theirs), times_s, strict=True):
            start_s = clock()
            work()
            record.append(clock() - start_s)
    return statistics.median(times_s[0][1:]), statistics.median(times_s[1][1:])
