"""Record 192×128 frames at a camera's pace while the tracker takes the newest.

`python -m benchmarks.soak --seconds 600 --rate 200` is the full run. The camera is simulated: frames fall due
by the clock, and those that overflow its buffers before capture takes them are lost.
"""

import argparse
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from benchlab import Protocol, Study, Tracker, open_session
from benchlab.acquisition import record_session
from benchlab.recording import Recorder, Session
from benchlab.study import Targets
from benchmarks.harness import Ratio
from tests.support.sessions import make_row

CAMERA_BUFFERS = 16


class Soak(NamedTuple):
    served: int
    sealed: int
    tracked: int
    most_waiting: int
    early_mb: float
    """Resident memory a fifth of the way through."""
    late_mb: float


def _example(folder: Path) -> Session:
    study = Study.create(folder)
    Protocol(name="soak", calibration=Targets(columns=4, rows=3), frames_per_target=1).save(
        study.protocol_path
    )
    return open_session(record_session(Study.open(folder), "S01", "codesigned"))


def soak(example: Session, seconds: float, rate_hz: float) -> Soak:
    images, table = example.images[:], example.table
    calibration = table[table["phase"] == "calibration"]
    tracker = Tracker.for_session(example)
    tracker.calibrate(images[calibration.index], calibration[["target_az_deg", "target_el_deg"]].to_numpy())
    tracker.track(images[0])
    served, process, done = round(seconds * rate_hz), psutil.Process(), threading.Event()
    index = tracked = most_waiting = early_bytes = 0

    def track_newest() -> None:
        nonlocal tracked
        last = -1
        while not done.wait(0.001):
            if last != (last := index):
                tracker.track(images[last % len(images)])
                tracked += 1

    tracking = threading.Thread(target=track_newest)
    with Recorder.start(example.path.parents[1], example.header) as recorder:
        tracking.start()
        try:
            start_s = time.perf_counter()
            while index < served:
                if (wait_s := start_s + index / rate_hz - time.perf_counter()) > 0:
                    time.sleep(wait_s)
                waiting = int((time.perf_counter() - start_s) * rate_hz) - index
                most_waiting = max(most_waiting, waiting)
                index += max(waiting - CAMERA_BUFFERS, 0)
                recorder.add_frame(images[index % len(images)], make_row(index))
                index += 1
                if not early_bytes and index >= served / 5:
                    early_bytes = process.memory_info().rss
        finally:
            done.set()
            tracking.join()
        late_bytes = process.memory_info().rss
        sealed = len(open_session(recorder.seal(True)).images)
    return Soak(served, sealed, tracked, most_waiting, early_bytes / 2**20, late_bytes / 2**20)


def measure() -> list[Ratio]:
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        example = _example(Path(folder))
        for rate_hz in (200, 500):
            result, job = soak(example, 4, rate_hz), f"record 4 s at {rate_hz} frames/s, while tracking"
            ratios += [
                Ratio(f"{job}: frames served", "frames sealed", result.served, result.sealed, "frames"),
                Ratio(f"{job}: memory at the end", "memory early on", result.late_mb, result.early_mb, "MB"),
            ]
    return ratios


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--rate", type=float, default=200, help="frames a second")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        outcome = soak(_example(Path(scratch)), options.seconds, options.rate)
    print(outcome)
    raise SystemExit(outcome.sealed != outcome.served)
