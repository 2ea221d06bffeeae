"""The roster file, in YAML or CSV: reading it, and changing one entry while the rest stays as typed."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Annotated

from filelock import BaseFileLock, FileLock
from pydantic import Field

from benchlab.errors import InputError
from benchlab.files import write_text
from benchlab.study.reading import build_record, read_bytes, read_record, suggest, write_record
from benchlab.study.record import Record
from benchlab.study.subjects import FileName, Subject
from benchlab.study.table import from_cell, read_table, write_rows
from benchlab.study.yaml_edit import item_text, items_at, put_item
from benchlab.study.yaml_tree import parse_yaml

WITHDRAWALS_FILE = "withdrawn.yaml"
_ROSTER_NAMES = ("subjects.yaml", "subjects.yml", "subjects.csv")


class RosterFile(Record):
    subjects: tuple[Subject, ...] = ()


class Withdrawal(Record):
    """All that is kept of someone who withdrew."""

    id: FileName
    day: date
    position: Annotated[int, Field(ge=0)] | None = None
    """Their place in the counterbalanced order, which nobody else moves into."""


class _WithdrawalsFile(Record):
    withdrawn: tuple[Withdrawal, ...] = ()


def folded(subject_id: str) -> str:
    """Ids with the same folded form would share a folder on Windows or macOS."""
    return unicodedata.normalize("NFC", subject_id).casefold()


@dataclass(frozen=True)
class Roster:
    """A study's subjects, in file order, and who has withdrawn."""

    path: Path
    subjects: tuple[Subject, ...]
    withdrawn: tuple[Withdrawal, ...]
    other_columns: tuple[str, ...]
    """The headings of a CSV roster that benchlab does not read."""

    @classmethod
    def open(cls, folder: Path) -> "Roster":
        names = sorted(path.name for path in folder.iterdir() if path.name.lower() in _ROSTER_NAMES)
        if len(names) != 1:
            found = f"both {' and '.join(names)}" if names else "neither subjects.yaml nor subjects.csv"
            raise InputError(f"{folder} has {found}. A study needs exactly one of them.")
        path, other_columns = folder / names[0], []
        if _is_csv(path):
            table = read_table(path, Subject)
            other_columns = table.other_columns
            subjects, lines = tuple(table.records(Subject)), [line for line, _ in table.rows]
        else:
            root = parse_yaml(read_bytes(path), path)
            subjects = build_record(root, RosterFile, path).subjects
            lines = [node.line for node in items_at(root, ["subjects"])]
        first_lines: dict[str, int] = {}
        for subject, line in zip(subjects, lines, strict=True):
            if (key := folded(subject.id)) in first_lines:
                raise InputError(
                    f"{path}, line {line}: the id {subject.id!r} is repeated from line {first_lines[key]}. "
                    "Give each subject an id that differs by more than letter case."
                )
            first_lines[key] = line
        record = folder / WITHDRAWALS_FILE
        withdrawn = read_record(record, _WithdrawalsFile).withdrawn if record.exists() else ()
        return cls(path, subjects, withdrawn, tuple(other_columns))

    def has_withdrawn(self, subject_id: str) -> bool:
        return any(folded(entry.id) == folded(subject_id) for entry in self.withdrawn)

    def find(self, subject_id: str) -> Subject:
        for subject in self.subjects:
            if subject.id == subject_id:
                return subject
        if self.has_withdrawn(subject_id):
            raise InputError(f"{subject_id!r} has withdrawn from this study.")
        advice = suggest(subject_id, (subject.id for subject in self.subjects))
        raise InputError(f"{self.path} has no subject {subject_id!r}. {advice}")

    def position(self, subject_id: str) -> int:
        """The subject's place in the roster, counting those who have withdrawn."""
        position = self.subjects.index(self.find(subject_id))
        for taken in sorted(entry.position for entry in self.withdrawn if entry.position is not None):
            position += taken <= position
        return position


def write_roster(path: Path, subjects: Iterable[Subject]) -> None:
    """Write a new YAML roster."""
    write_text(path, "subjects:\n" + "".join(item_text(_given(subject)) for subject in subjects))


def add_subject(folder: Path, subject: Subject) -> None:
    with editing(folder):
        roster = Roster.open(folder)
        if roster.has_withdrawn(subject.id) or folded(subject.id) in {folded(s.id) for s in roster.subjects}:
            raise InputError(f"The id {subject.id!r} is taken, whatever its letter case. Choose another.")
        _put(roster, len(roster.subjects), subject)


def set_consent(folder: Path, subject_id: str, day: date | None) -> None:
    with editing(folder):
        roster = Roster.open(folder)
        subject = roster.find(subject_id)
        _put(roster, roster.subjects.index(subject), subject.replace(consent=day))


def record_withdrawal(folder: Path, subject_id: str, day: date) -> None:
    """Swap a subject's entry for a bare record. Safe to repeat after an interruption."""
    with editing(folder):
        roster = Roster.open(folder)
        if not roster.has_withdrawn(subject_id):
            listed = any(subject.id == subject_id for subject in roster.subjects)
            entry = Withdrawal(
                id=subject_id, day=day, position=roster.position(subject_id) if listed else None
            )
            write_record(folder / WITHDRAWALS_FILE, _WithdrawalsFile(withdrawn=(*roster.withdrawn, entry)))
        for index, subject in enumerate(roster.subjects):
            if subject.id == subject_id:
                _put(roster, index, None)


def editing(folder: Path) -> BaseFileLock:
    """The lock that is held while one of a study's small files is read, changed and written back."""
    return FileLock(folder / ".edit.lock", timeout=10)


def _is_csv(path: Path) -> bool:
    return path.suffix.lower() == ".csv"


def _given(subject: Subject) -> dict[str, object]:
    values = subject.model_dump(exclude_defaults=True)
    if subject.age is not None and subject.age.is_integer():
        values["age"] = int(subject.age)
    return values


def _put(roster: Roster, index: int, subject: Subject | None) -> None:
    """Replace or remove the entry at `index`, or append one."""
    if _is_csv(roster.path):
        _put_row(roster.path, index, subject)
    else:
        wanted = (*roster.subjects[:index], *([subject] if subject else []), *roster.subjects[index + 1 :])
        put_item(
            roster.path,
            ["subjects"],
            index,
            _given(subject) if subject else None,
            RosterFile(subjects=wanted),
        )


def _put_row(path: Path, index: int, subject: Subject | None) -> None:
    table = read_table(path, Subject)
    rows = [[from_cell(cell) for cell in cells] for _, cells in table.rows]
    if subject is None:
        del rows[index]
    else:
        values = _given(subject)
        if table.separator == ";" and "age" in values:  # a spreadsheet there would take 31.5 for a date
            values["age"] = str(values["age"]).replace(".", ",")
        added = [name for name in values if name not in table.columns]
        kept = table.other_cells(table.rows[index][1]) if index < len(rows) else {}
        headings = [name or title for name, title in zip(table.columns, table.top[-1], strict=True)]
        rows[index : index + 1] = [[str((kept | values).get(name, "")) for name in headings + added]]
        table.top[-1].extend(added)
    write_rows(path, table.top + rows, table.separator)
