"""The people of a study, and the ids that name them and their folders."""

import re
from contextlib import suppress
from datetime import date, datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, field_validator

from benchlab.study.record import Record

_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com[0-9¹²³]|lpt[0-9¹²³]) *(\..*)?", re.IGNORECASE)
_LONGEST_DATE = 60
_EYES = {"l": "left", "os": "left", "r": "right", "od": "right"}


def check_file_name(name: str) -> str:
    """Pass a name that is one file name on Windows, macOS and Linux alike, or raise `ValueError`."""
    if not 1 <= len(name) <= 64:
        raise ValueError("must have 1 to 64 characters")
    if set(name) & set('<>:"/\\|?*') or not name.isprintable():
        raise ValueError(
            f'{name!r} names a file or folder, so it cannot be a path or hold < > : " / \\ | ? *'
        )
    if name != name.strip(". "):
        raise ValueError(f"{name!r} names a file or folder, so it cannot start or end with a dot or space")
    if _WINDOWS_DEVICE.fullmatch(name):
        raise ValueError(f"{name!r} is a device's name on Windows; choose another")
    return name


FileName = Annotated[str, AfterValidator(check_file_name)]


def parse_date(text: str) -> date:
    """Read a whole date in any usual spelling. Raises `ValueError` if day and month could be swapped."""
    if len(text) > _LONGEST_DATE:
        raise ValueError("is too long for a date; write it as YYYY-MM-DD")
    with suppress(ValueError):
        return datetime.fromisoformat(text).date()
    from dateutil.parser import parse

    if re.match(r"\d{4}\D", text):
        day_first = [False]
    else:  # nobody puts the month first with dots
        day_first = [True] if re.match(r"\d+\. ?\d+\.", text) else [False, True]
    try:
        # A part that the text lacks comes from the default, so two defaults expose a partial date.
        early, late = (
            {parse(text, default=default, dayfirst=first, ignoretz=True).date() for first in day_first}
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        )
    except (ValueError, ArithmeticError):
        early, late = set(), set()
    if not early or early != late:
        raise ValueError(f"{text!r} is not a whole date; write it as YYYY-MM-DD")
    if len(early) > 1:
        raise ValueError(
            f"{text!r} is ambiguous: it could be {min(early)} or {max(early)}; write one of these"
        )
    return early.pop()


class Subject(Record):
    """One entry of the roster."""

    id: FileName
    consent: date | None = None
    """The day on which they consented. Nobody is recorded without it."""
    eye: Literal["left", "right"]
    role: Literal["participant", "pilot", "phantom"] = "participant"
    share_images: bool = False
    """Whether reports, figures and exports may hold images of this person's eye."""
    correction: str | None = None
    age: Annotated[float, Field(ge=0, le=130)] | None = None
    sex: str | None = None
    notes: str = ""

    @field_validator("consent", mode="before")
    @classmethod
    def _read_date(cls, value: Any) -> Any:
        # Left to itself, pydantic would take a number for a Unix time.
        return None if value is None else parse_date(str(value))

    @field_validator("eye", mode="before")
    @classmethod
    def _read_eye(cls, value: Any) -> Any:
        return _EYES.get(str(value).lower(), value)
