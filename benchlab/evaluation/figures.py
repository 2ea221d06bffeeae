"""Figures of a study's pooled results. Each function returns a Matplotlib figure that you may change."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from benchlab.evaluation.outcomes import GAZE, IOU, METHODS, SLIP, Measure
from benchlab.evaluation.results import Results
from benchlab.evaluation.statistics import mean_interval
from benchlab.evaluation.style import (
    COLUMN_IN,
    FAINT,
    GREY,
    INK,
    PAGE_IN,
    LensStyle,
    lens_styles,
    new_figure,
    paper_style,
)

_MOST_LEVELS = 7  # more positions than this along an axis are gathered into as many bins
_LARGEST_MARKER_PT = 13


@paper_style()
def target_map(results: Results, methods: Sequence[str] = METHODS) -> Figure:
    """At each screen target, a marker for each lens whose area is its mean gaze error."""
    styles = lens_styles(results.pooled_lenses)
    present = set(results.targets["kind"])
    kinds = [kind for kind in ("lateral", "axial") if kind in present] or [min(present)]
    targets = results.targets[results.targets["kind"].isin(kinds)]
    targets = targets.assign(az=_levels(targets["target_az_deg"]), el=_levels(targets["target_el_deg"]))
    place, columns = ["kind", "lens", "az", "el"], [f"{method}_error_deg" for method in methods]
    errors = targets.groupby([*place, "subject"])[columns].mean().groupby(place).mean().reset_index()
    largest_deg = np.max(errors[columns].fillna(0).to_numpy(), initial=0.1)
    area_per_deg = _LARGEST_MARKER_PT**2 / largest_deg
    (left, right), (bottom, top) = (_padded_span(errors[axis]) for axis in ("az", "el"))
    # Lenses stand in a ring round their target, always in the same order.
    ring_deg = (right - left) * 0.036
    turns_rad = np.pi * (0.75 if len(styles) == 4 else 1) - np.arange(len(styles)) * 2 * np.pi / len(styles)

    width_in = PAGE_IN if len(kinds) > 1 else COLUMN_IN
    figure = new_figure(width_in, 0.75 + 2.25 * len(methods), simulated=results.simulated)
    grid = figure.subplots(len(methods), len(kinds), sharex=True, sharey=True, squeeze=False)
    for row, method in zip(grid, methods, strict=True):
        for axes, kind in zip(row, kinds, strict=True):
            of_kind = errors[errors["kind"] == kind]
            places = of_kind[["az", "el"]].drop_duplicates()
            axes.plot(places["az"], places["el"], "+", color=INK, markersize=3)
            for (lens, style), turn_rad in zip(styles.items(), turns_rad, strict=True):
                own = of_kind[of_kind["lens"] == lens]
                axes.scatter(
                    own["az"] + ring_deg * np.cos(turn_rad),
                    own["el"] + ring_deg * np.sin(turn_rad),
                    s=own[f"{method}_error_deg"] * area_per_deg,
                    color=style.color,
                    linewidths=0,
                )
            slip = "no slip" if kind == "neutral" else f"{kind} slip"
            axes.set(xlim=(left, right), ylim=(bottom, top), title=f"{slip.capitalize()}, {method} method")
            axes.set(xlabel="Target azimuth (°)", ylabel="Target elevation (°)")
            axes.locator_params(nbins=7, steps=[1, 2, 5, 10])
            axes.label_outer()
    sizes = [
        Line2D([], [], ls="", marker="o", ms=np.sqrt(deg * area_per_deg), color=GREY, label=f"{deg:g}°")
        for deg in _key_sizes_deg(largest_deg)
    ]
    lens_legend(figure, {lens: style._replace(marker="o") for lens, style in styles.items()}, sizes)
    return figure


@paper_style()
def per_subject(results: Results, methods: Sequence[str] = METHODS) -> Figure:
    """Each subject's IoU, slippage MAE and gaze errors, joined across lenses, beside the mean."""
    table = results.per_subject
    styles = lens_styles(results.pooled_lenses)
    measured = [m for m in (IOU, SLIP, GAZE["lateral"], GAZE["axial"]) if table[m.column].notna().any()]
    measures = measured if {GAZE["lateral"], GAZE["axial"]} <= set(measured) else [*measured, GAZE["all"]]
    width_in = PAGE_IN if len(measures) > 2 else COLUMN_IN
    figure = new_figure(width_in, 0.6 + 1.7 * len(methods), simulated=results.simulated)
    grid = figure.subplots(len(methods), len(measures), sharex=True, sharey="col", squeeze=False)
    for row, method in zip(grid, methods, strict=True):
        for axes, measure in zip(row, measures, strict=True):
            values = table[table["method"] == method].pivot(
                index="subject", columns="lens", values=measure.column
            )
            _paired(axes, values[list(styles)], styles, measure)
            axes.set_title(f"{method} method")
    for column, measure in zip(grid.T, measures, strict=True):
        if measure == IOU:
            column[0].set_ylim(min(column[0].get_ylim()[0], 0.94), 1)
        else:
            start_at_zero(column)
    return figure


def _paired(axes: Axes, values: pd.DataFrame, styles: Mapping[str, LensStyle], measure: Measure) -> None:
    # One line with breaks draws, and saves, much faster than a line for each subject.
    places = np.append(np.arange(len(styles)), np.nan)
    broken = np.column_stack([values.to_numpy(dtype=float), np.full(len(values), np.nan)])
    axes.plot(np.tile(places, len(values)), broken.ravel(), color=FAINT, linewidth=0.5)
    for place, (lens, style) in enumerate(styles.items()):
        axes.plot(
            [place] * len(values), values[lens], style.marker, color=style.color, ms=3, mec="white", mew=0.25
        )
        mean, low, high, _ = mean_interval(values[lens])
        axes.plot([place + 0.22] * 2, [low, high], color=INK, linewidth=0.7)
        axes.plot(place + 0.22, mean, "_", color=INK, ms=5, mew=1.1)
    axes.set(xlim=(-0.4, len(styles) - 0.45), ylabel=measure.label)
    axes.set_xticks(range(len(styles)), list(styles), rotation=35, ha="right", rotation_mode="anchor")
    axes.locator_params(axis="y", nbins=5, steps=[1, 2, 5, 10])


@paper_style()
def slip(results: Results, methods: Sequence[str] = METHODS) -> Figure:
    """Predicted against actual slip along X and Z, and gaze error against each."""
    styles = lens_styles(results.pooled_lenses)
    figure = new_figure(PAGE_IN, 0.55 + 1.7 * len(methods), simulated=results.simulated)
    grid = figure.subplots(len(methods), 4, squeeze=False)
    for column, (axis, kind) in enumerate((("x", "lateral"), ("z", "axial"))):
        states = results.states[results.states["kind"].isin(["neutral", kind, "mixed"])]
        states = states.assign(level=_levels(states[f"{axis}_mm"]))
        for row, method in zip(grid, methods, strict=True):
            predicted, error = row[column], row[column + 2]
            predicted.axline((0, 0), slope=1, color=FAINT, linewidth=0.8, zorder=0)
            plot_means(predicted, states, "level", f"{method}_slip_{axis}_mm", styles, joined=False)
            predicted.set(ylabel=f"Predicted {axis.upper()} (mm)")
            plot_means(error, states, "level", f"{method}_error_deg", styles)
            error.set(ylabel="Gaze error (°)")
            for axes in (predicted, error):
                axes.set(xlabel=f"Actual {axis.upper()} slip (mm)", title=f"{method} method")
                axes.locator_params(nbins=6, steps=[1, 2, 5, 10])
    start_at_zero(grid[:, 2:].flat)
    lens_legend(figure, styles)
    return figure


@paper_style()
def cost(results: Results) -> Figure:
    """Gaze error over all states against the network's MMACs, for each lens and method."""
    styles = lens_styles(results.pooled_lenses)
    figure = new_figure(COLUMN_IN, 2.6, simulated=results.simulated)
    axes = figure.subplots()
    for (lens, method), own in results.per_subject.groupby(["lens", "method"]):
        color, marker = styles[str(lens)]
        mean, low, high, _ = mean_interval(own[GAZE["all"].column])
        mmacs = own["mmacs"].mean()
        axes.plot([mmacs] * 2, [low, high], color=color, linewidth=0.7)
        axes.plot(
            mmacs, mean, marker, color=color, mfc=color if method == "refined" else "none", ms=4.5, mew=0.8
        )
    axes.set(xlabel="MMACs per frame", xlim=(0, 1.25 * results.per_subject["mmacs"].max()))
    axes.set(ylabel=GAZE["all"].label)
    start_at_zero([axes])
    methods = [
        Line2D([], [], ls="", marker="o", color=GREY, mfc=fill, mew=0.8, label=f"{method} method")
        for method, fill in (("network", "none"), ("refined", GREY))
    ]
    lens_legend(figure, styles, methods)
    return figure


def plot_means(
    axes: Axes, table: pd.DataFrame, x: str, y: str, styles: Mapping[str, LensStyle], *, joined: bool = True
) -> None:
    """For each lens, the mean of `y` over subjects at each `x`, with its 95% interval."""
    step = 0.022 * (table[x].max() - table[x].min())  # keeps the lenses' bars apart
    for place, (lens, style) in enumerate(styles.items()):
        by_subject = table[table["lens"] == lens].groupby([x, "subject"])[y].mean()
        rows = [(level, *mean_interval(values)[:3]) for level, values in by_subject.groupby(level=x)]
        levels, mean, low, high = np.array(rows, dtype=float).reshape(-1, 4).T
        levels += (place - (len(styles) - 1) / 2) * step
        axes.vlines(levels, low, high, color=style.color, linewidth=0.6)
        axes.plot(
            levels, mean, color=style.color, marker=style.marker, ms=2.5, lw=0.8, ls="-" if joined else ""
        )


def start_at_zero(panels: Iterable[Axes]) -> None:
    """Give panels one scale, from zero to a little above all that they hold."""
    panels = list(panels)
    top = max(0.01, *(axes.dataLim.y1 for axes in panels))
    for axes in panels:
        axes.set_ylim(0, 1.06 * top)


def lens_legend(figure: Figure, styles: Mapping[str, LensStyle], more: Iterable[Line2D] = ()) -> None:
    """One legend under the whole figure."""
    handles = [Line2D([], [], ls="", ms=4.5, label=lens, **style._asdict()) for lens, style in styles.items()]
    handles += more
    columns = 8 if figure.get_figwidth() > COLUMN_IN else 3
    figure.legend(handles=handles, loc="outside lower center", ncols=columns)


def _levels(values: "pd.Series[float]") -> "pd.Series[float]":
    """The values, or where there are many different ones, the mean of each one's bin."""
    if values.nunique() <= _MOST_LEVELS:
        return values
    return values.groupby(pd.cut(values, _MOST_LEVELS), observed=True).transform("mean")


def _key_sizes_deg(largest_deg: float) -> list[float]:
    """The three largest of 1, 2, 5, 10 and so on that a marker reaches."""
    return [deg for power in range(-2, 3) for step in (1, 2, 5) if (deg := step * 10**power) <= largest_deg][
        -3:
    ]


def _padded_span(degrees: "pd.Series[float]") -> tuple[float, float]:
    margin = max(0.18 * (degrees.max() - degrees.min()), 3.0)
    return degrees.min() - margin, degrees.max() + margin
