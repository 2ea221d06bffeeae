"""What must hold before a session moves anything. None of it needs an instrument."""

import shutil
from collections.abc import Sequence
from datetime import date

from benchlab.acquisition.direction import direction_check_passed
from benchlab.acquisition.exposure import is_exposed, light_obstacles
from benchlab.acquisition.resuming import Ledger, find_start
from benchlab.acquisition.seating import load_seating
from benchlab.errors import InputError
from benchlab.study import Study, Subject
from benchlab.study.feasibility import move_obstacles, protocol_obstacles

_SPARE_DISK_BYTES = 50 << 20
_ROW_BYTES = 1024


def obstacles(study: Study, subject_id: str, lens_name: str, start: Ledger | None = None) -> list[str]:
    """Everything that stands in the way of this session, each with its mend. Empty if it may start."""
    subject = study.subject(subject_id)
    start = start or find_start(study, subject.id, lens_name)
    seating = load_seating(study, subject.id, lens_name)
    found = consent_obstacles(study, subject)
    if study.protocol.artificial_eye and subject.role != "phantom":
        found.append(
            f"{study.protocol_path} is for an artificial eye. "
            "Choose another protocol, or a subject whose role is phantom."
        )
    found += protocol_obstacles(study, subject.eye, start.plan)
    if seating is None:
        found.append(
            f"Neutral and the gap to the face are not set for {subject.id} with the {lens_name} lens. Align "
            "the camera, measure the gap, and set neutral: "
            f"`benchlab stage STUDY set-neutral --subject {subject.id} --lens {lens_name} --gap MM`."
        )
    else:
        found += move_obstacles(study, seating, start.plan)
    if is_exposed(study.rig, subject) and study.rig.moves_hardware and not direction_check_passed(study):
        found.append(
            f"The direction check has not passed since {study.rig_path} last changed. "
            "With the chair empty, run `benchlab doctor STUDY --move`."
        )
    needed_s = study.protocol.duration_s(study.rig, start.blocks_left)
    if seating:  # the subject also sits in the light while the camera comes and goes
        needed_s += 2 * seating.approach_s(study.rig)
    return found + light_obstacles(study, subject, needed_s)


def require_clear(found: Sequence[str]) -> None:
    if found:
        raise InputError("\n".join(found))


def consent_obstacles(study: Study, subject: Subject) -> list[str]:
    if subject.role == "phantom" or (subject.consent and subject.consent <= date.today()):
        return []
    problem = f"is dated {subject.consent}, in the future" if subject.consent else "is not recorded"
    return [
        f"{study.roster.path}: the consent of {subject.id} {problem}. Enter the day on which they gave it."
    ]


def disk_obstacles(study: Study, frames: int, frame_bytes: int) -> list[str]:
    """A session needs room for its journal and its sealed file at once."""
    needed = 2 * frames * (frame_bytes + _ROW_BYTES) + _SPARE_DISK_BYTES
    free = shutil.disk_usage(study.sessions_dir if study.sessions_dir.is_dir() else study.folder).free
    if free >= needed:
        return []
    return [
        f"This session needs {needed >> 20:,} MB of disk space, and {study.sessions_dir} has "
        f"{free >> 20:,} MB. Free some space, or move the study."
    ]
