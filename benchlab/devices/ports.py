"""Finding the serial port that holds a stage, by its serial number."""

from collections.abc import Callable
from typing import TypeVar

from serial.tools import list_ports

from benchlab.devices.interfaces import DeviceError, Setup
from benchlab.study.rig import StageConfig

Found = TypeVar("Found")


def describe_ports() -> list[str]:
    """One line for each serial port of this computer. None is opened."""
    return [
        f"{port.device}: {port.description}"
        + (f", USB serial {port.serial_number}" if port.serial_number else "")
        for port in sorted(list_ports.comports())
    ]


def stage_name(config: StageConfig, setup: Setup) -> str:
    """How messages name a stage, as in `Z stage (kdc101 27000002)`."""
    model = " ".join(filter(None, (config.driver, config.serial)))
    return f"{(setup.axis or '').upper()} stage ({model})".lstrip()


def find_stage(config: StageConfig, setup: Setup, attach: Callable[[str], Found], mend: str) -> Found:
    """Try each port that could hold the stage, until `attach` finds its serial number there.

    No other port is opened, since a stray byte could set an unknown instrument moving.
    """
    reasons = []
    for port in _candidate_ports(config, setup):
        try:
            return attach(port)
        except DeviceError as error:
            reasons.append(str(error))
    found = " ".join(reasons) or "No USB port has its serial number, and the rig file gives no port."
    raise DeviceError(f"The {stage_name(config, setup)} was not found. {found} {mend}")


def _candidate_ports(config: StageConfig, setup: Setup) -> list[str]:
    wanted = (config.usb_serial or config.serial or "").upper()
    # FTDI's Windows driver adds the channel's letter to the serial number.
    by_usb = [
        p.device for p in list_ports.comports() if (p.serial_number or "").upper() in (wanted, wanted + "A")
    ]
    stages = (config, setup.rig.stages.x, setup.rig.stages.z)  # the two may have traded ports
    named = [stage.port for stage in stages if stage.port and stage.driver == config.driver]
    return by_usb or list(dict.fromkeys(named))
