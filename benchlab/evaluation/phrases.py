"""Small pieces of a report's text."""

from collections.abc import Iterable

import pandas as pd

from benchlab.evaluation.outcomes import Measure


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Iterable[str]) -> str:
    """`a, b and c`, from at least one item."""
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last


def interval_text(measure: Measure, low: float, high: float) -> str:
    return "" if pd.isna(low) else f"[{measure.format(low)}, {measure.format(high)}]"


def p_text(p: float) -> str:
    return "–" if pd.isna(p) else "< 0.001" if p < 0.001 else f"{p:.3f}"
