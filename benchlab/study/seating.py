"""Where neutral is for one subject and lens, and how near the face is from there."""

import math
from datetime import datetime

from pydantic import PositiveFloat

from benchlab.errors import InputError
from benchlab.study.protocol import State
from benchlab.study.record import Record
from benchlab.study.rig import Rig

Pair = tuple[float, float]


class Seating(Record):
    """Neutral in the controllers' coordinates, and the least distance from hardware to face there."""

    neutral_x_mm: float
    neutral_z_mm: float
    gap_mm: PositiveFloat
    stages: str
    """Which stages the coordinates belong to."""
    set_at: str = ""

    @classmethod
    def at(cls, rig: Rig, position_mm: Pair, gap_mm: float) -> "Seating":
        """A seating that the operator has just measured."""
        if not 0 < gap_mm < math.inf:
            raise InputError(f"The gap from hardware to face must be above 0 mm, not {gap_mm:g}.")
        return cls(
            neutral_x_mm=position_mm[0],
            neutral_z_mm=position_mm[1],
            gap_mm=gap_mm,
            stages=_identify_stages(rig),
            set_at=datetime.now().astimezone().isoformat(sep=" ", timespec="seconds"),
        )

    def fits(self, rig: Rig) -> bool:
        """Whether it was set on this rig's stages."""
        return self.stages == _identify_stages(rig)

    def offset_mm(self, rig: Rig, position_mm: Pair) -> Pair:
        """The slip (X, Z) that these controller positions make."""
        return (
            rig.stages.x.direction * (position_mm[0] - self.neutral_x_mm),
            rig.stages.z.direction * (position_mm[1] - self.neutral_z_mm),
        )

    def position_mm(self, rig: Rig, state: State) -> Pair:
        """The controller positions (X, Z) of a state."""
        return (
            round(self.neutral_x_mm + rig.stages.x.direction * state.x_mm, 9),
            round(self.neutral_z_mm + rig.stages.z.direction * state.z_mm, 9),
        )

    def approach_s(self, rig: Rig) -> float:
        """How long the stages take from their parking places to neutral."""
        legs = (rig.stages.x, self.neutral_x_mm), (rig.stages.z, self.neutral_z_mm)
        return sum(abs(stage.park_mm - to_mm) / stage.speed_mm_s + stage.settle_s for stage, to_mm in legs)

    def clearance_mm(self, rig: Rig, position_mm: Pair) -> float:
        """The gap that is left at this position. A move to either side is taken to be toward the nose."""
        x_mm, z_mm = self.offset_mm(rig, position_mm)
        return round(self.gap_mm + z_mm - abs(x_mm), 9)

    def too_near(self, rig: Rig, position_mm: Pair) -> str | None:
        """Why this position is too near the face, if it is."""
        clearance_mm = self.clearance_mm(rig, position_mm)
        if clearance_mm >= rig.safety.min_clearance_mm:
            return None
        return (
            f"it could leave {clearance_mm:.2f} mm of the {self.gap_mm:g} mm gap to the face, "
            f"and safety.min_clearance_mm is {rig.safety.min_clearance_mm:g}"
        )


def beyond_travel(rig: Rig, axis: str, position_mm: float) -> str | None:
    """Why a stage may not go to this position, if it may not."""
    low_mm, high_mm = getattr(rig.stages, axis).travel_mm
    if low_mm <= position_mm <= high_mm:
        return None
    return (
        f"it takes the {axis.upper()} stage to {position_mm:.3f} mm, "
        f"and stages.{axis}.travel_mm is {low_mm:g} to {high_mm:g}"
    )


def default_seating(rig: Rig) -> Seating | None:
    """A virtual rig's own seating. A real rig has none."""
    x_mm, z_mm, gap_mm = rig.stages.x.neutral_mm, rig.stages.z.neutral_mm, rig.safety.gap_mm
    if x_mm is None or z_mm is None or gap_mm is None:
        return None
    return Seating(neutral_x_mm=x_mm, neutral_z_mm=z_mm, gap_mm=gap_mm, stages=_identify_stages(rig))


def _identify_stages(rig: Rig) -> str:
    fields = ("driver", "serial", "axis", "direction", "counts_per_mm")
    return "; ".join(" ".join(str(getattr(stage, name)) for name in fields) for _, stage in rig.stages)
