"""One session's evaluation, as a job for any worker, and the files that cache it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd

from benchlab.errors import BenchlabError, InputError
from benchlab.evaluation import scores
from benchlab.evaluation.cache import code_key, key_of, lens_key, read_cached, remembered_sha256, write_cached
from benchlab.evaluation.outcomes import METHODS
from benchlab.evaluation.tables import to_csv
from benchlab.recording import Label, Labels, Session, open_session
from benchlab.study import LensProfile, Study
from benchlab.study.lens import file_sha256

_PREDICTING_CODE = ("tracking", "measures", "recording", "study", "evaluation/predictions.py")


@dataclass(frozen=True)
class SessionJob:
    """What a session's evaluation depends on. Its parts are cached apart, so that each is read when needed.

    `predictions` outlast a change of labels or roster. `scores`, `frames` (rows of frames.csv) and `page`
    (pictures for the subject's page) are made from them.
    """

    path: Path
    cache_stem: Path
    digest: str
    lens: LensProfile
    shows_images: bool
    seed: int
    predictions_key: str
    scores_key: str

    @classmethod
    def plan(cls, study: Study, path: Path) -> Self:
        """Raises `BenchlabError` if the session or its labels cannot be read."""
        stem = study.cache_dir / path.parent.name / path.stem
        digest = remembered_sha256(path, Path(f"{stem}.sha256"))
        session = open_session(path)
        lens = _scoring_lens(study, session)
        shared = any(s.id == session.subject and s.share_images for s in study.subjects)
        shows_images = shared or session.rendered
        labels = Labels.open(session).fingerprint
        predictions_key = key_of(digest, lens_key(lens), code_key(*_PREDICTING_CODE))
        scores_key = key_of(predictions_key, labels, shows_images, study.seed, code_key("evaluation"))
        return cls(path, stem, digest, lens, shows_images, study.seed, predictions_key, scores_key)

    @property
    def name(self) -> str:
        return session_name(self.path)

    def read(self, part: str) -> Any:
        """A cached part, or None if it must be made."""
        return read_cached(*self._place(part))

    def write(self, part: str, value: object) -> None:
        write_cached(*self._place(part), value)

    def predictions(self, session: Session) -> dict[str, Any]:
        """What `predictions.predict` gives for this job's session, from the cache if it is there."""
        predictions = self.read("predictions")
        if predictions is None:
            from benchlab.evaluation.predictions import predict  # loads ONNX Runtime

            predictions = predict(session, self.lens)
            self.write("predictions", predictions)
        return predictions

    def is_done(self) -> bool:
        return all(self.read(part) is not None for part in ("scores", "frames", "page"))

    def _place(self, part: str) -> tuple[Path, str]:
        key = self.predictions_key if part == "predictions" else self.scores_key
        return Path(f"{self.cache_stem}.{part}"), key


def session_name(path: Path) -> str:
    return f"{path.parent.name}/{path.name}"


def evaluate(job: SessionJob) -> str:
    """Fill a session's cache. Returns why the session cannot be scored, or nothing if it was."""
    try:
        session = open_session(job.path)
        counted = session.table[session.table["phase"].isin(["calibration", "test"])]
        if unknown := set(counted["state"]) - set(session.states):
            raise InputError(f"{job.path} is damaged: its protocol has no state {min(unknown)!r}.")
        _score(job, session, job.predictions(session))
    except BenchlabError as error:
        return str(error)
    return ""


def _score(job: SessionJob, session: Session, predictions: dict[str, Any]) -> None:
    from benchlab.evaluation.session_pictures import choose_examples, page_pictures  # loads OpenCV

    labels = pd.DataFrame(map(dict, Labels.open(session)), columns=list(Label.model_fields))
    predicted = pd.DataFrame(predictions["frames"]).astype({"frame": int}).set_index("frame")
    frames = scores.score_frames(session, predicted, labels)
    test = frames[frames["phase"] == "test"]
    examples = choose_examples(frames, f"{job.seed}/{session.subject}") if job.shows_images else []
    who: dict[str, Any] = {
        "subject": session.subject,
        "lens": session.lens,
        "run": session.run,
        "simulated": session.simulated,
    }
    moved_mm = scores.head_movements_mm(test)
    returns_mm = pd.Series(moved_mm[1:], dtype=float)
    facts = {
        **who,
        **_describe(job, session),
        **predictions["facts"],
        "frames": len(test),
        "iou_frames": int(frames["iou"].count()),
        "drift_mm": returns_mm.tail(1).mean(),
        "head_movement_mm": returns_mm.max(),
        **scores.label_facts(predicted, labels),
    }
    parts = {
        "sessions": [facts],
        "scores": [scores.method_scores(frames, method) for method in METHODS],
        "ablations": scores.ablation_scores(test),
        "states": scores.state_scores(session, test),
        "targets": scores.target_scores(test),
        "neutrals": [{"visit": visit, "moved_mm": mm} for visit, mm in enumerate(moved_mm, start=1)],
        "examples": examples,
    }
    job.write("page", page_pictures(session, test, examples[0] if examples else None))
    job.write("frames", to_csv(frames.reset_index().assign(**who)[[*who, "frame", *frames]], digits=7))
    job.write("scores", parts)


def _scoring_lens(study: Study, session: Session) -> LensProfile:
    """The study's profile, so that a new model or a measurement counts, unless its design is another."""
    present, as_run = study.lenses.get(session.lens), session.lens_profile
    same_design = present and present.as_designed().fingerprint == as_run.as_designed().fingerprint
    return present if present and same_design else as_run


def _describe(job: SessionJob, session: Session) -> dict[str, Any]:
    rig, protocol, settings = session.rig, session.protocol, session.camera_settings
    return {
        "role": session.role,
        "eye": session.eye,
        "complete": session.complete,
        "has_truth": "true_cx" in session.table,
        "session_digest": job.digest,
        "benchlab_version": session.header.versions.get("benchlab", ""),
        "protocol": protocol.name,
        "protocol_digest": key_of(protocol.replace(description="")),
        "rig": rig.name,
        "rig_digest": rig.fingerprint,
        "rendered": session.rendered,
        "main_model": job.lens.model_path.name,  # which a fold may stand in for
        "main_model_digest": file_sha256(job.lens.model_path),
        "optics": job.lens.name,
        "optics_digest": job.lens.fingerprint,
        "lens_measured": job.lens.measured_for_real,
        "exposure_ms": settings.exposure_ms,
        "gain_db": settings.gain_db,
    }
