"""Turning a journal into a session: write a new file, read it back, sync, rename, and only then delete."""

import glob
import io
import json
import math
import os
import zlib
from array import array
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from benchlab.errors import InputError, RunError
from benchlab.files import replacing
from benchlab.recording.header import COLUMNS, FORMAT_VERSION, TRUTH_COLUMNS, SessionHeader, check_version
from benchlab.recording.journal import Entry, JournalReader
from benchlab.recording.layout import journal_path
from benchlab.recording.session import Image, Session, open_session

_BATCH_BYTES = 2**20
_THREADS = min(os.cpu_count() or 1, 8)


def seal_journal(path: Path) -> None:
    """Seal the journal of the session at `path`. The caller holds its lock. Safe to repeat after a crash."""
    reader = JournalReader(journal_path(path))
    for leftover in path.parent.glob(f".{glob.escape(path.name)}.*.tmp"):
        leftover.unlink()
    with _naming_nonsense(reader.path), closing(reader.entries()) as entries:
        opening = next((entry for entry, _ in entries), {})
        if "format_version" not in opening:
            raise InputError(f"{reader.path} is damaged at its start, so it cannot be sealed. Move it away.")
        check_version(reader.path, opening["format_version"])
        earlier = open_session(path) if path.exists() else None
        if earlier is None or opening["id"] not in earlier.journals:
            _write_session(path, _Contents(opening, earlier, reader), entries)
        else:
            deque(entries, maxlen=0)  # a crash came just after the rename; only look for damage
    if reader.damaged_bytes:
        reader.path.replace(path.with_suffix(f".damaged-{opening['id'][:8]}"))
    else:
        reader.path.unlink()


@contextmanager
def _naming_nonsense(journal: Path) -> Iterator[None]:
    """One journal whose checksums hold, but whose entries make no sense, must not stop the others."""
    try:
        yield
    except (LookupError, ValueError, TypeError, AttributeError, OverflowError) as error:
        raise InputError(
            f"{journal} holds what this benchlab cannot read ({error!r:.200}), so it is kept as it is. "
            "Recover it with the version that recorded it, or move it away."
        ) from error


class _Contents:
    """What a session holds besides its pixels: the earlier sittings, then the journal's entries."""

    def __init__(self, opening: Entry, earlier: Session | None, reader: JournalReader) -> None:
        if earlier and (earlier.complete or earlier.journals != opening["follows"]):
            raise InputError(f"{reader.path} does not continue {earlier.path.name}. Move one of them away.")
        self.opening, self.earlier, self._reader = opening, earlier, reader
        self.events = list(earlier.events) if earlier else []
        self.journals = [*(earlier.journals if earlier else []), opening["id"]]
        self.complete = False
        self._has_truth = False
        self._discarded_before: dict[int, int] = {}
        self._texts: dict[str, str] = {}
        self._values: dict[str, Any] = {
            name: [] if column.kind is str else array("d" if column.kind is float else "q")
            for column in COLUMNS + TRUTH_COLUMNS
            for name in column.names
        }
        if earlier:
            for row in zip(*earlier.columns.values(), strict=True):
                self._add_row(row)

    def _add_row(self, row: Any) -> None:
        self._has_truth |= len(row) == len(self._values)
        for values, value in zip_longest(self._values.values(), row, fillvalue=math.nan):
            values.append(self._texts.setdefault(value, value) if isinstance(value, str) else value)  # type: ignore[union-attr]

    def replay(self, entries: Iterable[tuple[Entry, memoryview]]) -> Iterator[Image]:
        """Take in the entries, and yield the images among them."""
        for entry, pixels in entries:
            count = len(self._values["time_s"])
            if "row" in entry:
                self._add_row(entry["row"])
                shape = entry["shape"]
                yield np.frombuffer(pixels, entry["dtype"], math.prod(shape)).reshape(shape)
            elif "event" in entry:
                self.events.append({"frame": count} | entry["event"])
            elif "discard" in entry:
                self._discarded_before.update(dict.fromkeys(entry["discard"], count))
            else:
                self.complete = entry["complete"] is True
        lost_earlier = bool(self.opening["follows"]) and self.earlier is None
        if self._reader.damaged_bytes or lost_earlier:
            self.complete = False
            details = {"bytes": self._reader.damaged_bytes, "earlier_sittings_missing": lost_earlier}
            self.events.append({"frame": len(self._values["time_s"]), "kind": "journal_damaged"} | details)

    def datasets(self) -> Iterator[tuple[str, NDArray[Any]]]:
        for index, fixation in enumerate(self._values["fixation"]):
            if index < self._discarded_before.get(fixation, 0):
                self._values["phase"][index] = "discarded"
        for column in COLUMNS + (TRUTH_COLUMNS if self._has_truth else ()):
            parts = [self._values[name] for name in column.names]
            if column.kind is str:
                yield column.dataset, _text_array(parts[0])
            else:
                yield column.dataset, np.column_stack(parts) if len(parts) > 1 else np.asarray(parts[0])
        texts = {"header": self.opening["header"], "events": self.events, "journals": self.journals}
        for name, value in texts.items():
            yield f"meta/{name}", _text_array([json.dumps(value)])


def _text_array(texts: list[str]) -> NDArray[np.bytes_]:
    # Of fixed length, because HDF5 keeps strings of variable length outside any checksum.
    encoded = {text: text.encode() for text in set(texts)}
    width = max([1, *map(len, encoded.values())])
    return np.array([encoded[text] for text in texts], h5py.string_dtype("utf-8", width))


class _UnfailingFile(io.FileIO):
    """Keeps write errors from HDF5, which can crash the process when the disk fills."""

    failure: OSError | None = None

    def write(self, content: Any, /) -> int:
        view, done = memoryview(content).cast("B"), 0
        try:
            while done < len(view) and not self.failure:
                done += os.write(self.fileno(), view[done:])
        except OSError as error:
            self.failure = OSError(*error.args)  # without the traceback, which holds HDF5's buffer
        return len(view)

    def truncate(self, size: int | None = None, /) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = error
            return 0

    def check(self) -> None:
        if self.failure:
            raise self.failure


def _write_session(path: Path, contents: _Contents, entries: Iterable[tuple[Entry, memoryview]]) -> None:
    header = SessionHeader.model_validate(contents.opening["header"])
    images = chain(contents.earlier.images if contents.earlier else (), contents.replay(entries))
    try:
        with replacing(path) as temporary:
            # The 1.10 format is the oldest that checksums the index of chunks.
            with (
                _UnfailingFile(temporary, "w+") as disk,
                h5py.File(disk, "w", libver=("v110", "v110")) as file,
            ):
                checksum = _write_images(file, images, disk)
                for name, values in contents.datasets():
                    file.create_dataset(name, data=values, fletcher32=bool(values.size))
                file.attrs.update(
                    format_version=FORMAT_VERSION,
                    subject=header.subject,
                    lens=header.lens_profile.name,
                    run=contents.opening["run"],
                    simulated=header.rig.simulated,
                    complete=contents.complete,
                )
            disk.check()
            _verify(temporary, checksum)
    except OSError as error:
        raise RunError(
            f"Could not write {path}: {error.strerror or error}. Every stored frame is safe in its journal. "
            "Free some space, or close the program that has the file open, then run `benchlab recover`."
        ) from error


def _write_images(file: h5py.File, images: Iterator[Image], disk: _UnfailingFile) -> int:
    """Write one gzip chunk for each frame, compressing on every core. Returns the pixels' CRC-32."""
    first = next(images, None)
    if first is None:
        file.create_dataset("frames/image", (0, 0, 0), np.uint8)
        return 0
    frame = first.shape
    dataset = file.create_dataset(
        "frames/image",
        (0, *frame),
        first.dtype,
        maxshape=(None, *frame),
        chunks=(1, *frame),
        compression="gzip",
        shuffle=first.itemsize > 1,
    )
    waiting: deque[Future[list[bytes]]] = deque()

    def store_oldest() -> None:
        chunks, start = waiting.popleft().result(), len(dataset)
        dataset.resize(start + len(chunks), axis=0)
        for index, chunk in enumerate(chunks, start):
            dataset.id.write_direct_chunk((index, 0, 0), chunk)
        disk.check()

    checksum = 0
    batch: list[Image] = []
    with ThreadPoolExecutor(_THREADS) as pool:
        for image in chain([first], images):
            checksum = zlib.crc32(image.data, checksum)
            batch.append(image)
            if len(batch) * image.nbytes >= _BATCH_BYTES:
                waiting.append(pool.submit(_compress, batch))
                batch = []
                if len(waiting) > _THREADS:
                    store_oldest()
        waiting.append(pool.submit(_compress, batch))
        while waiting:
            store_oldest()
    return checksum


def _compress(images: list[Image]) -> list[bytes]:
    chunks = []
    for image in images:
        # Noise leaves no repeated strings to find, so searching only for runs is as small and much quicker.
        deflate = zlib.compressobj(1, strategy=zlib.Z_RLE)
        shuffled = image.view(np.uint8).reshape(-1, image.itemsize).T.tobytes()
        chunks.append(deflate.compress(shuffled) + deflate.flush())
    return chunks


def _verify(path: Path, checksum: int) -> None:
    session, found = open_session(path), 0
    for image in session.images:
        found = zlib.crc32(image.data, found)
    if found != checksum or len(session.columns["time_s"]) != len(session.images):
        raise OSError("it does not read back as it was written")
