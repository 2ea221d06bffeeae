"""The Newport ESP300 and ESP301 motion controllers. Both stages may share one."""

import math
import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from pymeasure.instruments import Channel, Instrument

from benchlab.devices.interfaces import DeviceError, Setup, Stage, StageStatus
from benchlab.devices.motor import MotorStage
from benchlab.devices.ports import find_stage
from benchlab.devices.serial_adapter import StrictSerialAdapter
from benchlab.errors import InputError
from benchlab.study.rig import StageConfig

_MILLIMETRES = 2
_HOMING_ABORTED = 20
_MOST_ERRORS = 32
_HOMED_MARK_MM = 0.003
_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?"
_MEND = (
    "Check its power and cable, close Newport's utility, and check port, axis and baud in the rig file "
    "(19200 for RS-232, 921600 for an ESP301 on USB)."
)


class Axis(Channel):
    """One axis of the controller. An answer of the wrong form is an error, never a value."""

    parent: "ESP300"

    @property
    def stage_id(self) -> str:
        """Get the model and serial number of the stage on this axis."""
        return self.parent.query(f"{self.id}ID?", r"[ -~]+")

    @property
    def units(self) -> int:
        """Get the code of the unit of length."""
        return int(self.parent.query(f"{self.id}SN?", r"\d{1,2}"))

    @property
    def position(self) -> float:
        """Get the actual position."""
        return float(self.parent.query(f"{self.id}TP", _NUMBER))

    @property
    def motion_done(self) -> bool:
        """Get whether the axis is at rest."""
        return self.parent.query(f"{self.id}MD?", "[01]") == "1"

    @property
    def motor_on(self) -> bool:
        """Get whether the motor is driven."""
        return self.parent.query(f"{self.id}MO?", "[01]") == "1"

    @property
    def limits(self) -> tuple[float, float]:
        """Get the negative and positive software limits."""
        low, high = (float(self.parent.query(f"{self.id}{name}?", _NUMBER)) for name in ("SL", "SR"))
        return low, high

    def command(self, text: str) -> None:
        """Send a command, which is never answered, and raise whatever error it caused."""
        self.write(f"{{ch}}{text}")
        self.raise_errors()

    def raise_errors(self, ignoring: int | None = None) -> None:
        errors = [
            f"{code} ({text})" for code, text in self.parent.take_errors(self.id) if code % 100 != ignoring
        ]
        if errors:
            raise DeviceError(f"it reports error {', '.join(errors)}.")


class ESP300(Instrument):
    """The controller. Any thread may use it. Closing it leaves the motors holding their places."""

    adapter: StrictSerialAdapter

    def __init__(self, adapter: StrictSerialAdapter, name: str = "Newport ESP300") -> None:
        super().__init__(adapter, name, includeSCPI=False)
        self.users = 0
        self._errors: defaultdict[int, list[tuple[int, str]]] = defaultdict(list)
        self.write("")  # ends any half command that an earlier program left
        self.take_errors(0)
        self._errors.clear()

    def query(self, command: str, form: str) -> str:
        """Ask, and insist that the whole answer matches the regular expression `form`."""
        with self.adapter.exchange() as deadline:
            self.adapter.take_waiting()
            if not self.adapter.in_step:
                self._skip_late_answers(deadline)
            answer: str = self.ask(command).strip()
            if not re.fullmatch(form, answer, re.ASCII):
                raise DeviceError(
                    f"it answered {command} with {answer[:40]!r}. Check its cable and baud rate."
                )
            return answer

    def take_errors(self, axis: int) -> list[tuple[int, str]]:
        """Empty the error queue, which all axes share. Another axis's errors are kept for it."""
        with self.adapter.exchange():
            for _ in range(_MOST_ERRORS):
                if not self._file_error(self.query("TB?", r"\d{1,4}\s*,.*,.*")):
                    break
            return self._errors.pop(0, []) + self._errors.pop(axis, [])

    def _file_error(self, answer: str) -> int:
        code, _, text = answer.split(",", 2)
        if int(code):
            self._errors[int(code) // 100].append((int(code), text.strip().lower()))
        return int(code)

    def _skip_late_answers(self, deadline: float) -> None:
        """Answers do not name their question, so read up to one whose form is unlike any other's."""
        self.write("TB?")
        while True:
            line = self.adapter.take_through(b"\r\n", deadline)
            if match := re.search(rb"(?<![\d.])\d{1,4}\s*,\s*\d+\s*,[ -~]*", line):
                self._file_error(match[0].decode())
                self.adapter.in_step = True
                return


class Esp300Stage(MotorStage):
    """One axis.

    The controller cannot say whether an axis is homed. So a finished homing lowers the positive
    software limit by 3 µm, a mark that later programs can read and that a power cut erases.
    """

    def __init__(self, controller: ESP300, config: StageConfig, setup: Setup) -> None:
        super().__init__(config, setup)
        self.controller = controller
        self.axis = Axis(controller, config.axis)
        self._home_mode = str(config.options.get("home_mode", ""))
        if not re.fullmatch("[1-6]?", self._home_mode):
            raise InputError(f"In the rig file, options.home_mode of the {self.name} must be 1 to 6.")
        self._stage_id = self.axis.stage_id
        if not re.search(rf"(?<!\d){re.escape(config.serial or '')}(?!\d)", self._stage_id, re.IGNORECASE):
            raise DeviceError(f"Axis {config.axis} on {controller.adapter.port} holds {self._stage_id}.")
        if self.axis.units != _MILLIMETRES:
            raise InputError(f"The {self.name} does not count in mm. Set its units to mm on the controller.")
        self._limits_mm = self.axis.limits
        self._homing = self._halted = False
        controller.users += 1

    def describe(self) -> dict[str, Any]:
        link = {
            "port": self.controller.adapter.port,
            "axis": self.config.axis,
            "limits_mm": list(self._limits_mm),
        }
        return {"driver": "esp300", "serial": self.config.serial, "model": self._stage_id, **link}

    def _prepare_home(self) -> Callable[[], None]:
        self._mark_homed(False)
        self.axis.command("MO")

        def launch() -> None:
            self._homing, self._halted = True, False
            self.axis.write(f"{{ch}}OR{self._home_mode}")

        return launch

    def _prepare_move(self, position_mm: float, speed_mm_s: float) -> Callable[[], None]:
        self.axis.command(f"VA{speed_mm_s:.6f}")
        return lambda: self.axis.write(f"{{ch}}PA{position_mm:.6f}")

    def _halt(self) -> None:
        self._homing, self._halted = False, True
        self.axis.write("{ch}ST")

    def _read_status(self) -> StageStatus:
        try:
            done = self.axis.motion_done
            self.axis.raise_errors(ignoring=_HOMING_ABORTED if self._halted else None)
        except DeviceError:
            self._homing = False
            raise
        if done and self._homing and self.axis.motion_done and self._homing:
            self._homing = False
            self._mark_homed(True)
        return StageStatus(self.axis.position, not done, self._is_marked() and self.axis.motor_on)

    def _is_marked(self) -> bool:
        return math.isclose(self.axis.limits[1], self._unmarked_limit_mm - _HOMED_MARK_MM, abs_tol=4e-4)

    def _mark_homed(self, homed: bool) -> None:
        self.axis.command(f"SR{self._unmarked_limit_mm - homed * _HOMED_MARK_MM:.6f}")
        if self._is_marked() != homed:
            raise DeviceError("it did not keep its software limit to 0.001 mm. Raise its display resolution.")

    @property
    def _unmarked_limit_mm(self) -> float:
        return round(self._limits_mm[1], 2)

    def _release(self) -> None:
        self.controller.users -= 1
        if not self.controller.users:
            self.controller.adapter.close()


def connect(config: StageConfig, setup: Setup) -> Stage:
    shared = {
        s.controller.adapter.port: s.controller for s in setup.stages.values() if isinstance(s, Esp300Stage)
    }

    def attach(port: str) -> Stage:
        if port in shared:
            return Esp300Stage(shared[port], config, setup)
        with ExitStack() as opened:
            adapter = StrictSerialAdapter(port, config.baud or 19200, "\r", "\r\n")
            opened.callback(adapter.close)
            stage = Esp300Stage(ESP300(adapter), config, setup)
            opened.pop_all()
            return stage

    return find_stage(config, setup, attach, _MEND)
