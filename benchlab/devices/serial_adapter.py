"""A PyMeasure adapter in which silence, half a reply and a lost cable are all errors."""

import errno
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import serial
from pymeasure.adapters import SerialAdapter

from benchlab.devices.interfaces import DeviceError

REPLY_TIMEOUT_S = 1.0
_READ_SLICE_S = 0.02


class StrictSerialAdapter(SerialAdapter):
    """An exclusively held port, 8N1 with RTS/CTS.

    Hold `exchange()` round each request and its reply. Writing needs no exchange, so a stop
    command goes out while another thread is still waiting for its answer.
    """

    def __init__(self, port: str, baud: int, write_termination: str = "", read_termination: str = "") -> None:
        self.port = port
        self.in_step = False
        """False until the instrument has been synchronised, and again after any failed exchange."""
        self._exchanging = threading.RLock()
        self._writing = threading.Lock()
        self._received = bytearray()
        self._was_overdue = False
        try:
            super().__init__(
                port,
                write_termination,
                read_termination,
                baudrate=baud,
                rtscts=True,
                exclusive=True,
                timeout=_READ_SLICE_S,
                write_timeout=REPLY_TIMEOUT_S,
            )
        except (serial.SerialException, ValueError) as error:
            # pyserial on Windows sets no errno, and gives the system's error only as text.
            if getattr(error, "errno", None) in (errno.EAGAIN, errno.EBUSY) or "PermissionError" in str(
                error
            ):
                raise DeviceError(
                    f"{port} is in use. Close the vendor's program, or the other benchlab, that holds it."
                ) from error
            raise DeviceError(f"{port} cannot be opened ({error}).") from error

    @contextmanager
    def exchange(self) -> Iterator[float]:
        """Keep other threads' requests out. Yields the deadline for the reply."""
        with self._exchanging:
            try:
                yield time.monotonic() + REPLY_TIMEOUT_S
            except BaseException:
                self.in_step = False
                raise

    def take_waiting(self) -> bytes:
        """Whatever has already arrived."""
        with self._reporting_loss():
            self._received += self.connection.read(self.connection.in_waiting)
        return self._take(len(self._received))

    def take_some(self, deadline: float) -> bytes:
        """At least one byte."""
        while not self._received:
            self._receive(deadline)
        return self._take(len(self._received))

    def take_through(self, marker: bytes, deadline: float) -> bytes:
        """Everything up to and including `marker`."""
        while (start := self._received.find(marker)) < 0:
            self._receive(deadline)
        return self._take(start + len(marker))

    def close(self) -> None:
        with self._exchanging, self._writing:
            super().close()

    def _read(self, **kwargs: Any) -> str:
        line = self.take_through(self.read_termination.encode(), time.monotonic() + REPLY_TIMEOUT_S)
        return line.decode("ascii", "replace").removesuffix(self.read_termination)

    def _write_bytes(self, content: bytes, **kwargs: Any) -> None:
        with self._writing, self._reporting_loss():
            self.connection.write(content)

    def _receive(self, deadline: float) -> None:
        # Bytes that arrived while this process was held up are not late, so they are read once more.
        overdue_s = time.monotonic() - deadline
        with self._reporting_loss():
            arrived = self.connection.read(max(self.connection.in_waiting, 1))
        self._received += arrived
        if overdue_s > 0 and (not arrived or self._was_overdue):
            what = f"an unfinished answer, {bytes(self._received[:24])!r}" if self._received else "no answer"
            raise DeviceError(
                f"{self.port} gave {what} within {REPLY_TIMEOUT_S:g} s. Check its power and cable."
            )
        self._was_overdue = overdue_s > 0

    def _take(self, count: int) -> bytes:
        taken = bytes(self._received[:count])
        del self._received[:count]
        return taken

    @contextmanager
    def _reporting_loss(self) -> Iterator[None]:
        if not self.connection.is_open:
            raise DeviceError(f"{self.port} has been closed. Connect the stage again.")
        try:
            yield
        except OSError as error:
            raise DeviceError(f"{self.port} was lost ({error}). Check its power and cable.") from error
