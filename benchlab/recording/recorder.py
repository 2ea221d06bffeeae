"""Recording one sitting of a session."""

import uuid
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import numpy as np
from pydantic_core import to_jsonable_python

from benchlab.errors import InputError, RunError
from benchlab.files import sync_folder
from benchlab.recording.header import (
    FORMAT_VERSION,
    MAX_IMAGE_SIDE_PX,
    MAX_SESSION_FRAMES,
    FrameRow,
    SessionHeader,
    flatten,
    timestamp,
)
from benchlab.recording.journal import JournalWriter
from benchlab.recording.layout import claim, journal_path, next_run, session_path
from benchlab.recording.sealing import seal_journal
from benchlab.recording.session import Image, Session, open_session

OnStored = Callable[[int], None]
_CLAIM_WAIT_S = 0.5  # a listing holds the lock for an instant


def _to_json(value: Any) -> Any:
    return to_jsonable_python(value, fallback=lambda other: np.asarray(other).tolist())


class Recorder:
    """Takes frames without waiting for the disk. Get one from `start` or `resume`.

    As a context manager, it seals the session as incomplete unless `seal` was called.

    Attributes
    ----------
    path
        Where the session will be, once sealed.
    earlier
        The session that is being resumed. The caller carries on its times and fixation numbers.
    stored
        How many of the session's frames would now outlast a crash or a power cut.
    on_stored
        Called with `stored` whenever it grows, on another thread.
    """

    def __init__(
        self,
        path: Path,
        header: SessionHeader,
        run: int,
        earlier: Session | None,
        on_stored: OnStored | None,
        held: ExitStack,
    ) -> None:
        self.path, self.header, self.earlier, self.on_stored = path, header, earlier, on_stored
        self.stored = self._count = self._earlier_count = len(earlier.images) if earlier else 0
        self._format = (earlier.images.shape[1:], earlier.images.dtype) if earlier and self.stored else None
        self._sealed = False
        opening = {
            "format_version": FORMAT_VERSION,
            "id": uuid.uuid4().hex,
            "follows": earlier.journals if earlier else [],
            "run": run,
            "header": _to_json(header),
        }
        SessionHeader.model_validate(opening["header"])  # what would not read back must fail before any frame
        try:
            self._journal = JournalWriter(journal_path(path), opening, self._note_stored)
        except OSError as error:
            raise RunError(f"Cannot record into {path.parent}: {error.strerror}. Mend that first.") from error
        self._held = held.pop_all()

    @classmethod
    def start(cls, sessions_dir: Path, header: SessionHeader, on_stored: OnStored | None = None) -> Self:
        """Begin the next run of this subject and lens."""
        folder, lens = sessions_dir / header.subject, header.lens_profile.name
        folder.mkdir(parents=True, exist_ok=True)
        sync_folder(sessions_dir)
        with ExitStack() as held:
            held.callback(claim(folder, lens, _CLAIM_WAIT_S).release)
            run = next_run(folder, lens)
            return cls(
                session_path(sessions_dir, header.subject, lens, run), header, run, None, on_stored, held
            )

    @classmethod
    def resume(cls, path: Path, on_stored: OnStored | None = None) -> Self:
        """Carry on an incomplete session. It stays as it is until `seal` replaces it by a superset."""
        with ExitStack() as held:
            held.callback(claim(path.parent, path.name.rpartition("_run-")[0], _CLAIM_WAIT_S).release)
            if journal_path(path).exists():
                seal_journal(path)
            earlier = open_session(path)
            if earlier.complete:
                raise InputError(f"{path} is complete, and so never changes. Record a new run instead.")
            for _ in earlier.images:  # damage must show now, and not when the new frames are to be sealed
                pass
            return cls(path, earlier.header, earlier.run, earlier, on_stored, held)

    def add_frame(self, image: Image, row: FrameRow) -> None:
        """Queue a copy of an H×W frame of uint8 or uint16. Raises `RunError` once the disk has failed."""
        if image.dtype not in (np.uint8, np.uint16) or image.ndim != 2 or not image.size:
            raise RunError(f"A frame must be H×W of uint8 or uint16, not {image.shape} of {image.dtype}.")
        if max(image.shape) > MAX_IMAGE_SIDE_PX or self._count >= MAX_SESSION_FRAMES:
            raise RunError(
                f"A session holds up to {MAX_SESSION_FRAMES:,} frames of {MAX_IMAGE_SIDE_PX} px a side."
            )
        self._format = self._format or (image.shape, image.dtype)
        if (image.shape, image.dtype) != self._format:
            raise RunError(
                f"The camera gave a frame of {image.shape} {image.dtype}, but this session holds "
                f"{self._format[0]} {self._format[1]}. Restore the camera's settings, or start a new run."
            )
        entry = {"row": flatten(row), "shape": image.shape, "dtype": image.dtype.str}
        self._journal.append(entry, np.ascontiguousarray(image).data.cast("B"))
        self._count += 1

    def add_event(self, kind: str, /, **details: Any) -> None:
        """Log an event with JSON values. Any thread may call."""
        self._journal.append({"event": {"wall_time": timestamp(), **_to_json(details), "kind": kind}})

    def discard(self, fixations: Iterable[int]) -> None:
        """Give the phase `discarded` to the frames so far of these fixations. Their pixels are kept."""
        self._journal.append({"discard": [int(fixation) for fixation in fixations]})

    def flush(self) -> None:
        """Wait until everything added so far is stored."""
        self._journal.flush()

    def seal(self, complete: bool) -> Path:
        """Turn the journal into the session file. If that fails, the journal stays for `recover`."""
        if self._sealed:
            return self.path
        self._sealed = True
        with self._held:
            try:
                if complete:
                    self._journal.append({"complete": True})
                    self._journal.flush()
            finally:
                self._journal.close()
                seal_journal(self.path)
        return self.path

    def _note_stored(self, frames: int) -> None:
        self.stored = self._earlier_count + frames
        if self.on_stored:
            self.on_stored(self.stored)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        # The fault that ended the run is the one to tell of. An unsealed journal is recovered later.
        with suppress(*([RunError] if error else [])):
            self.seal(complete=False)
