"""One person labelling one session: what they are offered, what they have seen, and their way back."""

from pathlib import Path

from benchlab.errors import InputError
from benchlab.measures import Ellipse
from benchlab.recording import Label, Labels, frames_to_label, open_session
from benchlab.tracking import Tracker


class Labelling:
    """Each change is saved at once, beside the session."""

    def __init__(self, path: Path) -> None:
        self.session = open_session(path)
        self.labels = Labels.open(self.session)
        self.labeller = ""
        self._tracker: Tracker | None = None
        self._predicted: set[int] = set()
        self._earlier: list[tuple[int, str, Label | None]] = []

    @property
    def has_model(self) -> bool:
        return self._tracker is not None

    def load_model(self) -> Tracker:
        """The session's tracker. Labelling itself needs none."""
        self._tracker = self._tracker or Tracker.for_session(self.session)
        return self._tracker

    def offered(self, count: int, seed: int) -> list[int]:
        """The frames to label. Everyone gets the same ones, so that agreement can be measured."""
        return frames_to_label(self.session, count, seed)

    def label(self, frame: int) -> Label | None:
        return self.labels.get(frame, self.labeller)

    def prediction(self, frame: int) -> Ellipse | None:
        """The model's pupil. A label made after seeing it is recorded as `corrected`, not `drawn`."""
        self._predicted.add(frame)
        return self.load_model().find_pupil(self.session.images[frame])

    def mark(self, frame: int, ellipse: Ellipse | None) -> None:
        """Save a pupil, or None for a closed eye."""
        if not self.labeller.strip():
            raise InputError("Enter the labeller's name first: each label records who made it.")
        before = self.label(frame)
        influenced = frame in self._predicted or (before is not None and before.method == "corrected")
        self.labels.set(frame, self.labeller, ellipse, "corrected" if influenced else "drawn")
        self._earlier.append((frame, self.labeller, before))

    def clear(self, frame: int) -> None:
        if before := self.label(frame):
            self.labels.remove(frame, self.labeller)
            self._earlier.append((frame, self.labeller, before))

    @property
    def can_undo(self) -> bool:
        return bool(self._earlier)

    def undo(self) -> int:
        """Take back the last change, and return its frame."""
        frame, labeller, before = self._earlier[-1]
        if before is None:
            self.labels.remove(frame, labeller)
        else:
            self.labels.update([before])
        self._earlier.pop()
        return frame
