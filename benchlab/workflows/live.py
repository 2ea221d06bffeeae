"""A run with the tracker looking on. `benchlab run` and the app both record through this."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchlab.acquisition import Operator, Question, Runner, events, record_session
from benchlab.devices import Bench
from benchlab.errors import InputError
from benchlab.recording import Session, SessionHeader
from benchlab.study import Study
from benchlab.study.protocol import CALIBRATION
from benchlab.study.rig import VIRTUAL
from benchlab.tracking import CalibrationQuality, Estimate, Tracker
from benchlab.workflows.lsl import LslStreams

_FRAMES_KEPT_PER_TARGET = 4  # enough to judge a calibration, without holding all of a fast camera's frames
_LEAST_USED_SHARE = 0.7


@dataclass(frozen=True)
class Tracked(events.Event):
    """The estimate for the newest frame. Until there is a calibration, it has only a pupil."""

    taken: events.FrameTaken
    estimate: Estimate


@dataclass(frozen=True)
class Calibrated(events.Event):
    quality: CalibrationQuality | None
    """None if the calibration is unusable."""
    text: str
    poor: bool


class LiveRun:
    """A `Runner` whose listener also hears `Tracked` and `Calibrated`. Control it through `runner`.

    The tracker has a thread of its own and skips to the newest frame, so it never holds up the recording.
    Nor can it end one: if it fails, the listener gets a warning and the recording goes on.

    Parameters
    ----------
    lsl
        Publish gaze and markers on Lab Streaming Layer, where anyone on the local network can read them.
    """

    def __init__(
        self,
        study: Study,
        subject_id: str,
        lens_name: str,
        bench: Bench,
        operator: Operator | None = None,
        listener: events.Listener | None = None,
        lsl: bool = False,
    ) -> None:
        self._study, self._clock, self._lsl = study, bench.clock, lsl
        self._operator, self._listener = operator or Operator(), listener or events.ignore
        self._streams: LslStreams | None = None
        self._tracker: Tracker | None = None
        self._calibrated = False
        self._tracker_lock = threading.Lock()
        self._newest: deque[events.FrameTaken] = deque(maxlen=1)
        self._arrived = threading.Event()
        self._calibration: dict[tuple[float, float], deque[NDArray[Any]]] = {}
        self.runner = Runner(study, subject_id, lens_name, bench, operator, self._hear, reviewer=self)

    def run(self) -> Path:
        """As `Runner.run`."""
        with ExitStack() as stack:
            if self._lsl:
                streams = LslStreams(self._study.rig, self.runner.subject.eye, self._clock)
                self._streams = stack.enter_context(streams)
            stack.enter_context(self._tracking())
            return self.runner.run()

    def check_view(self, image: NDArray[Any], header: SessionHeader) -> str | None:
        if header.rig.camera.driver == VIRTUAL or len(self._study.lenses) < 2:
            return None
        from benchlab.workflows.lens_check import other_lens_seen  # it needs torch, which is slow to load

        lens = header.lens_profile
        sensor = header.rig.sensor_geometry(lens, header.camera_settings)
        distance_mm = header.rig.camera.eye_distance_mm
        try:
            seen = other_lens_seen(image, sensor, lens, list(self._study.lenses.values()), distance_mm)
        except Exception as error:
            return self._warn(f"The lens could not be checked. {error}")
        if seen is None:
            return None
        warning = self._warn(f"The image looks more like the {seen} lens than the {lens.name} lens.")
        if self._operator.ask(Question("check-lens", f"{warning} Stop, to check which is fitted?")):
            raise InputError(f"Nothing was recorded. Fit the {lens.name} lens, and run again.")
        return warning

    def begin(self, header: SessionHeader, earlier: Session | None) -> None:
        try:
            lens = self.runner.lens  # the study's own profile, which knows where its model is
            self._tracker = Tracker.for_bench(header.rig, lens, header.eye, header.camera_settings)
        except Exception as error:
            self._give_up_tracking(error)
        if earlier is None or self._tracker is None:
            return
        columns = earlier.columns
        rows = np.flatnonzero(columns["phase"] == CALIBRATION)
        for row, image in zip(rows, earlier.images.each(rows), strict=True):
            self._keep((columns["target_az_deg"][row], columns["target_el_deg"][row]), image)
        if len(rows) == len(self.runner.plan[0].targets_deg) * header.protocol.frames_per_target:
            self._calibrate()

    def accept_calibration(self) -> bool:
        verdict = self._calibrate()
        return not (
            verdict and self._operator.ask(Question("repeat-calibration", f"{verdict.text} Repeat it?"))
        )

    def _calibrate(self) -> Calibrated | None:
        if (tracker := self._tracker) is None:
            return None
        pairs = [(image, target) for target, images in self._calibration.items() for image in images]
        with self._tracker_lock:
            self._calibrated = False
            try:
                quality = tracker.calibrate([image for image, _ in pairs], [target for _, target in pairs])
            except Exception as error:
                verdict = Calibrated(None, f"The calibration is unusable. {error}", poor=True)
            else:
                self._calibrated = True
                verdict = self._judge(quality)
        self._listener(verdict)
        return verdict

    def _judge(self, quality: CalibrationQuality) -> Calibrated:
        limit_deg = self._study.analysis.flags.calibration_error_deg
        poor = not quality.error_deg <= limit_deg or quality.used_share < _LEAST_USED_SHARE
        text = (
            f"The calibration is {'poor' if poor else 'good'}: {quality.error_deg:.2f}° of error"
            f"{' (simulated)' * self._study.rig.simulated}, from {quality.used_share:.0%} of its frames and "
            f"{quality.targets_used} of {quality.targets} targets."
        )
        return Calibrated(quality, text, poor)

    def _hear(self, event: events.Event) -> None:
        if isinstance(event, events.FrameTaken):
            if event.phase == CALIBRATION:
                self._keep(event.target_deg, event.frame.image)
            self._newest.append(event)
            self._arrived.set()
        elif self._streams:
            self._streams.mark(event)
        self._listener(event)

    def _keep(self, target_deg: tuple[float, float], image: NDArray[Any]) -> None:
        # A repeated target's frames push out all of those before them.
        most = min(_FRAMES_KEPT_PER_TARGET, self._study.protocol.frames_per_target)
        self._calibration.setdefault(target_deg, deque(maxlen=most)).append(image)

    @contextmanager
    def _tracking(self) -> Iterator[None]:
        ended = threading.Event()
        thread = threading.Thread(
            target=self._track_newest, args=(ended.is_set,), name="tracker", daemon=True
        )
        thread.start()
        try:
            yield
        finally:
            ended.set()
            self._arrived.set()
            thread.join()

    def _track_newest(self, has_ended: Callable[[], bool]) -> None:
        while not has_ended():
            self._arrived.wait()
            self._arrived.clear()
            if self._newest and (tracker := self._tracker):
                try:
                    self._track(tracker, self._newest.pop())
                except Exception as error:
                    self._give_up_tracking(error)

    def _track(self, tracker: Tracker, taken: events.FrameTaken) -> None:
        with self._tracker_lock:
            if self._calibrated:
                estimate = tracker.track(taken.frame.image)
            else:
                pupil = tracker.find_pupil(taken.frame.image)
                estimate = Estimate(False, pupil) if pupil else Estimate(False)
        if self._streams:
            self._streams.push(taken.frame.time_s, estimate)
        self._listener(Tracked(taken, estimate))

    def _give_up_tracking(self, error: Exception) -> None:
        self._tracker = None
        self._warn(f"Recording goes on without live tracking. {error}")

    def _warn(self, text: str) -> str:
        self._listener(events.Notice(text, warning=True))
        return text


def record_live(
    study: Study,
    subject_id: str,
    lens_name: str,
    operator: Operator | None = None,
    listener: events.Listener | None = None,
    lsl: bool = False,
) -> Path:
    """`record_session`, with the tracker looking on."""

    def run(bench: Bench) -> Path:
        return LiveRun(study, subject_id, lens_name, bench, operator, listener, lsl).run()

    return record_session(study, subject_id, lens_name, operator, listener, run=run)
