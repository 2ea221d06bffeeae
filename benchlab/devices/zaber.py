"""Zaber stages through zaber-motion, in native steps so that no online database is needed."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from benchlab.devices.interfaces import DeviceError, Setup, Stage, StageStatus
from benchlab.devices.motor import MotorStage
from benchlab.devices.ports import find_stage
from benchlab.errors import import_extra
from benchlab.study.rig import StageConfig

_SPEED_UNITS_PER_STEP_S = 1.6384
_NOT_HOMED = {"WR", "WH"}
_FAULTS = {"FS": "a stall", "FE": "a limit error", "FD": "its driver disabled", "WL": "an unexpected limit"}
_MEND = (
    "Check its power and cable, close Zaber Launcher or any other benchlab, and check port and serial in the "
    "rig file."
)


class Chain:
    """The devices on one port, which both stages may share."""

    def __init__(self, port: str, baud: int) -> None:
        self.port = port
        self.users = 0
        self._library_error = import_extra("zaber_motion", "zaber").MotionLibException
        with self._translating():
            # Without `direct`, the library may go through Zaber Launcher, which shares the port.
            connection = import_extra("zaber_motion.ascii", "zaber").Connection
            self._connection = connection.open_serial_port(port, baud, direct=True)

    def addresses(self) -> dict[str, int]:
        """Each device's address, by serial number."""
        with self._translating():
            devices = self._connection.detect_devices(identify_devices=False)
        return {self.ask(d.device_address, 0, "get system.serial").data: d.device_address for d in devices}

    def ask(self, address: int, axis: int, command: str) -> Any:
        with self._translating():
            return self._connection.generic_command(command, address, axis)

    def tell(self, address: int, axis: int, command: str) -> None:
        with self._translating():
            self._connection.generic_command_no_response(command, address, axis)

    def close(self) -> None:
        with suppress(self._library_error):  # the link may be what failed
            self._connection.close()

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except self._library_error as error:
            raise DeviceError(f"{self.port} gave the error: {error.message.rstrip('.')}.") from error


class ZaberStage(MotorStage):
    def __init__(self, chain: Chain, config: StageConfig, setup: Setup) -> None:
        super().__init__(config, setup)
        addresses = chain.addresses()
        if config.serial not in addresses:
            raise DeviceError(f"{chain.port} holds {', '.join(addresses)}.")
        assert config.counts_per_mm is not None  # the rig file insists
        self.chain = chain
        self._address = addresses[config.serial]
        self._steps_per_mm = config.counts_per_mm
        self._limits_mm = [self._millimetres(self._ask(f"get limit.{end}")) for end in ("min", "max")]
        chain.users += 1

    def describe(self) -> dict[str, Any]:
        link = {"port": self.chain.port, "address": self._address, "axis": self.config.axis}
        scale = {"counts_per_mm": self._steps_per_mm, "limits_mm": self._limits_mm}
        return {"driver": "zaber", "serial": self.config.serial, **link, **scale}

    def _prepare_home(self) -> Callable[[], None]:
        return lambda: self._tell("home")

    def _prepare_move(self, position_mm: float, speed_mm_s: float) -> Callable[[], None]:
        self._ask(f"set maxspeed {max(int(speed_mm_s * self._steps_per_mm * _SPEED_UNITS_PER_STEP_S), 1)}")
        low_mm, high_mm = self._limits_mm
        if not low_mm <= position_mm <= high_mm:  # the move is not answered, so its refusal would go unseen
            raise DeviceError(f"{position_mm:g} mm is beyond its own limits, {low_mm:g} to {high_mm:g} mm.")
        return lambda: self._tell(f"move abs {round(position_mm * self._steps_per_mm)}")

    def _halt(self) -> None:
        self._tell("stop")

    def _read_status(self) -> StageStatus:
        reply = self._ask("get pos")
        # A reply shows only its gravest flag. Faults stay until cleared, so each is reported once.
        flags = set() if reply.warning_flag == "--" else set(self._ask("warnings").data.split()[1:])
        if faults := sorted(flag for flag in flags if flag.startswith("F") or flag in _FAULTS):
            self._ask("warnings clear")
            named = ", ".join(f"{_FAULTS.get(flag, 'a fault')} ({flag})" for flag in faults)
            raise DeviceError(f"it reports {named}. Check that nothing blocks it, then home it.")
        return StageStatus(self._millimetres(reply), reply.status != "IDLE", not flags & _NOT_HOMED)

    def _release(self) -> None:
        self.chain.users -= 1
        if not self.chain.users:
            self.chain.close()

    def _ask(self, command: str) -> Any:
        return self.chain.ask(self._address, self.config.axis, command)

    def _tell(self, command: str) -> None:
        self.chain.tell(self._address, self.config.axis, command)

    def _millimetres(self, reply: Any) -> float:
        try:
            return int(reply.data) / self._steps_per_mm
        except ValueError as error:
            raise DeviceError(f"it gave {reply.data[:40]!r} as a position. Check its cable.") from error


def connect(config: StageConfig, setup: Setup) -> Stage:
    shared = {s.chain.port: s.chain for s in setup.stages.values() if isinstance(s, ZaberStage)}

    def attach(port: str) -> Stage:
        if port in shared:
            return ZaberStage(shared[port], config, setup)
        with ExitStack() as opened:
            chain = Chain(port, config.baud or 115200)
            opened.callback(chain.close)
            stage = ZaberStage(chain, config, setup)
            opened.pop_all()
            return stage

    return find_stage(config, setup, attach, _MEND)
