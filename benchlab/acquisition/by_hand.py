"""Moving the stages one step at a time, outside any session."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from benchlab.acquisition.direction import direction_check_passed
from benchlab.acquisition.motion import Motion
from benchlab.acquisition.operator import Operator, Question, Unattended
from benchlab.acquisition.seating import load_seating, save_seating
from benchlab.acquisition.session import connect
from benchlab.errors import InputError
from benchlab.study import Study, read_record, write_record
from benchlab.study.feasibility import move_obstacles
from benchlab.study.record import Record
from benchlab.study.seating import default_seating


class _Place(Record):
    x_mm: float
    z_mm: float


@contextmanager
def stages_by_hand(
    study: Study,
    operator: Operator,
    subject_id: str | None = None,
    lens_name: str | None = None,
    gap_mm: float | None = None,
) -> Iterator[Motion]:
    """Open the stages alone.

    Moves are held to `gap_mm`, the gap to the face from where the stages now are, or else to the seating
    kept for this subject and lens.
    """
    if (subject_id is None) != (lens_name is None):
        raise InputError("Neutral is kept for each subject and lens, so name both.")
    with connect(study, subject_id, lens_name, operator, parts=("stages",)) as bench:
        motion = Motion(study.rig, bench, default_seating(study.rig))
        with _staying_put(study, motion):
            if gap_mm is not None:
                motion.seating = motion.seating_here(gap_mm)
            elif subject_id is not None and lens_name is not None:
                motion.seating = load_seating(study, subject_id, lens_name)
            yield motion


def jog_near_face(study: Study, motion: Motion, operator: Operator, x_mm: float, z_mm: float) -> None:
    """Jog with someone in the chair.

    A gap goes stale when a command is repeated or a head moves, so real stages ask before they use one.
    """
    may_approach = bool(x_mm) or z_mm < 0
    if may_approach and motion.seating is None:
        raise InputError(
            "This could near the face, and the gap to it is not known. Give --gap MM as measured now, "
            "--subject and --lens if their neutral is set, or --chair-empty."
        )
    motion.check_jog(x_mm, z_mm)
    doubts = []
    if study.rig.moves_hardware and not direction_check_passed(study):
        doubts.append("The direction check has not passed, so the stages may move the other way.")
    if study.rig.moves_hardware and motion.seating and may_approach:
        gap_mm = motion.seating.clearance_mm(study.rig, motion.position_mm())
        doubts.append(f"This is safe only if the hardware is now at least {gap_mm:.1f} mm from the face.")
    if doubts and not operator.ask(Question("jog", " ".join([*doubts, "Move?"]))):
        raise InputError("Nothing has moved.")
    motion.jog(x_mm, z_mm)


def set_neutral(
    study: Study, subject_id: str, lens_name: str, motion: Motion, gap_mm: float | None
) -> list[str]:
    """Make the present position neutral, and return the states that could not be reached from it.

    Only a virtual rig knows the gap without being told.
    """
    if gap_mm is None:
        if (own := default_seating(study.rig)) is None:
            raise InputError(
                "Measure the least gap from the hardware to the face, and give it with --gap MM."
            )
        gap_mm = own.gap_mm + own.offset_mm(study.rig, motion.position_mm())[1]
    motion.seating = motion.seating_here(gap_mm)
    save_seating(study, subject_id, lens_name, motion.seating)
    plan = study.protocol.plan(study.subject_index(subject_id), study.seed)
    return move_obstacles(study, motion.seating, plan)


@contextmanager
def _staying_put(study: Study, motion: Motion) -> Iterator[None]:
    """Make virtual stages stay where the last step left them, as real ones do."""
    if study.rig.moves_hardware:
        yield
        return
    path = study.cache_dir / "virtual-stages.yaml"
    if path.is_file():
        place = read_record(path, _Place)
        with suppress(InputError), motion.empty_chair(Unattended()):  # the travel may have narrowed since
            motion.move_to(place.x_mm, place.z_mm)
    yield
    x_mm, z_mm = motion.position_mm()
    write_record(path, _Place(x_mm=x_mm, z_mm=z_mm))
