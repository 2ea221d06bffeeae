"""Figures of a study's pooled results. Each function returns a Matplotlib figure that you may change."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullLocator
from matplotlib.transforms import ScaledTranslation, Transform
from numpy.typing import NDArray

from benchlab.evaluation.outcomes import GAZE, IOU, METHODS, SLIP
from benchlab.evaluation.panels import lens_legend, letter_panels, plot_means, plot_paired, start_at_zero
from benchlab.evaluation.results import Results
from benchlab.evaluation.statistics import mean_interval
from benchlab.evaluation.style import (
    COLUMN_IN,
    FAINT,
    GREY,
    INK,
    PAGE_IN,
    lens_styles,
    new_figure,
    paper_style,
)

PAPER_MMACS = 480  # Sun et al. 2026, "Efficient Nano-Optical Eye Tracking for Smart Glasses"
_MOST_LEVELS = 7  # more positions than this along an axis are gathered into as many bins
_LARGEST_MARKER_PT = 13
_CLUSTER_PT = 33  # the most that one target's markers take up
_TARGETS_PT = (160, 100)  # from the first target to the last, across and up a panel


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
    marker_pt, offsets_pt = _ring(len(styles), errors["az"].nunique(), errors["el"].nunique())
    area_per_deg = marker_pt**2 / largest_deg
    (left, right), (bottom, top) = (_padded_span(errors[axis]) for axis in ("az", "el"))

    width_in = PAGE_IN if len(kinds) > 1 else COLUMN_IN
    figure = new_figure(width_in, 0.75 + 2.25 * len(methods), simulated=results.simulated)
    grid = figure.subplots(len(methods), len(kinds), sharex=True, sharey=True, squeeze=False)
    for row, method in zip(grid, methods, strict=True):
        for axes, kind in zip(row, kinds, strict=True):
            of_kind = errors[errors["kind"] == kind]
            places = of_kind[["az", "el"]].drop_duplicates()
            axes.plot(places["az"], places["el"], "+", color=INK, markersize=3)
            for (lens, style), offset_pt in zip(styles.items(), offsets_pt, strict=True):
                own = of_kind[of_kind["lens"] == lens]
                axes.scatter(
                    own["az"],
                    own["el"],
                    s=own[f"{method}_error_deg"] * area_per_deg,
                    color=style.color,
                    linewidths=0,
                    transform=_shifted(axes, *offset_pt),
                )
            slip = "no slip" if kind == "neutral" else f"{kind} slip"
            axes.set(xlim=(left, right), ylim=(bottom, top), title=f"{slip.capitalize()}, {method} method")
            axes.set(xlabel="Target azimuth (°)", ylabel="Target elevation (°)")
            axes.locator_params(nbins=7, steps=[1, 2, 5, 10])
            axes.label_outer()
    letter_panels(grid.flat)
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
            plot_paired(axes, table[table["method"] == method], measure, styles)
            axes.set_title(f"{method} method")
    for column, measure in zip(grid.T, measures, strict=True):
        if measure == IOU:
            column[0].set_ylim(min(column[0].get_ylim()[0], 0.94), 1)
        else:
            start_at_zero(column)
    letter_panels(grid.flat)
    return figure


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
            ends_mm = (*predicted.get_xlim(), *predicted.get_ylim())
            span_mm = (min(ends_mm), max(ends_mm))
            predicted.set(xlim=span_mm, ylim=span_mm, ylabel=f"Predicted {axis.upper()} (mm)")
            plot_means(error, states, "level", f"{method}_error_deg", styles)
            error.set(ylabel="Gaze error (°)")
            for axes in (predicted, error):
                axes.set(xlabel=f"Actual {axis.upper()} slip (mm)", title=f"{method} method")
                axes.locator_params(nbins=6, steps=[1, 2, 5, 10])
    start_at_zero(grid[:, 2:].flat)
    letter_panels(grid.flat)
    lens_legend(figure, styles)
    return figure


@paper_style()
def cost(results: Results, methods: Sequence[str] = METHODS) -> Figure:
    """Gaze error over all states against the network's MMACs, for each lens."""
    styles, table = lens_styles(results.pooled_lenses), results.per_subject
    figure = new_figure(COLUMN_IN, 2.4, simulated=results.simulated)
    panels = figure.subplots(1, len(methods), sharex=True, sharey=True, squeeze=False)[0]
    for axes, method in zip(panels, methods, strict=True):
        axes.set_xscale("log")
        for place, (lens, (color, marker)) in enumerate(styles.items()):
            own = table[(table["method"] == method) & (table["lens"] == lens)]
            mean, low, high, _ = mean_interval(own[GAZE["all"].column])
            # A fair comparison gives every lens the same cost, so their markers would hide each other.
            apart = _shifted(axes, (place - (len(styles) - 1) / 2) * 4.5, 0)
            mmacs = own["mmacs"].mean()
            axes.axvline(mmacs, color=FAINT, linewidth=0.5, zorder=0)
            axes.plot([mmacs] * 2, [low, high], color=color, linewidth=0.7, transform=apart)
            axes.update_datalim([(mmacs, mean), (mmacs, high)])
            axes.plot(mmacs, mean, marker, color=color, transform=apart)
        axes.axvline(PAPER_MMACS, color=GREY, linewidth=0.5, linestyle=":")
        axes.text(PAPER_MMACS / 1.06, 0, " Sun et al. 2026", rotation=90, ha="right", size=5.5, color=GREY)
        axes.set(xlabel="MMACs per frame", ylabel=GAZE["all"].label, title=f"{method} method")
        axes.set_xlim(min(table["mmacs"].min(), PAPER_MMACS) / 3, max(table["mmacs"].max(), PAPER_MMACS) * 2)
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 3)), minor_locator=NullLocator())
        axes.xaxis.set_major_formatter("{x:g}")
        axes.label_outer()
    start_at_zero(panels)
    lens_legend(figure, styles)
    return figure


@paper_style()
def head_movement(results: Results) -> Figure:
    """How far each subject's head had moved at each visit to neutral, by the refined method."""
    styles = lens_styles(results.pooled_lenses)
    figure = new_figure(COLUMN_IN, 2.4, simulated=results.simulated)
    axes = figure.subplots()
    plot_means(axes, results.neutrals, "visit", "moved_mm", styles)
    axes.set(xlabel="Visit to neutral", ylabel="Distance from the first visit (mm)", title="refined method")
    axes.locator_params(axis="x", integer=True)
    start_at_zero([axes])
    lens_legend(figure, styles)
    return figure


def _ring(lenses: int, columns: int, rows: int) -> tuple[float, NDArray[np.float64]]:
    """The largest marker, and each lens's place in a ring round its target, in points, so that none touch."""
    room_pt = min(_CLUSTER_PT, _TARGETS_PT[0] / max(columns - 1, 1), _TARGETS_PT[1] / max(rows - 1, 1))
    gap = np.sin(np.pi / max(lenses, 2))  # between neighbours on a ring of unit diameter
    radius_pt = room_pt / (1 + gap) / 2
    turns_rad = np.pi * (0.75 if lenses == 4 else 1) - np.arange(lenses) * 2 * np.pi / lenses
    offsets_pt = radius_pt * np.column_stack([np.cos(turns_rad), np.sin(turns_rad)])
    return min(1.9 * radius_pt * gap, _LARGEST_MARKER_PT), offsets_pt if lenses > 1 else np.zeros((1, 2))


def _shifted(axes: Axes, right_pt: float, up_pt: float) -> Transform:
    """Data coordinates, moved by a fixed distance on the page."""
    return axes.transData + ScaledTranslation(right_pt / 72, up_pt / 72, axes.figure.dpi_scale_trans)


def _levels(values: "pd.Series[float]") -> "pd.Series[float]":
    """The values, or where there are many different ones, the mean of each one's bin."""
    if values.nunique() <= _MOST_LEVELS:
        return values
    return values.groupby(pd.cut(values, _MOST_LEVELS), observed=True).transform("mean")


def _key_sizes_deg(largest_deg: float) -> list[float]:
    """The three largest of 1, 2, 5, 10 and so on that a marker reaches."""
    round_deg = (step * 10**power for power in range(-2, 3) for step in (1, 2, 5))
    return [deg for deg in round_deg if deg <= largest_deg][-3:]


def _padded_span(degrees: "pd.Series[float]") -> tuple[float, float]:
    margin = max(0.18 * (degrees.max() - degrees.min()), 3.0)
    return degrees.min() - margin, degrees.max() + margin
