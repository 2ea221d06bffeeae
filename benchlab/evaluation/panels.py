"""What several figures draw in their panels."""

from collections.abc import Iterable, Mapping
from string import ascii_lowercase

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from benchlab.evaluation.outcomes import Measure
from benchlab.evaluation.statistics import mean_interval
from benchlab.evaluation.style import COLUMN_IN, FAINT, INK, LensStyle

Styles = Mapping[str, LensStyle]


def plot_means(
    axes: Axes, table: pd.DataFrame, x: str, y: str, styles: Styles, *, joined: bool = True
) -> None:
    """For each lens, the mean of `y` over subjects at each `x`, with its 95% interval."""
    step = 0.025 * (table[x].max() - table[x].min())  # keeps the lenses' bars apart
    for place, (lens, style) in enumerate(styles.items()):
        by_subject = table[table["lens"] == lens].groupby([x, "subject"])[y].mean()
        rows = [(level, *mean_interval(values)[:3]) for level, values in by_subject.groupby(level=x)]
        levels, mean, low, high = np.array(rows, dtype=float).reshape(-1, 4).T
        levels += (place - (len(styles) - 1) / 2) * step
        axes.vlines(levels, low, high, color=style.color, linewidth=0.6)
        axes.plot(
            levels, mean, color=style.color, marker=style.marker, ms=2.5, lw=0.8, ls="-" if joined else ""
        )


def plot_paired(axes: Axes, per_subject: pd.DataFrame, measure: Measure, styles: Styles) -> None:
    """One method's value for each subject, joined across lenses, beside each lens's mean and interval."""
    values = per_subject.pivot(index="subject", columns="lens", values=measure.column)[list(styles)]
    # One line with breaks draws, and saves, much faster than a line for each subject.
    places = np.append(np.arange(len(styles)), np.nan)
    broken = np.column_stack([values.to_numpy(dtype=float), np.full(len(values), np.nan)])
    axes.plot(np.tile(places, len(values)), broken.ravel(), color=FAINT, linewidth=0.5)
    for place, (lens, style) in enumerate(styles.items()):
        axes.plot(
            [place] * len(values), values[lens], style.marker, color=style.color, ms=3, mec="white", mew=0.25
        )
        mean, low, high, _ = mean_interval(values[lens])
        axes.vlines(place + 0.22, low, high, color=INK, linewidth=0.7)
        axes.plot(place + 0.22, mean, "_", color=INK, ms=5, mew=1.1)
    axes.set(xlim=(-0.4, len(styles) - 0.45), ylabel=measure.label)
    axes.set_xticks(range(len(styles)), list(styles), rotation=35, ha="right", rotation_mode="anchor")
    axes.locator_params(axis="y", nbins=5, steps=[1, 2, 5, 10])


def start_at_zero(panels: Iterable[Axes]) -> None:
    """Give panels one scale from zero. It holds every marker, and their intervals up to twice as high."""
    panels = list(panels)
    marked = [np.asarray(line.get_ydata(), float) for axes in panels for line in axes.lines if _marks(line)]
    highest = np.nanmax(np.concatenate([[0.01], *marked]))
    top = np.clip(max(axes.dataLim.y1 for axes in panels), highest, 2 * highest)
    for axes in panels:
        axes.set_ylim(0, 1.06 * top)


def _marks(line: Line2D) -> bool:
    return line.get_marker() != "None"


def letter_panels(panels: Iterable[Axes]) -> None:
    """Put a, b, c and so on at the top left of the panels, for a paper's text to refer to."""
    for letter, axes in zip(ascii_lowercase, panels, strict=False):
        axes.annotate(
            letter,
            (0, 1),
            (-16, 4),
            xycoords="axes fraction",
            textcoords="offset points",
            weight="bold",
            size=8,
        )


def lens_legend(figure: Figure, styles: Styles, more: Iterable[Line2D] = ()) -> None:
    """One legend under the whole figure."""
    handles = [Line2D([], [], ls="", ms=4.5, label=lens, **style._asdict()) for lens, style in styles.items()]
    handles += more
    columns = 8 if figure.get_figwidth() > COLUMN_IN else 4
    figure.legend(
        handles=handles, loc="outside lower center", ncols=columns, columnspacing=0.2 * columns - 0.4
    )
