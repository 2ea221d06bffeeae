"""CSV files as spreadsheets save them: any usual separator, a title above the header, empty rows."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from benchlab.errors import InputError
from benchlab.files import write_text
from benchlab.study.reading import MAX_FILE_BYTES, R, build_record, field_types, key_of, nearest, read_bytes
from benchlab.study.yaml_tree import Node

MAX_ROWS = 50_000
MAX_COLUMNS = 2_000
_HEADER_WITHIN_LINES = 50
_FORMULA = re.compile(r"['\s]*([=@]|[-+](?![\d.,]*$))")
_NO_VALUE = {"na", "n/a", "#n/a", "nan", "null", "-"}


@dataclass(frozen=True)
class Table:
    """A CSV file's cells, as text."""

    path: Path
    separator: str
    columns: list[str]
    """The field that each column holds, or '' for none."""
    top: list[list[str]]
    """Every row down to the header."""
    rows: list[tuple[int, list[str]]]
    """The line number and cells of each row below it that is not empty."""

    def records(self, record_type: type[R]) -> list[R]:
        types = field_types(record_type)
        records = []
        for line, cells in self.rows:
            entries = {
                name: Node(self._value(from_cell(cell.strip()), types[name]), line)
                for name, cell in zip(self.columns, cells, strict=False)
                if name
            }
            records.append(build_record(Node(entries, line), record_type, self.path))
        return records

    def _value(self, cell: str, types: tuple[Any, ...]) -> str | None:
        if not cell or (str not in types and cell.lower() in _NO_VALUE):
            return None
        # Outside a semicolon file, 1,234 may be a thousand; it is left to be refused.
        ambiguous = self.separator != ";" and re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell)
        decimal_comma = float in types and re.fullmatch(r"[^.,]*,[^.,]*", cell) and not ambiguous
        return cell.replace(",", ".") if decimal_comma else cell

    @property
    def other_columns(self) -> list[str]:
        """The headings of the user's own columns, which benchlab keeps but does not read."""
        return list(self.other_cells([]))

    def other_cells(self, cells: list[str]) -> dict[str, str]:
        """A row's cells in the user's own columns, by heading."""
        columns = zip_longest(self.columns, self.top[-1], cells, fillvalue="")
        return {title: from_cell(cell) for name, title, cell in columns if title.strip() and not name}


def read_table(path: Path, record_type: type[BaseModel], limit: int = MAX_FILE_BYTES) -> Table:
    """Find the header and the rows, without validating any cell.

    A column that is no field is the user's own, unless its name is close to that of a field which is absent.
    """
    try:
        text = read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: this is not UTF-8 text. Save it again as 'CSV UTF-8'.") from None
    names = {key_of(name): name for name in record_type.model_fields}
    lines = io.StringIO(text, newline="").readlines()
    if len(lines) > MAX_ROWS:
        raise InputError(f"{path} has more than {MAX_ROWS:,} lines, which is the limit.")
    try:
        separator, start = _find_header(lines[:_HEADER_WITHIN_LINES], names, path)
        top = [_split(line, separator) for line in lines[: start + 1]]
    except csv.Error as error:
        raise InputError(f"{path}: not valid CSV: {error}.") from None
    columns = [names.get(key_of(cell), "") for cell in top[-1]]
    absent = [name for name in names.values() if name not in columns]
    seen = set()
    for name, cell in zip(columns, top[-1], strict=True):
        if not name and (meant := nearest(cell, absent)):
            raise InputError(
                f"{path}, line {start + 1}: unknown column {cell[:60]!r}. Did you mean {meant!r}?"
            )
        if key_of(cell) and key_of(cell) in seen:
            raise InputError(
                f"{path}, line {start + 1}: the column {name or cell[:60]!r} is repeated. Keep one of them."
            )
        seen.add(key_of(cell))
    rows = _read_body(lines, start + 1, separator, path)
    for line, cells in rows:
        for index, cell in enumerate(cells):
            if cell.strip() and (index >= len(columns) or not top[-1][index].strip()):
                raise InputError(
                    f"{path}, line {line}: {cell[:60]!r} is under no heading. Name its column, or put "
                    f'"double quotes" round a cell that holds {separator!r}.'
                )
    return Table(path, separator, columns, top, rows)


def write_rows(path: Path, rows: Sequence[Sequence[object]], separator: str = ",") -> None:
    """Replace a CSV file, atomically, by one that `read_table` and spreadsheets both read as it is meant."""
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(
        [as_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    content = "\ufeff" + text.getvalue()  # Excel needs the mark to read UTF-8
    if content.count("\n") > MAX_ROWS:
        raise InputError(f"{path} would have more than {MAX_ROWS:,} lines, which is the limit.")
    write_text(path, content)


def as_cell(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def from_cell(cell: str) -> str:
    """The text that `as_cell` was given."""
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def _split(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    if len(cells) > MAX_COLUMNS:
        raise csv.Error(f"it has more than {MAX_COLUMNS:,} columns, which is the limit")
    return cells


def _find_header(lines: list[str], names: dict[str, str], path: Path) -> tuple[str, int]:
    """The separator and line that together name the most fields."""
    matches = {
        (separator, index): len(names.keys() & {key_of(cell) for cell in _split(line, separator)})
        for index, line in enumerate(lines)
        for separator in ",;\t|"
    }
    if not any(matches.values()):
        raise InputError(f"{path} has no header row. Add one that names columns from: {', '.join(names)}.")
    return max(matches, key=matches.__getitem__)


def _read_body(lines: list[str], start: int, separator: str, path: Path) -> list[tuple[int, list[str]]]:
    # Strict, so that a quote left open cannot swallow the rows below it.
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    rows, line = [], start + 1
    try:
        for cells in reader:
            filled = [cell for cell in cells if cell.strip()]
            if filled and not (len(filled) == 1 and filled[0].startswith("#")):
                rows.append((line, cells))
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: not valid CSV: {error}. Check its quotes.") from None
    return rows
