"""What the doctor reports."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    """One check's result. A warning does not stop a session; a failure would, or would spoil it."""

    verdict: Literal["ok", "warning", "failed"]
    topic: str
    text: str
    """What was seen and, unless all is well, how to mend it."""
