"""A study in one figure: what correcting for slip gains, and how the lenses compare."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from benchlab.evaluation.outcomes import GAZE, IOU, OUTCOMES
from benchlab.evaluation.panels import (
    Styles,
    lens_legend,
    letter_panels,
    plot_means,
    plot_paired,
    start_at_zero,
)
from benchlab.evaluation.results import Results
from benchlab.evaluation.statistics import against_baselines, compare_lenses
from benchlab.evaluation.style import GREY, PAGE_IN, lens_styles, new_figure, paper_style
from benchlab.evaluation.verdict import headline_measure

_SOURCES = {
    "pupil_only": "pupil\nonly",
    "network": "network\nmethod",
    "refined": "refined\nmethod",
    "stage_slip": "stages'\nslip",
    "true_slip": "true\nslip",
}
_RATIOS = {
    "axial_gaze_error": "Axial gaze",
    "lateral_gaze_error": "Lateral gaze",
    "gaze_error": "Overall gaze",
    "slip_mae": "Slippage MAE",
    "slip_mae_z": "Z MAE",
}


@paper_style()
def overview(results: Results, method: str | None = None) -> Figure:
    """The ablations, each subject's primary outcome, and the ratios to the baselines.

    `method` is that of the last two panels; by default, the primary comparison's.
    """
    primary = results.study.analysis.primary
    method = method or primary.method
    styles, measure = lens_styles(results.pooled_lenses), headline_measure(results)
    own = results.per_subject[results.per_subject["method"] == method]
    ratios = against_baselines(compare_lenses(own, primary))
    ratios = ratios[ratios["outcome"].isin(_RATIOS) & ratios["ratio"].notna()]

    figure = new_figure(PAGE_IN, 2.7, simulated=results.simulated)
    widths = [1.35, 0.85, 1.0] if len(ratios) else [1.35, 0.85]
    panels = figure.subplots(1, len(widths), width_ratios=widths)
    _ablations(panels[0], results.ablations, styles)
    plot_paired(panels[1], own, measure, styles)
    panels[1].set_title(f"Each subject, {method} method")
    if measure != IOU:
        start_at_zero(panels[1:2])
    if len(ratios):
        _ratios(panels[2], ratios, styles)
        panels[2].set_title(f"Ratios, {method} method")
    letter_panels(panels)
    lens_legend(figure, styles)
    return figure


def _ablations(axes: Axes, ablations: pd.DataFrame, styles: Styles) -> None:
    column = GAZE["all"].column
    known = ablations.dropna(subset=column)
    sources = [source for source in _SOURCES if source in set(known["source"])]
    plot_means(
        axes, known.assign(place=known["source"].map(sources.index)), "place", column, styles, joined=False
    )
    means_deg = known.groupby(["source", "lens"])[column].mean()
    lowest_deg = max(np.min(means_deg.to_numpy(), initial=0.5), 0.01)
    axes.set_ylim(lowest_deg / 2, np.max(means_deg.to_numpy(), initial=1) * 1.6)
    axes.set(yscale="log", ylabel=GAZE["all"].label, xlim=(-0.5, len(sources) - 0.4))
    axes.set(xlabel="Slip given to the solver", title="Where the error comes from")
    axes.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
    axes.yaxis.set_major_formatter("{x:g}")
    axes.grid(axis="y", color=GREY, alpha=0.15, linewidth=0.5)
    axes.set_xticks(range(len(sources)), [_SOURCES[source] for source in sources])


def _ratios(axes: Axes, ratios: pd.DataFrame, styles: Styles) -> None:
    outcomes = [outcome for outcome in OUTCOMES if outcome in set(ratios["outcome"])]
    baselines = ratios.groupby("against", sort=False)
    axes.axvline(1, color=GREY, linewidth=0.5)
    for place, (baseline, own) in enumerate(baselines):
        color, marker = styles[str(baseline)]
        rows = own["outcome"].map(outcomes.index) + 0.6 * ((place + 0.5) / len(baselines) - 0.5)
        axes.hlines(rows, own["ratio_low"], own["ratio_high"], color=color, linewidth=0.7)
        axes.plot(own["ratio"], rows, marker, color=color, ms=3)
    left, right = axes.get_xlim()
    axes.set_xlim(max(min(left, 0.9), 0), min(max(right, 1.1), 2 * max(ratios["ratio"].max(), 1)))
    axes.set_yticks(range(len(outcomes)), [_RATIOS[outcome] for outcome in outcomes])
    axes.set(ylim=(len(outcomes) - 0.5, -0.5), xlabel=f"Error of {ratios['lens'].iloc[0]} ÷ the baseline's")
    axes.locator_params(axis="x", nbins=5, steps=[1, 2, 5, 10])
    axes.tick_params(axis="y", length=0)
