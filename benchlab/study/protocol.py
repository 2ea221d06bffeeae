"""What a session does: which slippage states the stages visit, and which targets each shows."""

import random
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from benchlab.study.ordering import balanced_order
from benchlab.study.record import Record

if TYPE_CHECKING:
    from benchlab.study.rig import Rig

MAX_STATES = 2_000
MAX_TARGETS = 2_500
MAX_FRAMES = 5_000_000
MIN_CALIBRATION_TARGETS = 5
CALIBRATION = "calibration"

Name = Annotated[str, Field(min_length=1, max_length=60, pattern=r"^[^\x00-\x1f]+$")]
Angle = Annotated[float, Field(ge=-60, le=60)]
Extent = Annotated[float, Field(ge=0, le=60)]
Target = tuple[float, float]


class State(Record):
    """A displacement of the camera from neutral. Only the virtual bench has `y_mm` and `tilt_deg`."""

    name: Name
    x_mm: float = 0.0
    z_mm: float = 0.0
    y_mm: float = 0.0
    tilt_deg: tuple[Angle, Angle, Angle] = (0.0, 0.0, 0.0)

    @property
    def kind(self) -> Literal["neutral", "lateral", "axial", "mixed"]:
        across = bool(self.x_mm or self.y_mm)
        if any(self.tilt_deg) or (across and self.z_mm):
            return "mixed"
        return "lateral" if across else "axial" if self.z_mm else "neutral"


NEUTRAL = State(name="neutral")


class RandomStates(Record):
    """States drawn for each subject, uniformly within ± these extents."""

    count: int = Field(ge=1, le=MAX_STATES)
    x_mm: Extent = 0.0
    y_mm: Extent = 0.0
    z_mm: Extent = 0.0
    tilt_deg: Extent = 0.0

    def draw(self, rng: random.Random) -> list[State]:
        def within(extent: float) -> float:
            return round(rng.uniform(-extent, extent), 3)

        return [
            State(
                name=f"random-{number}",
                x_mm=within(self.x_mm),
                y_mm=within(self.y_mm),
                z_mm=within(self.z_mm),
                tilt_deg=(within(self.tilt_deg), within(self.tilt_deg), within(self.tilt_deg)),
            )
            for number in range(1, self.count + 1)
        ]


class Targets(Record):
    """An even grid over ± `azimuth_deg` by ± `elevation_deg`, or else the listed `points_deg`."""

    columns: int = Field(default=4, ge=1, le=50)
    rows: int = Field(default=3, ge=1, le=50)
    azimuth_deg: Extent = 15.0
    elevation_deg: Extent = 10.0
    points_deg: tuple[tuple[Angle, Angle], ...] = Field(default=(), max_length=MAX_TARGETS)

    @model_validator(mode="after")
    def _check(self) -> Self:
        grid = {name: value for name, value in self if name != "points_deg"}
        if self.points_deg and any(
            value != Targets.model_fields[name].default for name, value in grid.items()
        ):
            raise ValueError("give either points_deg or a grid (columns, rows and their extents), not both")
        for count, extent in (("columns", "azimuth_deg"), ("rows", "elevation_deg")):
            if grid[count] > 1 and not grid[extent]:
                raise ValueError(
                    f"{grid[count]} {count} would coincide; set {extent} above 0, or {count} to 1"
                )
        return self

    @property
    def directions_deg(self) -> tuple[Target, ...]:
        """(azimuth, elevation) of each target."""
        return self.points_deg or tuple(
            (azimuth, elevation)
            for elevation in _spread(self.elevation_deg, self.rows)
            for azimuth in _spread(self.azimuth_deg, self.columns)
        )


def _spread(extent: float, count: int) -> list[float]:
    return [extent * (2 * step - count + 1) / max(count - 1, 1) for step in range(count)]


class Block(NamedTuple):
    """The targets shown, in order, while the stages rest in one state."""

    phase: Literal["calibration", "test"]
    state: State
    targets_deg: tuple[Target, ...]

    @property
    def name(self) -> str:
        """Unique within a plan: `calibration`, or a test block's state."""
        return CALIBRATION if self.phase == CALIBRATION else self.state.name


class Protocol(Record):
    """A calibration at neutral, a test at neutral, and then a test in each other state.

    Examples
    --------
    >>> sweep = Protocol(name="sweep", states=[State(name="far", z_mm=2)])
    >>> [block.name for block in sweep.plan(subject_index=0, seed=0)]
    ['calibration', 'neutral', 'far', 'neutral-end']
    """

    name: Name
    description: str = ""
    states: tuple[State, ...] = Field(default=(NEUTRAL,), max_length=MAX_STATES)
    random_states: RandomStates | None = None
    order: Literal["counterbalanced", "listed"] = "counterbalanced"
    neutral_between: bool = False
    neutral_at_end: bool = True
    calibration: Targets = Field(
        default_factory=lambda: Targets(columns=5, rows=5, azimuth_deg=17, elevation_deg=12)
    )
    targets: Targets = Field(default_factory=Targets)
    neutral_between_targets: Targets | None = None
    """What the returns to neutral show, if not `targets`."""
    frames_per_target: int = Field(default=2, ge=1, le=MAX_FRAMES)
    landing_s: float = Field(default=0.8, ge=0.3, le=60)
    """From a target's onset to its first frame. A saccade takes about 0.3 s to start and land."""
    artificial_eye: bool = False
    """An artificial eye cannot follow targets, so one calibration target is enough."""

    @field_validator("states")
    @classmethod
    def _name_states_apart(cls, states: tuple[State, ...]) -> tuple[State, ...]:
        taken = set()
        for state in states:
            name = state.name.casefold()
            if name in taken:
                raise ValueError(f"two states are named '{state.name}'; give each its own name")
            if name == CALIBRATION or name.startswith(("neutral-", "random-")):
                raise ValueError(f"benchlab uses the name '{state.name}' itself; choose another")
            if name == NEUTRAL.name and state.kind != "neutral":
                raise ValueError("the state 'neutral' must have no displacement; give this one another name")
            taken.add(name)
        return (NEUTRAL, *(state for state in states if state.name.casefold() != NEUTRAL.name))

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        points = set(self.calibration.directions_deg)
        spans_both_axes = all(len(set(axis)) > 1 for axis in zip(*points, strict=True))
        if not self.artificial_eye and (len(points) < MIN_CALIBRATION_TARGETS or not spans_both_axes):
            raise ValueError(
                f"calibration needs at least {MIN_CALIBRATION_TARGETS} different targets, "
                "spread over both azimuth and elevation"
            )
        if self.frame_count > MAX_FRAMES:
            raise ValueError(
                f"this makes {self.frame_count:,} frames, and a session holds {MAX_FRAMES:,} at most; "
                "use fewer states, targets or frames_per_target"
            )
        return self

    @property
    def frame_count(self) -> int:
        """The frames of a session in which nothing is repeated."""
        slipped = len(self.states) - 1 + (self.random_states.count if self.random_states else 0)
        tests = 1 + slipped + (self.neutral_at_end and slipped > 0)
        returns = max(slipped - 1, 0) if self.neutral_between else 0
        return self.frames_per_target * (
            len(self.calibration.directions_deg)
            + tests * len(self.targets.directions_deg)
            + returns * len((self.neutral_between_targets or self.targets).directions_deg)
        )

    def plan(self, subject_index: int = 0, seed: int = 0) -> tuple[Block, ...]:
        """One subject's blocks, the same for each lens. Targets are shuffled within each block."""
        rng = random.Random(f"{seed}/{subject_index}")

        def shuffled(targets: Targets) -> tuple[Target, ...]:
            return tuple(sorted(targets.directions_deg, key=lambda _: rng.random()))

        slipped = list(self.states[1:])
        if self.order == "counterbalanced":
            slipped = balanced_order(slipped, subject_index)
        if self.random_states:
            slipped += self.random_states.draw(rng)
        tests = [(NEUTRAL, self.targets)]
        for number, state in enumerate(slipped):
            if number and self.neutral_between:
                tests.append((State(name=f"neutral-{number}"), self.neutral_between_targets or self.targets))
            tests.append((state, self.targets))
        if slipped and self.neutral_at_end:
            tests.append((State(name="neutral-end"), self.targets))
        return (
            Block("calibration", NEUTRAL, shuffled(self.calibration)),
            *(Block("test", state, shuffled(targets)) for state, targets in tests),
        )

    def target_duration_s(self, rig: "Rig") -> float:
        """How long each target is shown."""
        return self.landing_s + self.frames_per_target / rig.camera.frame_rate_hz

    def duration_s(self, rig: "Rig", blocks: tuple[Block, ...] | None = None) -> float:
        """An estimate for these blocks (by default the first subject's), leaving out seating and parking."""
        blocks = self.plan() if blocks is None else blocks
        x, z = rig.stages.x, rig.stages.z
        moving_s = sum(
            abs(b.state.x_mm - a.state.x_mm) / x.speed_mm_s
            + abs(b.state.z_mm - a.state.z_mm) / z.speed_mm_s
            + max(x.settle_s, z.settle_s)
            for a, b in pairwise(blocks)
        )
        return moving_s + sum(len(block.targets_deg) for block in blocks) * self.target_duration_s(rig)

    def save(self, path: Path | str) -> None:
        """Write this protocol as a YAML file that `study.yaml` can name."""
        from benchlab.study.reading import write_record

        write_record(Path(path), self)
