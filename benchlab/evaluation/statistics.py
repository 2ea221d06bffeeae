"""Intervals and paired comparisons. The subject is the unit: each input has one value a subject."""

from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from benchlab.evaluation.outcomes import METHODS, OUTCOMES
from benchlab.study.analysis import Primary

MIN_SUBJECTS_FOR_TEST = 6  # with fewer, even a sign test in which all subjects agree cannot reach p < 0.05


class Interval(NamedTuple):
    mean: float
    low: float
    high: float
    n: int


@cache
def _t_quantile(freedom: int) -> float:
    return float(stats.t.ppf(0.975, freedom))


def mean_interval(values: "pd.Series[float]") -> Interval:
    """The mean of the values that are not NaN, with Student's 95% interval if there are at least two."""
    known = values.dropna().to_numpy(dtype=float)
    if len(known) < 2:
        return Interval(float(known[0]) if len(known) else np.nan, np.nan, np.nan, len(known))
    mean = float(known.mean())
    half_width = float(_t_quantile(len(known) - 1) * known.std(ddof=1) / np.sqrt(len(known)))
    return Interval(mean, mean - half_width, mean + half_width, len(known))


def compare_pair(first: "pd.Series[float]", second: "pd.Series[float]") -> dict[str, object]:
    """Compare two series that share an index of subjects, over the subjects who have both values.

    The ratio is the geometric mean of each subject's first / second. The effect size is Cohen's d_z: the
    mean difference over its standard deviation. `p` is a two-sided paired t-test's.
    """
    paired = first.notna() & second.notna()
    dropped = first.index[~paired]
    first, second = first[paired], second[paired]
    difference = mean_interval(first - second)
    ratio = np.full(3, np.nan)
    if (first > 0).all() and (second > 0).all():
        ratio = np.exp(mean_interval((first / second).map(np.log))[:3])
    spread = float((first - second).std())
    varies = spread > 1e-12
    testable = varies and difference.n >= MIN_SUBJECTS_FOR_TEST
    return {
        "subjects": difference.n,
        "dropped": ", ".join(dropped),
        "lens_mean": first.mean(),
        "against_mean": second.mean(),
        **dict(zip(("difference", "difference_low", "difference_high"), difference[:3], strict=True)),
        **dict(zip(("ratio", "ratio_low", "ratio_high"), ratio, strict=True)),
        "effect_size_dz": difference.mean / spread if varies else np.nan,
        "p": stats.ttest_rel(first, second).pvalue if testable else np.nan,
    }


def compare_lenses(per_subject: pd.DataFrame, primary: Primary) -> pd.DataFrame:
    """Every pair of lenses on every measured outcome with each method, the primary pair first.

    `p_adjusted` corrects for all of these tests together by Benjamini and Yekutieli's method, which holds
    however the tests depend on each other.
    """
    named = (primary.lens, primary.against)
    lenses = sorted(
        per_subject["lens"].unique(), key=lambda lens: named.index(lens) if lens in named else len(named)
    )
    rows = []
    for method in METHODS:
        of_method = per_subject[per_subject["method"] == method]
        for outcome, measure in OUTCOMES.items():
            values = of_method.pivot(index="subject", columns="lens", values=measure.column)
            if values.isna().all(axis=None):
                continue
            for lens, against in combinations(lenses, 2):
                what = {"method": method, "outcome": outcome, "lens": lens, "against": against}
                is_primary = what == primary.model_dump()
                rows.append({**what, "primary": is_primary, **compare_pair(values[lens], values[against])})
    empty = pd.Series(dtype=float)
    columns = ["method", "outcome", "lens", "against", "primary", *compare_pair(empty, empty)]
    table = pd.DataFrame(rows, columns=columns).astype({"p": float, "primary": bool})
    tested = table["p"].dropna()
    adjusted = stats.false_discovery_control(tested, method="by") if len(tested) else []
    return table.assign(p_adjusted=pd.Series(adjusted, index=tested.index, dtype=float))


def against_baselines(comparisons: pd.DataFrame) -> pd.DataFrame:
    """The comparisons of the first lens, which is the primary one if it was recorded, with each other."""
    return comparisons[comparisons["lens"].isin(comparisons["lens"].head(1))]
