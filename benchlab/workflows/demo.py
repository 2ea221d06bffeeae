"""A whole study on the virtual bench: make it, record everyone through every lens, and report."""

from concurrent.futures import Executor
from datetime import date
from functools import partial
from pathlib import Path

from benchlab.acquisition import record_session
from benchlab.batch import run_jobs
from benchlab.errors import InputError
from benchlab.evaluation import Report, build_report
from benchlab.progress import Progress, silent
from benchlab.recording import list_sessions
from benchlab.study import Study, Subject, study_lock


def run_demo(
    folder: Path,
    subjects: int = 3,
    seed: int = 0,
    protocol: str = "seven-states",
    frames_per_target: int | None = None,
    executor: Executor | None = None,
    progress: Progress = silent,
) -> Report:
    """Record right-eyed virtual subjects and report on them. Run again, it records only what is missing."""
    people = [Subject(id=f"S{n:02d}", consent=date.today(), eye="right") for n in range(1, subjects + 1)]
    if (folder / "study.yaml").exists():
        study = _continued(Study.open(folder), people, seed, protocol, frames_per_target)
    else:
        study = Study.create(folder, people, protocol, seed)
        if frames_per_target is not None:
            study.protocol.replace(frames_per_target=frames_per_target).save(study.protocol_path)
            study = Study.open(folder)

    with study_lock(study.folder):
        done = {(entry.subject, entry.lens) for entry in list_sessions(study.sessions_dir) if entry.complete}
        due = [(p.id, [lens for lens in study.lens_order(p.id) if (p.id, lens) not in done]) for p in people]
        jobs = [job for job in due if job[1]]
        for _ in run_jobs(partial(_record, study), jobs, executor, "Recording virtual subjects", progress):
            pass
    return build_report(study, executor, progress)


def _continued(
    study: Study, people: list[Subject], seed: int, protocol: str, frames_per_target: int | None
) -> Study:
    if not study.rig.all_virtual or any(not entry.simulated for entry in list_sessions(study.sessions_dir)):
        raise InputError(f"{study.folder} is a study on a real bench. Give the demo a new folder.")
    asked = (seed, protocol, frames_per_target or study.protocol.frames_per_target)
    found = (study.rig.virtual.seed, study.protocol.name, study.protocol.frames_per_target)
    if asked != found:
        options = "--seed {} --protocol {} --frames-per-target {}".format(*found)
        raise InputError(f"{study.folder} was made with {options}. Give those to carry on, or a new folder.")
    for person in people:
        if person.id not in {subject.id for subject in study.subjects}:
            study = study.add_subject(person)
    return study


def _record(study: Study, job: tuple[str, list[str]]) -> None:
    from benchlab.virtual.sensor import sharing_scenes  # only the workers need torch

    subject_id, lenses = job
    with sharing_scenes():
        for lens in lenses:
            record_session(study, subject_id, lens, lock=False)
