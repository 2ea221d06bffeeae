"""Each person's time before the infrared source, held to the limit that the lab approved."""

import threading
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Self

from pydantic import NonNegativeFloat

from benchlab.devices import Clock
from benchlab.errors import RunError
from benchlab.study import Rig, Study, Subject, read_record, write_record
from benchlab.study.record import Record
from benchlab.study.rig import VIRTUAL

_BOOKING_S = 10.0


class Period(Record):
    started: str
    seconds: NonNegativeFloat
    irradiance_mw_cm2: NonNegativeFloat | None = None


class ExposureLog(Record):
    periods: tuple[Period, ...] = ()


def is_exposed(rig: Rig, subject: Subject) -> bool:
    """Whether a living eye faces real hardware."""
    return subject.role != "phantom" and (rig.moves_hardware or rig.camera.driver != VIRTUAL)


def exposure_used_s(study: Study, subject_id: str) -> float:
    """The subject's logged time, over all their sessions and lenses."""
    return sum(period.seconds for period in _read(_path(study, subject_id)))


def light_obstacles(study: Study, subject: Subject, needed_s: float = 0.0) -> list[str]:
    """Why this subject may not face the source for `needed_s` more seconds."""
    if not is_exposed(study.rig, subject):
        return []
    source = study.rig.source
    found = [f"{study.rig_path}: {source.problem}"] if source.problem else []
    used_s = exposure_used_s(study, subject.id)
    if source.approved_minutes and used_s + needed_s > 60 * source.approved_minutes:
        found.append(
            f"{subject.id} has had {used_s / 60:.1f} minutes of infrared light and this needs "
            f"{needed_s / 60:.1f} more, but source.approved_minutes in {study.rig_path} is "
            f"{source.approved_minutes:g}. Use a shorter protocol, or have a longer time approved."
        )
    return found


class ExposureMeter:
    """Logs the time inside its `with` block. Call `check` before spending more.

    A thread books time on disk before it is spent, so a crash can only overstate it, even one that comes
    while a question waits. The meter does nothing for virtual subjects and artificial eyes.
    """

    def __init__(self, study: Study, subject: Subject, clock: Clock) -> None:
        self._active = is_exposed(study.rig, subject)
        self._path = _path(study, subject.id)
        self._source = study.rig.source
        self._clock = clock

    def __enter__(self) -> Self:
        self._started = datetime.now().astimezone().isoformat(sep=" ", timespec="seconds")
        self._start_s = self._clock.now_s()
        self._earlier = _read(self._path)
        self._before_s = sum(period.seconds for period in self._earlier)
        self._ended = threading.Event()
        self._booking = threading.Thread(target=self._keep_booking, name="exposure", daemon=True)
        if self._active:
            self.check()
            self._book(_BOOKING_S)
            self._booking.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._active:
            self._ended.set()
            self._booking.join()
            with suppress(OSError):  # on a full disk, the booking stands
                self._book(self.elapsed_s)

    @property
    def elapsed_s(self) -> float:
        return self._clock.now_s() - self._start_s if self._active else 0.0

    def check(self, ahead_s: float = 0.0) -> None:
        """Raise `RunError` if another `ahead_s` would pass the approved time."""
        if not self._active:
            return
        needed_s, approved_minutes = self.elapsed_s + ahead_s, self._source.approved_minutes or 0.0
        if self._before_s + needed_s >= 60 * approved_minutes:
            raise RunError(
                f"The approved {approved_minutes:g} minutes of infrared light are used up. "
                "Switch the source off."
            )

    def _keep_booking(self) -> None:
        while not self._ended.wait(_BOOKING_S / 3):
            with suppress(
                OSError
            ):  # Windows refuses while a reader has the file, and the next try is in time
                self._book(self.elapsed_s + _BOOKING_S)

    def _book(self, seconds: float) -> None:
        own = Period(
            started=self._started, seconds=round(seconds, 3), irradiance_mw_cm2=self._source.irradiance_mw_cm2
        )
        write_record(self._path, ExposureLog(periods=(*self._earlier, own)))


def _path(study: Study, subject_id: str) -> Path:
    return study.sessions_dir / study.subject(subject_id).id / "exposure.yaml"


def _read(path: Path) -> tuple[Period, ...]:
    return read_record(path, ExposureLog).periods if path.is_file() else ()
