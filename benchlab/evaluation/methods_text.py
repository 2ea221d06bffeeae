"""A methods paragraph for a paper, from what the pooled sessions' files say was really run."""

from collections import Counter
from collections.abc import Iterable, Iterator

from benchlab.evaluation.phrases import counted, listed
from benchlab.evaluation.results import Results
from benchlab.evaluation.statistics import MIN_SUBJECTS_FOR_TEST
from benchlab.recording import Session, open_session
from benchlab.study import Protocol


def methods_paragraph(results: Results) -> str:
    if results.pooled_sessions.empty:
        return "No session is pooled."
    return " ".join([_subjects(results), *_setups(results), *_analysis(results)])


def _subjects(results: Results) -> str:
    pooled = results.pooled_sessions
    eyes = pooled.drop_duplicates(["subject", "eye"])["eye"]
    details = [listed(counted(count, f"{eye} eye") for eye, count in Counter(eyes).items())]
    ids = set(pooled["subject"])
    people = [subject for subject in results.study.subjects if subject.id in ids]
    if not results.simulated:
        if ages := [person.age for person in people if person.age is not None]:
            known = f" where known, n = {len(ages)}" if len(ages) < len(people) else ""
            details.append(f"aged {_span(ages, 'g')}{known}")
        if sexes := Counter(person.sex for person in people if person.sex):
            details.append("sex: " + listed(f"{count} {sex}" for sex, count in sexes.items()))
    count = counted(len(people), "simulated subject" if results.simulated else "participant")
    lenses = f"{listed(results.pooled_lenses)} {'lenses' if len(results.pooled_lenses) > 1 else 'lens'}"
    return f"We recorded {count} ({'; '.join(details)}) through the {lenses}."


def _setups(results: Results) -> Iterator[str]:
    setups = results.pooled_sessions.groupby(["protocol_digest", "rig_digest"], sort=False)["session"]
    for _, names in setups:
        session = open_session(results.jobs[names.iloc[0]].path)
        opening = f"In {counted(len(names), 'session')}, the" if len(setups) > 1 else "The"
        yield f"{opening} {_bench(session)}"
        yield _protocol(session.protocol)


def _bench(session: Session) -> str:
    camera = session.rig.camera
    return (
        f"{camera.driver} camera ({camera.frame_rate_hz:g} Hz) viewed the eye from "
        f"{camera.eye_distance_mm:g} mm, {camera.tilt_deg:g}° below the line of sight, and was moved "
        f"by {listed(dict.fromkeys(stage.driver for _, stage in session.rig.stages))} stages."
    )


def _protocol(protocol: Protocol) -> str:
    slips = list(_slips(protocol))
    tested = listed(["neutral", *slips])
    repeats = {"between states": protocol.neutral_between, "at the end": protocol.neutral_at_end}
    if slips and any(repeats.values()):
        tested += f", with neutral repeated {listed(when for when, asked in repeats.items() if asked)}"
    if slips and protocol.neutral_between and (fewer := protocol.neutral_between_targets):
        tested += f" ({counted(len(fewer.directions_deg), 'target')} at each return between states)"
    targets = protocol.targets.directions_deg
    azimuth_deg, elevation_deg = (max(map(abs, axis)) for axis in zip(*targets, strict=True))
    return (
        f"After one calibration at neutral on {counted(len(protocol.calibration.directions_deg), 'target')}, "
        f"the {protocol.name} protocol tested {tested}. Each state showed {counted(len(targets), 'target')} "
        f"within ±{azimuth_deg:g}° by ±{elevation_deg:g}°, and each target gave "
        f"{counted(protocol.frames_per_target, 'frame')}, starting {protocol.landing_s:g} s after its onset."
    )


def _slips(protocol: Protocol) -> Iterator[str]:
    if moved := [state for state in protocol.states if state.kind != "neutral"]:
        spans = [
            f"{axis} {_span(values, 'g')} mm"
            for axis in "XYZ"
            if any(values := [getattr(state, f"{axis.lower()}_mm") for state in moved])
        ]
        if any(any(state.tilt_deg) for state in moved):
            spans.append("with tilts")
        yield f"{counted(len(moved), 'slipped state')} in {protocol.order} order ({', '.join(spans)})"
    if drawn := protocol.random_states:
        extents = f"X ±{drawn.x_mm:g}, Y ±{drawn.y_mm:g} and Z ±{drawn.z_mm:g} mm"
        tilts = f", with tilts of ±{drawn.tilt_deg:g}°" if drawn.tilt_deg else ""
        yield f"{counted(drawn.count, 'state')} drawn at random from {extents}{tilts}"


def _analysis(results: Results) -> Iterator[str]:
    pooled = results.pooled_sessions
    pitches_um = [results.jobs[name].lens.pitch_um for name in pooled["session"]]
    yield (
        f"Frames were tracked with benchlab {results.versions['benchlab']}, at a pixel pitch of "
        f"{_span(pitches_um, '.3g')} µm, by networks of {_span(pooled['mmacs'], '.0f')} MMACs a frame. "
        "The network method reads each frame alone, through the network's pupil and displacement, a "
        "spherical-eye solver and a regressor fitted at calibration. The refined method also registers the "
        "skin and the iris against the calibration frames, and weighs these with the network's slip in a "
        "Kalman filter that sees only earlier frames."
    )
    if pooled["fine_tuned"].any():
        yield "Networks were fine-tuned on recordings, and no subject was scored by one that had seen them."
    yield (
        f"We evaluated {counted(pooled['frames'].sum(), 'test frame')} from "
        f"{counted(len(pooled), 'session')}, and left out no frame for the size of its error."
    )
    reasons = Counter(results.sessions.loc[~results.sessions["pooled"], "not_pooled_because"])
    reasons.update("could not be scored" for _ in results.problems.index)
    if reasons:
        tally = "; ".join(f"{count} × {reason}" for reason, count in reasons.items())
        yield f"We did not pool {counted(reasons.total(), 'other session')} ({tally})."
    yield (
        "Gaze error is the mean angle between each frame's estimate and its target, slippage MAE the mean "
        "distance between predicted and stage slip in the X–Z plane, and data loss the share of test frames "
        "with no estimate, blinks included."
    )
    if frames := pooled["iou_frames"].sum():
        truth = "the renderer's true ellipse" if pooled["has_truth"].all() else "labelled ellipses"
        yield f"Pupil IoU is against {truth}, on {counted(frames, 'open-eye frame')}; a miss scores 0."
    yield (
        "Accuracy and precision follow Niehorster et al. (2026, doi:10.3758/s13428-026-03039-4). "
        "Measures were averaged within each subject and then across subjects, with Student's 95% intervals."
    )
    if pooled["subject"].nunique() >= MIN_SUBJECTS_FOR_TEST and len(results.pooled_lenses) > 1:
        yield (
            "Lenses were compared by two-sided paired t-tests, adjusted for the false discovery rate by "
            "Benjamini and Yekutieli's method."
        )


def _span(values: Iterable[float], spec: str) -> str:
    ordered = sorted(values)
    return " to ".join(dict.fromkeys(f"{end:{spec}}".replace("-", "−") for end in (ordered[0], ordered[-1])))
