"""The tables that compare lenses in pairs, from the rows of `statistics.compare_lenses`."""

from typing import Any

import pandas as pd

from benchlab.evaluation.outcomes import OUTCOMES, RATIO
from benchlab.evaluation.phrases import interval_text, p_text
from benchlab.evaluation.statistics import MIN_SUBJECTS_FOR_TEST, against_baselines
from benchlab.evaluation.tables import Cell, Table

_ERRORS = (
    "axial_gaze_error",
    "lateral_gaze_error",
    "gaze_error",
    "true_gaze_error",
    "slip_mae",
    "slip_mae_z",
)


def ratio_table(comparisons: pd.DataFrame, origin: str) -> Table:
    """The first lens's errors as multiples of each baseline's."""
    ratios = against_baselines(comparisons[comparisons["outcome"].isin(_ERRORS)])
    outcomes = [outcome for outcome in OUTCOMES if outcome in set(ratios["outcome"])]
    rows = []
    for (method, lens, against), own in ratios.groupby(["method", "lens", "against"], sort=False):
        by_outcome = {row["outcome"]: row for row in own.to_dict("records")}
        subjects = own["subjects"].max()
        cells = [Cell(str(method)), Cell(f"{lens} ÷ {against}"), Cell(str(subjects))]
        for outcome in outcomes:
            row = by_outcome.get(outcome)
            cell = _ratio_cell(row) if row else Cell("–")
            if row and row["subjects"] < subjects:
                cell = cell._replace(note=f"{cell.note} n = {row['subjects']}".strip())
            cells.append(cell)
        rows.append(cells)
    caption = (
        f"{origin}Errors as multiples of each baseline's, with the network and refined methods: geometric "
        "means over subjects, with 95% intervals. Below 1, the first lens is better."
    )
    header = ["Method", "Lenses", "n", *(OUTCOMES[outcome].name for outcome in outcomes)]
    data = ratios[["method", "outcome", "lens", "against", "subjects", "ratio", "ratio_low", "ratio_high"]]
    return Table("ratios", caption, header, rows, data, text_columns=2)


def comparison_table(comparisons: pd.DataFrame, method: str, origin: str) -> Table:
    """Every pair of lenses on every outcome, with one method."""
    own = comparisons[(comparisons["method"] == method) & (comparisons["subjects"] > 0)]
    tests = comparisons["p"].count()
    rows = []
    for row in own.to_dict("records"):
        measure = OUTCOMES[row["outcome"]].finer
        difference = interval_text(measure, row["difference_low"], row["difference_high"])
        cells = [
            Cell(measure.label),
            Cell(f"{row['lens']} vs {row['against']}", "primary" if row["primary"] else ""),
            Cell(str(row["subjects"]), f"without {row['dropped']}" if row["dropped"] else ""),
            Cell(measure.format(row["difference"], "+"), difference),
            _ratio_cell(row),
            Cell(RATIO.format(row["effect_size_dz"], "+")),
        ]
        if tests:
            cells += [Cell(p_text(row["p"])), Cell(p_text(row["p_adjusted"]))]
        rows.append([cell._replace(strong=row["primary"]) for cell in cells])
    header = ["Outcome", "Lenses", "n", "Difference", "Ratio", "Effect size"]
    caption = (
        f"{origin}Paired comparisons with the {method} method: first lens minus, or over, the second, with "
        "95% intervals. The ratio is the geometric mean over subjects, and the effect size is Cohen's dz."
    )
    if tests:
        header += ["p", "Adjusted p"]
        caption += f" Paired t-tests, adjusted for all {tests} of both methods (Benjamini–Yekutieli)."
    if (own["subjects"] < MIN_SUBJECTS_FOR_TEST).any():
        caption += f" Fewer than {MIN_SUBJECTS_FOR_TEST} subjects are too few for a test, and get no p-value."
    return Table(f"comparisons_{method}", caption, header, rows, own, text_columns=2)


def _ratio_cell(row: dict[Any, Any]) -> Cell:
    return Cell(RATIO.format(row["ratio"]), interval_text(RATIO, row["ratio_low"], row["ratio_high"]))
