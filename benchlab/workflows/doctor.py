"""Testing each instrument of a study's rig, and saying how to mend what fails."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from benchlab.acquisition import Operator, direction_check_passed
from benchlab.acquisition.capture import GRAB_TIMEOUT_S
from benchlab.acquisition.checks import disk_obstacles
from benchlab.devices import Bench, Frame, open_bench
from benchlab.devices.gentl import installed_producers
from benchlab.devices.ports import describe_ports
from benchlab.errors import BenchlabError
from benchlab.study import LensProfile, Study, study_lock
from benchlab.study.feasibility import study_obstacles
from benchlab.study.rig import StageConfig
from benchlab.workflows.doctor_findings import Finding
from benchlab.workflows.doctor_motion import check_motion

_TEST_FRAMES = 12
_LEAST_RATE_SHARE = 0.8
_MOST_SATURATED_SHARE = 0.01
_LEAST_BRIGHT_SHARE = 0.1


def examine(
    study: Study, lens_name: str | None = None, operator: Operator | None = None, *, move: bool = False
) -> Iterator[Finding]:
    """Yield each check's result as it is made. One instrument's failure does not hide another's.

    Parameters
    ----------
    lens_name
        The lens that is mounted; by default the study's first.
    move
        Also move the stages, once the operator confirms an empty chair, and record the direction check.
    """
    lens = study.lens(lens_name or next(iter(study.lenses)))
    with study_lock(study.folder):
        failed = False
        for finding in _inspect(study, lens):
            failed |= finding.verdict == "failed" and finding.topic in ("X stage", "Z stage", "Camera")
            yield finding
        if not move:
            yield from _recall_direction_check(study)
        elif failed:
            yield Finding("failed", "Direction check", "Nothing was moved. Mend the faults above first.")
        else:
            yield from check_motion(study, lens, operator or Operator())


def _inspect(study: Study, lens: LensProfile) -> Iterator[Finding]:
    yield Finding("ok", "Serial ports", "; ".join(describe_ports()) or "None.")
    yield Finding("ok", "GenTL producers", "; ".join(map(str, installed_producers())) or "None registered.")
    for part, topic, checks in (
        ("x", "X stage", lambda bench: _check_stage(study, bench, "x")),
        ("z", "Z stage", lambda bench: _check_stage(study, bench, "z")),
        ("camera", "Camera", lambda bench: _check_camera(study, bench, lens)),
        ("display", "Display", lambda bench: [Finding("ok", "Display", _identify(bench, "display"))]),
    ):
        try:
            with _open_alone(study, lens, part) as bench:
                yield from checks(bench)
        except BenchlabError as error:
            yield Finding("failed", topic, str(error))
    yield from _check_protocol(study)
    yield from _check_source(study)


@contextmanager
def _open_alone(study: Study, lens: LensProfile, part: str) -> Iterator[Bench]:
    # A manual stage is not worth a question here: unconfirmed, it reads as not homed.
    with open_bench(study.rig, lens, ask=lambda question: False, parts=(part,)) as bench:
        yield bench


def _identify(bench: Bench, part: str) -> str:
    known = bench.devices[part].describe()
    names = ("driver", "vendor", "model", "serial", "firmware", "port", "producer", "monitor")
    return ", ".join(f"{name} {known[name]}" for name in names if known.get(name) is not None) + "."


def _check_stage(study: Study, bench: Bench, axis: str) -> Iterator[Finding]:
    topic, stage = f"{axis.upper()} stage", bench.stages[axis]
    config: StageConfig = getattr(study.rig.stages, axis)
    status = stage.status()
    yield Finding("ok", topic, _identify(bench, axis) + (f" At {status.position_mm:.3f} mm." * status.homed))
    if not status.homed and config.driver != "manual":
        yield Finding("warning", topic, "Not homed. With the chair empty, run `benchlab stage STUDY home`.")

    low_mm, high_mm = config.travel_mm
    own_low_mm, own_high_mm = stage.describe().get("limits_mm", config.travel_mm)
    topic, field = f"{axis.upper()} limits", f"stages.{axis}"
    if low_mm < own_low_mm or high_mm > own_high_mm:
        own = f"{own_low_mm:g} to {own_high_mm:g} mm"
        yield Finding("failed", topic, f"The controller allows only {own}. Narrow {field}.travel_mm to that.")
    elif axis == "z" and config.direction * (config.park_mm - (low_mm + high_mm) / 2) < 0:
        text = f"It parks in the half of its travel nearer the face. Correct {field}.park_mm or direction."
        yield Finding("warning", topic, text)
    else:
        yield Finding("ok", topic, f"{low_mm:g} to {high_mm:g} mm, at {config.speed_mm_s:g} mm/s.")


def _check_camera(study: Study, bench: Bench, lens: LensProfile) -> Iterator[Finding]:
    camera, rig = bench.camera, study.rig
    yield Finding("ok", "Camera", _identify(bench, "camera"))
    for name in rig.camera.lenses.keys() & study.lenses.keys() - {lens.name}:
        try:
            camera.configure(rig.camera_settings(name))
        except BenchlabError as error:
            yield Finding("failed", f"Settings for {name}", str(error))
    settings = camera.configure(rig.camera_settings(lens.name))
    frames = [camera.grab(GRAB_TIMEOUT_S) for _ in range(_TEST_FRAMES)]
    image = frames[-1].image
    pitch_um = rig.sensor_geometry(lens, settings).pitch_um
    field = f"{image.shape[1]}x{image.shape[0]} {settings.pixel_format} pixels of {pitch_um:g} um"
    if min(np.multiply(image.shape, pitch_um) / lens.pitch_um - lens.shape_px) < -1:
        height_um, width_um = np.multiply(lens.shape_px, lens.pitch_um)
        needs = f"the {width_um:g}x{height_um:g} um that the {lens.name} lens's model reads"
        yield Finding("warning", "Field", f"{field} cover less than {needs}. Widen the roi.")
    else:
        yield Finding("ok", "Field", f"{field}.")
    yield _check_rate(frames, rig.camera.frame_rate_hz)
    known = camera.describe()
    lost = f"{known.get('dropped_frames', 0)} dropped and {known.get('incomplete_frames', 0)} incomplete."
    if known.get("dropped_frames") or known.get("incomplete_frames"):
        yield Finding(
            "warning", "Lost frames", f"{lost} Give the camera a port of its own, or a smaller roi."
        )
    else:
        yield Finding("ok", "Lost frames", lost)
    yield _check_exposure(image / settings.full_scale, settings.exposure_ms)
    if problems := disk_obstacles(study, study.protocol.frame_count, image.nbytes):
        yield Finding("failed", "Disk", problems[0])
    else:
        sizes = shutil.disk_usage(study.folder).free, study.protocol.frame_count * image.nbytes
        yield Finding(
            "ok", "Disk", "{:,} MB free; a session takes {:,} MB.".format(*(n >> 20 for n in sizes))
        )


def _check_rate(frames: list[Frame], wanted_hz: float) -> Finding:
    rate_hz = (len(frames) - 2) / (frames[-1].time_s - frames[1].time_s)  # the first starts the stream
    text = f"{rate_hz:.1f} frames/s, where the rig file says {wanted_hz:g}."
    if rate_hz >= _LEAST_RATE_SHARE * wanted_hz:
        return Finding("ok", "Frame rate", text)
    mend = "Shorten the exposure, narrow the roi, use trigger: continuous, or lower camera.frame_rate_hz."
    return Finding("warning", "Frame rate", f"{text} {mend}")


def _check_exposure(shares: np.ndarray, exposure_ms: float | None) -> Finding:
    saturated, bright = float(np.mean(shares > 0.99)), float(np.quantile(shares, 0.99))
    text = f"{saturated:.1%} of pixels are saturated, and the brightest reach {bright:.0%} of full scale"
    text += f" in {exposure_ms:g} ms." if exposure_ms else "."
    if saturated > _MOST_SATURATED_SHARE:
        return Finding("warning", "Exposure", f"{text} Lower exposure_ms or gain_db.")
    if bright < _LEAST_BRIGHT_SHARE:
        mend = "Check the source and the lens cap, put a target in view, or raise exposure_ms."
        return Finding("warning", "Exposure", f"{text} {mend}")
    return Finding("ok", "Exposure", text)


def _check_source(study: Study) -> Iterator[Finding]:
    source = study.rig.source
    if study.rig.all_virtual:
        return
    if problem := source.problem:
        yield Finding("warning" if source.missing else "failed", "Infrared", f"In the rig file, {problem}")
    else:
        measured, approved = source.irradiance_mw_cm2, source.approved_irradiance_mw_cm2
        text = f"{measured:g} of an approved {approved:g} mW/cm2, for {source.approved_minutes:g} minutes."
        yield Finding("ok", "Infrared", text)


def _check_protocol(study: Study) -> Iterator[Finding]:
    obstacles = study_obstacles(study)
    yield from (Finding("failed", "Protocol", obstacle) for obstacle in obstacles)
    if not obstacles:
        yield Finding("ok", "Protocol", f"{study.protocol.name} fits the stages' travel and the screen.")


def _recall_direction_check(study: Study) -> Iterator[Finding]:
    if direction_check_passed(study):
        yield Finding("ok", "Direction check", "Passed since the rig file last changed.")
    elif study.rig.moves_hardware:
        text = "Not passed since the rig file last changed. With the chair empty, run again with --move."
        yield Finding("warning", "Direction check", text)
