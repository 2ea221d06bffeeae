"""Where a session's files lie, and the lock that its writer holds."""

import re
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from benchlab.errors import InputError

_RUN_NAME = re.compile(r"(?P<lens>.+)_run-(?P<run>[0-9]{1,6})(?P<ending>\..+)")


def session_path(sessions_dir: Path, subject: str, lens: str, run: int) -> Path:
    return sessions_dir / subject / f"{lens}_run-{run:02d}.h5"


def journal_path(session: Path) -> Path:
    return session.with_suffix(".journal")


def labels_path(session: Path) -> Path:
    return session.with_suffix(".labels.csv")


def parse_name(path: Path) -> tuple[str, int] | None:
    """The lens and run that a session, its journal or its labels are named for."""
    match = _RUN_NAME.fullmatch(path.name)
    return (match["lens"], int(match["run"])) if match else None


def next_run(folder: Path, lens: str) -> int:
    """A number that no file has, so that a new session never inherits a deleted one's labels."""
    names = filter(None, map(parse_name, folder.iterdir()))
    return 1 + max((run for name, run in names if name.casefold() == lens.casefold()), default=0)


def claim(folder: Path, lens: str, wait_s: float = 0.0) -> BaseFileLock:
    """Become the only writer of a subject's sessions with this lens. The lock dies with its process."""
    lock = FileLock(folder / f".{lens}.lock", thread_local=False)
    try:
        lock.acquire(timeout=wait_s)
    except Timeout:
        raise InputError(
            f"Another benchlab is recording {folder.name} with the lens {lens}. Let it finish, or close it."
        ) from None
    return lock
