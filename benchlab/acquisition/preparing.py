"""Everything between the request for a session and its first frame."""

from dataclasses import replace

from benchlab.acquisition.checks import disk_obstacles, obstacles, require_clear
from benchlab.acquisition.events import Listener, Notice
from benchlab.acquisition.motion import Motion
from benchlab.acquisition.operator import Operator, Question
from benchlab.acquisition.resuming import Ledger, find_start, start_details
from benchlab.acquisition.seating import forget_seating, load_seating
from benchlab.errors import InputError
from benchlab.recording import SessionEntry, SessionHeader, recover
from benchlab.study import Study
from benchlab.study.roster import Roster
from benchlab.study.seating import Seating

_START_AFRESH = (
    "The unfinished session is kept. Set neutral and the gap again, and the next run will start with a new "
    "calibration."
)


def prepare(
    study: Study, subject_id: str, lens_name: str, motion: Motion, operator: Operator, listener: Listener
) -> tuple[Ledger, SessionHeader]:
    """Check all that can be checked, and ask what only the operator knows. Only homing moves anything."""
    study = replace(study, roster=Roster.open(study.folder))  # consent may have been withdrawn since
    for entry in recover_journals(study, listener):
        if entry.problem and (entry.subject, entry.lens) == (subject_id, lens_name):
            raise InputError(f"The last run must be sealed before this one starts. {entry.problem}")
    ledger = find_start(study, subject_id, lens_name)
    require_clear(obstacles(study, subject_id, lens_name, ledger))
    seating = motion.seating = load_seating(study, subject_id, lens_name)
    assert seating is not None  # its absence is an obstacle
    subject, lens = study.subject(subject_id), study.lens(lens_name)
    settings = motion.bench.camera.configure(study.rig.camera_settings(lens_name))
    height, width = (settings.roi.height, settings.roi.width) if settings.roi else lens.shape_px
    frame_bytes = height * width * (1 if settings.full_scale < 256 else 2)
    require_clear(disk_obstacles(study, ledger.rows + sum(map(ledger.missing, ledger.plan)), frame_bytes))
    if ledger.remark:
        listener(Notice(ledger.remark))
    motion.raise_if_stopped()
    if ledger.blocks_left and study.rig.moves_hardware:
        if ledger.rows:
            confirm_head_stayed(study, subject_id, lens_name, operator)
        if not motion.homed:
            if ledger.rows:
                # Homing needs an empty chair, so the head cannot stay.
                forget_seating(study, subject_id, lens_name)
                raise InputError(f"The stages have lost their home. {_START_AFRESH}")
            motion.home(operator)
        if not ledger.rows:
            confirm_seated(subject.id, seating, operator)
    return ledger, SessionHeader(
        subject=subject.id,
        eye=subject.eye,
        role=subject.role,
        lens_profile=lens,
        rig=study.rig,
        protocol=study.protocol,
        states=tuple(dict.fromkeys(block.state for block in ledger.plan)),
        camera_settings=settings,
        devices=motion.bench.describe(),
        details=start_details(study, subject.id, seating),
    )


def confirm_seated(subject_id: str, seating: Seating, operator: Operator) -> None:
    """Ask, before real stages approach a face, whether a kept seating still holds."""
    text = (
        f"The camera will approach. Is {subject_id} seated as on {seating.set_at}, "
        f"when the gap at neutral was {seating.gap_mm:g} mm?"
    )
    if not operator.ask(Question("seated", text)):
        raise InputError("The camera has not approached. Seat the subject, and set neutral and the gap.")


def confirm_head_stayed(study: Study, subject_id: str, lens_name: str, operator: Operator) -> None:
    """A session has one seating. If the head has moved, its neutral and gap are forgotten."""
    text = f"Has the head of {subject_id} stayed in the rest since this session's last frame?"
    if not operator.ask(Question("head-stayed", text)):
        forget_seating(study, subject_id, lens_name)
        raise InputError(f"The head has moved, so this session cannot go on. {_START_AFRESH}")


def recover_journals(study: Study, listener: Listener) -> list[SessionEntry]:
    entries = recover(study.sessions_dir)
    for entry in entries:
        text = entry.problem or f"Recovered {entry.frames} frames into {entry.path}."
        listener(Notice(text, warning=bool(entry.problem)))
    return entries
