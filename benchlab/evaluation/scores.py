"""From predictions to errors for each frame, and from those to a session's measures. See docs/measures.md."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from benchlab.evaluation.outcomes import (
    ELLIPSE_FIELDS,
    GAZE,
    METHODS,
    QUALITY,
    SLIP_SOURCES,
    TRUE_GAZE,
)
from benchlab.measures import angle_between_deg, ellipse_iou, quality
from benchlab.recording import Session

PUPIL = [f"pupil_{field}" for field in ELLIPSE_FIELDS]
REFERENCE = [f"reference_{field}" for field in ELLIPSE_FIELDS]
TARGET = ["target_az_deg", "target_el_deg"]
_STAGE = ["stage_x_mm", "stage_z_mm"]
_TRUE_GAZE = ["true_az_deg", "true_el_deg"]
_RECORDED = ["time_s", "phase", "state", "fixation", *_STAGE, *TARGET, *_TRUE_GAZE]
_PREDICTED = [
    *PUPIL,
    *(f"{method}_slip_{axis}_mm" for method in METHODS for axis in "xyz"),
    *(f"{source}_{angle}_deg" for source in SLIP_SOURCES for angle in ("az", "el")),
]

Row = dict[str, Any]


def score_frames(session: Session, predicted: pd.DataFrame, labels: pd.DataFrame) -> pd.DataFrame:
    """A row for each test frame, and for each labelled calibration frame, with its errors.

    Parameters
    ----------
    predicted
        The tracker's output, indexed by frame.
    labels
        `frame`, `labeller` and the ellipse's fields, which are NaN for a closed eye.
    """
    true_pupil = [f"true_{field}" for field in ELLIPSE_FIELDS]
    if true_pupil[0] in session.table:
        tested = session.table[session.table["phase"] == "test"]
        references = tested[true_pupil].set_axis(REFERENCE, axis="columns")
    else:
        references = labels.set_index("frame")[list(ELLIPSE_FIELDS)].set_axis(REFERENCE, axis="columns")
    references = _scorable(references, predicted)

    frames = session.table.reindex(index=predicted.index, columns=_RECORDED)
    frames = frames[(frames["phase"] == "test") | frames.index.isin(references.index)]
    frames.insert(3, "kind", [session.states[name].kind for name in frames["state"]])
    frames = frames.join(predicted.reindex(columns=_PREDICTED).astype(float))
    frames = frames.join(references[~references.index.duplicated()])

    errors: dict[str, Any] = {"iou": _overlaps(frames, references)}
    for method in METHODS:
        errors[f"{method}_valid"] = frames[f"{method}_az_deg"].notna()
        errors[f"{method}_slip_error_mm"] = np.hypot(*_slip_errors_mm(frames, method))
    for source in SLIP_SOURCES:
        gaze_deg = frames[[f"{source}_az_deg", f"{source}_el_deg"]]
        errors[f"{source}_error_deg"] = angle_between_deg(gaze_deg, frames[TARGET])
        if source in METHODS:
            errors[f"{source}_true_error_deg"] = angle_between_deg(gaze_deg, frames[_TRUE_GAZE])
    return frames.assign(**errors).rename_axis("frame")


def _scorable(references: pd.DataFrame, predicted: pd.DataFrame) -> pd.DataFrame:
    """The pupils of open eyes in frames that count."""
    return references[references.index.isin(predicted.index)].dropna().astype(float)


def _overlaps(predicted: pd.DataFrame, references: pd.DataFrame) -> "pd.Series[float]":
    """Each frame's IoU, averaged over those who labelled it. A missed pupil scores 0."""
    overlaps = np.nan_to_num(ellipse_iou(predicted.reindex(references.index, columns=PUPIL), references))
    return pd.Series(overlaps, references.index).groupby(level=0).mean()


def method_scores(frames: pd.DataFrame, method: str) -> Row:
    """One method's measures of a session."""
    test = frames[frames["phase"] == "test"]
    x_error_mm, z_error_mm = _slip_errors_mm(test, method)
    return {
        "method": method,
        "iou": frames["iou"].mean(),
        "slip_mae_mm": test[f"{method}_slip_error_mm"].mean(),
        "slip_mae_x_mm": x_error_mm.abs().mean(),
        "slip_mae_z_mm": z_error_mm.abs().mean(),
        **{GAZE[group].column: mean for group, mean in _by_group(test, f"{method}_error_deg").items()},
        **{
            TRUE_GAZE[group].column: mean
            for group, mean in _by_group(test, f"{method}_true_error_deg").items()
        },
        "data_loss": 1 - test[f"{method}_valid"].mean(),
        **_fixation_quality(test, method),
    }


def ablation_scores(test: pd.DataFrame) -> list[Row]:
    """Gaze error and data loss with each source of slip."""
    return [
        {
            "source": source,
            **{GAZE[group].column: mean for group, mean in _by_group(test, f"{source}_error_deg").items()},
            "data_loss": test[f"{source}_error_deg"].isna().mean(),
        }
        for source in SLIP_SOURCES
    ]


def state_scores(session: Session, test: pd.DataFrame) -> list[Row]:
    """Mean predicted slip and gaze error in each state, beside the slip that the protocol asked for."""
    columns = [f"{method}_{what}" for method in METHODS for what in ("slip_x_mm", "slip_z_mm", "error_deg")]
    means = test.groupby(["state", "kind"], sort=False)[columns].mean().reset_index()
    states = [session.states[name] for name in means["state"]]
    return table_rows(
        means.assign(x_mm=[state.x_mm for state in states], z_mm=[state.z_mm for state in states])
    )


def target_scores(test: pd.DataFrame) -> list[Row]:
    """Mean gaze error at each target, under each kind of slip."""
    columns = [f"{method}_error_deg" for method in METHODS]
    return table_rows(test.groupby(["kind", *TARGET])[columns].mean().reset_index())


def head_movements_mm(test: pd.DataFrame) -> list[float]:
    """At each visit to neutral, the slip since the first visit that `refined` saw, but no stage made."""
    neutral = test[test["kind"] == "neutral"]
    x_mm, z_mm = _slip_errors_mm(neutral, "refined")
    offsets = pd.DataFrame({"x": x_mm, "y": neutral["refined_slip_y_mm"], "z": z_mm})
    places_mm = offsets.groupby(neutral["state"], sort=False).mean().to_numpy(dtype=float)
    return np.linalg.norm(places_mm - places_mm[:1], axis=1).tolist()


def label_facts(predicted: pd.DataFrame, labels: pd.DataFrame) -> Row:
    """Who labelled, how, and how well the predictions match.

    Where two labelled one frame: their IoU with each other, and whether both saw the eye open or shut.
    """
    overlaps = _overlaps(predicted, _scorable(labels.set_index("frame")[list(ELLIPSE_FIELDS)], predicted))
    pairs = [
        pair
        for _, of_frame in labels.groupby("frame")
        for pair in combinations(of_frame[list(ELLIPSE_FIELDS)].to_numpy(dtype=float), 2)
    ]
    ellipses = np.array(pairs, dtype=float).reshape(-1, 2, 5)
    first, second = ellipses[:, 0], ellipses[:, 1]
    return {
        "labellers": labels["labeller"].nunique(),
        "labelled_frames": len(overlaps),
        "label_iou": overlaps.mean(),
        "assisted_labels": int((labels["method"] == "corrected").sum()),
        "twice_labelled_frames": int((labels["frame"].value_counts() > 1).sum()),
        "labeller_iou": pd.Series(ellipse_iou(first, second)).mean(),
        "labeller_open_agreement": pd.Series(np.isnan(first[:, 0]) == np.isnan(second[:, 0])).mean(),
    }


def _slip_errors_mm(frames: pd.DataFrame, method: str) -> tuple["pd.Series[float]", "pd.Series[float]"]:
    x_mm, z_mm = (frames[f"{method}_slip_{axis}_mm"] - frames[f"stage_{axis}_mm"] for axis in "xz")
    return x_mm, z_mm


def _by_group(test: pd.DataFrame, column: str) -> dict[str, float]:
    by_kind = test.groupby("kind")[column].mean()
    return {group: test[column].mean() if group == "all" else by_kind.get(group, np.nan) for group in GAZE}


def _fixation_quality(test: pd.DataFrame, method: str) -> Row:
    """Accuracy and precision within each fixation, averaged over fixations."""
    fixations = test.groupby("fixation")
    which, step = fixations.ngroup().to_numpy(), fixations.cumcount().to_numpy()
    gaze_deg = np.full((fixations.ngroups, np.max(step, initial=0) + 1, 2), np.nan)
    gaze_deg[which, step] = test[[f"{method}_az_deg", f"{method}_el_deg"]]
    values = (
        quality.accuracy_deg(gaze_deg, fixations[TARGET].first()),
        quality.rms_s2s_deg(gaze_deg),
        quality.std_deg(gaze_deg),
        quality.bcea_deg2(gaze_deg),
    )
    return {measure.column: pd.Series(each).mean() for measure, each in zip(QUALITY, values, strict=True)}


def table_rows(table: pd.DataFrame) -> list[Row]:
    """Each row as plain Python values."""
    return [dict(zip(table.columns, values, strict=True)) for values in table.to_numpy(dtype=object).tolist()]
