"""Recorded sessions as training frames, labelled by their stages, their labellers and the present model."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchlab.errors import InputError
from benchlab.measures import Ellipse
from benchlab.progress import Progress, silent
from benchlab.recording import Labels, Session, list_sessions, open_session
from benchlab.study import LensProfile, Study
from benchlab.tracking.frames import Crop
from benchlab.tracking.network import Network

Frames = dict[str, NDArray[Any]]

GROUP_SIZE = 4
_MOST_UNLABELLED = 400  # frames of one session
_NEARBY_SHARE = 0.3  # of a session. The head drifts, so frames are compared only with those taken soon after.
_NO_PUPIL = (0.0, 0.0, 1.0, 1.0, 0.0)


class RecordedSet:
    """The frames that a study's people recorded through one lens, in the pixels of that lens's model.

    The stages tell how the anchor moved, and the model tells only where it lay on average. Pupil labels are
    used where there are some. Depth and skin, which nobody can label, are the model's own. A virtual
    session's truth is never read.
    """

    def __init__(self, study: Study, lens: LensProfile, progress: Progress = silent) -> None:
        consenting = {s.id for s in study.subjects if s.consent is not None and s.role != "phantom"}
        paths = [
            entry.path
            for entry in list_sessions(study.sessions_dir)
            if entry.lens == lens.name
            and entry.subject in consenting
            and entry.problem is None
            and not any(out.covers(entry.subject, entry.lens, entry.run) for out in study.analysis.exclusions)
        ]
        network = Network(lens)
        self._sessions: list[tuple[str, Frames]] = []
        for done, path in enumerate(paths, start=1):
            with open_session(path) as session:
                same_optics = session.lens_profile.as_designed().fingerprint == lens.as_designed().fingerprint
                if same_optics and (frames := _read(session, lens, network)):
                    self._sessions.append((session.subject, frames))
            progress("Reading sessions", done, len(paths))
        if not self._sessions:
            raise InputError(
                f"{study.folder} has no session through lens '{lens.name}' in which a pupil was found or "
                "labelled, from a subject who has consented and is not excluded. Record one first."
            )

    @property
    def subjects(self) -> list[str]:
        return sorted({subject for subject, _ in self._sessions})

    def batch(self, frames: int, subjects: Collection[str], rng: np.random.Generator) -> Frames:
        """About this many random frames of these subjects, in runs of `GROUP_SIZE` from one session.

        `image` is (B, H, W) from 0 to 1, `pupil` (B, 5), `anchor` (B, 3), `surface` (B, 2, H/8, W/8), and
        `visible_share` and `labelled` are (B,).
        """
        sessions = [arrays for subject, arrays in self._sessions if subject in subjects]
        groups = []
        for _ in range(max(1, frames // GROUP_SIZE)):
            arrays = sessions[rng.integers(len(sessions))]
            count, labelled = len(arrays["labelled"]), np.flatnonzero(arrays["labelled"])
            first = rng.choice(labelled) if labelled.size else rng.integers(count)
            reach = int(_NEARBY_SHARE * count)
            others = rng.integers(max(first - reach, 0), min(first + reach + 1, count), GROUP_SIZE - 1)
            groups.append({name: array[[first, *others]] for name, array in arrays.items()})
        return {name: np.concatenate([group[name] for group in groups]) for name in groups[0]}


def _read(session: Session, lens: LensProfile, network: Network) -> Frames:
    """A session's usable frames, or nothing if it has none."""
    columns = session.columns
    # The stages measure X and Z only.
    unmeasured = [name for name, state in session.states.items() if state.y_mm or any(state.tilt_deg)]
    counting = np.isin(columns["phase"], ["calibration", "test"]) & ~np.isin(columns["state"], unmeasured)
    usable = np.flatnonzero(counting)
    if not usable.size:
        return {}
    labels = {label.frame: label for label in Labels.open(session) if counting[label.frame]}
    chosen = sorted({*usable[:: -(-len(usable) // _MOST_UNLABELLED)].tolist(), *labels})
    crop = Crop(session.images.shape[1:], session.rig.sensor_geometry(lens, session.camera_settings), lens)

    rows = []
    for frame, raw in zip(chosen, session.images.each(chosen), strict=True):
        seen = network.observe(crop.apply(raw))
        pupil: Ellipse | None = seen.pupil
        if frame in labels:
            drawn = labels[frame].ellipse
            pupil = crop.from_raw(drawn) if drawn else None
        elif pupil is None:
            continue
        rows.append(
            {
                "image": seen.image.astype(np.float16),
                "pupil": pupil or _NO_PUPIL,
                "anchor": seen.anchor,
                "surface": np.stack([seen.depth_mm, seen.skin]),
                "visible_share": float(pupil is not None),
                "labelled": float(frame in labels),
                "slip_mm": (columns["stage_x_mm"][frame], 0.0, columns["stage_z_mm"][frame]),
            }
        )
    if not any(row["visible_share"] for row in rows):
        return {}
    frames = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    frames["anchor"] = _follow_stages(
        frames["anchor"], frames.pop("slip_mm"), frames["visible_share"] > 0, lens
    )
    return frames


def _follow_stages(
    anchors: NDArray[np.float64], slips_mm: NDArray[np.float64], is_open: NDArray[np.bool_], lens: LensProfile
) -> NDArray[np.float64]:
    """Anchors (N, 3) that move exactly as the stages did, round the median of those estimated."""
    centre_px = (np.array(lens.shape_px[::-1]) - 1) / 2
    points_mm = np.c_[(anchors[:, :2] - centre_px) * anchors[:, 2:] / lens.focal_px, anchors[:, 2]]
    points_mm = np.median((points_mm - slips_mm)[is_open], axis=0) + slips_mm
    return np.c_[points_mm[:, :2] * lens.focal_px / points_mm[:, 2:] + centre_px, points_mm[:, 2]]
