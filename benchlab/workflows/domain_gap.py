"""Train a gaze regressor on each data set, and test every one on every set."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray

from benchlab.datasets.gaze_sets import GazeSample, read_gaze_set
from benchlab.errors import InputError
from benchlab.evaluation.statistics import mean_interval
from benchlab.evaluation.style import COLUMN_IN, INK, new_figure, paper_style, save_figure
from benchlab.evaluation.tables import Cell, Table, to_csv
from benchlab.files import write_text
from benchlab.measures import angle_between_deg
from benchlab.outpainting.splits import split_by_person, with_shared_poses
from benchlab.progress import Progress, silent
from benchlab.study.exports import note_export


class Preset(NamedTuple):
    train_images: int
    test_images: int
    epochs: int
    side_px: int


PRESETS = {"thesis": Preset(20_000, 5_000, 25, 224), "cpu": Preset(2_000, 500, 3, 96)}


class DomainGap(NamedTuple):
    cells: pd.DataFrame
    """A row for each pair of `trained_on` and `tested_on`, with the mean error and its 95% interval."""
    skipped: list[str]

    def overview(self) -> str:
        return f"{_CAPTION}\n{_matrix(self.cells, self.cells.apply(_described, axis=1)).to_string()}"


_CAPTION = "Mean angular gaze error in degrees, over people, with its 95% interval."


def measure_domain_gap(
    sets: Mapping[str, Path],
    out: Path,
    preset: Preset = PRESETS["cpu"],
    backbone: str = "microsoft/resnet-50",
    seed: int = 0,
    progress: Progress = silent,
) -> DomainGap:
    """Write `matrix.csv`, `.tex`, `.pdf`, `.svg` and `.png` to `out`. A stopped run resumes."""
    if len(sets) < 2:
        raise InputError("Name at least two sets, as NAME=PATH.")
    if out.is_file():
        raise InputError(f"{out} is a file. Give a folder.")
    found = {name: read_gaze_set(path) for name, path in sets.items()}
    shared = with_shared_poses({name: one.samples for name, one in found.items()})
    splits = split_by_person(shared, preset.train_images, preset.test_images, seed)

    def arrays(task: str, samples: Sequence[GazeSample]) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
        crops = np.empty((len(samples), preset.side_px, preset.side_px), np.uint8)
        for index, sample in enumerate(samples):
            crops[index] = sample.crop(preset.side_px)
            progress(task, index + 1, len(samples))
        return crops, np.array([sample.gaze_deg for sample in samples], np.float32)

    from benchlab.outpainting.regressor import GazeRegressor  # after the checks, since torch is slow to load

    tests = {name: arrays(f"Reading test images of {name}", split.test) for name, split in splits.items()}
    rows = []
    for trained_on, split in splits.items():
        regressor = GazeRegressor(backbone)
        crops, gaze_deg = arrays(f"Reading training images of {trained_on}", split.train)
        key = hashlib.sha256(crops.data)
        key.update(gaze_deg.tobytes() + f"{preset.epochs} {backbone} {seed}".encode())
        checkpoint = out / "models" / f"{key.hexdigest()[:16]}.safetensors"
        if (sets[trained_on] / "study.yaml").exists():  # withdrawal must be able to name this model
            note_export(sets[trained_on], checkpoint, sorted({s.person.split("/")[-1] for s in split.train}))
        regressor.fit(crops, gaze_deg, preset.epochs, seed, checkpoint, f"Training on {trained_on}", progress)
        for tested_on, (test_crops, true_deg) in tests.items():
            errors_deg = angle_between_deg(regressor.predict(test_crops)[:, ::-1], true_deg[:, ::-1])
            people = [sample.person for sample in splits[tested_on].test]
            by_person = pd.Series(errors_deg).groupby(np.array(people)).mean()
            interval = mean_interval(by_person)
            rows.append(
                {
                    "trained_on": trained_on,
                    "tested_on": tested_on,
                    "error_deg": interval.mean,
                    "low_deg": interval.low,
                    "high_deg": interval.high,
                    "train_images": len(crops),
                    "test_images": len(people),
                    "test_people": len(by_person),
                    "train_simulated": found[trained_on].simulated,
                    "test_simulated": found[tested_on].simulated,
                }
            )
    cells = pd.DataFrame(rows)
    write_text(out / "matrix.csv", to_csv(cells))
    write_text(out / "matrix.tex", _table(cells).to_latex())
    save_figure(_figure(cells), out / "matrix")
    return DomainGap(cells, [problem for one in found.values() for problem in one.skipped])


def _matrix(cells: pd.DataFrame, values: "pd.Series[str] | pd.Series[float]") -> pd.DataFrame:
    """The cells' values as rows trained on by columns tested on, with simulated sets named as such."""
    sets = cells.drop_duplicates("tested_on")
    names = sets["tested_on"] + np.where(sets["test_simulated"], " (simulated)", "")
    square = values.to_numpy().reshape(len(names), -1)
    return pd.DataFrame(square, pd.Index(names, name="trained on"), pd.Index(names, name="tested on"))


def _interval(cell: "pd.Series[float]") -> str:
    return "[one person]" if np.isnan(cell["low_deg"]) else f"[{cell['low_deg']:.2f}, {cell['high_deg']:.2f}]"


def _described(cell: "pd.Series[float]") -> str:
    return f"{cell['error_deg']:.2f} {_interval(cell)}"


def _table(cells: pd.DataFrame) -> Table:
    matrix = _matrix(cells, cells.apply(_described, axis=1))
    rows = [[Cell(str(name)), *map(Cell, row)] for name, row in matrix.iterrows()]
    return Table("domain_gap", _CAPTION, ["Trained on / tested on", *matrix.columns], rows, cells)


@paper_style()
def _figure(cells: pd.DataFrame) -> Figure:
    errors_deg = _matrix(cells, cells["error_deg"])
    side_in = max(COLUMN_IN, 1 + 0.8 * len(errors_deg))
    figure = new_figure(side_in, 0.8 * side_in, simulated=bool(cells["test_simulated"].all()))
    axes = figure.add_subplot()
    largest_deg = cells["error_deg"].max()
    shown = axes.imshow(errors_deg, cmap="Blues", vmin=0, vmax=largest_deg, aspect="auto")
    for place, (_, cell) in enumerate(cells.iterrows()):
        row, column = divmod(place, len(errors_deg))
        colour = "white" if cell["error_deg"] > 0.6 * largest_deg else INK
        axes.text(
            column, row, f"{cell['error_deg']:.2f}°\n{_interval(cell)}", ha="center", va="center", c=colour
        )
    names = [name.replace(" (simulated)", "\n(simulated)") for name in errors_deg.index]
    axes.set_xticks(range(len(names)), names)
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="Tested on", ylabel="Trained on")
    figure.colorbar(shown, label="Mean gaze error (°), with 95% interval")
    return figure
