"""Pupils in photographs and videos, written as a table."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from benchlab.errors import InputError
from benchlab.evaluation.tables import to_csv
from benchlab.files import write_text
from benchlab.measures import Ellipse
from benchlab.progress import Progress, silent
from benchlab.tracking.photos import PupilFinder
from benchlab.workflows.pupil_sheet import OverlaySheet
from benchlab.workflows.pupil_sources import (
    IMAGE_SUFFIXES,
    VIDEO_SUFFIXES,
    UnreadableError,
    list_sources,
    read_frames,
)

_COLUMNS = ("file", *Ellipse._fields, "confidence")
_SHEET_SUFFIXES = (".png", ".jpg", ".jpeg")
_NAMED_FILES = 20


class FoundPupils(NamedTuple):
    """The table that was written, and what was wrong with each file that was skipped."""

    table: pd.DataFrame
    skipped: list[str]


def find_pupils(
    paths: Sequence[Path],
    csv: Path,
    overlay: Path | None = None,
    skip_unreadable: bool = False,
    progress: Progress = silent,
) -> FoundPupils:
    """Find the pupil in each frame of these images, folders and videos, and write a row for each to `csv`.

    A `frame` column follows the others when a file has several frames. `overlay` names a contact sheet.
    If a file cannot be read, nothing is written, unless `skip_unreadable` is set.
    """
    files = list_sources(paths)
    _check_outputs(files, csv, overlay)
    finder, sheet = PupilFinder(), OverlaySheet()
    rows, skipped = [], []
    for done, file in enumerate(files):
        progress("Finding pupils", done, len(files))
        name = str(file).encode(errors="replace").decode()  # a file's name need not be valid text
        try:
            for image, frame, stated in read_frames(file):
                if frame is not None:
                    progress("Frames of this file", frame + 1, max(stated, frame + 1))
                pupil, confidence = finder.find(image)
                rows.append((name, *(pupil or [float("nan")] * 5), confidence, frame))
                if overlay:
                    sheet.add(image, pupil, file.name if frame is None else f"{file.name} {frame}")
        except UnreadableError as error:
            skipped.append(str(error))
    progress("Finding pupils", len(files), len(files))
    if skipped and not (skip_unreadable and rows):
        listed = "".join(f"\n  {problem}" for problem in skipped[:_NAMED_FILES])
        mend = "Mend or remove them" + (", or add --skip-unreadable." if rows else ".")
        raise InputError(f"{len(skipped)} of {len(files)} files cannot be read. {mend}{listed}")
    table = pd.DataFrame(rows, columns=[*_COLUMNS, "frame"]).astype({"frame": "Int64"})
    if table["frame"].isna().all():
        table = table.drop(columns="frame")
    write_text(csv, to_csv(table.round(3)))
    if overlay:
        sheet.save(overlay)
    return FoundPupils(table, skipped)


def _check_outputs(files: Sequence[Path], csv: Path, overlay: Path | None) -> None:
    if csv.suffix.lower() in IMAGE_SUFFIXES + VIDEO_SUFFIXES:
        raise InputError(f"--csv {csv}: this is the name of an image or video. Give one such as pupils.csv.")
    if overlay and overlay.suffix.lower() not in _SHEET_SUFFIXES:
        raise InputError(f"--overlay {overlay}: the name must end in .png or .jpg.")
    inputs = {file.resolve() for file in files}
    for option, path in (("--csv", csv), ("--overlay", overlay)):
        if path is None:
            continue
        if path.is_dir() or any(parent.is_file() for parent in path.parents):
            raise InputError(f"{option} {path}: no file can be made there. Give a file's name in a folder.")
        if path.resolve() in inputs:
            raise InputError(f"{option} {path}: this is one of the inputs. Write to another folder.")
