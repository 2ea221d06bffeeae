"""The researcher's decisions about a report: the `analysis` block of study.yaml."""

from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from benchlab.study.record import Record

Method = Literal["network", "refined"]
Outcome = Literal[
    "axial_gaze_error",
    "lateral_gaze_error",
    "neutral_gaze_error",
    "gaze_error",
    "true_gaze_error",
    "slip_mae",
    "slip_mae_x",
    "slip_mae_z",
    "iou",
]
_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Primary(Record):
    """The one comparison that the study was designed to make. The default is the paper's."""

    method: Method = "network"
    lens: _Text = "codesigned"
    against: _Text = "hyperbolic"
    outcome: Outcome = "axial_gaze_error"

    @model_validator(mode="after")
    def _lenses_differ(self) -> Self:
        if self.lens == self.against:
            raise ValueError(f"'lens' and 'against' are both {self.lens}: name two different lenses")
        return self


class Exclusion(Record):
    """Leaves out a subject, or only their sessions with one lens, or only one run with that lens."""

    subject: _Text
    reason: _Text
    lens: _Text | None = None
    run: int | None = Field(default=None, ge=1)

    @model_validator(mode="after")
    def _run_has_lens(self) -> Self:
        if self.run is not None and self.lens is None:
            raise ValueError("runs are numbered for each lens: add 'lens' beside 'run'")
        return self

    def covers(self, subject: str, lens: str, run: int) -> bool:
        return subject == self.subject and self.lens in (None, lens) and self.run in (None, run)


class FlagLimits(Record):
    """Beyond these a session is flagged for the researcher's attention. A flag never leaves it out."""

    calibration_error_deg: float = Field(default=1.5, gt=0)
    saturated_share: float = Field(default=0.02, gt=0, le=1)
    drift_mm: float = Field(default=0.75, gt=0)  # half the smallest slip of the seven states
    data_loss: float = Field(default=0.15, gt=0, le=1)


class Analysis(Record):
    """How a study's sessions are compared and reported."""

    primary: Primary = Field(default_factory=Primary)
    exclusions: tuple[Exclusion, ...] = ()
    flags: FlagLimits = Field(default_factory=FlagLimits)
    simulations: bool = True  # the figures that need the renderer and the lens model, not only the sessions
