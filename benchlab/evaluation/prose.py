"""The report's sentences: the answer to the primary comparison, and the methods as they were really run."""

from collections import Counter
from collections.abc import Iterable

import pandas as pd

from benchlab.evaluation.outcomes import METHODS, OUTCOMES, Measure
from benchlab.evaluation.report_tables import RATIO, counted, p_text
from benchlab.evaluation.results import Results
from benchlab.evaluation.statistics import MIN_SUBJECTS_FOR_TEST
from benchlab.recording import Session, open_session


def verdict(results: Results, comparisons: pd.DataFrame) -> list[str]:
    """The primary comparison in words, then which lens did best on its outcome with each method."""
    if not results.pooled_lenses:
        return [
            "No session is pooled, so there is nothing to compare. The subjects' pages show each session."
        ]
    primary = results.study.analysis.primary
    measure = OUTCOMES[primary.outcome]
    name = measure.name[0].lower() + measure.name[1:]
    found = comparisons[comparisons["primary"] & (comparisons["subjects"] > 0)].to_dict("records")
    if not found:
        return [
            f"The primary comparison cannot be made: no pooled subject has a {name} with both "
            f"{primary.lens} and {primary.against} ({primary.method} method)."
        ]
    row = found[0]
    text = (
        f"With the {primary.method} method, {name} was {_amount(measure, row['lens_mean'])} for "
        f"{primary.lens} and {_amount(measure, row['against_mean'])} for {primary.against}, in "
        f"{counted(row['subjects'], 'simulated subject' if results.simulated else 'subject')}"
    )
    text += f" (without {row['dropped']}, for want of one of the two)." if row["dropped"] else "."
    low, high = row["difference_low"], row["difference_high"]
    if row["subjects"] > 1:
        text += (
            f" The paired difference was {_amount(measure, row['difference'])} (95% interval "
            f"{measure.format(low)} to {_amount(measure, high)})"
        )
        text += "." if pd.isna(row["ratio"]) else f", a ratio of {RATIO.format(row['ratio'])}."
    if row["subjects"] < MIN_SUBJECTS_FOR_TEST:
        text += f" That is too few subjects for a test, which needs {MIN_SUBJECTS_FOR_TEST}."
    elif low > 0 or high < 0:
        winner = primary.lens if (low > 0) == (primary.outcome == "iou") else primary.against
        text += f" The {winner} lens did better{_p_values(row['p'], row['p_adjusted'])}."
    else:
        text += f" These data do not tell the two apart{_p_values(row['p'], row['p_adjusted'])}."
    bests = []
    for method in METHODS:
        means = results.per_subject.query("method == @method").groupby("lens")[measure.column].mean().dropna()
        if len(means):
            best = means.idxmax() if primary.outcome == "iou" else means.idxmin()
            bests.append(f"{best} with the {method} method ({_amount(measure, means.loc[best])})")
    return [text, f"Of all lenses, the best mean {name} came from {', and from '.join(bests)}."]


def methods_paragraph(results: Results) -> str:
    """Describes the pooled sessions, from what their files hold."""
    pooled = results.pooled_sessions
    if pooled.empty:
        return "No session is pooled."
    sentences = [_subjects(results)]
    setups = pooled.groupby(["protocol_digest", "rig_digest"], sort=False)["session"]
    for _, names in setups:
        session = open_session(results.jobs[names.iloc[0]].path)
        opening = f"In {counted(len(names), 'session')}, the" if len(setups) > 1 else "The"
        sentences += [f"{opening} {_bench(session)}", _protocol(session)]
    truth = "the renderer's true ellipse" if pooled["has_truth"].all() else "labelled ellipses"
    frames = counted(pooled["iou_frames"].sum(), "open-eye frame")
    sentences += [
        f"Frames were tracked with benchlab {results.versions['benchlab']}, by networks of "
        f"{_span(pooled['mmacs'], '.0f')} MMACs a frame, in two ways. The network method reads each frame "
        "alone, through the network's pupil and displacement, a spherical-eye solver and a regressor fitted "
        "at calibration. The refined method also registers the skin against the calibration frames.",
        "No subject was scored with a model that had been trained on them."
        * bool(pooled["fine_tuned"].any()),
        f"We evaluated {counted(pooled['frames'].sum(), 'test frame')} from "
        f"{counted(len(pooled), 'session')}, and left out no frame for the size of its error.",
        _left_out(results),
        "Gaze error is the mean angle between each frame's estimate and its target, slippage MAE the mean "
        "distance between predicted and stage slip in the X–Z plane, and data loss the share of test frames "
        "with no estimate, blinks included.",
        f"Pupil IoU is against {truth}, on {frames}; a missed pupil scores 0."
        * bool(pooled["iou_frames"].any()),
        "Accuracy and precision follow Niehorster et al. (2026, doi:10.3758/s13428-026-03039-4). "
        "Measures were averaged within each subject and then across subjects, with Student's 95% intervals.",
    ]
    if pooled["subject"].nunique() >= MIN_SUBJECTS_FOR_TEST and len(results.pooled_lenses) > 1:
        sentences.append(
            "Lenses were compared by two-sided paired t-tests, adjusted for the false discovery rate by "
            "Benjamini and Yekutieli's method."
        )
    return " ".join(filter(None, sentences))


def _subjects(results: Results) -> str:
    pooled = results.pooled_sessions
    eyes = pooled.drop_duplicates(["subject", "eye"])["eye"]
    details = [_listed(counted(count, f"{eye} eye") for eye, count in Counter(eyes).items())]
    people = [subject for subject in results.study.subjects if subject.id in set(pooled["subject"])]
    if not results.simulated:
        if ages := [person.age for person in people if person.age is not None]:
            details.append(
                f"aged {_span(ages, 'g')}" + f" where known, n = {len(ages)}" * (len(ages) < len(people))
            )
        if sexes := Counter(person.sex for person in people if person.sex):
            details.append("sex: " + _listed(f"{count} {sex}" for sex, count in sexes.items()))
    count = counted(len(people), "simulated subject" if results.simulated else "participant")
    lenses = f"the {_listed(results.pooled_lenses)} lens{'es' * (len(results.pooled_lenses) > 1)}"
    return f"We recorded {count} ({'; '.join(details)}) through {lenses}."


def _bench(session: Session) -> str:
    camera = session.rig.camera
    _, height, width = session.images.shape
    return (
        f"{camera.driver} camera ({width} × {height} pixels, {camera.frame_rate_hz:g} Hz) viewed the eye "
        f"from {camera.eye_distance_mm:g} mm, {camera.tilt_deg:g}° below the line of sight, and was moved "
        f"by {_listed(dict.fromkeys(stage.driver for _, stage in session.rig.stages))} stages."
    )


def _protocol(session: Session) -> str:
    protocol = session.protocol
    moved = [state for state in protocol.states if state.kind != "neutral"]
    slips = []
    if moved:
        spans = [
            f"{axis} {_span(values, 'g')} mm"
            for axis in "XYZ"
            if any(values := [getattr(state, f"{axis.lower()}_mm") for state in moved])
        ]
        spans += ["with tilts"] * any(any(state.tilt_deg) for state in moved)
        slips.append(f"{counted(len(moved), 'slipped state')} in {protocol.order} order ({', '.join(spans)})")
    if drawn := protocol.random_states:
        extents = f"X ±{drawn.x_mm:g}, Y ±{drawn.y_mm:g} and Z ±{drawn.z_mm:g} mm"
        tilts = f", with tilts of ±{drawn.tilt_deg:g}°" * bool(drawn.tilt_deg)
        slips.append(f"{counted(drawn.count, 'state')} drawn at random from {extents}{tilts}")
    repeats = ["between states"] * protocol.neutral_between + ["at the end"] * protocol.neutral_at_end
    targets = protocol.targets.directions_deg
    azimuth_deg, elevation_deg = (max(map(abs, axis)) for axis in zip(*targets, strict=True))
    return (
        f"After one calibration at neutral on {counted(len(protocol.calibration.directions_deg), 'target')}, "
        f"the {protocol.name} protocol tested {_listed(['neutral', *slips])}"
        + f", with neutral repeated {_listed(repeats)}"
        * bool(slips and repeats)
        + f". Each state showed {counted(len(targets), 'target')} within ±{azimuth_deg:g}° by "
        f"±{elevation_deg:g}°, and each target gave {counted(protocol.frames_per_target, 'frame')}, starting "
        f"{protocol.landing_s:g} s after it appeared."
    )


def _left_out(results: Results) -> str:
    reasons = Counter(results.sessions.loc[~results.sessions["pooled"], "not_pooled_because"])
    reasons.update(["could not be scored"] * len(results.problems))
    listed = "; ".join(f"{count} × {reason}" for reason, count in reasons.items())
    return f"We did not pool {counted(reasons.total(), 'other session')} ({listed})." if reasons else ""


def _amount(measure: Measure, value: float) -> str:
    return measure.format(value) + (measure.unit if measure.unit in ("", "°") else f" {measure.unit}")


def _p_values(p: float, adjusted: float) -> str:
    texts = [text if text.startswith("<") else f"= {text}" for text in (p_text(p), p_text(adjusted))]
    return "" if pd.isna(p) else f" (paired t-test, p {texts[0]}; adjusted for all comparisons, p {texts[1]})"


def _span(values: Iterable[float], spec: str) -> str:
    ordered = sorted(values)
    return " to ".join(dict.fromkeys(f"{end:{spec}}".replace("-", "−") for end in (ordered[0], ordered[-1])))


def _listed(items: Iterable[str]) -> str:
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last
