"""A record of what has left the study, so that a withdrawal can name it."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path

from benchlab.errors import InputError
from benchlab.study.reading import read_record, write_record
from benchlab.study.record import Record
from benchlab.study.roster import editing

_FILE = "exports.yaml"


class Export(Record):
    path: str
    day: date
    subjects: tuple[str, ...]


class _ExportsFile(Record):
    exports: tuple[Export, ...] = ()


def read_exports(folder: Path) -> tuple[Export, ...]:
    return read_record(folder / _FILE, _ExportsFile).exports if (folder / _FILE).exists() else ()


def note_export(folder: Path, destination: Path, subjects: Iterable[str]) -> None:
    """Note that these subjects' data is about to be written to `destination`."""
    export = Export(path=str(destination.absolute()), day=date.today(), subjects=tuple(sorted(set(subjects))))
    with editing(folder):
        write_record(
            folder / _FILE, _ExportsFile(exports=tuple(dict.fromkeys((*read_exports(folder), export))))
        )


def require_empty(out: Path) -> None:
    if out.is_file() or any(out.glob("*")):
        raise InputError(f"{out} exists and is not an empty folder. Choose a new one.")


@contextmanager
def exporting(folder: Path, out: Path, subjects: Iterable[str]) -> Iterator[None]:
    """Make a noted folder to export into. If the block fails, it is removed."""
    require_empty(out)
    out.mkdir(parents=True, exist_ok=True)
    note_export(folder, out, subjects)
    try:
        yield
    except BaseException:
        shutil.rmtree(out, ignore_errors=True)
        raise
