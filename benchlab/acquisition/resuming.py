"""Where a run starts: at the beginning of a new session, or where an unfinished one stopped."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchlab.acquisition.seating import load_seating
from benchlab.recording import Session, list_sessions, open_session
from benchlab.study import Block, Protocol, Study
from benchlab.study.protocol import CALIBRATION
from benchlab.study.seating import Seating


@dataclass
class Ledger:
    """Which frames of a plan have been taken. The next frame is always the first that is missing."""

    protocol: Protocol
    plan: tuple[Block, ...]
    path: Path | None = None
    """The unfinished session that holds them, if any."""
    frames: Counter[str] = field(default_factory=Counter)
    """How many frames count, by block."""
    fixations: dict[str, set[int]] = field(default_factory=dict)
    next_fixation: int = 0
    rows: int = 0
    """All frames in the session, discarded ones too."""
    time_s: float = 0.0
    remark: str | None = None
    """Why an earlier session is not resumed."""
    awaits_review: bool = False
    """The session stopped between its calibration's last frame and the verdict on it."""

    def missing(self, block: Block) -> int:
        return len(block.targets_deg) * self.protocol.frames_per_target - self.frames[block.name]

    @property
    def blocks_left(self) -> tuple[Block, ...]:
        """The unfinished blocks, each without its finished targets."""
        per_target = self.protocol.frames_per_target
        return tuple(
            block._replace(targets_deg=block.targets_deg[self.frames[block.name] // per_target :])
            for block in self.plan
            if self.missing(block) > 0
        )

    def open_fixation(self, block: Block) -> int:
        self.fixations.setdefault(block.name, set()).add(self.next_fixation)
        self.next_fixation += 1
        return self.next_fixation - 1

    def reopen(self, name: str) -> list[int]:
        """Mark a block as not taken, and return the fixations that no longer count."""
        self.frames[name] = 0
        return sorted(self.fixations.pop(name, ()))


def find_start(study: Study, subject_id: str, lens_name: str) -> Ledger:
    """Continue the latest run if it is unfinished and was recorded as this one would be."""
    subject, lens = study.subject(subject_id), study.lens(lens_name)
    ledger = Ledger(study.protocol, study.protocol.plan(study.subject_index(subject.id), study.seed))
    runs = [e for e in list_sessions(study.sessions_dir, subject.id) if e.lens == lens.name]
    latest = max(runs, key=lambda entry: entry.run, default=None)
    if latest is None:
        return ledger
    if latest.problem:
        ledger.remark = f"{latest.path.name} cannot be read, so this is a new run."
    elif latest.complete:
        ledger.remark = (
            f"{latest.path.name} is complete, so this is a new run. The first complete run counts."
        )
    elif changed := _what_changed(study, session := open_session(latest.path)):
        ledger.remark = f"{changed} changed since {latest.path.name} stopped, so this is a new run."
    else:
        _count(session, ledger)
    return ledger


def start_details(study: Study, subject_id: str, seating: Seating) -> dict[str, object]:
    """What a session's header must hold for a later run to know that it may continue it."""
    return {"seed": study.seed, "subject_index": study.subject_index(subject_id), "seating": dict(seating)}


def _what_changed(study: Study, session: Session) -> str | None:
    seating = load_seating(study, session.subject, session.lens)
    subject = study.subject(session.subject)
    # Limits, ports and approvals may change in between; what shapes a frame may not.
    camera = {"driver", "serial", "pixel_pitch_um", "tilt_deg", "eye_distance_mm", "mirrored_x", "mirrored_y"}
    viewing: dict[str, Any] = {"camera": camera, "display": True, "virtual": True}
    rig, then = study.rig, session.rig
    same = {
        "The protocol": session.protocol == study.protocol,
        "The lens profile": session.lens_profile.fingerprint == study.lens(session.lens).fingerprint,
        "The subject's eye or role": (session.eye, session.role) == (subject.eye, subject.role),
        "The rig": then.model_dump(include=viewing) == rig.model_dump(include=viewing),
        "A camera setting": then.camera_settings(session.lens) == rig.camera_settings(session.lens),
        "The seating or the order of states": seating is not None
        and session.header.details == start_details(study, subject.id, seating),
    }
    return next((what for what, unchanged in same.items() if not unchanged), None)


def _count(session: Session, ledger: Ledger) -> None:
    columns = session.columns
    ledger.path, ledger.rows = session.path, len(session.images)
    ledger.next_fixation = int(columns["fixation"].max(initial=-1)) + 1
    ledger.time_s = float(columns["time_s"].max(initial=0.0))
    for phase, state, fixation in zip(columns["phase"], columns["state"], columns["fixation"], strict=True):
        if phase in (CALIBRATION, "test"):
            name = CALIBRATION if phase == CALIBRATION else state
            ledger.frames[name] += 1
            ledger.fixations.setdefault(name, set()).add(int(fixation))
    accepted = any(event["kind"] == "calibration" and event["accepted"] for event in session.events)
    ledger.awaits_review = not (accepted or ledger.missing(ledger.plan[0]) or "test" in columns["phase"])
