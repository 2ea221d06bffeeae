"""The roster file, in YAML or CSV: reading it, and changing one entry while the rest stays as typed."""

import io
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Annotated

from filelock import BaseFileLock, FileLock
from pydantic import Field

from benchlab.errors import InputError
from benchlab.files import write_text
from benchlab.study.reading import build_record, dump_yaml, read_bytes, read_record, suggest, write_record
from benchlab.study.record import Record
from benchlab.study.subjects import FileName, Subject
from benchlab.study.table import from_cell, read_table, write_rows
from benchlab.study.yaml_tree import Node, parse_yaml

WITHDRAWALS_FILE = "withdrawn.yaml"


class RosterFile(Record):
    subjects: tuple[Subject, ...] = ()


class Withdrawal(Record):
    """All that is kept of someone who withdrew."""

    id: FileName
    day: date
    position: Annotated[int, Field(ge=0)]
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

    @classmethod
    def open(cls, folder: Path) -> "Roster":
        paths = [path for path in (folder / "subjects.yaml", folder / "subjects.csv") if path.exists()]
        if len(paths) != 1:
            found = "both subjects.yaml and" if paths else "neither subjects.yaml nor"
            raise InputError(f"{folder} has {found} subjects.csv. A study needs exactly one of them.")
        path = paths[0]
        if path.suffix == ".csv":
            table = read_table(path, Subject)
            subjects, lines = tuple(table.records(Subject)), [line for line, _ in table.rows]
        else:
            subjects, nodes = _parse(read_bytes(path), path)
            lines = [node.line for node in nodes]
        first_lines: dict[str, int] = {}
        for subject, line in zip(subjects, lines, strict=True):
            if (key := folded(subject.id)) in first_lines:
                raise InputError(
                    f"{path}, line {line}: the id {subject.id!r} is repeated from line {first_lines[key]}. "
                    "Give each subject an id that differs by more than letter case."
                )
            first_lines[key] = line
        record = folder / WITHDRAWALS_FILE
        return cls(path, subjects, read_record(record, _WithdrawalsFile).withdrawn if record.exists() else ())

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
        for taken in sorted(entry.position for entry in self.withdrawn):
            position += taken <= position
        return position


def write_roster(path: Path, subjects: Iterable[Subject]) -> None:
    """Write a new YAML roster."""
    write_text(path, "subjects:\n" + "".join(_entry_text(subject, "  ") for subject in subjects))


def add_subject(folder: Path, subject: Subject) -> None:
    with _editing(folder):
        roster = Roster.open(folder)
        if folded(subject.id) in {folded(other.id) for other in (*roster.subjects, *roster.withdrawn)}:
            raise InputError(f"The id {subject.id!r} is taken, whatever its letter case. Choose another.")
        _put(roster, len(roster.subjects), subject)


def set_consent(folder: Path, subject_id: str, day: date | None) -> None:
    with _editing(folder):
        roster = Roster.open(folder)
        subject = roster.find(subject_id)
        _put(roster, roster.subjects.index(subject), subject.replace(consent=day))


def record_withdrawal(folder: Path, subject_id: str, day: date) -> None:
    """Swap a subject's entry for a bare record. Safe to repeat after an interruption."""
    with _editing(folder):
        roster = Roster.open(folder)
        if not roster.has_withdrawn(subject_id):
            entry = Withdrawal(id=subject_id, day=day, position=roster.position(subject_id))
            write_record(folder / WITHDRAWALS_FILE, _WithdrawalsFile(withdrawn=(*roster.withdrawn, entry)))
        for index, subject in enumerate(roster.subjects):
            if subject.id == subject_id:
                _put(roster, index, None)


def _editing(folder: Path) -> BaseFileLock:
    return FileLock(folder / ".roster.lock", timeout=10)


def _parse(text: str | bytes, path: Path) -> tuple[tuple[Subject, ...], list[Node]]:
    root = parse_yaml(text, path)
    if isinstance(root.value, list):  # the list alone, without its heading
        root = Node({"subjects": root}, root.line)
    subjects = build_record(root, RosterFile, path).subjects
    lists = [node.value for node in root.value.values()] if isinstance(root.value, dict) else []
    return subjects, lists[0] if lists and isinstance(lists[0], list) else []


def _given(subject: Subject) -> dict[str, object]:
    values = subject.model_dump(exclude_defaults=True)
    if subject.age is not None and subject.age.is_integer():
        values["age"] = int(subject.age)
    return values


def _entry_text(subject: Subject, indent: str) -> str:
    lines = dump_yaml(_given(subject)).removesuffix("\n").split("\n")
    return "".join(f"{indent}{'  ' if index else '- '}{line}\n" for index, line in enumerate(lines))


def _put(roster: Roster, index: int, subject: Subject | None) -> None:
    """Replace or remove the entry at `index`, or append one."""
    if roster.path.suffix == ".csv":
        _put_row(roster.path, index, subject)
        return
    wanted = (*roster.subjects[:index], *([subject] if subject else []), *roster.subjects[index + 1 :])
    with suppress(InputError, UnicodeDecodeError):
        text = _splice(roster, index, subject)
        if _parse(text, roster.path)[0] == wanted:
            write_text(roster.path, text)
            return
    write_roster(roster.path, wanted)  # its entries share lines or aliases, so they cannot be cut apart


def _splice(roster: Roster, index: int, subject: Subject | None) -> str:
    text = read_bytes(roster.path).decode("utf-8-sig")
    lines = io.StringIO(text.rstrip("\r\n") + "\n", newline=None).readlines()
    starts = [node.line - 1 for node in _parse(text, roster.path)[1]]
    indent = re.split(r"[^ ]", lines[starts[0]])[0] if starts else "  "
    if index == len(starts):
        start = end = len(lines)
    else:
        start, end = starts[index], [*starts, len(lines)][index + 1]
        while end > start + 1 and _is_heading_comment(lines[end - 1], indent):
            end -= 1
    if subject is None:
        while start and _is_heading_comment(lines[start - 1], indent):
            start -= 1  # a comment above an entry is about that person
        lines[start:end] = []
    else:
        comments = [match[1] for line in lines[start:end] if (match := re.search(r"(?:^|\s)(#.*)", line))]
        lines[start:end] = [_entry_text(subject, indent), *(f"{indent}  {text}\n" for text in comments)]
    return "".join(lines)


def _is_heading_comment(line: str, indent: str) -> bool:
    return not line.strip() or (line.lstrip().startswith("#") and line.index("#") <= len(indent))


def _put_row(path: Path, index: int, subject: Subject | None) -> None:
    table = read_table(path, Subject)
    rows = [[from_cell(cell) for cell in cells] for _, cells in table.rows]
    if subject is None:
        del rows[index]
    else:
        values = _given(subject)
        added = [name for name in values if name not in table.columns]
        table.top[-1].extend(added)
        rows[index : index + 1] = [[str(values.get(name, "")) for name in table.columns + added]]
    write_rows(path, table.top + rows, table.separator)
