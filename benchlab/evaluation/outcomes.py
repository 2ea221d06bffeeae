"""The measures that reports show: each one's column in per_subject.csv, its name and its unit."""

import math
from typing import NamedTuple

from benchlab.study.analysis import Method, Outcome

METHODS: tuple[Method, ...] = ("network", "refined")
GAZE_GROUPS = ("neutral", "lateral", "axial", "all")
ELLIPSE_FIELDS = ("cx", "cy", "major", "minor", "angle_deg")
TRUE_SLIP_COLUMNS = ["true_slip_x_mm", "true_slip_y_mm", "true_slip_z_mm"]


class Measure(NamedTuple):
    column: str
    name: str
    unit: str = ""
    digits: int = 2
    scale: float = 1.0  # from the column's unit to the one shown
    most: float = math.inf  # the largest value that is possible, in the column's unit

    @property
    def label(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name

    def format(self, value: float, sign: str = "-") -> str:
        """The value as shown, with a true minus sign, or a dash if it was not measured."""
        return "–" if value != value else f"{value * self.scale:{sign}z.{self.digits}f}".replace("-", "−")

    def amount(self, value: float) -> str:
        """The value with its unit, for a sentence."""
        return self.format(value) + (self.unit if self.unit in ("", "°") else f" {self.unit}")

    @property
    def finer(self) -> "Measure":
        """With one more digit, for a difference."""
        return self._replace(digits=self.digits + 1)


IOU = Measure("iou", "Pupil IoU", digits=3, most=1)
SLIP = Measure("slip_mae_mm", "Slippage MAE", "mm", 3)
SLIP_X = Measure("slip_mae_x_mm", "X MAE", "mm", 3)
SLIP_Z = Measure("slip_mae_z_mm", "Z MAE", "mm", 3)
DATA_LOSS = Measure("data_loss", "Data loss", "%", 1, 100, most=1)
GAZE = {
    group: Measure(
        f"gaze_error_{group}_deg",
        "Overall gaze error" if group == "all" else f"{group.title()} gaze error",
        "°",
    )
    for group in GAZE_GROUPS
}
TRUE_GAZE = {
    group: Measure(f"true_{measure.column}", f"{group.title()}, against true gaze", "°")
    for group, measure in GAZE.items()
}
QUALITY = (
    Measure("accuracy_deg", "Accuracy", "°"),
    Measure("rms_s2s_deg", "RMS-S2S", "°"),
    Measure("std_deg", "STD", "°"),
    Measure("bcea_deg2", "BCEA", "°²", 3),
)
OUTCOMES: dict[Outcome, Measure] = {
    "axial_gaze_error": GAZE["axial"],
    "lateral_gaze_error": GAZE["lateral"],
    "neutral_gaze_error": GAZE["neutral"],
    "gaze_error": GAZE["all"],
    "true_gaze_error": TRUE_GAZE["all"]._replace(name="Error against true gaze"),
    "slip_mae": SLIP,
    "slip_mae_x": SLIP_X,
    "slip_mae_z": SLIP_Z,
    "iou": IOU,
}
RATIO = Measure("ratio", "Ratio")
# Where the solver's slip comes from, for each series of gaze estimates in frames.csv.
SLIP_SOURCES = {
    "pupil_only": "None: pupil only",
    "network": "Predicted: network",
    "refined": "Predicted: refined",
    "stage_slip": "The stages' true slip",
    "true_slip": "Stages and head drift",
}
