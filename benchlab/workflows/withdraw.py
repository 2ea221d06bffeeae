"""Erasing all that a study holds of a subject who has withdrawn."""

import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from benchlab.errors import InputError, RunError
from benchlab.recording import list_sessions, open_session
from benchlab.recording.layout import claim, parse_name
from benchlab.study import read_lens, study_folder, study_lock
from benchlab.study.exports import read_exports
from benchlab.study.folder import drop_exclusions, reporting
from benchlab.study.lens import LENS_FOLDER
from benchlab.study.roster import Roster, folded, record_withdrawal
from benchlab.tracking.model import read_model_info


@dataclass(frozen=True)
class Erasure:
    """What a withdrawal deletes, besides the roster's entry and the subject's exclusions."""

    subject: str
    paths: list[Path]
    beyond_reach: list[str]
    """Copies and models that hold something of the subject, for the researcher to deal with."""


def withdraw(
    study: str | os.PathLike[str], subject_id: str, confirm: Callable[[Erasure], bool]
) -> Erasure | None:
    """Ask `confirm`, then erase. Returns None if it declines. Safe to repeat after an interruption."""
    folder = study_folder(study)
    if not confirm(_plan(folder, subject_id)):
        return None
    with study_lock(folder), reporting(folder):
        erasure = _plan(folder, subject_id)  # more may have been written while the question stood
        _require_no_writer(folder / "sessions" / subject_id)
        drop_exclusions(folder, subject_id)
        failures = []
        for path in erasure.paths:
            try:
                _erase(path)
            except OSError as error:
                failures.append(f"Could not erase {error.filename}: {error.strerror}.")
        if failures:
            raise RunError(
                "\n".join([*failures, "Close what has these open, then withdraw the subject again."])
            )
        record_withdrawal(folder, subject_id, date.today())
    return erasure


def _plan(folder: Path, subject_id: str) -> Erasure:
    roster = Roster.open(folder)
    others = {folded(subject.id) for subject in roster.subjects if subject.id != subject_id}
    own = [path for path in folder.glob("sessions/*") if folded(path.name) == folded(subject_id)]
    if folded(subject_id) in others or not (own or roster.has_withdrawn(subject_id)):
        roster.find(subject_id)  # someone struck from the roster by hand may still have sessions
    paths = [
        *own,
        *_misfiled(folder / "sessions", subject_id),
        *(path for path in folder.glob("cache/*") if folded(path.name) not in others),
        *folder.glob("reports/*"),
    ]
    links = [link for path in paths for link in (path, *path.rglob("*")) if link.is_symlink()]
    beyond_reach = [
        f"the export of {export.day} to {export.path}"
        for export in read_exports(folder)
        if subject_id in export.subjects
    ]
    beyond_reach += [
        f"the model {path}, fine-tuned on this subject" for path in _models_of(folder, subject_id)
    ]
    beyond_reach += [f"{link.resolve()}, to which the study only links" for link in links]
    return Erasure(subject_id, sorted(paths), beyond_reach)


def _misfiled(sessions_dir: Path, subject_id: str) -> Iterator[Path]:
    """The subject's sessions that were moved or copied into another folder, and the files beside them."""
    for entry in list_sessions(sessions_dir):
        if entry.problem and folded(entry.subject) != folded(subject_id):
            with suppress(InputError):
                if open_session(entry.path).subject == subject_id:
                    stem = f"{entry.path.stem}."
                    yield from (path for path in entry.path.parent.iterdir() if path.name.startswith(stem))


def _models_of(folder: Path, subject_id: str) -> Iterator[Path]:
    paths = {path.resolve() for path in folder.rglob("*.onnx")}
    for profile in (folder / LENS_FOLDER).glob("*.yaml"):
        with suppress(InputError):
            paths.update(path.resolve() for path in read_lens(profile).model_paths)
    for path in sorted(paths):
        with suppress(InputError):
            if folded(subject_id) in map(folded, read_model_info(path).trained_on):
                yield path


def _require_no_writer(subject_dir: Path) -> None:
    """A script may record without holding the study's lock."""
    with ExitStack() as held:
        for lens in {name[0] for path in subject_dir.glob("*.journal") if (name := parse_name(path))}:
            held.callback(claim(subject_dir, lens).release)


def _erase(path: Path) -> None:
    if path.is_symlink():
        path.unlink()
        return
    for part in (path, *path.rglob("*")):
        if not part.is_symlink() and not part.stat().st_mode & stat.S_IWUSR:
            part.chmod(part.stat().st_mode | stat.S_IWUSR)  # Windows will not delete what is read-only
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()
