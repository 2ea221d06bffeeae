"""What must hold before a session moves anything. None of it needs an instrument."""

import shutil
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import pairwise

from benchlab.acquisition.direction import direction_check_passed
from benchlab.acquisition.exposure import is_exposed, light_obstacles
from benchlab.acquisition.resuming import Ledger, find_start
from benchlab.acquisition.seating import Seating, beyond_travel, load_seating
from benchlab.errors import InputError
from benchlab.study import Block, Study, Subject
from benchlab.study.rig import VIRTUAL

_SPARE_DISK_BYTES = 50 << 20
_ROW_BYTES = 1024


def obstacles(study: Study, subject_id: str, lens_name: str, start: Ledger | None = None) -> list[str]:
    """Everything that stands in the way of this session, each with its mend. Empty if it may start."""
    subject = study.subject(subject_id)
    start = start or find_start(study, subject.id, lens_name)
    seating = load_seating(study, subject.id, lens_name)
    found = consent_obstacles(study, subject)
    found += _protocol_obstacles(study, subject, start.plan)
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
    return found + light_obstacles(study, subject, study.protocol.duration_s(study.rig, start.blocks_left))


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


def move_obstacles(study: Study, seating: Seating, plan: Sequence[Block]) -> list[str]:
    """The states of a plan that lie beyond the travel or too near the face."""
    rig, found = study.rig, []
    for state in dict.fromkeys(block.state for block in plan):
        x_mm, z_mm = position_mm = seating.position_mm(rig, state)
        if problem := (
            beyond_travel(rig, "x", x_mm)
            or beyond_travel(rig, "z", z_mm)
            or seating.too_near(rig, position_mm)
        ):
            found.append(
                f"{study.protocol_path}: the state '{state.name}' is refused: {problem}. "
                "Make the state smaller, or set another neutral."
            )
    if rig.stages.z.direction * (rig.stages.z.park_mm - seating.neutral_z_mm) <= 0:
        found.append(
            f"{study.rig_path}: stages.z.park_mm is {rig.stages.z.park_mm:g}, no further from the face than "
            f"neutral at {seating.neutral_z_mm:g}. Park further out, or correct stages.z.direction."
        )
    return found if len(found) <= 5 else [*found[:4], f"{len(found) - 4} more are refused in the same way."]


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


def _protocol_obstacles(study: Study, subject: Subject, plan: Sequence[Block]) -> Iterator[str]:
    rig, protocol, path = study.rig, study.protocol, study.protocol_path
    if protocol.artificial_eye and subject.role != "phantom":
        yield f"{path} is for an artificial eye. Choose another protocol, or a subject whose role is phantom."
    if rig.camera.driver != VIRTUAL and any(block.state.y_mm or any(block.state.tilt_deg) for block in plan):
        yield f"{path} slips along Y or tilts, which only the virtual bench can do. Choose another protocol."
    targets_deg = {target for block in plan for target in block.targets_deg}
    if hidden := sorted(target for target in targets_deg if not rig.display.shows(target, subject.eye)):
        yield (
            f"{path}: the target at ({hidden[0][0]:g}°, {hidden[0][1]:g}°) is off the screen of "
            f"{study.rig_path}. Use a narrower spread of targets, or a nearer or larger screen."
        )
    for axis in ("x", "z"):
        tolerance_mm = getattr(rig.stages, axis).tolerance_mm
        places_mm = sorted({round(getattr(state, f"{axis}_mm"), 9) for state in protocol.states})
        step_mm = min((b - a for a, b in pairwise(places_mm)), default=None)
        if step_mm is not None and step_mm <= 2 * tolerance_mm:
            yield (
                f"{path}: two states are {step_mm:g} mm apart along {axis.upper()}, too near to tell apart "
                f"when stages.{axis}.tolerance_mm is {tolerance_mm:g}. Keep that under half the step."
            )
