"""The report's opening sentences: the answer to the primary comparison."""

from typing import Any

import pandas as pd

from benchlab.evaluation.outcomes import GAZE, IOU, METHODS, OUTCOMES, RATIO, Measure
from benchlab.evaluation.phrases import counted, p_text
from benchlab.evaluation.results import Results
from benchlab.evaluation.statistics import MIN_SUBJECTS_FOR_TEST


def verdict(results: Results, comparisons: pd.DataFrame) -> list[str]:
    """The primary comparison in words, then which lens did best with each method."""
    if not results.pooled_lenses:
        return [
            "No session is pooled, so there is nothing to compare. The subjects' pages show each session."
        ]
    primary = results.study.analysis.primary
    measure = OUTCOMES[primary.outcome]
    if found := comparisons[comparisons["primary"] & (comparisons["subjects"] > 0)].to_dict("records"):
        answer = f"{_means(found[0], measure, results.simulated)} {_difference(found[0], measure)}"
    else:
        answer = (
            f"The primary comparison cannot be made: no pooled subject's {_name(measure)} is known with both "
            f"{primary.lens} and {primary.against} ({primary.method} method). study.yaml names it, under "
            "analysis.primary."
        )
    return [answer, *_best(results, headline_measure(results))]


def headline_measure(results: Results) -> Measure:
    """The primary outcome or, if these sessions do not measure it, the overall gaze error."""
    measure = OUTCOMES[results.study.analysis.primary.outcome]
    return measure if results.per_subject[measure.column].notna().any() else GAZE["all"]


def _means(row: dict[Any, Any], measure: Measure, simulated: bool) -> str:
    subjects = counted(row["subjects"], "simulated subject" if simulated else "subject")
    dropped = f" (without {row['dropped']}, for want of one of the two)" if row["dropped"] else ""
    return (
        f"With the {row['method']} method, {_name(measure)} was {measure.amount(row['lens_mean'])} for "
        f"{row['lens']} and {measure.amount(row['against_mean'])} for {row['against']}, "
        f"in {subjects}{dropped}."
    )


def _difference(row: dict[Any, Any], measure: Measure) -> str:
    too_few = f"That is too few subjects for a test, which needs {MIN_SUBJECTS_FOR_TEST}."
    if row["subjects"] == 1:
        return too_few
    low, high, fine = row["difference_low"], row["difference_high"], measure.finer
    size = (
        f"The paired difference was {fine.amount(row['difference'])} "
        f"(95% interval {fine.format(low)} to {fine.amount(high)})"
    )
    if pd.notna(row["ratio"]):
        ratio, least, most = (RATIO.format(row[f"ratio{end}"]) for end in ("", "_low", "_high"))
        size += f", and the ratio {ratio} ({least} to {most})"
    if row["subjects"] < MIN_SUBJECTS_FOR_TEST:
        return f"{size}. {too_few}"
    if low <= 0 <= high:
        return f"{size}. These data do not tell the two apart{_p_values(row)}."
    winner = row["lens"] if (low > 0) == (measure == IOU) else row["against"]
    return f"{size}. The {winner} lens did better{_p_values(row)}."


def _best(results: Results, measure: Measure) -> list[str]:
    bests = []
    for method in METHODS:
        own = results.per_subject[results.per_subject["method"] == method]
        means = own.groupby("lens")[measure.column].mean().dropna()
        if len(means):
            best = str(means.idxmax() if measure == IOU else means.idxmin())
            bests.append(f"{best} with the {method} method ({measure.amount(means.loc[best])})")
    if not bests or len(results.pooled_lenses) < 2:
        return []
    return [f"Of all lenses, the best mean {_name(measure)} came from {', and from '.join(bests)}."]


def _name(measure: Measure) -> str:
    """Its name within a sentence, where `Z MAE` keeps its capitals."""
    first, rest = measure.name.split(" ", 1)
    return f"{first if first.isupper() else first.lower()} {rest}"


def _p_values(row: dict[Any, Any]) -> str:
    if pd.isna(row["p"]):
        return ""
    texts = (p_text(row[column]) for column in ("p", "p_adjusted"))
    plain, adjusted = (text if text.startswith("<") else f"= {text}" for text in texts)
    return f" (paired t-test, p {plain}; adjusted for all comparisons, p {adjusted})"
