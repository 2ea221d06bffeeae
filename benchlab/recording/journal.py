"""An append-only file of checksummed groups, which a crash at any moment leaves readable.

A group is a head (marker, text length, pixel length, CRC-32 of text and pixels, CRC-32 of the head so far),
then JSON lines, then the pixels of the frames among those lines.
"""

import io
import json
import mmap
import os
import struct
import threading
import zlib
from collections import deque
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from benchlab.errors import RunError
from benchlab.files import replacing

Entry = dict[str, Any]

_MARKER = b"\x89BLJ\r\n\x1a\n"
_FIELDS = struct.Struct("<8sQQI")
_HEAD_BYTES = _FIELDS.size + 4
_SCAN_BYTES = 2**20
_GROUP_BYTES = 4 * 2**20
_WARM_GROUPS = 4
_FASTEST_CAMERA_BYTES_S = 400e6  # what USB 3 can carry
BACKLOG_BYTES = 256 * 2**20
"""How far capture may run ahead of the disk before it has to wait."""
DISK_TIMEOUT_S = 60.0


def _encode(entry: Entry) -> bytes:
    return json.dumps(entry, separators=(",", ":")).encode() + b"\n"


def _head(text: bytes, pixels: bytes | memoryview) -> bytes:
    fields = _FIELDS.pack(_MARKER, len(text), len(pixels), zlib.crc32(pixels, zlib.crc32(text)))
    return fields + zlib.crc32(fields).to_bytes(4, "little")


@dataclass
class _Group:
    buffer: memoryview
    filled: int = 0
    lines: list[bytes] = field(default_factory=list)
    added: tuple[int, int] = (0, 0)
    """The entries so far, with this group's, and the frames among them."""


class JournalWriter:
    """Takes entries without waiting for the disk. One thread writes them, and another syncs.

    Each thread handles at once all that has gathered, so a slow disk or a busy interpreter makes the groups
    larger and loses nothing. `on_stored` is called on the syncing thread.
    """

    def __init__(self, path: Path, opening: Entry, on_stored: Callable[[int], None]) -> None:
        text = _encode(opening)
        with replacing(path) as temporary:  # so that no journal lacks its opening
            temporary.write_bytes(_head(text, b"") + text)
        self._path, self._on_stored = path, on_stored
        self._file = io.FileIO(path, "a")
        self._changed = threading.Condition()
        self._groups: deque[_Group] = deque()
        self._spare_buffers: list[memoryview] = []
        self._added = self._written = self._synced = (0, 0)
        self._closing = False
        self._writing = True
        self._failure: Exception | None = None
        self._threads = [
            threading.Thread(target=loop, name=f"journal {name}", daemon=True)
            for name, loop in (("writer", self._write_loop), ("sync", self._sync_loop))
        ]
        for thread in self._threads:
            thread.start()

    def append(self, entry: Entry, pixels: bytes | memoryview = b"") -> None:
        """Queue a copy of an entry. Raises `RunError` once the disk has failed."""
        line = _encode(entry)
        with self._changed:
            if self._closing:
                raise RunError(f"{self._path} is closed, so nothing more can be recorded in it.")
            self._raise_failure()
            group = self._group_with_room(len(pixels))
            # Pixels first: if Ctrl-C lands between the two, readers ignore pixels that no line claims.
            start = group.filled
            group.buffer[start : start + len(pixels)] = pixels
            group.filled += len(pixels)
            group.lines.append(line if not pixels else b'%s,"at":%d}\n' % (line[:-2], start))
            self._added = group.added = (self._added[0] + 1, self._added[1] + bool(pixels))
            self._changed.notify_all()

    def _group_with_room(self, size: int) -> _Group:
        if self._groups and self._groups[-1].filled + size <= len(self._groups[-1].buffer):
            return self._groups[-1]
        capacity = max(size, _GROUP_BYTES)
        # Fresh memory is slower than a good disk. So a source that outruns every camera is held back a
        # little, for a used buffer to come free.
        self._changed.wait_for(lambda: len(self._groups) < _WARM_GROUPS, size / _FASTEST_CAMERA_BYTES_S)
        self._wait_until(lambda: len(self._groups) * capacity < BACKLOG_BYTES)
        if not self._spare_buffers or len(self._spare_buffers[-1]) < capacity:
            # A mapping is resident only as far as it is filled.
            self._spare_buffers.append(memoryview(mmap.mmap(-1, capacity)))
        self._groups.append(_Group(self._spare_buffers.pop(), added=self._added))
        return self._groups[-1]

    def flush(self) -> None:
        """Wait until everything appended so far is durable."""
        with self._changed:
            wanted = self._added
            self._wait_until(lambda: self._synced >= wanted)

    def close(self) -> None:
        """Make durable whatever still can be, and stop."""
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join(DISK_TIMEOUT_S)
            if thread.is_alive():
                raise self._silent_disk()
        self._file.close()
        self._spare_buffers.clear()

    def _wait_until(self, ready: Callable[[], bool]) -> None:
        if not self._changed.wait_for(lambda: self._failure is not None or ready(), DISK_TIMEOUT_S):
            raise self._silent_disk()
        self._raise_failure()

    def _raise_failure(self) -> None:
        if self._failure is not None:
            raise RunError(
                f"Recording to {self._path} failed: {self._failure}. The frames reported as stored are safe. "
                "Free some space or mend the disk, then run the session again to resume it."
            ) from self._failure

    def _silent_disk(self) -> RunError:
        return RunError(f"The disk that holds {self._path} has not answered for {DISK_TIMEOUT_S:g} s.")

    def _fail(self, error: Exception) -> None:
        with self._changed:
            self._failure = self._failure or error
            self._changed.notify_all()

    def _write_loop(self) -> None:
        try:
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._groups or self._closing)
                    if not self._groups:
                        return
                    group = self._groups.popleft()
                text, pixels = b"".join(group.lines), group.buffer[: group.filled]
                self._write(_head(text, pixels) + text)
                self._write(pixels)
                with self._changed:
                    self._written = group.added
                    self._spare_buffers = [*self._spare_buffers[-_WARM_GROUPS:], group.buffer]
                    self._changed.notify_all()
        except Exception as error:
            self._fail(error)
        finally:
            with self._changed:
                self._writing = False
                self._changed.notify_all()

    def _write(self, content: bytes | memoryview) -> None:
        done = 0
        while done < len(content):
            done += os.write(self._file.fileno(), content[done:])

    def _sync_loop(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._written > self._synced or not self._writing)
                if (written := self._written) == self._synced:
                    return
            try:
                os.fsync(self._file.fileno())
            except OSError as error:  # a later success would not vouch for these pages, so stop
                self._fail(error)
                return
            try:
                if written[1] > self._synced[1]:
                    self._on_stored(written[1])
            except Exception as error:
                self._fail(error)
            with self._changed:
                self._synced = written
                self._changed.notify_all()


class JournalReader:
    """Gives each entry of every intact group, with that group's pixels from the entry's own on.

    A last group that was cut short is what a crash leaves. Anything else that is skipped counts in
    `damaged_bytes`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.damaged_bytes = 0

    def entries(self) -> Generator[tuple[Entry, memoryview], None, None]:
        self.damaged_bytes = 0
        with self.path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            while len(head := file.read(_HEAD_BYTES)) == _HEAD_BYTES:
                start = file.tell() - _HEAD_BYTES
                marker, text_bytes, pixel_bytes, checksum = _FIELDS.unpack_from(head)
                if marker != _MARKER or zlib.crc32(head[:-4]).to_bytes(4, "little") != head[-4:]:
                    self.damaged_bytes += file.seek(_find_marker(file, start + 1)) - start
                    continue
                if file.tell() + text_bytes + pixel_bytes > size:
                    return
                text, pixels = file.read(text_bytes), memoryview(file.read(pixel_bytes))
                if zlib.crc32(pixels, zlib.crc32(text)) != checksum:
                    self.damaged_bytes += file.tell() - start
                    continue
                for line in text.splitlines():
                    entry = json.loads(line)
                    yield entry, pixels[entry.pop("at", pixel_bytes) :]


def _find_marker(file: BinaryIO, position: int) -> int:
    """Where the next group may start, or else the end of the file."""
    while True:
        file.seek(position)
        block = file.read(_SCAN_BYTES)
        if (found := block.find(_MARKER)) >= 0:
            return position + found
        if len(block) < _SCAN_BYTES:
            return position + len(block)
        position += _SCAN_BYTES - len(_MARKER)
