"""What a search is asked, and what it finds."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import Field, JsonValue, field_validator

from benchlab.codesign.architecture import Architecture
from benchlab.codesign.network import STRIDE
from benchlab.codesign.objective import SLIP_DEG_PER_MM
from benchlab.codesign.steps import Learn, Score, check_trainable
from benchlab.errors import InputError
from benchlab.study import LensProfile, read_record, shipped_lens
from benchlab.study.reading import suggest
from benchlab.study.record import Record
from benchlab.study.table import write_rows


class Preset(Record):
    """How much work a search does. docs/training.md describes each field."""

    scene_frames: int = Field(ge=64, le=10_000_000)
    supernet_steps: int = Field(ge=1)
    population: int = Field(ge=2, le=999)
    generations: int = Field(ge=1, le=99)
    inner_steps: int = Field(ge=1)
    final_steps: int = Field(ge=1)
    frames_per_step: int = Field(16, ge=4, le=4096)
    scored_frames: int = Field(1024, ge=4, multiple_of=4)
    pitches_um: tuple[Annotated[float, Field(ge=9, le=72)], ...] = (12, 14.4, 18, 24, 36)


def _preset(*counts: int, **others: object) -> Preset:
    return Preset.model_validate(dict(zip(Preset.model_fields, counts, strict=False)) | others)


# The counts are in the order of Preset's fields.
PRESETS = {
    "minutes": _preset(1024, 300, 4, 2, 8, 30, 16, 96, pitches_um=(18, 24)),
    "hour": _preset(24576, 4500, 8, 4, 20, 300, 16, 384, pitches_um=(14.4, 18, 24)),
    "overnight": _preset(65536, 60_000, 24, 8, 150, 5000, 32, 1024),
    "gpu": _preset(262_144, 300_000, 64, 16, 500, 30_000, 64, 1024),
}


def find_preset(name: str) -> Preset:
    """A preset by its name, or from a YAML file."""
    if name in PRESETS:
        return PRESETS[name]
    if Path(name).suffix.lower() in (".yaml", ".yml"):
        return read_record(Path(name), Preset)
    raise InputError(f"--preset: there is no {name!r}. {suggest(name, PRESETS)}")


def split_pupil() -> LensProfile:
    """The default start: two half apertures whose images lie 3 pixels apart, and a flat phase."""
    plain = shipped_lens("hyperbolic")
    optics = plain.optics.replace(split_um=(27, 0), phase_grid_rad=[[0] * 12] * 12)
    description = "A split pupil and a smooth phase, trained together with the network."
    return plain.replace(name="codesigned", description=description, model="codesigned", optics=optics)


def at_pitch(lens: LensProfile, pitch_um: float) -> LensProfile:
    """The lens before a sensor of another pitch, with as many pixels as cover about the same field."""
    shape_px = [max(1, round(side * lens.pitch_um / pitch_um / STRIDE)) * STRIDE for side in lens.shape_px]
    return lens.replace(pitch_um=pitch_um, shape_px=shape_px)


class Settings(Record):
    """All that decides a search's result. The search itself fills in `scenes`."""

    budget_mmacs: float = Field(gt=0)
    preset: Preset = PRESETS["minutes"]
    learn: Learn = "phase"
    seed: int = Field(0, ge=0)
    cost_per_mmac: float = Field(0.001, ge=0)
    lens: LensProfile = Field(default_factory=split_pupil)
    scenes: dict[str, JsonValue] = {}  # noqa: RUF012 (pydantic copies defaults)

    @field_validator("lens")
    @classmethod
    def _is_a_design(cls, lens: LensProfile) -> LensProfile:
        check_trainable(lens, with_phase=True)
        return lens

    def objective(self, score: Score, mmacs: float) -> float:
        """Gaze error, slip error and compute cost as one figure, in degrees."""
        return score.gaze_deg + SLIP_DEG_PER_MM * score.slip_mm + self.cost_per_mmac * mmacs


class Candidate(Record):
    """A subnet, and the lens and pitch that it starts from."""

    name: str
    architecture: Architecture
    lens: LensProfile


class Result(Candidate):
    """A candidate after the inner loop. `lens` is the one that it trained."""

    mmacs: float
    score: Score
    objective: float


class Outcome(Record):
    """The best evolved and the best random candidate, both trained further and scored on fresh subjects.

    `gain` is how much lower the former's objective is, and `gain_margin` is half of its 95% interval.
    """

    simulated: bool = True
    best: Result
    best_random: Result
    gain: float
    gain_margin: float | None

    @property
    def verdict(self) -> str:
        if self.best.name == self.best_random.name:
            return "Evolution did not beat as many random subnets: its best is one of them."
        if self.gain_margin is None:
            return "Too few subjects were held out to compare evolution with as many random subnets."
        word = "tied with" if abs(self.gain) <= self.gain_margin else "beat" if self.gain > 0 else "lost to"
        return (
            f"Evolution {word} as many random subnets: its objective differs by "
            f"{-self.gain:+.3f} ± {self.gain_margin:.3f} (95% interval; lower is better)."
        )


def pareto_front(results: Sequence[Result]) -> list[Result]:
    """By rising cost, the results that no other matches in all of MMACs, gaze and slip and betters in one."""
    points = [(result.mmacs, result.score.gaze_deg, result.score.slip_mm) for result in results]
    front = [
        result
        for result, point in zip(results, points, strict=True)
        if not any(other != point and all(map(float.__le__, other, point)) for other in points)
    ]
    return sorted(front, key=lambda result: result.mmacs)


def write_tables(out: Path, results: Sequence[Result]) -> None:
    """Write candidates.csv and pareto.csv."""
    header = [
        "name",
        "mmacs",
        *Score.model_fields,
        "objective",
        "pitch_um",
        "rows",
        "columns",
        "architecture",
    ]
    for name, chosen in (("candidates", results), ("pareto", pareto_front(results))):
        rows = [
            [
                result.name,
                round(result.mmacs, 2),
                *dict(result.score).values(),
                round(result.objective, 5),
                result.lens.pitch_um,
                *result.lens.shape_px,
                str(result.architecture),
            ]
            for result in chosen
        ]
        write_rows(out / f"{name}.csv", [header, *rows])
