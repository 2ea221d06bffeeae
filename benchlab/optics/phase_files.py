"""A lab's phase map, from the files that optics programs write."""

import re
from pathlib import Path

import numpy as np
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from benchlab.errors import InputError
from benchlab.study.reading import read_bytes

MOST_SAMPLES = 8192
"""Along each side. A 2 mm lens has 5,715 pillars across."""

_FEWEST_SAMPLES = 16
_MOST_TEXT_BYTES = 128 << 20
_MOST_ARRAY_BYTES = 8 * MOST_SAMPLES**2 + (1 << 20)


def read_phase_file(path: Path) -> np.ndarray:
    """The square table of numbers in a .npy, .mat, .csv, .tsv or .txt file. Only its corners may be NaN."""
    readers = {".npy": _npy, ".mat": _mat, ".csv": _text, ".tsv": _text, ".txt": _text}
    if path.suffix.lower() not in readers:
        raise InputError(f"{path}: save the phase map as one of {', '.join(readers)}.")
    if not path.is_file():
        raise InputError(f"{path}: there is no such file.")
    if path.stat().st_size > _MOST_ARRAY_BYTES:
        raise InputError(f"{path} is too large: a phase map has at most {MOST_SAMPLES} samples a side.")
    try:
        values = readers[path.suffix.lower()](path)
    except (ValueError, EOFError, OSError, MatReadError, NotImplementedError) as error:
        advice = "Save it again as plain numbers; from MATLAB, with save(..., '-v7')."
        raise InputError(f"{path} cannot be read ({error}). {advice}") from error
    if values.dtype.kind not in "fiu":
        raise InputError(f"{path} holds {values.dtype} values. Save the phase itself, as real numbers.")
    side = len(values) if values.ndim else 0
    if values.shape != (side, side) or not _FEWEST_SAMPLES <= side <= MOST_SAMPLES:
        raise InputError(
            f"{path} holds a table of shape {list(values.shape)}. A phase map is square, of "
            f"{_FEWEST_SAMPLES} to {MOST_SAMPLES} rows, with no headings or row numbers."
        )
    for row, numbers in enumerate(values):
        missing = np.flatnonzero(~np.isfinite(numbers))
        inside = missing[np.hypot(missing - (side - 1) / 2, row - (side - 1) / 2) < side / 2 - 1]
        if len(inside):
            raise InputError(
                f"{path}: row {row + 1}, column {inside[0] + 1} is in the lens but has no phase."
            )
    return values


def _npy(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        return np.lib.format.read_array(file, allow_pickle=False)


def _mat(path: Path) -> np.ndarray:
    tables = {name: value for name, value in loadmat(path).items() if min(np.shape(value), default=0) > 1}
    if len(tables) != 1:
        raise InputError(f"{path} holds the tables [{', '.join(tables)}]. Save the phase map alone.")
    return np.asarray(*tables.values())


def _text(path: Path) -> np.ndarray:
    rows: list[np.ndarray] = []
    for number, line in enumerate(read_bytes(path, _MOST_TEXT_BYTES).decode("utf-8-sig").splitlines(), 1):
        line = line.partition("# ")[0].replace('"', "").replace("−", "-")  # #DIV/0! is no comment
        # Where semicolons or tabs part the cells, a comma is a decimal point.
        line = line.replace(",", ".") if re.search("[;\t]", line) else line
        if not (line := line.strip().rstrip(",; \t")):
            continue
        try:
            rows.append(np.array(re.split(r" *[,;\t] *| +", line), dtype=float))
        except ValueError as error:
            raise InputError(f"{path}, line {number}: {str(error)[:90]}. Give numbers only.") from None
        if len(rows[-1]) != len(rows[0]):
            raise InputError(
                f"{path}, line {number} has {len(rows[-1])} cells, and the first {len(rows[0])}."
            )
    return np.array(rows)
