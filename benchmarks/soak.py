"""Record 192×128 frames at a camera's pace, through the runner, while the tracker takes the newest.

`python -m benchmarks.soak --seconds 600 --rate 200` is the full run. The camera is simulated: frames fall due
by the clock, and those that overflow as many buffers as the GenICam driver would give it are lost.
"""

import argparse
import tempfile
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil

from benchlab import Protocol, Study, open_session
from benchlab.acquisition import connect, events
from benchlab.devices import Bench, Camera, Frame
from benchlab.devices.genicam_camera import BUFFERED_S
from benchlab.study import CameraSettings, Targets, write_record
from benchlab.virtual.display import VirtualDisplay
from benchlab.virtual.sensor import VirtualSensor
from benchlab.virtual.subject import Fixation, VirtualSubject
from benchlab.workflows.live import LiveRun, Tracked
from benchmarks.harness import Ratio

LENS = "hyperbolic"
GRID = Targets(columns=3, rows=3)
TARGET_S = 5.0
MOST_GROWTH = 1.1


class Soak(NamedTuple):
    served: int
    sealed: int
    tracked: int
    """Frames that gave a gaze."""
    early_mb: int
    """Resident memory a fifth of the way through the test targets."""
    late_mb: int


class FreeRunningCamera(Camera):
    """Shows one rendered view for each target."""

    def __init__(self, study: Study, display: VirtualDisplay, clock: Any) -> None:
        self._sensor, subject = VirtualSensor(study.rig, study.lens(LENS)), VirtualSubject(study.rig, "S01")
        self._views = {
            target: self._sensor.capture(subject.scene(1.0, Fixation(target, 0.0), (0, 0, 0)), seed)[0]
            for seed, target in enumerate(GRID.directions_deg)
        }
        self._display, self._clock, self._rate_hz = display, clock, study.rig.camera.frame_rate_hz
        self._next = 0

    def configure(self, settings: CameraSettings) -> CameraSettings:
        return self._sensor.settings

    def discard_stale(self) -> None:
        self._next = self._newest() + 1

    def grab(self, timeout_s: float) -> Frame:
        number = max(self._next, self._newest() + 1 - round(BUFFERED_S * self._rate_hz))
        self._clock.sleep(number / self._rate_hz - self._clock.now_s())
        self._next = number + 1
        return Frame(self._views[self._display.target_deg].copy(), self._clock.now_s(), number)

    def describe(self) -> dict[str, Any]:
        return {"driver": "free-running"}

    def close(self) -> None:
        """There is nothing to release."""

    def _newest(self) -> int:
        return int(self._clock.now_s() * self._rate_hz)


def _study(folder: Path, seconds: float, rate_hz: float) -> Study:
    study, grid = Study.create(folder), GRID.directions_deg
    tests = max(round(seconds / TARGET_S) - len(grid), 5)
    Protocol(
        name="soak",
        calibration=GRID,
        targets=Targets(points_deg=tuple(islice(cycle(grid), tests))),
        frames_per_target=round(seconds * rate_hz / (len(grid) + tests)),
        landing_s=0.3,
    ).save(study.protocol_path)
    camera, virtual = study.rig.camera.replace(frame_rate_hz=rate_hz), {"realtime": True}
    write_record(study.rig_path, study.rig.replace(camera=camera, virtual=virtual))
    return Study.open(folder)


def soak(seconds: float, rate_hz: float) -> Soak:
    resident_mb: list[int] = []
    tracked = 0

    def listen(event: events.Event) -> None:
        nonlocal tracked
        if isinstance(event, Tracked):
            tracked += event.estimate.valid
        elif isinstance(event, events.TargetShown):
            resident_mb.append(psutil.Process().memory_info().rss >> 20)

    with tempfile.TemporaryDirectory() as folder:
        study = _study(Path(folder), seconds, rate_hz)
        with connect(study, parts=("stages", "display")) as rest:
            camera = FreeRunningCamera(study, rest.display, rest.clock)
            bench = Bench(rest.x, rest.z, camera, rest.display, rest.clock)
            columns = open_session(LiveRun(study, "S01", LENS, bench, listener=listen).run()).columns
    skipped = np.diff(columns["frame_id"])[np.diff(columns["fixation"]) == 0] - 1
    testing_mb = resident_mb[len(GRID.directions_deg) :]
    served = study.protocol.frame_count + int(skipped.sum())
    return Soak(served, len(columns["frame_id"]), tracked, testing_mb[len(testing_mb) // 5], testing_mb[-1])


def measure() -> list[Ratio]:
    ratios = []
    for rate_hz in (200, 500):
        result, job = soak(8, rate_hz), f"record 8 s at {rate_hz} frames/s, while tracking"
        ratios += [
            Ratio(f"{job}: frames served", "frames sealed", result.served, result.sealed, "frames"),
            Ratio(f"{job}: memory at the end", "memory early on", result.late_mb, result.early_mb, "MB"),
        ]
    return ratios


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600, help="of recording, between the eye's landings")
    parser.add_argument("--rate", type=float, default=200, help="frames a second")
    options = parser.parse_args()
    print(outcome := soak(options.seconds, options.rate))
    flat = outcome.late_mb <= MOST_GROWTH * outcome.early_mb
    raise SystemExit(not (outcome.sealed == outcome.served and outcome.tracked and flat))
