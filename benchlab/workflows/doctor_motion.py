"""Checking each axis's direction, scale and repeatability against what the camera sees."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from benchlab.acquisition import Motion, Operator, Question, record_direction_check
from benchlab.acquisition.capture import GRAB_TIMEOUT_S
from benchlab.acquisition.operator import Unattended
from benchlab.devices import open_bench
from benchlab.errors import InputError
from benchlab.study import LensProfile, Study
from benchlab.study.rig import StageConfig
from benchlab.workflows.doctor_findings import Finding

Image = NDArray[np.float32]

_REACH_MM = {"x": 1.0, "z": 1.5}
_RETURNS = 4
_FRAMES_AVERAGED = 3
_LEAST_MATCH = 0.7
_STILL_SHARE = 0.15
_SCALE_TOLERANCE = 0.25  # the target's distance is set by hand, and a face is not flat
_MOST_SCATTER_MM = 0.1


class Change(NamedTuple):
    """How the middle of one image lies in another."""

    right_px: float
    down_px: float
    magnification: float


def check_motion(study: Study, lens: LensProfile, operator: Operator) -> Iterator[Finding]:
    """Step each axis either way before a still target, and record whether the image followed."""
    rig = study.rig
    with open_bench(rig, lens, ask=operator.confirm, parts=("stages", "camera")) as bench:
        motion = Motion(rig, bench)
        # Findings are held back, so that the chair does not count as empty while the caller has control.
        with motion.empty_chair(operator if rig.moves_hardware else Unattended()):
            if not motion.homed:
                motion.home(operator)
            here_mm = dict(zip("xz", motion.position_mm(), strict=True))
            middle_mm = {axis: _middle_mm(config, axis, here_mm[axis]) for axis, config in rig.stages}
            motion.move_to(middle_mm["x"], middle_mm["z"])
            text = f"Is a still, lit, textured target {rig.camera.eye_distance_mm:g} mm before the lens?"
            if not rig.simulated and not operator.ask(Question("device", text)):
                raise InputError(
                    "The direction check needs a target, such as an artificial eye or fine print."
                )
            record_direction_check(study, False)  # so that a fault part of the way leaves no old pass
            probe = _Probe(motion, lens)
            findings = [finding for axis in "xz" for finding in probe.check(axis, middle_mm[axis])]
            passed = all(finding.verdict != "failed" for finding in findings)
            if passed:  # otherwise the parking place may be at the face
                motion.park()
    record_direction_check(study, passed, {finding.topic: finding.text for finding in findings})
    yield from findings
    if passed:
        verdict = f"Passed{' on simulated instruments' * rig.simulated}"
        yield Finding("ok", "Direction check", f"{verdict}. It holds until the rig file changes.")


def measure_change(before: Image, after: Image) -> Change | None:
    """Register the middle of `before` in `after`. None if there is nothing there to follow."""
    before, after = (cv2.GaussianBlur(i, (0, 0), 1) - cv2.GaussianBlur(i, (0, 0), 6) for i in (before, after))
    height, width = before.shape
    size = (width // 2, height // 2)
    middle = np.array([width - 1, height - 1]) / 2
    patch_middle = (np.array(size) - 1) / 2

    def patch(magnification: float) -> Image:
        to_before = np.c_[np.eye(2) / magnification, middle - patch_middle / magnification]
        return np.asarray(
            cv2.warpAffine(before, to_before, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        )

    def match(magnification: float) -> tuple[float, float, tuple[int, ...]]:
        scores = cv2.matchTemplate(after, patch(magnification), cv2.TM_CCOEFF_NORMED)
        _, score, _, corner = cv2.minMaxLoc(scores)
        return score, magnification, tuple(corner)

    _, guess, corner = max(match(magnification) for magnification in np.geomspace(0.7, 1 / 0.7, 37))
    start: Image = np.c_[np.eye(2), corner].astype(np.float32)
    try:
        score, warp = cv2.findTransformECC(patch(guess), after, start, cv2.MOTION_AFFINE)
    except cv2.error:  # it did not converge
        return None
    if not score >= _LEAST_MATCH:
        return None
    affine = warp.astype(float)
    right_px, down_px = affine @ [*patch_middle, 1] - middle
    return Change(right_px, down_px, guess * np.sqrt(abs(np.linalg.det(affine[:, :2]))))


class _Probe:
    def __init__(self, motion: Motion, lens: LensProfile) -> None:
        self._motion, self._rig, self._lens = motion, motion.rig, lens
        settings = motion.bench.camera.configure(self._rig.camera_settings(lens.name))
        self._sensor = self._rig.sensor_geometry(lens, settings)

    def check(self, axis: str, middle_mm: float) -> Iterator[Finding]:
        """Go out and back, from each side in turn, so that backlash shows."""
        reach_mm = getattr(self._rig.stages, axis).direction * _REACH_MM[axis]
        ends, returns, read_mm = [], [], []
        for turn in range(_RETURNS):
            self._motion.move_to(**{f"{axis}_mm": middle_mm + (reach_mm if turn % 2 else -reach_mm)})
            ends += [self._look()] if turn < 2 else []
            self._motion.move_to(**{f"{axis}_mm": middle_mm})
            returns.append(self._look())
            read_mm.append(self._motion.bench.stages[axis].status().position_mm)
        changes = [measure_change(returns[0], image) for image in (*ends, *returns[1:])]
        if len(seen := [change for change in changes if change]) < len(changes):
            mend = "Put a still, textured target in view, light it, and check the exposure."
            yield Finding("failed", f"{axis.upper()} direction", f"The image shows nothing to follow. {mend}")
            return
        back_mm, ahead_mm, *returned_mm = (self._slip_mm(change) for change in seen)
        along = "xyz".index(axis)
        yield from _judge(axis, ahead_mm - back_mm, self._rig.camera.eye_distance_mm)
        scatter_mm = np.ptp([0, *(slip_mm[along] for slip_mm in returned_mm)])
        topic = f"{axis.upper()} repeatability"
        text = (
            f"{_RETURNS} returns from either side lie within {1000 * np.ptp(read_mm):.1f} um as read back, "
            f"and within {1000 * scatter_mm:.0f} um by the image."
        )
        if scatter_mm > _MOST_SCATTER_MM:
            yield Finding("warning", topic, f"{text} Look for backlash, a loose mount or a moving target.")
        else:
            yield Finding("ok", topic, text)

    def _look(self) -> Image:
        """The view as a photograph would show it, at the lens profile's pitch."""
        camera, sensor = self._motion.bench.camera, self._sensor
        camera.discard_stale()
        image = np.mean([camera.grab(GRAB_TIMEOUT_S).image for _ in range(_FRAMES_AVERAGED)], axis=0)
        upright = image[:: -1 if sensor.flip_y else 1, :: -1 if sensor.flip_x else 1] / sensor.full_scale
        zoom = sensor.pitch_um / self._lens.pitch_um
        return np.asarray(
            cv2.resize(upright, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA), np.float32
        )

    def _slip_mm(self, change: Change) -> NDArray[np.float64]:
        """The camera's displacement. +X carries the image to the right, and +Y carries it down."""
        distance_mm = self._rig.camera.eye_distance_mm
        mm_per_px = distance_mm / self._lens.focal_px
        away_mm = distance_mm * (1 / change.magnification - 1)
        return np.array([change.right_px * mm_per_px, change.down_px * mm_per_px, away_mm])


def _middle_mm(config: StageConfig, axis: str, here_mm: float) -> float:
    """The nearest position with room for the steps. A virtual stage knows where it faces the eye."""
    low_mm, high_mm = config.travel_mm[0] + _REACH_MM[axis], config.travel_mm[1] - _REACH_MM[axis]
    if low_mm > high_mm:
        raise InputError(f"The direction check needs {2 * _REACH_MM[axis]:g} mm in stages.{axis}.travel_mm.")
    return min(max(round(here_mm, 2) if config.neutral_mm is None else config.neutral_mm, low_mm), high_mm)


def _judge(axis: str, seen_mm: NDArray[np.float64], distance_mm: float) -> Iterator[Finding]:
    """Compare the camera's displacement (x, y, z) by the image with the step that was commanded."""
    name, step_mm = axis.upper(), 2 * _REACH_MM[axis]
    along_mm, most = seen_mm["xyz".index(axis)], "XYZ"[int(np.argmax(np.abs(seen_mm)))]
    topic, step = f"{name} direction", f"A step of +{step_mm:g} mm"
    if np.abs(seen_mm).max() < _STILL_SHARE * step_mm:
        mend = f"Check that this stage carries the camera, and stages.{axis}.counts_per_mm."
        yield Finding("failed", topic, f"{step} hardly changed the image. {mend}")
    elif most != name:
        mend = "Swap the serial numbers of x and z in the rig file, or turn the camera upright."
        yield Finding("failed", topic, f"{step} moved the camera along {most}. {mend}")
    elif along_mm < 0 and axis == "z":
        mend = "Change the sign of stages.z.direction, and put park_mm at the end away from the face."
        yield Finding("failed", topic, f"{step} moved the camera TOWARD the face. {mend}")
    elif along_mm < 0:
        mend = "Change the sign of stages.x.direction or, if the image is mirrored, set camera.mirrored_x."
        yield Finding("failed", topic, f"{step} moved the camera to the subject's left. {mend}")
    else:
        way = "away from the face" if axis == "z" else "to the subject's right"
        yield Finding("ok", topic, f"{step} moved the camera {way}.")
        text = f"{step} measured {along_mm:.2f} mm by the image."
        if abs(along_mm / step_mm - 1) <= _SCALE_TOLERANCE:
            yield Finding("ok", f"{name} scale", text)
        else:
            mend = f"Check stages.{axis}.counts_per_mm, camera.pixel_pitch_um, and that the target is"
            yield Finding("failed", f"{name} scale", f"{text} {mend} {distance_mm:g} mm away.")
