"""A stage that the operator turns by hand, when asked to."""

from collections.abc import Callable
from typing import Any

from platformdirs import user_state_path

from benchlab.devices.interfaces import DeviceError, Setup, Stage, StageStatus
from benchlab.devices.motor import check_move
from benchlab.devices.ports import stage_name
from benchlab.errors import InputError
from benchlab.files import write_text
from benchlab.study.rig import StageConfig


class ManualStage(Stage):
    """Its position is the micrometer reading that the operator last confirmed.

    Motion calls wait for the operator's answer. The last reading is remembered between commands, but
    only as a suggestion: it counts once the operator has confirmed it again.
    """

    def __init__(self, config: StageConfig, setup: Setup, ask: Callable[[str], bool]) -> None:
        self._config = config
        self._ask = ask
        self._name = stage_name(config, setup)
        self._micrometer = f"{(setup.axis or '').upper()} micrometer"
        self._memory = user_state_path("benchlab") / f"manual-{setup.axis}.txt"
        self._status = StageStatus(config.park_mm, moving=False, homed=False)
        try:
            last_mm = float(self._memory.read_text(encoding="utf-8"))
        except (OSError, ValueError):
            return
        if ask(f"Does the {self._micrometer} read {last_mm:.3f} mm?"):
            self._status = StageStatus(last_mm, moving=False, homed=True)

    def describe(self) -> dict[str, Any]:
        return {"driver": "manual", "serial": self._config.serial, "position": "as confirmed by the operator"}

    def start_home(self) -> None:
        self._turn_to(self._config.park_mm)

    def start_move(self, position_mm: float, speed_mm_s: float) -> None:
        check_move(self._name, self._config, position_mm, speed_mm_s)
        if not self._status.homed or round(position_mm, 3) != round(self._status.position_mm, 3):
            self._turn_to(position_mm)

    def stop(self) -> None:
        """There is no motor to halt."""

    def status(self) -> StageStatus:
        return self._status

    def close(self) -> None:
        """There is nothing to release."""

    def _turn_to(self, position_mm: float) -> None:
        before = self._status
        self._status = StageStatus(before.position_mm, moving=True, homed=before.homed)
        confirmed = False
        try:
            confirmed = self._ask(f"Turn the {self._micrometer} to {position_mm:.3f} mm. Is it there?")
        finally:
            self._status = StageStatus(position_mm if confirmed else before.position_mm, False, confirmed)
        if not confirmed:
            raise DeviceError(f"The {self._name} was not confirmed at {position_mm:.3f} mm.")
        write_text(self._memory, repr(float(position_mm)))


def connect(config: StageConfig, setup: Setup) -> Stage:
    if setup.ask is None:
        raise InputError(f"The {stage_name(config, setup)} needs an operator. Pass `ask` to open_bench.")
    return ManualStage(config, setup, setup.ask)
