"""Sessions whose pixels spell out what a scripted tracker will answer, so that every measure is known.

With `size` = 1, the network method's gaze is 1°, 2° and 3° above the target in the neutral, lateral and
axial states, and 0.1° less, no more, and 0.1° more in a fixation's three frames. Its slip is off by
(0.3, -0.4) mm. The refined method errs by half as much. The pupil is a circle 0.9 times the true one.
"""

from datetime import date
from types import SimpleNamespace

import numpy as np

from benchlab.recording import FrameRow, Recorder, SessionHeader
from benchlab.study import Protocol, State, Study, Subject, Targets
from benchlab.tracking import CalibrationError, CalibrationQuality, Estimate

PROTOCOL = Protocol(
    name="known",
    states=(State(name="right", x_mm=2), State(name="far", z_mm=3)),
    order="listed",
    targets=Targets(points_deg=((-10, 0), (10, 5))),
    frames_per_target=3,
)
ERROR_DEG = {"neutral": 1.0, "lateral": 2.0, "axial": 3.0}
JITTER_DEG = (-0.1, 0.0, 0.1)
TRUE_PUPIL = (12.0, 8.0, 10.0, 10.0, 0.0)
FIRST_TEST_FRAME = 3
SHAPE = (16, 24)


def make_study(folder, ids=("S01",), **fields):
    subjects = [Subject(id=id, consent=date(2025, 1, 1), eye="right", **fields) for id in ids]
    return Study.create(folder, subjects)


def with_analysis(study, text):
    path = study.folder / "study.yaml"
    path.write_text(f"{path.read_text().split('analysis:')[0]}\nanalysis: {text}\n", encoding="utf-8")
    return Study.open(study.folder)


def _image(gaze_deg, slip_mm, error_deg, slip_error_mm, found=True, level=100):
    image = np.full(SHAPE, level, np.uint8)
    answers = np.array([found, *gaze_deg, *slip_mm, error_deg, *slip_error_mm], np.float64)
    image.ravel()[: answers.nbytes * 2] = np.stack(np.divmod(answers.view(np.uint8), 16), axis=1).ravel()
    return image


def record(
    study,
    subject="S01",
    lens="codesigned",
    size=1.0,
    *,
    blinks=(),
    misses=(),
    real=False,
    complete=True,
    drift_mm=0.0,
    level=100,
    calibrates=True,
    protocol=PROTOCOL,
    most_frames=None,
    **header,
):
    """`blinks` and `misses` count test frames: the eye is shut, or it is open but the pupil is not found."""
    camera = {"driver": "a-real-one", "pixel_pitch_um": 18}
    stages = {axis: stage.replace(driver="manual", neutral_mm=None) for axis, stage in study.rig.stages}
    rig = study.rig.replace(camera=camera, stages=stages, safety={}) if real else study.rig
    blocks = protocol.plan()[1:]
    fields = {"subject": subject, "eye": "right", "lens_profile": study.lens(lens), "rig": rig}
    fields |= {"protocol": protocol, "states": [block.state for block in blocks]}
    fields |= {"camera_settings": rig.camera_settings(lens), **header}
    frames, count = [], 0

    def add(phase, state, target_deg, fixation, image, shut=False):
        nan = np.nan
        truth = SimpleNamespace(
            gaze_deg=(nan, nan) if shut else (target_deg[0], target_deg[1] + 0.25),
            pupil=(nan,) * 5 if shut else TRUE_PUPIL,
            slip_mm=(state.x_mm + 0.05 * (phase == "test"), state.y_mm, state.z_mm),
        )
        row = (len(frames) / 30, phase, state.name, (state.x_mm, state.z_mm), target_deg, 0.0, fixation)
        frames.append((image, FrameRow(*row, None if real else truth)))

    neutral = blocks[0].state
    add("calibration", neutral, (0, 0), 0, _image((0, 0), (0, 0), 0, (0, 0), calibrates, level))
    for fixation, phase in ((1, "settling"), (2, "discarded")):  # wild, and never to be counted
        add(phase, neutral, (0, 0), fixation, _image((0, 0), (0, 0), 40, (9, 9)))
    for block in blocks:
        state = block.state
        slip_error_mm = (0.3 * size + 2 * drift_mm * (state.name == "neutral-end"), -0.4 * size)
        for target_deg in sorted(block.targets_deg):
            fixation = len(frames)
            for jitter_deg in JITTER_DEG:
                error_deg = size * (ERROR_DEG.get(state.kind, 4.0) + jitter_deg)
                found = count not in (*blinks, *misses)
                image = _image(target_deg, (state.x_mm, state.z_mm), error_deg, slip_error_mm, found, level)
                add("test", state, target_deg, fixation, image, shut=count in blinks)
                count += 1
    with Recorder.start(study.sessions_dir, SessionHeader(**fields)) as recorder:
        for image, row in frames[:most_frames]:
            recorder.add_frame(image, row)
        return recorder.seal(complete)


class ScriptedTracker:
    """Reads its answers from the pixels. `made` lists the model of each one that was made."""

    made = None
    mmacs = 123.0
    model_info = SimpleNamespace(trained_on=())

    def __init__(self, lens, sensor, tilt_deg, eye):
        self.sensor, self.model_path = sensor, lens.model_path
        self.made.append(lens.model_path.name)

    def observe(self, image):
        high, low = image.ravel()[:128].reshape(-1, 2).T
        found, *values = (high * 16 + low).view(np.float64).tolist()
        return values if found else None

    def calibrate_observed(self, observations, targets_deg):
        if not any(observations):
            raise CalibrationError("The eye was never found.")
        return CalibrationQuality(0.4, 1.0, 1.0, 1, 1)

    def pupil_of(self, observation):
        return observation and (12.0, 8.0, 9.0, 9.0, 0.0)

    def estimate(self, observation, method):
        if observation is None:
            return Estimate(False)
        azimuth_deg, elevation_deg, x_mm, z_mm, error_deg, x_error_mm, z_error_mm = observation
        share = 1.0 if method == "network" else 0.5
        slip_mm = (x_mm + share * x_error_mm, 0.0, z_mm + share * z_error_mm)
        gaze_deg = (azimuth_deg, elevation_deg + share * error_deg)
        return Estimate(True, self.pupil_of(observation), slip_mm, gaze_deg)

    def gaze_with_slip(self, observation, slip_mm):
        """Errs by 5° for each mm by which `slip_mm` is not the stages' position."""
        if observation is None:
            return np.nan, np.nan
        azimuth_deg, elevation_deg, x_mm, z_mm = observation[:4]
        return azimuth_deg, elevation_deg + 5 * np.hypot(slip_mm[0] - x_mm, slip_mm[2] - z_mm)


def use_scripted_tracker(monkeypatch):
    """Returns the list that grows by a model's name for each session that is tracked."""
    monkeypatch.setattr("benchlab.evaluation.predictions.Tracker", ScriptedTracker)
    monkeypatch.setattr(ScriptedTracker, "made", [])
    return ScriptedTracker.made
