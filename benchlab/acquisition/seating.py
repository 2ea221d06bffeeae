"""Keeping a seating for each subject and lens."""

from pathlib import Path

from benchlab.study import Study, read_record, write_record
from benchlab.study.seating import Seating, default_seating


def load_seating(study: Study, subject_id: str, lens_name: str) -> Seating | None:
    """The seating last set on these stages, or else a virtual rig's own. A real rig has no default."""
    path, rig = _path(study, subject_id, lens_name), study.rig
    if path.is_file() and (seating := read_record(path, Seating)).fits(rig):
        return seating
    return default_seating(rig)


def save_seating(study: Study, subject_id: str, lens_name: str, seating: Seating) -> None:
    write_record(_path(study, subject_id, lens_name), seating)


def forget_seating(study: Study, subject_id: str, lens_name: str) -> None:
    """For when the head has left the rest, so that neutral and the gap no longer hold."""
    _path(study, subject_id, lens_name).unlink(missing_ok=True)


def _path(study: Study, subject_id: str, lens_name: str) -> Path:
    return study.sessions_dir / study.subject(subject_id).id / f"{study.lens(lens_name).name}_seating.yaml"
