"""Which figures a report has, with their captions, and drawing them on the workers."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from matplotlib.figure import Figure

from benchlab.batch import run_jobs
from benchlab.errors import BenchlabError
from benchlab.evaluation import figures, lens_figures, sweeps
from benchlab.evaluation.cache import FIGURE_CODE, code_key, key_of, lens_key
from benchlab.evaluation.montage import montage
from benchlab.evaluation.overview import overview
from benchlab.evaluation.phrases import counted
from benchlab.evaluation.results import Results
from benchlab.evaluation.style import figure_files
from benchlab.progress import Progress

_BOTH = "Above, the network method; below, the refined method."
_BARS = "Means over subjects, with 95% intervals; one that leaves its panel is cut."
_CAPTIONS: dict[Callable[[Results], Figure], str] = {
    figures.per_subject: (
        f"Each subject's measures, joined across lenses. Black bars are means with 95% intervals. {_BOTH}"
    ),
    figures.slip: (
        "Left, predicted against actual slip, with the line of equality in grey. Right, gaze error against "
        f"slip. Lenses are drawn slightly apart. {_BARS} {_BOTH}"
    ),
    figures.target_map: (
        "Gaze error at each screen target (+). Each lens has one marker, whose area is its mean error over "
        f"subjects. {_BOTH}"
    ),
    figures.cost: (
        "Gaze error against the network's cost (grey line), with the network and refined methods. Lenses are "
        "drawn slightly apart. The refined method's registration is not counted in MMACs. The dotted line is "
        f"the cost of the network of Sun et al. (2026), for scale. {_BARS}"
    ),
}
_HEAD_MOVEMENT = f"Head movement at each return to neutral, as the refined method saw it. {_BARS}"


Drawn = tuple[str, dict[str, bytes] | str]
"""A figure's name, with its files by format or with why it could not be drawn."""


class Plate(NamedTuple):
    """A figure to draw. It need not be drawn again until its `key` changes."""

    draw: Callable[[], Figure]
    caption: str
    key: str


def plan_plates(results: Results, simulations: bool, key: str) -> dict[str, Plate]:
    """The report's figures by name, the slowest first. `key` changes with the results."""
    plates = _optics_plates(results) if simulations else {}
    if not results.pooled_lenses:
        return plates
    if simulations or len(results.examples):
        draw = partial(montage, results, training_rows=2 * simulations)
        plates["montage"] = Plate(draw, _montage_caption(results, simulations), key)
    origin = "Simulated. " if results.simulated else ""
    plates["overview"] = Plate(partial(overview, results), origin + _overview_caption(results), key)
    for figure, caption in _CAPTIONS.items():
        plates[figure.__name__] = Plate(partial(figure, results), origin + caption, key)
    if results.neutrals["visit"].max() > 2:  # with two visits, the table says it all
        plates["head_movement"] = Plate(partial(figures.head_movement, results), origin + _HEAD_MOVEMENT, key)
    if simulations and (subjects := len(sweeps.sweep_jobs(results))):
        caption = (
            f"Simulated. {counted(subjects, 'subject')} of this study, calibrated in the rig's own light on "
            f"{len(sweeps.CALIBRATION_TARGETS)} targets, then tested with open eyes on "
            f"{len(sweeps.TEST_TARGETS)} targets in each condition, which the refined method starts afresh. "
            "Exposure shortens as ambient light rises. "
            f"Sunlight behind a band-pass filter is taken as ten times the lamp. {_BARS} {_BOTH} "
            "The numbers are in tables/sweeps.csv."
        )
        plates["sweeps"] = Plate(partial(sweeps.sweeps, results), caption, key)
    return plates


def _optics_plates(results: Results) -> dict[str, Plate]:
    """These depend on the lenses alone, so that a new subject does not draw them again."""
    lenses = list(results.lenses.values())
    key = key_of([lens_key(lens) for lens in lenses], code_key(*FIGURE_CODE))
    return {
        draw.__name__: Plate(partial(draw, lenses), lens_figures.CAPTIONS[draw.__name__], key)
        for draw in (lens_figures.separability, lens_figures.ambiguity, lens_figures.psfs)
    }


def _overview_caption(results: Results) -> str:
    method = results.study.analysis.primary.method
    caption = (
        "(a) Gaze error, on a log scale, when the solver is given no slip, the slip that the network or the "
        "refined method predicts, or what is known of the real one. "
        f"(b) Each subject's result with the {method} method, joined across lenses. "
    )
    if len(results.pooled_lenses) > 1:
        caption += "(c) One lens's error as a multiple of each other's: below 1, it is the better. "
    return caption + _BARS


def _montage_caption(results: Results, simulations: bool) -> str:
    caption = "Above, rendered training scenes before any lens (simulated). " if simulations else ""
    if len(results.examples):
        frames, truth = ("simulated", "true") if results.simulated else ("captured", "labelled")
        caption += (
            f"For each lens, {frames} frames with the predicted pupil (red; the same for the network and "
            f"refined methods) over the {truth} one (green). The first has the lowest IoU or, without "
            "labels, the network method's largest gaze error. The rest are a seeded sample from each "
            "subject in turn. Each image is scaled to its own brightest pixels. "
        )
    pooled = results.pooled_sessions[["session", "subject"]].to_numpy()
    if hidden := {subject for name, subject in pooled if not results.jobs[name].shows_images}:
        caption += f"Left out: {counted(len(hidden), 'subject')} whose share_images is not set."
    return caption.strip()


def draw_plates(
    results: Results, plates: dict[str, Plate], executor: Executor | None, progress: Progress
) -> Iterator[Drawn]:
    """Yield each figure as it is finished."""
    due = [job for job in sweeps.sweep_jobs(results) if job.lenses_due()] if "sweeps" in plates else []
    # The sweeps' figure waits for their simulations, which share the workers with the other figures.
    later = {"sweeps": plates["sweeps"]} if due else {}
    first: list[Callable[[], Drawn | None]] = [partial(_simulate, job) for job in due]
    first += [partial(_draw, name, plate) for name, plate in plates.items() if name not in later]
    second: list[Callable[[], Drawn | None]] = [partial(_draw, name, plate) for name, plate in later.items()]
    for jobs, task in ((first, "Drawing figures"), (second, "Drawing the sweeps")):
        if jobs:
            yield from (done for _, done in run_jobs(_call, jobs, executor, task, progress) if done)


def _call(job: Callable[[], Drawn | None]) -> Drawn | None:
    return job()


def _simulate(job: sweeps.SweepJob) -> None:
    with suppress(BenchlabError):  # drawing the figure meets the error again, and reports it
        sweeps.run_sweep(job)


def _draw(name: str, plate: Plate) -> Drawn:
    try:
        return name, figure_files(plate.draw())
    except BenchlabError as error:
        return name, str(error)
