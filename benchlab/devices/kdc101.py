"""The Thorlabs KDC101 servo controller."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from pymeasure.instruments import Instrument

from benchlab.devices import apt
from benchlab.devices.apt import CHANNEL, Id
from benchlab.devices.interfaces import DeviceError, Setup, Stage, StageStatus
from benchlab.devices.motor import MotorStage
from benchlab.devices.ports import find_stage
from benchlab.devices.serial_adapter import StrictSerialAdapter
from benchlab.study.rig import StageConfig

Z8_COUNTS_PER_MM = 34554.96
_VELOCITY_UNITS_PER_COUNT_S = 2048 / 6e6 * 65536
_SERVO_JITTER_COUNTS = 4
_ON = _IMMEDIATELY = 1

_IN_MOTION = 0x10 | 0x20 | 0x40 | 0x80 | 0x200
_HOMED = 0x400
_ENABLED = 0x80000000
_FAULT_IF_SET = {
    0x4000: "a position error, so something may be blocking the stage",
    0x1000000: "its current limit, so something may be blocking the stage",
    0x40000000: "an error",
}
_FAULT_IF_CLEAR = {0x100: "that no motor is connected", 0x10000000: "a poor power supply"}

_MEND = (
    "Check its power and USB cable, and close Kinesis. On Windows a KDC101 has no COM port until you open "
    "Device Manager > APT USB Device > Properties > Advanced, tick 'Load VCP' and plug it in again."
)


class KDC101(Instrument):
    """The controller, in its own units. Any thread may use it."""

    adapter: StrictSerialAdapter

    def __init__(self, adapter: StrictSerialAdapter, name: str = "Thorlabs KDC101") -> None:
        super().__init__(adapter, name, includeSCPI=False)
        self.motion_ended = True
        """Set when the controller announces the end of a move, a homing or a stop."""
        self._decoder = apt.Decoder()
        self.send(Id.NO_FLASH_PROGRAMMING)
        self.send(Id.STOP_UPDATES)  # an earlier program may have left them running

    def send(self, message_id: Id, *fields: int) -> None:
        self.write_bytes(apt.encode(message_id, *fields))

    def request(self, message_id: Id, answer_id: Id, *fields: int) -> tuple[Any, ...]:
        """Send a request and return its answer's fields, noting whatever arrives unasked."""
        if not self.adapter.in_step:
            self._synchronise()
        with self.adapter.exchange() as deadline:
            self._dispatch(self.adapter.take_waiting())
            # The controller may fall silent without a keep-alive. One with each request needs no thread.
            self.write_bytes(apt.encode(Id.KEEP_ALIVE) + apt.encode(message_id, *fields))
            return self._await(answer_id, deadline).fields

    @property
    def identity(self) -> dict[str, str]:
        """Get the serial number, model and firmware version."""
        serial, model, _, firmware = self.request(Id.REQUEST_INFO, Id.INFO)
        return {
            "serial": str(serial),
            "model": _text(model),
            "firmware": ".".join(map(str, firmware[2::-1])),
        }

    @property
    def enabled(self) -> bool:
        """Control whether the motor is driven."""
        return self.request(Id.REQUEST_ENABLED, Id.ENABLED, CHANNEL)[1] == _ON

    @enabled.setter
    def enabled(self, on: bool) -> None:
        self.send(Id.SET_ENABLED, CHANNEL, _ON if on else 2)
        if self.enabled != on:
            raise DeviceError("its motor would not switch on or off. Check its power supply.")

    @property
    def velocity(self) -> int:
        """Control the top velocity of a move, in the controller's units. Its acceleration is kept."""
        return self.request(Id.REQUEST_VELOCITY, Id.VELOCITY, CHANNEL)[3]

    @velocity.setter
    def velocity(self, units: int) -> None:
        _, _, acceleration, held = self.request(Id.REQUEST_VELOCITY, Id.VELOCITY, CHANNEL)
        if held != units:
            if self.request(Id.REQUEST_VELOCITY, Id.VELOCITY, CHANNEL)[2] != acceleration:
                raise DeviceError("it gave two different accelerations. Check its cable.")
            self.send(Id.SET_VELOCITY, CHANNEL, 0, acceleration, units)
            if abs(self.velocity - units) > 0.01 * units:
                raise DeviceError("it did not take the speed. Lower speed_mm_s in the rig file.")

    @property
    def state(self) -> tuple[int, int]:
        """Get the position in counts, and the status bits."""
        _, counts, _, bits = self.request(Id.REQUEST_STATUS, Id.STATUS, CHANNEL)
        return counts, bits

    def _synchronise(self) -> None:
        """Skip late and partial frames, by asking for the one answer whose start cannot be mistaken."""
        with self.adapter.exchange() as deadline:
            self.adapter.take_waiting()
            self.write_bytes(apt.encode(Id.KEEP_ALIVE) + apt.encode(Id.REQUEST_INFO))
            self.adapter.take_through(apt.INFO_HEADER, deadline)
            self._decoder = apt.Decoder()
            self._decoder.feed(apt.INFO_HEADER)
            self._await(Id.INFO, deadline)
            self.adapter.in_step = self.motion_ended = True  # its announcement may have been skipped

    def _await(self, answer_id: Id, deadline: float) -> apt.Message:
        while True:
            for message in self._dispatch(self.adapter.take_some(deadline)):
                if message.id == answer_id:
                    return message

    def _dispatch(self, data: bytes) -> list[apt.Message]:
        messages = self._decoder.feed(data)
        for message in messages:
            if message.id in (Id.MOVED, Id.HOMED, Id.STOPPED):
                self.motion_ended = True
            elif message.id == Id.FAULT_WITH_TEXT:
                _, code, text = message.fields
                raise DeviceError(f"it reports fault {code}: {_text(text)}.")
            elif message.id == Id.FAULT:
                raise DeviceError("it reports a fault. Switch it off and on, then home it.")
        return messages


class Kdc101Stage(MotorStage):
    def __init__(self, controller: KDC101, config: StageConfig, setup: Setup) -> None:
        super().__init__(config, setup)
        self.controller = controller
        self._counts_per_mm = config.counts_per_mm or Z8_COUNTS_PER_MM
        self._target_counts: int | None = None
        self._identity = controller.identity
        if (self._identity["model"], self._identity["serial"]) != ("KDC101", config.serial):
            raise DeviceError(
                "{port} holds {model} {serial}.".format(port=controller.adapter.port, **self._identity)
            )

    def describe(self) -> dict[str, Any]:
        link = {"port": self.controller.adapter.port, "counts_per_mm": self._counts_per_mm}
        return {"driver": "kdc101", **self._identity, **link}

    def _prepare_home(self) -> Callable[[], None]:
        return self._prepare(None, Id.HOME, CHANNEL)

    def _prepare_move(self, position_mm: float, speed_mm_s: float) -> Callable[[], None]:
        self.controller.velocity = round(speed_mm_s * self._counts_per_mm * _VELOCITY_UNITS_PER_COUNT_S)
        counts = round(position_mm * self._counts_per_mm)
        return self._prepare(counts, Id.MOVE, CHANNEL, counts)

    def _prepare(self, target_counts: int | None, message_id: Id, *fields: int) -> Callable[[], None]:
        if not self.controller.enabled:
            self.controller.enabled = True

        def launch() -> None:
            self._target_counts = target_counts
            self.controller.motion_ended = False
            self.controller.send(message_id, *fields)

        return launch

    def _halt(self) -> None:
        self.controller.send(Id.STOP, CHANNEL, _IMMEDIATELY)
        self.controller.motion_ended = True  # from here the status bits tell

    def _read_status(self) -> StageStatus:
        counts, bits = self.controller.state
        faults = [text for bit, text in _FAULT_IF_SET.items() if bits & bit]
        faults += [text for bit, text in _FAULT_IF_CLEAR.items() if not bits & bit]
        if not bits & _ENABLED and not self.controller.motion_ended:
            self.controller.motion_ended = True
            faults.append("that its motor was switched off")
        if faults:
            raise DeviceError(
                f"it reports {' and '.join(faults)}. Mend that, switch it off and on, and home it."
            )
        # The motion bits lag the command, and a move that goes nowhere may never be announced.
        there = self._target_counts is not None and abs(counts - self._target_counts) <= _SERVO_JITTER_COUNTS
        moving = bool(bits & _IN_MOTION) or not (self.controller.motion_ended or there)
        if not moving:
            self.controller.motion_ended = True
        return StageStatus(counts / self._counts_per_mm, moving, bool(bits & _HOMED))

    def _release(self) -> None:
        self.controller.adapter.close()


def connect(config: StageConfig, setup: Setup) -> Stage:
    def attach(port: str) -> Stage:
        with ExitStack() as opened:
            adapter = StrictSerialAdapter(port, config.baud or 115200)
            opened.callback(adapter.close)
            stage = Kdc101Stage(KDC101(adapter), config, setup)
            opened.pop_all()
            return stage

    return find_stage(config, setup, attach, _MEND)


def _text(padded: bytes) -> str:
    return padded.partition(b"\0")[0].decode("ascii", "replace").strip()
