"""Pupil labels, kept as CSV beside the session that they describe."""

import hashlib
import os
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Annotated, Literal, Self

import numpy as np
from filelock import FileLock
from pydantic import Field, ValidationError, field_validator, model_validator

from benchlab.errors import InputError
from benchlab.measures import Ellipse
from benchlab.recording.layout import labels_path
from benchlab.recording.session import Session, open_session
from benchlab.study.reading import read_bytes
from benchlab.study.record import Record
from benchlab.study.table import read_table, write_rows

MAX_LABEL_BYTES = 16 * 2**20
Method = Literal["drawn", "corrected", "imported"]
_Position = Annotated[float, Field(ge=-1e5, le=1e5)] | None
_Axis = Annotated[float, Field(gt=0, le=1e5)] | None


def _one_spelling(labeller: str) -> str:
    """macOS may store an accent apart from its letter, which must not make two people of one."""
    return unicodedata.normalize("NFC", labeller.strip())


class Label(Record):
    """One labeller's pupil in one frame, in the raw frame's pixels, or their mark that the eye is closed."""

    frame: Annotated[int, Field(ge=0)]
    labeller: Annotated[str, Field(max_length=100)]
    method: Method = "drawn"
    """`corrected` means that it began as the model's prediction, and so may flatter the model."""
    closed: bool = False
    cx: _Position = None
    cy: _Position = None
    major: _Axis = None
    minor: _Axis = None
    angle_deg: Annotated[float, Field(ge=-360, le=360)] | None = None

    @field_validator("labeller")
    @classmethod
    def _is_a_name(cls, typed: str) -> str:
        name = _one_spelling(typed)
        if not name or min(name) < " ":
            raise ValueError("should be a name, on one line")
        return name

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        given = sum(getattr(self, name) is not None for name in Ellipse._fields)
        if given != (0 if self.closed else len(Ellipse._fields)):
            raise ValueError("give all of cx, cy, major, minor and angle_deg, or none of them if closed")
        if self.major and self.minor and self.minor > self.major:
            raise ValueError("minor is larger than major; swap them, and turn angle_deg by 90")
        return self

    @classmethod
    def of(cls, frame: int, labeller: str, ellipse: Iterable[float] | None, method: Method = "drawn") -> Self:
        """A label from an ellipse whose axes may come in either order, or None for a closed eye."""
        values = {}
        if ellipse is not None:
            cx, cy, major, minor, angle_deg = map(float, ellipse)
            if minor > major:
                major, minor, angle_deg = minor, major, angle_deg + 90
            values = Ellipse(cx, cy, major, minor, angle_deg % 180 % 180)._asdict()  # -1e-20 % 180 is 180
        try:
            return cls(frame=frame, labeller=labeller, method=method, closed=ellipse is None, **values)
        except ValidationError as error:
            problem = error.errors()[0]
            reason = problem["msg"].removeprefix("Value error, ")
            raise InputError(f"This label's {problem['loc'][0]} is not valid: {reason}.") from None

    @property
    def ellipse(self) -> Ellipse | None:
        return None if self.closed else Ellipse(*(getattr(self, name) for name in Ellipse._fields))


class Labels:
    """A session's labels. Each change is saved at once, and merged with other labellers' changes."""

    def __init__(self, session: Session) -> None:
        self.path = labels_path(session.path)
        self._frame_count = len(session.images)
        self._labels: dict[tuple[int, str], Label] = {}
        self._other_columns: list[str] = []
        self._other_cells: dict[tuple[int, str], list[str]] = {}
        self._content = b""
        self._load()

    @classmethod
    def open(cls, session: str | os.PathLike[str] | Session) -> Self:
        """The labels of a session, given it or its path. They are empty if none were saved."""
        return cls(session if isinstance(session, Session) else open_session(session))

    def __iter__(self) -> Iterator[Label]:
        """By frame, then by labeller."""
        return (self._labels[key] for key in sorted(self._labels))

    def __len__(self) -> int:
        return len(self._labels)

    @property
    def labellers(self) -> list[str]:
        return sorted({labeller for _, labeller in self._labels})

    @property
    def fingerprint(self) -> str:
        """Changes whenever a label does."""
        return hashlib.sha256(self._content).hexdigest()[:16]

    def get(self, frame: int, labeller: str) -> Label | None:
        return self._labels.get((frame, _one_spelling(labeller)))

    def set(
        self, frame: int, labeller: str, ellipse: Iterable[float] | None, method: Method = "drawn"
    ) -> None:
        """Save a pupil, or None for a closed eye, in place of this labeller's last label of the frame."""
        self.update([Label.of(frame, labeller, ellipse, method)])

    def remove(self, frame: int, labeller: str) -> None:
        self.update([], remove=[(frame, _one_spelling(labeller))])

    def update(self, labels: Iterable[Label], remove: Iterable[tuple[int, str]] = ()) -> None:
        """Save many changes at once: all of them, or none."""
        changes = {(label.frame, label.labeller): label for label in labels}
        for frame, _ in changes:
            self._check_frame(frame, str(self.path))
        with FileLock(self.path.with_name(f".{self.path.name}.lock"), timeout=10):
            self._load()
            merged = self._labels | changes
            for key in remove:
                merged.pop(key, None)
                self._other_cells.pop(key, None)
            rows = [[*vars(merged[key]).values(), *self._other_cells.get(key, [])] for key in sorted(merged)]
            write_rows(self.path, [[*Label.model_fields, *self._other_columns], *rows])
            self._labels, self._content = merged, self.path.read_bytes()

    def _load(self) -> None:
        content = read_bytes(self.path, MAX_LABEL_BYTES) if self.path.exists() else b""
        if content == self._content:
            return
        labels: dict[tuple[int, str], Label] = {}
        self._other_columns, self._other_cells = [], {}
        if content:
            table = read_table(self.path, Label, MAX_LABEL_BYTES)
            self._other_columns = table.other_columns
            for (line, cells), label in zip(table.rows, table.records(Label), strict=True):
                self._other_cells[label.frame, label.labeller] = list(table.other_cells(cells).values())
                self._check_frame(label.frame, f"{self.path}, line {line}")
                if labels.setdefault((label.frame, label.labeller), label) != label:
                    raise InputError(
                        f"{self.path}, line {line}: {label.labeller} labels this frame twice. Keep one."
                    )
        self._labels, self._content = labels, content

    def _check_frame(self, frame: int, where: str) -> None:
        if frame >= self._frame_count:
            raise InputError(f"{where}: there is no frame {frame}. The last is {self._frame_count - 1}.")


def frames_to_label(session: Session, n: int, seed: int = 0) -> list[int]:
    """A seeded sample of up to `n` test frames, taken from each state in turn.

    A larger `n` extends a smaller one, and a fixation gives a second frame only once all have given one.
    """
    rng = np.random.default_rng(seed)
    frames = rng.permutation(np.flatnonzero(session.columns["phase"] == "test"))
    for column in ("fixation", "state"):
        frames = frames[np.argsort(_occurrence(session.columns[column][frames]), kind="stable")]
    return frames[: max(n, 0)].tolist()


def _occurrence(values: Iterable[object]) -> list[int]:
    """For each value, how many times it came before."""
    seen: dict[object, int] = {}
    counts = []
    for value in values:
        counts.append(seen.get(value, 0))
        seen[value] = counts[-1] + 1
    return counts
