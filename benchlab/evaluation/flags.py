"""What deserves a second look in a session. Leaving one out is the researcher's choice."""

import pandas as pd

from benchlab.evaluation.outcomes import METHODS
from benchlab.study.analysis import FlagLimits


def flag_sessions(sessions: pd.DataFrame, scores: pd.DataFrame, limits: FlagLimits) -> pd.DataFrame:
    """One row for each flag: `session`, `flag` and `detail`."""
    rows = []
    for session in sessions.to_dict("records"):
        name = session["session"]
        if session["calibration_failure"]:
            rows.append((name, "poor calibration", f"it failed: {session['calibration_failure']}"))
        if (error_deg := session["calibration_error_deg"]) > limits.calibration_error_deg:
            detail = f"error {error_deg:.2f}° (refined method), limit {limits.calibration_error_deg:g}°"
            rows.append((name, "poor calibration", detail))
        if (share := session["saturated_share"]) > limits.saturated_share:
            rows.append((name, "saturation", f"{share:.1%} of pixels, limit {limits.saturated_share:.1%}"))
        if (drift_mm := session["drift_mm"]) > limits.drift_mm:
            detail = f"{drift_mm:.2f} mm from the first neutral to the last (refined method)"
            rows.append((name, "drift", f"{detail}, limit {limits.drift_mm:g} mm"))
    for name, lossy in scores[scores["data_loss"] > limits.data_loss].groupby("session", sort=False):
        losses = dict(zip(lossy["method"], lossy["data_loss"], strict=True))
        detail = ", ".join(
            f"{losses[method]:.1%} ({method} method)" for method in METHODS if method in losses
        )
        rows.append((name, "high data loss", f"{detail}, limit {limits.data_loss:.1%}"))
    pooled = sessions[sessions["pooled"]]
    rows += _odd_ones(pooled, "protocol") + _odd_ones(pooled, "rig")
    for _, of_lens in pooled.groupby("lens"):
        rows += _odd_ones(of_lens, "main_model") + _odd_ones(of_lens, "optics")
    return pd.DataFrame(sorted(rows), columns=["session", "flag", "detail"])


def _odd_ones(sessions: pd.DataFrame, part: str) -> list[tuple[str, str, str]]:
    """The sessions whose protocol, rig, model or optics are not the commonest."""
    if sessions.empty:
        return []
    versions = sessions[part] + " (" + sessions[f"{part}_digest"].str[:8] + ")"
    usual = versions.value_counts(sort=False).idxmax()
    return [
        (name, f"different {part.removeprefix('main_')}", f"{version}, where others have {usual}")
        for name, version in zip(sessions["session"], versions, strict=True)
        if version != usual
    ]
