"""The montage: training images above, and captured frames with their pupil contours below."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from benchlab.evaluation.cache import key_of
from benchlab.evaluation.results import Results
from benchlab.evaluation.scores import PUPIL, REFERENCE
from benchlab.evaluation.session_pictures import RANDOM_EXAMPLES, for_display
from benchlab.evaluation.style import GREY, PAGE_IN, PREDICTED, TRUE, new_figure, paper_style
from benchlab.measures import ellipse_outline
from benchlab.recording import open_session

_COLUMNS = 1 + RANDOM_EXAMPLES
_TILE_PX = 384
_LONGEST_ID = 10
# Lengths in columns. A captured frame has a line of text under it.
_WIDTH, _HEIGHT, _GAP, _TEXT, _MARGIN = 0.975, 0.65, 0.025, 0.11, 0.13


def montage_frames(results: Results, lens: str) -> pd.DataFrame:
    """A lens's worst frame, then seeded picks from each subject in turn. Only frames that may be shown."""
    examples = results.examples[results.examples["lens"] == lens]
    if examples.empty:
        return examples
    worst = examples.sort_values(["iou", "network_error_deg"], ascending=[True, False], kind="stable").head(1)
    others = examples.drop(worst.index)
    turns = others["subject"].map(lambda subject: key_of(results.study.seed, subject))
    # The other sessions' worst frames (pick 0) only fill a row that has too few labelled frames.
    order = np.lexsort((turns, others["pick"], others["pick"] == 0))
    return pd.concat([worst, others.iloc[order]]).head(_COLUMNS)


@paper_style()
def montage(results: Results, training_rows: int = 2) -> Figure:
    """Rendered training scenes, then a row of frames for each lens: predicted pupil in red, true in green."""
    picks = {lens: montage_frames(results, lens) for lens in results.pooled_lenses}
    picks = {lens: frames for lens, frames in picks.items() if len(frames)}
    training_height = training_rows * (_HEIGHT + _GAP) + 2 * _GAP * bool(training_rows)
    height = training_height + len(picks) * (_HEIGHT + _TEXT + _GAP)
    inches = PAGE_IN / (_COLUMNS + _MARGIN)
    figure = new_figure(PAGE_IN, height * inches + 0.4, simulated=results.simulated)
    axes = figure.subplots()
    for place, image in enumerate(_training_images(training_rows * _COLUMNS)):
        row, column = divmod(place, _COLUMNS)
        _tile(axes, image, column, row * (_HEIGHT + _GAP))
    if training_rows:
        _row_title(axes, "training (simulated)", training_height / 2)
    for row, (lens, frames) in enumerate(picks.items()):
        top = training_height + row * (_HEIGHT + _TEXT + _GAP)
        _row_title(axes, lens, top + _HEIGHT / 2)
        for column, example in enumerate(frames.to_dict("records")):
            image = open_session(results.jobs[example["session"]].path).images[example["frame"]]
            _tile(axes, image, column, top, example)
            text = f"worst: {_tile_text(example)}" if column == 0 else _tile_text(example)
            axes.text(column, top + _HEIGHT + _GAP, text, va="top", size=5.5, color=GREY)
    axes.set(xlim=(-_MARGIN, _COLUMNS), ylim=(height, -_GAP))
    axes.set_axis_off()
    if picks:
        names = {PREDICTED: "predicted pupil", TRUE: "true pupil" if results.simulated else "labelled pupil"}
        handles = [Line2D([], [], color=color, label=name) for color, name in names.items()]
        figure.legend(handles=handles, loc="outside lower center", ncols=2)
    return figure


def _tile_text(example: dict[Any, Any]) -> str:
    subject = example["subject"]
    if len(subject) > _LONGEST_ID:
        subject = f"…{subject[1 - _LONGEST_ID :]}"  # ids tend to differ at their end
    if pd.isna(example[PUPIL[0]]):
        return f"{subject}, not found"
    return f"{subject}, unlabelled" if pd.isna(example["iou"]) else f"{subject}, IoU {example['iou']:.3f}"


def _training_images(count: int) -> list[NDArray[Any]]:
    if not count:
        return []
    from benchlab.datasets.scenes import lens_scenes, subject_rng  # loads numba
    from benchlab.rendering import render

    return [255 * render(lens_scenes(subject_rng(0, face), 1)[0]).radiance for face in range(count)]


def _tile(
    axes: Axes, image: NDArray[Any], left: float, top: float, example: dict[Any, Any] | None = None
) -> None:
    size_px = np.array(image.shape[::-1])
    scale = min(np.array([_WIDTH, _HEIGHT]) / size_px)
    right, bottom = np.array([left, top]) + scale * size_px
    axes.imshow(for_display(image, _TILE_PX), extent=(left, right, bottom, top), vmin=0, vmax=255)
    if example is None:
        return
    for columns, color, width_pt in ((REFERENCE, TRUE, 1.3), (PUPIL, PREDICTED, 0.6)):
        outline_px = np.clip(ellipse_outline([example[column] for column in columns]) + 0.5, 0, size_px)
        axes.plot(*([left, top] + scale * outline_px).T, color=color, linewidth=width_pt)


def _row_title(axes: Axes, text: str, middle: float) -> None:
    axes.text(-_GAP, middle, text, rotation=90, ha="right", va="center", size=6.5)
