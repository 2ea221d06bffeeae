"""The small pictures on a subject's page: plain SVG paths and JPEG, which cost far less than figures."""

import base64
import random
from itertools import islice
from typing import Any

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from benchlab.evaluation.outcomes import METHODS
from benchlab.evaluation.scores import PUPIL, REFERENCE, TARGET, table_rows
from benchlab.recording import Session

RANDOM_EXAMPLES = 5
_THUMBNAIL_WIDTH_PX = 192
_JPEG_OPTIONS = (cv2.IMWRITE_JPEG_QUALITY, 80)
_MOST_FIXATIONS = 300


def choose_examples(frames: pd.DataFrame, seed: str) -> list[dict[str, Any]]:
    """The worst frame, then a seeded sample of the others that show an open eye.

    The worst has the lowest IoU or, where the true pupil is unknown, the largest `network` gaze error.
    One seed picks the same moments of a protocol from every session, so that lenses can be compared.
    """
    badness = (-frames["iou"] if frames["iou"].notna().any() else frames["network_error_deg"]).dropna()
    worst = badness.sort_values(ascending=False, kind="stable").index[:1].tolist()
    shuffled = random.Random(seed).sample(frames.index.tolist(), len(frames))
    others = (frame for frame in shuffled if frame in badness.index and frame not in worst)
    picks = [*worst, *islice(others, RANDOM_EXAMPLES)]
    chosen = frames.loc[picks, ["state", "iou", "network_error_deg", *PUPIL, *REFERENCE]].reset_index()
    return [{"pick": pick, **row} for pick, row in enumerate(table_rows(chosen))]


def for_display(image: NDArray[Any], width_px: int) -> NDArray[np.uint8]:
    """A raw frame in 8 bits, no wider than `width_px`, and scaled so that its brightest 0.5% is white."""
    scale = min(width_px / image.shape[1], 1.0)
    size = (round(image.shape[1] * scale), max(round(image.shape[0] * scale), 1))
    small = cv2.resize(image.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    return (255 * np.clip(small / max(np.percentile(small, 99.5), 1.0), 0, 1)).astype(np.uint8)


def page_pictures(session: Session, test: pd.DataFrame, example: dict[str, Any] | None) -> dict[str, Any]:
    """Each fixation's mean gaze beside its target, and the example frame if there is one to show."""
    estimates = [f"{method}_{angle}_deg" for method in METHODS for angle in ("az", "el")]
    fixations = test.groupby("fixation")[[*TARGET, *estimates]].mean()
    fixations = fixations.iloc[:: 1 + len(fixations) // _MOST_FIXATIONS]
    targets = fixations[TARGET].drop_duplicates().to_numpy()
    half_width_deg = float(np.max(np.abs(targets) * [1, 1.5], initial=5.0)) + 6
    pictures: dict[str, Any] = {
        "half_width_deg": half_width_deg,
        "targets": _marks(targets, "m-1 0h2m-1-1v2"),
    }
    for method in METHODS:
        pictures[method] = _marks(
            fixations[[f"{method}_az_deg", f"{method}_el_deg"]].dropna().to_numpy(), "h0"
        )
    if example:
        image = session.images[example["frame"]]
        _, jpeg = cv2.imencode(".jpg", for_display(image, _THUMBNAIL_WIDTH_PX), _JPEG_OPTIONS)
        pictures["frame"] = {
            **example,
            "shape_px": image.shape,
            "jpeg": base64.b64encode(jpeg.tobytes()).decode(),
            "ellipses": {
                name: [example[column] for column in columns]
                for name, columns in (("true", REFERENCE), ("predicted", PUPIL))
                if not np.isnan(example[columns[0]])
            },
        }
    return pictures


def _marks(points_deg: NDArray[np.float64], mark: str) -> str:
    return "".join(f"M{azimuth:.1f} {-elevation:.1f}{mark}" for azimuth, elevation in points_deg)
