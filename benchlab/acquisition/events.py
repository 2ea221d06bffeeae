"""What a run tells its listener. Listeners must return quickly, and may be called from any thread."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from benchlab.devices import Frame
from benchlab.study import Block

Activity = Literal["preparing", "moving", "recording", "reviewing", "paused", "parking", "sealing"]
Outcome = Literal["complete", "aborted", "stopped", "failed"]


class Event:
    """The base of all events."""


@dataclass(frozen=True)
class ActivityChanged(Event):
    activity: Activity


@dataclass(frozen=True)
class SessionStarted(Event):
    path: Path
    plan: tuple[Block, ...]
    resumed: bool


@dataclass(frozen=True)
class BlockStarted(Event):
    block: Block
    index: int
    """Its place in the plan."""


@dataclass(frozen=True)
class TargetShown(Event):
    target_deg: tuple[float, float]


@dataclass(frozen=True)
class Progressed(Event):
    frames_done: int
    frames_total: int
    time_left_s: float
    blocks_done: frozenset[str]


@dataclass(frozen=True)
class FrameTaken(Event):
    """A frame as it arrives. Those of the phase `settling` are previews, and are not stored."""

    frame: Frame
    time_s: float
    """Since the session's start."""
    phase: str
    state: str
    stage_mm: tuple[float, float]
    """X and Z as read back, relative to neutral."""
    target_deg: tuple[float, float]


@dataclass(frozen=True)
class Stored(Event):
    frames: int
    """How many frames of the session would now survive a crash."""


@dataclass(frozen=True)
class Notice(Event):
    text: str
    warning: bool = False


@dataclass(frozen=True)
class Finished(Event):
    """The last event of every run."""

    outcome: Outcome
    path: Path | None
    """None if no session was sealed."""


Listener = Callable[[Event], None]


def ignore(event: Event) -> None:
    """The `Listener` of callers who want none."""
