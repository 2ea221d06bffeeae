"""What every motorised stage does alike: refusing bad moves, and never losing a stop."""

import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from benchlab.devices.interfaces import DeviceError, Setup, Stage, StageStatus
from benchlab.devices.ports import stage_name
from benchlab.errors import InputError
from benchlab.study.rig import StageConfig


class MotorStage(Stage):
    """The base of a driver for a motor controller.

    A motion starts in two steps. `_prepare_home` or `_prepare_move` makes every exchange that it
    needs, and returns the one write that sets the stage off. That write is dropped if `stop` was
    called meanwhile, so a stop can never be overtaken by the move that it was meant for.
    """

    def __init__(self, config: StageConfig, setup: Setup) -> None:
        self.config = config
        self.name = stage_name(config, setup)
        self._launching = threading.Lock()
        self._talking = threading.RLock()
        self._stops = 0
        self._may_be_moving = False
        self._at_rest: StageStatus | None = None
        self._closed = False

    @abstractmethod
    def _prepare_home(self) -> Callable[[], None]: ...

    @abstractmethod
    def _prepare_move(self, position_mm: float, speed_mm_s: float) -> Callable[[], None]: ...

    @abstractmethod
    def _halt(self) -> None:
        """Send the stop command, and wait for nothing. It runs beside another thread's exchange."""

    @abstractmethod
    def _read_status(self) -> StageStatus: ...

    @abstractmethod
    def _release(self) -> None: ...

    def start_home(self) -> None:
        self._start(self._prepare_home)

    def start_move(self, position_mm: float, speed_mm_s: float) -> None:
        check_move(self.name, self.config, position_mm, speed_mm_s)

        def prepare() -> Callable[[], None]:
            if not self._read_status().homed:
                raise DeviceError("it is not homed. With the chair empty, run `benchlab stage STUDY home`.")
            return self._prepare_move(position_mm, speed_mm_s)

        self._start(prepare)

    def stop(self) -> None:
        with self._launching, self._naming_faults():
            self._stops += 1
            self._halt()

    def status(self) -> StageStatus:
        with self._talking, self._naming_faults():
            status = self._read_status()
            # Most controllers send no checksum, so a new resting place counts once it is read twice.
            if not status.moving and not self._agree(status, self._at_rest):
                first, status = status, self._read_status()
                status = status if self._agree(status, first) else replace(status, moving=True)
            self._at_rest = None if status.moving else status
            self._may_be_moving &= status.moving
            return status

    def close(self) -> None:
        if self._closed:
            return
        if self._may_be_moving:
            with suppress(DeviceError):  # the link may be what failed
                self.stop()
        with self._talking:
            self._closed = True
            self._release()

    def _start(self, prepare: Callable[[], Callable[[], None]]) -> None:
        stops = self._stops
        with self._talking, self._naming_faults():
            launch = prepare()
            with self._launching:
                if stops == self._stops:
                    self._may_be_moving, self._at_rest = True, None
                    launch()

    def _agree(self, status: StageStatus, other: StageStatus | None) -> bool:
        return (
            other is not None
            and status.homed == other.homed
            and abs(status.position_mm - other.position_mm) <= self.config.tolerance_mm / 2
        )

    @contextmanager
    def _naming_faults(self) -> Iterator[None]:
        if self._closed:
            raise DeviceError(f"The {self.name} has been closed. Connect it again.")
        try:
            yield
        except DeviceError as error:
            raise DeviceError(f"The {self.name} failed: {error}") from error


def check_move(name: str, config: StageConfig, position_mm: float, speed_mm_s: float) -> None:
    """Refuse a move beyond the rig's limits: the last guard, for scripts that call a driver directly."""
    low_mm, high_mm = config.travel_mm
    if not low_mm <= position_mm <= high_mm:
        raise InputError(
            f"The {name} cannot go to {position_mm:g} mm: its travel is {low_mm:g} to {high_mm:g} mm."
        )
    if not 0 < speed_mm_s <= config.max_speed_mm_s:
        raise InputError(
            f"The {name} cannot move at {speed_mm_s:g} mm/s: its limit is {config.max_speed_mm_s:g} mm/s."
        )
