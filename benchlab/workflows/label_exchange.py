"""Sending a session's frames out to be labelled in CVAT, and taking the labels back."""

from pathlib import Path
from typing import NamedTuple

import cv2

from benchlab.errors import InputError
from benchlab.recording import Labels, frames_to_label, open_session
from benchlab.recording.cvat import ANNOTATIONS, image_name, read_cvat, same_in_cvat, write_cvat
from benchlab.study import study_folder
from benchlab.study.exports import exporting
from benchlab.study.roster import Roster


class Exported(NamedTuple):
    frames: int
    labels: int
    with_images: bool


class Imported(NamedTuple):
    added: int
    changed: int
    unchanged: int


def export_cvat(session_path: Path, out: Path, sample: int = 0, seed: int = 0) -> Exported:
    """Write a session's labels, and a seeded sample of further frames to label, into a new folder.

    A real subject's images go with them only if the roster's `share_images` allows it.
    """
    session = open_session(session_path)
    folder = study_folder(session.path.resolve().parent.parent.parent)
    with_images = Roster.open(folder).find(session.subject).share_images or session.rendered
    labels = Labels.open(session)
    frames = sorted({*frames_to_label(session, sample, seed), *(label.frame for label in labels)})
    if not frames:
        raise InputError(f"{session.path} has no labels yet. Ask for frames to label, as in --sample 50.")
    with exporting(folder, out, [session.subject]):
        write_cvat(out / ANNOTATIONS, session, frames, labels)
        if with_images:
            (out / "images").mkdir()
            scale = 255 / session.camera_settings.full_scale  # a browser shows only 8 bits
            for frame, image in zip(frames, session.images.each(frames), strict=True):
                png = cv2.imencode(".png", cv2.convertScaleAbs(image, alpha=scale))[1]
                (out / "images" / image_name(session, frame)).write_bytes(png.tobytes())
    return Exported(len(frames), len(labels), with_images)


def import_cvat(session_path: Path, source: Path, labeller: str | None = None) -> Imported:
    """Take in the new and changed labels of a CVAT export. No label is removed."""
    session = open_session(session_path)
    labels = Labels.open(session)
    found = [(labels.get(new.frame, new.labeller), new) for new in read_cvat(source, session, labeller)]
    added = [new for old, new in found if old is None]
    changed = [new for old, new in found if old is not None and not same_in_cvat(old, new)]
    if added or changed:
        labels.update(added + changed)
    return Imported(len(added), len(changed), len(found) - len(added) - len(changed))
