"""Repainting a folder. Each image carries its own record, so whatever is on disk is whole and can resume."""

import filecmp
import io
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image, PngImagePlugin
from pydantic import ValidationError

from benchlab.batch import run_jobs
from benchlab.datasets.eye_pairs import EyePair, list_pairs
from benchlab.errors import InputError
from benchlab.files import replacing, write_text
from benchlab.outpainting.masks import Region, find_region, paste
from benchlab.outpainting.seams import SEAM_LIMIT, seam_score
from benchlab.outpainting.settings import Settings
from benchlab.progress import Progress, silent
from benchlab.study.record import Record

_SETTINGS_FILE, _REJECTED_FOLDER, _RECORD_KEY = "outpaint.json", "rejected", "benchlab"


class Outcome(Record):
    """What became of a pair. A `rejected` one had a seam at each try; a `skipped` one has a `problem`."""

    name: str
    status: Literal["painted", "rejected", "skipped"]
    tries: int | None = None
    seed: int | None = None
    seam_score: float | None = None
    prompt: str = ""
    problem: str = ""

    def path(self, out: Path) -> Path:
        return out / (_REJECTED_FOLDER if self.status == "rejected" else "") / f"{self.name}.png"


@dataclass(frozen=True)
class _Canvas:
    pair: EyePair
    pixels: NDArray[np.uint8]
    region: Region


def repaint(
    source: Path,
    out: Path,
    settings: Settings,
    images: int | None = None,
    hours: float | None = None,
    batch_size: int = 4,
    executor: Executor | None = None,
    progress: Progress = silent,
) -> list[Outcome]:
    """Repaint until `out` holds `images` images, `hours` have passed, or the source runs out.

    Returns the outcomes of this run and of earlier ones into `out`, in the source's order.
    """
    pairs, out = list_pairs(source.absolute()), out.absolute()
    _check_any_readable(pairs)
    _check_folder(out, settings)
    # Workers on other machines share no monotonic clock.
    deadline_s = time.time() + 3600 * hours if hours else float("inf")
    outcomes = {outcome.name: outcome for outcome in _earlier(out, pairs)}
    work = partial(_paint_batch, out, settings, deadline_s)
    wanted = min(images or len(pairs), len(pairs))

    def painted() -> int:
        return sum(outcome.status == "painted" for outcome in outcomes.values())

    done = painted()
    progress("Repainting", min(done, wanted), wanted)
    while time.time() < deadline_s:
        due = [pair for pair in pairs if pair.name not in outcomes][: max(wanted - done, 0)]
        if not due:
            break
        batches = [due[first : first + batch_size] for first in range(0, len(due), batch_size)]
        for _, finished in run_jobs(work, batches, executor, "Repainting"):
            outcomes |= {outcome.name: outcome for outcome in finished}
            done += sum(outcome.status == "painted" for outcome in finished)
            progress("Repainting", done, wanted)
    return [outcomes[pair.name] for pair in pairs if pair.name in outcomes]


def _check_any_readable(pairs: Sequence[EyePair]) -> None:
    problems = []
    for pair in pairs:
        try:
            pair.read_labels()
            return
        except InputError as error:
            problems.append(str(error))
    raise InputError(f"None of the {len(pairs)} pairs can be read. The first: {problems[0]}")


def _check_folder(out: Path, settings: Settings) -> None:
    path = out / _SETTINGS_FILE
    if not path.exists():
        if out.is_file() or any(out.glob("[!.]*")):
            raise InputError(f"{out} is not empty, and holds no repainted set. Choose a new folder.")
        return
    try:
        earlier = Settings.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise InputError(f"{path} cannot be read. Choose a new folder.") from error
    if earlier != settings:
        raise InputError(f"{out} was painted with other settings: give those in {path}, or a new folder.")


def _earlier(out: Path, pairs: Sequence[EyePair]) -> Iterator[Outcome]:
    for pair in pairs:
        copy = out / f"{pair.name}.json"
        if pair.labels_path and copy.exists() and not filecmp.cmp(copy, pair.labels_path, shallow=False):
            raise InputError(f"{out} was painted from other images: {copy.name} differs. Give a new folder.")
        for path in (out / _REJECTED_FOLDER / f"{pair.name}.png", out / f"{pair.name}.png"):
            if path.exists():
                try:
                    with Image.open(path) as image:
                        yield Outcome.model_validate_json(image.info[_RECORD_KEY])
                except (OSError, KeyError, ValidationError) as error:
                    raise InputError(f"{path} has been changed. Remove it to paint it again.") from error


def _paint_batch(out: Path, settings: Settings, deadline_s: float, pairs: list[EyePair]) -> list[Outcome]:
    if time.time() > deadline_s:
        return []
    from benchlab.outpainting.painter import painter_for  # only the workers need torch

    painter = painter_for(settings.model)
    if not (out / _SETTINGS_FILE).exists():  # only now, so that a model that fails to load leaves nothing
        write_text(out / _SETTINGS_FILE, settings.model_dump_json(indent=2))
    outcomes = []
    by_shape: dict[tuple[int, ...], list[_Canvas]] = {}
    for pair in pairs:
        try:
            canvas = _prepare(pair)
            by_shape.setdefault(canvas.pixels.shape, []).append(canvas)
        except InputError as error:
            outcomes.append(Outcome(name=pair.name, status="skipped", problem=str(error)))

    for shape, waiting in by_shape.items():
        for attempt in range(1, settings.tries + 1):
            if not waiting:
                break
            prompts, seeds = zip(
                *(settings.draw(c.pair.name, attempt, len(shape) == 2) for c in waiting), strict=True
            )
            pixels, kept = [c.pixels for c in waiting], [c.region.kept for c in waiting]
            paintings = painter.paint(pixels, kept, prompts, seeds, settings.steps, settings.side_px)
            tried, waiting = waiting, []
            for canvas, painting, prompt, seed in zip(tried, paintings, prompts, seeds, strict=True):
                joined = paste(canvas.pixels, painting, canvas.region)
                score = seam_score(joined, canvas.region.kept)
                good = settings.keep_all or score <= SEAM_LIMIT
                if not good and attempt < settings.tries:
                    waiting.append(canvas)
                    continue
                outcome = Outcome(
                    name=canvas.pair.name,
                    status="painted" if good else "rejected",
                    tries=attempt,
                    seed=seed,
                    seam_score=round(score, 3),
                    prompt=prompt,
                )
                _save(out, canvas.pair, joined, outcome)
                outcomes.append(outcome)
    return outcomes


def _prepare(pair: EyePair) -> _Canvas:
    pixels, labels = pair.read()
    try:
        return _Canvas(pair, pixels, find_region(pixels, labels))
    except InputError as error:
        raise InputError(f"{pair.images[0]}: {error}.") from None


def _save(out: Path, pair: EyePair, pixels: NDArray[np.uint8], outcome: Outcome) -> None:
    record, png = PngImagePlugin.PngInfo(), io.BytesIO()
    record.add_text(_RECORD_KEY, outcome.model_dump_json())
    Image.fromarray(pixels).save(png, "PNG", pnginfo=record, compress_level=1)
    if outcome.status == "painted" and pair.labels_path:  # first, since the image marks the pair as done
        with replacing(out / f"{pair.name}.json") as temporary:
            temporary.write_bytes(pair.labels_path.read_bytes())
    with replacing(outcome.path(out)) as temporary:
        temporary.write_bytes(png.getvalue())
