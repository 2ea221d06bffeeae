"""Frames of Thorlabs' APT protocol, as a single-channel USB controller speaks it."""

import struct
from enum import IntEnum
from typing import Any, NamedTuple

from benchlab.devices.interfaces import DeviceError

HOST = 0x01
CONTROLLER = 0x50
CHANNEL = 1
_LONG = 0x80
_HEADER = struct.Struct("<HHBB")


class Id(IntEnum):
    REQUEST_INFO = 0x0005
    INFO = 0x0006
    STOP_UPDATES = 0x0012
    NO_FLASH_PROGRAMMING = 0x0018
    FAULT = 0x0080
    FAULT_WITH_TEXT = 0x0081
    SET_ENABLED = 0x0210
    REQUEST_ENABLED = 0x0211
    ENABLED = 0x0212
    POSITION = 0x0412
    SET_VELOCITY = 0x0413
    REQUEST_VELOCITY = 0x0414
    VELOCITY = 0x0415
    HOME = 0x0443
    HOMED = 0x0444
    MOVE = 0x0453
    MOVED = 0x0464
    STOP = 0x0465
    STOPPED = 0x0466
    REQUEST_STATUS = 0x0490
    STATUS = 0x0491
    KEEP_ALIVE = 0x0492


_STATUS_BLOCK = struct.Struct("<Hih2xI")
_PAYLOADS: dict[int, struct.Struct] = {
    Id.INFO: struct.Struct("<i8sH4s66x"),  # serial, model, type, firmware
    Id.FAULT_WITH_TEXT: struct.Struct("<HH64s"),  # offending id, code, text
    Id.POSITION: struct.Struct("<Hi"),  # channel, counts
    Id.MOVE: struct.Struct("<Hi"),
    Id.SET_VELOCITY: struct.Struct("<Hiii"),  # channel, least velocity, acceleration, top velocity
    Id.VELOCITY: struct.Struct("<Hiii"),
    Id.STATUS: _STATUS_BLOCK,  # channel, counts, velocity, bits
    Id.MOVED: _STATUS_BLOCK,
    Id.STOPPED: _STATUS_BLOCK,
}
INFO_HEADER = _HEADER.pack(Id.INFO, _PAYLOADS[Id.INFO].size, HOST | _LONG, CONTROLLER)


class Message(NamedTuple):
    id: int
    data: bytes
    """A long frame's payload, or a short frame's two parameters."""

    @property
    def fields(self) -> tuple[Any, ...]:
        return _PAYLOADS[self.id].unpack(self.data) if self.id in _PAYLOADS else tuple(self.data)


def encode(message_id: Id, *fields: int) -> bytes:
    """A frame from the host. A short frame takes up to two fields."""
    if message_id in _PAYLOADS:
        payload = _PAYLOADS[message_id].pack(*fields)
        return _HEADER.pack(message_id, len(payload), CONTROLLER | _LONG, HOST) + payload
    return _HEADER.pack(message_id, int.from_bytes(fields, "little"), CONTROLLER, HOST)


class Decoder:
    """Turns the controller's bytes, however they are split, into whole messages."""

    def __init__(self) -> None:
        self._pending = b""

    def feed(self, data: bytes) -> list[Message]:
        """The messages that `data` completes. Bytes that are no frame raise `DeviceError`."""
        self._pending += data
        messages = []
        while len(self._pending) >= _HEADER.size:
            message_id, length, destination, source = _HEADER.unpack_from(self._pending)
            length = length if destination & _LONG else 0
            expected = _PAYLOADS[message_id].size if message_id in _PAYLOADS else min(length, 255)
            if destination & ~_LONG != HOST or source != CONTROLLER or length != expected:
                header, self._pending = self._pending[: _HEADER.size], b""
                raise DeviceError(f"its answer was garbled ({header.hex(' ')}). Check its cable.")
            end = _HEADER.size + length
            if len(self._pending) < end:
                break
            messages.append(Message(message_id, self._pending[_HEADER.size : end] or self._pending[2:4]))
            self._pending = self._pending[end:]
        return messages
