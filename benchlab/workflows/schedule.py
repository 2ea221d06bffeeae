"""Which of a study's sessions are done, and which comes next."""

from dataclasses import dataclass
from typing import Literal

from benchlab.recording import SessionEntry, list_sessions, recover
from benchlab.study import Study

Standing = Literal["done", "unfinished", "unreadable", "due"]


@dataclass(frozen=True)
class Schedule:
    """`standing` has each (subject, lens), subject by subject, in their counterbalanced order of lenses."""

    standing: dict[tuple[str, str], Standing]
    sessions: list[SessionEntry]
    recovered: list[SessionEntry]

    @classmethod
    def read(cls, study: Study) -> "Schedule":
        """Seal what a crash left, and then look at every session."""
        recovered = recover(study.sessions_dir)
        sessions = list_sessions(study.sessions_dir)
        standing: dict[tuple[str, str], Standing] = {
            (subject.id, lens): "due" for subject in study.subjects for lens in study.lens_order(subject.id)
        }
        for entry in sessions:
            if standing.get((entry.subject, entry.lens), "done") != "done":
                state: Standing = (
                    "unreadable" if entry.problem else "done" if entry.complete else "unfinished"
                )
                standing[entry.subject, entry.lens] = state
        return cls(standing, sessions, recovered)

    def next_session(self, seated: str | None = None) -> tuple[str, str] | None:
        """The subject and lens that are due. Whoever is `seated` finishes their lenses first."""
        due = [pair for pair, standing in self.standing.items() if standing != "done"]
        return min(due, key=lambda pair: pair[0] != seated, default=None)
