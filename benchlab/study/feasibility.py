"""Whether a rig can run a protocol, worked out from the files alone. Each obstacle names its mend."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from benchlab.errors import InputError
from benchlab.study.drivers import find_driver
from benchlab.study.folder import Study
from benchlab.study.protocol import Block
from benchlab.study.rig import VIRTUAL
from benchlab.study.seating import Seating, beyond_travel, default_seating


def study_obstacles(study: Study) -> list[str]:
    """What would stop a session wherever neutral is set, or on a virtual rig at its own neutral."""
    if found := list(_driver_obstacles(study)):
        return found
    indices = [study.subject_index(subject.id) for subject in study.subjects] or [0]
    drawn = indices if study.protocol.random_states else indices[:1]
    seating = default_seating(study.rig)
    for index in drawn:
        plan = study.protocol.plan(index, study.seed)
        found = move_obstacles(study, seating, plan) if seating else list(_span_obstacles(study, plan))
        for eye in sorted({subject.eye for subject in study.subjects} or {"right"}):
            found += protocol_obstacles(study, eye, plan)
        if found:
            return list(dict.fromkeys(found))
    return []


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


def protocol_obstacles(study: Study, eye: str, plan: Sequence[Block]) -> Iterator[str]:
    """What the plan asks of the rig that it cannot do at any neutral."""
    rig, protocol, path = study.rig, study.protocol, study.protocol_path
    if rig.camera.driver != VIRTUAL and any(block.state.y_mm or any(block.state.tilt_deg) for block in plan):
        yield f"{path} slips along Y or tilts, which only the virtual bench can do. Choose another protocol."
    targets_deg = {target for block in plan for target in block.targets_deg}
    if hidden := sorted(target for target in targets_deg if not rig.display.shows(target, eye)):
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


def _driver_obstacles(study: Study) -> Iterator[str]:
    rig = study.rig
    for field, group, name in (
        ("camera", "cameras", rig.camera.driver),
        ("stages.x", "stages", rig.stages.x.driver),
        ("stages.z", "stages", rig.stages.z.driver),
        ("display", "displays", rig.display.driver),
    ):
        try:
            if name != VIRTUAL:  # the search takes longer than reading a whole study
                find_driver(group, name)
        except InputError as error:
            yield f"{study.rig_path}: {field}.driver: {error}"


def _span_obstacles(study: Study, plan: Sequence[Block]) -> Iterator[str]:
    for axis in ("x", "z"):
        places_mm = [getattr(block.state, f"{axis}_mm") for block in plan]
        low_mm, high_mm = getattr(study.rig.stages, axis).travel_mm
        if (span_mm := max(places_mm) - min(places_mm)) > high_mm - low_mm:
            yield (
                f"{study.protocol_path}: the states span {span_mm:g} mm along {axis.upper()}, and "
                f"stages.{axis}.travel_mm is only {low_mm:g} to {high_mm:g}. Make the states smaller."
            )
