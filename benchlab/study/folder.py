"""A study: one folder that holds its settings, subjects, sessions and reports."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Annotated

from filelock import BaseFileLock, FileLock, Timeout
from pydantic import Field

from benchlab.errors import InputError
from benchlab.files import write_text
from benchlab.study import roster
from benchlab.study.analysis import Analysis
from benchlab.study.lens import LENS_FOLDER, LensProfile
from benchlab.study.ordering import balanced_order
from benchlab.study.protocol import Protocol
from benchlab.study.reading import read_record, suggest
from benchlab.study.record import Record
from benchlab.study.rig import Rig
from benchlab.study.roster import Roster, folded
from benchlab.study.starter import SHIPPED_LENSES, read_lens, shipped_file, starter_dir
from benchlab.study.subjects import Subject, check_file_name
from benchlab.study.yaml_edit import put_item

_LOCK_NAME = ".study.lock"
_STUDY_TEMPLATE = """\
# Files are named from this folder. `benchlab check` validates them all.
rig: instruments/virtual.yaml
protocol: protocols/{protocol}.yaml
lenses:
{lenses}
seed: {seed}  # fixes the order of targets; virtual subjects come from the seed in the rig file
analysis:
  # The comparison that the report answers first. Choose it before you look at any result.
  primary: {{method: network, lens: codesigned, against: hyperbolic, outcome: axial_gaze_error}}
  # To leave out a subject or a run, list it here with the reason, as in:
  # exclusions:
  #   - {{subject: ID, lens: hyperbolic, run: 1, reason: left the head rest}}
"""


class StudyFile(Record):
    """The content of `study.yaml`. A file is given by its path or by its bare name."""

    rig: str
    protocol: str
    lenses: Annotated[tuple[str, ...], Field(min_length=1, max_length=64)]
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    analysis: Analysis = Field(default_factory=Analysis)


@dataclass(frozen=True)
class Study:
    """A study's files, as they were when it was opened. Use `Study.open` or `Study.create`."""

    folder: Path
    roster: Roster
    rig: Rig
    rig_path: Path
    protocol: Protocol
    protocol_path: Path
    lenses: dict[str, LensProfile]
    lens_paths: dict[str, Path]
    seed: int
    analysis: Analysis

    @classmethod
    def open(cls, folder: str | os.PathLike[str]) -> "Study":
        """Read and validate every file. Raises `InputError` for the first that is wrong."""
        folder = study_folder(folder)
        settings = read_record(folder / "study.yaml", StudyFile)
        people = Roster.open(folder)
        for subject in people.subjects:
            if people.has_withdrawn(subject.id):
                raise InputError(
                    f"{people.path}: {subject.id!r} has withdrawn. Give a new subject a new id, or finish "
                    "an interrupted withdrawal by running `benchlab withdraw` again."
                )
        rig_path = _locate(folder, "rig", settings.rig, "instruments")
        protocol_path = _locate(folder, "protocol", settings.protocol, "protocols")
        lens_paths = [_locate(folder, "lenses", entry, LENS_FOLDER.as_posix()) for entry in settings.lenses]
        lenses = _read_lenses(lens_paths)
        study = cls(
            folder=folder,
            roster=people,
            rig=read_record(rig_path, Rig),
            rig_path=rig_path,
            protocol=read_record(protocol_path, Protocol),
            protocol_path=protocol_path,
            lenses=lenses,
            lens_paths=dict(zip(lenses, lens_paths, strict=True)),
            seed=settings.seed,
            analysis=settings.analysis,
        )
        study._check_names()
        return study

    def _check_names(self) -> None:
        """A misspelt name would silently leave a subject in, or a lens on the wrong exposure."""
        recorded = list(self.sessions_dir.glob("*/*_run-*.h5"))
        lenses = {*self.lenses, *(path.stem.rpartition("_run-")[0] for path in recorded)}
        shelved = {path.stem for path in (self.folder / LENS_FOLDER).glob("*.yaml")}
        subjects = {entry.id for entry in self.subjects} | {entry.id for entry in self.roster.withdrawn}
        subjects |= {path.parent.name for path in recorded}
        where = f"{self.folder / 'study.yaml'}: analysis"
        primary = self.analysis.primary.model_dump(include={"lens", "against"}, exclude_defaults=True)
        mentions = [(f"{where}.primary.{key}", name, lenses) for key, name in primary.items()]
        mentions += [
            (f"{self.rig_path}: camera.lenses", name, lenses | shelved) for name in self.rig.camera.lenses
        ]
        for exclusion in self.analysis.exclusions:
            mentions.append((f"{where}.exclusions", exclusion.subject, subjects))
            if exclusion.lens is not None:
                mentions.append((f"{where}.exclusions", exclusion.lens, lenses))
        for place, name, known in mentions:
            if name not in known:
                raise InputError(f"{place}: this study has no {name!r}. {suggest(name, sorted(known))}")

    @classmethod
    def create(
        cls,
        folder: str | os.PathLike[str],
        subjects: Sequence[Subject] | None = None,
        protocol: str = "seven-states",
        seed: int = 0,
    ) -> "Study":
        """Start a study on the virtual rig in a new or empty folder, by default with example subjects."""
        folder = Path(folder)
        shipped_file("protocols", protocol)
        if not 0 <= seed < 2**63:
            raise InputError(f"The seed must be from 0 to {2**63 - 1}, not {seed}.")
        if subjects and len({folded(subject.id) for subject in subjects}) < len(subjects):
            raise InputError("Give each subject an id that differs by more than letter case.")
        if folder.is_file() or any(not path.name.startswith(".") for path in folder.glob("*")):
            raise InputError(f"{folder} exists and is not an empty folder. Choose a new one.")
        for part in ("protocols", "instruments", "analysis"):
            ignore = shutil.ignore_patterns("__pycache__")
            # copyfile, so that a read-only installation still gives files that can be edited
            shutil.copytree(starter_dir() / part, folder / part, ignore=ignore, copy_function=shutil.copyfile)
        for part in ("sessions", "reports"):
            (folder / part).mkdir()
        (folder / _LOCK_NAME).touch()  # now, so that a command that is refused adds no file
        if subjects is None:
            shutil.copyfile(starter_dir() / "subjects.example.yaml", folder / "subjects.yaml")
        else:
            roster.write_roster(folder / "subjects.yaml", subjects)
        rig_path = folder / "instruments" / "virtual.yaml"
        write_text(rig_path, re.sub(r"\bseed: 0\b", f"seed: {seed}", rig_path.read_text(encoding="utf-8")))
        lenses = "\n".join(f"  - instruments/lenses/{name}.yaml" for name in SHIPPED_LENSES)
        write_text(folder / "study.yaml", _STUDY_TEMPLATE.format(protocol=protocol, lenses=lenses, seed=seed))
        return cls.open(folder)

    @property
    def subjects(self) -> tuple[Subject, ...]:
        return self.roster.subjects

    @property
    def sessions_dir(self) -> Path:
        return self.folder / "sessions"

    @property
    def reports_dir(self) -> Path:
        return self.folder / "reports"

    @property
    def cache_dir(self) -> Path:
        """What is derived from a subject goes under `cache_dir / subject_id`, where withdrawal finds it."""
        return self.folder / "cache"

    def subject(self, subject_id: str) -> Subject:
        return self.roster.find(subject_id)

    def subject_index(self, subject_id: str) -> int:
        """The subject's place in the counterbalanced order. Withdrawals do not change it."""
        return self.roster.position(subject_id)

    def lens(self, name: str) -> LensProfile:
        if name not in self.lenses:
            raise InputError(
                f"{self.folder / 'study.yaml'} has no lens {name!r}. {suggest(name, self.lenses)}"
            )
        return self.lenses[name]

    def lens_order(self, subject_id: str) -> tuple[str, ...]:
        """The lenses' names in this subject's counterbalanced order."""
        return tuple(balanced_order(list(self.lenses), self.subject_index(subject_id)))

    def add_subject(self, subject: Subject) -> "Study":
        """Append a subject to the roster file."""
        roster.add_subject(self.folder, subject)
        return replace(self, roster=Roster.open(self.folder))

    def set_consent(self, subject_id: str, day: date | None) -> "Study":
        """Write a subject's date of consent into the roster file."""
        roster.set_consent(self.folder, subject_id, day)
        return replace(self, roster=Roster.open(self.folder))


def study_folder(folder: str | os.PathLike[str]) -> Path:
    """The absolute path of a study, given the folder or its `study.yaml`."""
    path = Path(folder).absolute()
    path = path.parent if path.name == "study.yaml" else path
    if not (path / "study.yaml").is_file():
        raise InputError(f"{folder} is not a study: it has no study.yaml. Make one with `benchlab init`.")
    return path


def drop_exclusions(folder: Path, subject_id: str) -> None:
    """Remove from `study.yaml` the exclusions of this subject, whose reasons are about them."""
    path = folder / "study.yaml"
    with roster.editing(folder):
        settings = read_record(path, StudyFile)
        kept = list(settings.analysis.exclusions)
        for index in reversed(range(len(kept))):
            if kept[index].subject == subject_id:
                del kept[index]
                wanted = settings.replace(analysis=settings.analysis.replace(exclusions=kept))
                put_item(path, ["analysis", "exclusions"], index, None, wanted)


@contextmanager
def study_lock(folder: Path) -> Iterator[None]:
    """Keep other benchlabs from recording into, or erasing from, a study. The lock dies with its process."""
    lock = FileLock(folder / _LOCK_NAME, thread_local=False)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another benchlab is using {folder}. Let it finish, or close it.") from None
    try:
        yield
    finally:
        lock.release()


def reporting(folder: Path) -> BaseFileLock:
    """The lock that is held while a report is built, so that none writes back what a withdrawal erases."""
    return FileLock(folder / ".report.lock", thread_local=False)


def _locate(folder: Path, key: str, entry: str, usual_folder: str) -> Path:
    typed = entry.strip().replace("\\", "/")
    if typed.endswith(".py"):
        raise InputError(
            f"{folder / 'study.yaml'}: {key}: {entry!r} is a script, and opening a study runs no code. "
            "Run it yourself, and name the YAML file that it saves."
        )
    for path in (folder / typed, folder / usual_folder / typed, folder / usual_folder / f"{typed}.yaml"):
        if os.path.isfile(path):  # noqa: PTH113, because Path.is_file raises for an overlong name
            return path
    present = [f"{usual_folder}/{path.name}" for path in sorted((folder / usual_folder).glob("*.yaml"))]
    advice = suggest(typed if "/" in typed else f"{usual_folder}/{typed}", present)
    raise InputError(f"{folder / 'study.yaml'}: {key}: there is no file {entry[:200]!r}. {advice}")


def _read_lenses(paths: Sequence[Path]) -> dict[str, LensProfile]:
    lenses: dict[str, LensProfile] = {}
    for path in paths:
        lens = read_lens(path)
        try:
            check_file_name(lens.name)
        except ValueError as error:
            raise InputError(f"{path}: name: {error}.") from None
        if folded(lens.name) in map(folded, lenses):
            raise InputError(
                f"{path}: name: study.yaml already lists a lens named {lens.name!r}. Rename one."
            )
        lenses[lens.name] = lens
    return lenses
