"""Loading a vendor's GenTL producer through harvesters, without its side effects."""

import logging
import os
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from genicam import genapi, gentl

from benchlab.devices.interfaces import DeviceError
from benchlab.errors import InputError

with warnings.catch_warnings():  # importing harvesters resets the program's warning filters
    from harvesters.core import Callback, Harvester, ParameterKey, ParameterSet

logging.getLogger("harvesters.core").setLevel(logging.CRITICAL)  # it logs tracebacks of errors that it raises

CAMERA_ERRORS = (gentl.GenericException, genapi.GenericException)
_loaded: set[Path] = set()

__all__ = ["CAMERA_ERRORS", "Callback", "installed_producers", "open_acquirer"]


def installed_producers() -> list[Path]:
    """The .cti files that vendors' installers have registered. None is loaded."""
    folders = filter(None, os.environ.get("GENICAM_GENTL64_PATH", "").split(os.pathsep))
    return sorted({file for folder in folders for file in Path(folder).glob("*.cti")})


@contextmanager
def open_acquirer(cti: Path, serial: str | None) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Open the camera with this serial number, or the first. Yields its acquirer and its identity."""
    with _open_producer(cti) as harvester:
        cameras = {str(info.property_dict["serial_number"]): info for info in harvester.device_info_list}
        if not cameras or (serial is not None and serial not in cameras):
            seen = ", ".join(f"{info.property_dict['model']} {number}" for number, info in cameras.items())
            raise DeviceError(
                f"The camera{f' {serial}' if serial else ''} was not found: "
                f"{cti.name} sees {seen or 'none'}. "
                "Check its cable and serial number, and that the .cti file is from its maker."
            )
        serial = serial or next(iter(cameras))
        known = cameras[serial].property_dict
        try:
            with _keeping_ctrl_c():
                config = ParameterSet({ParameterKey.ENABLE_AUTO_CHUNK_DATA_UPDATE: False})
                acquirer = harvester.create(cameras[serial], config=config)
        except CAMERA_ERRORS as error:
            raise DeviceError(
                f"The camera {serial} would not open ({error}). "
                "Close the vendor's viewer, or the other benchlab, that holds it."
            ) from error
        identity = {name: known[name] for name in ("vendor", "model", "version")}
        try:
            yield acquirer, {"serial": serial, **identity, "producer": cti.name}
        finally:
            # An unplugged camera fails part of the way through stopping, and the second try gets past that.
            with suppress(*CAMERA_ERRORS):
                acquirer.stop()
            with suppress(*CAMERA_ERRORS):
                acquirer.destroy()


@contextmanager
def _open_producer(cti: Path) -> Iterator[Any]:
    if not cti.is_file():
        choices = ", ".join(map(str, installed_producers())) or "none, so install the camera maker's software"
        raise InputError(f"The GenTL producer {cti} does not exist. Installed producers: {choices}.")
    cti = cti.resolve()
    if cti in _loaded:  # a second discovery would invalidate the open camera
        raise DeviceError(f"A camera of {cti.name} is already open in this program. Close it first.")
    _loaded.add(cti)
    harvester = Harvester()
    try:
        try:
            harvester.add_file(str(cti), check_validity=True)
        except OSError as error:
            raise InputError(
                f"{cti} cannot be loaded ({error}). Use the maker's 64-bit .cti file."
            ) from error
        harvester.update()
        yield harvester
    finally:
        with suppress(*CAMERA_ERRORS):
            harvester.reset()
        _loaded.discard(cti)


@contextmanager
def _keeping_ctrl_c() -> Iterator[None]:
    """On the main thread, harvesters makes Ctrl-C destroy the camera instead of interrupting the program."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread() and handler is not None:
            signal.signal(signal.SIGINT, handler)
