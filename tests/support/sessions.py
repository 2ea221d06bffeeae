"""Small sessions of noise, for tests that need a recording but no eye."""

from functools import cache
from types import SimpleNamespace

import numpy as np

from benchlab.recording import FrameRow, Recorder, SessionHeader
from benchlab.study import Protocol, State, default_rig, shipped_lens

STATES = (State(name="neutral"), State(name="près", z_mm=-1.5), State(name="right", x_mm=2))


@cache
def make_header(subject="S01", lens="hyperbolic"):
    rig = default_rig()
    return SessionHeader(
        subject=subject,
        eye="right",
        lens_profile=shipped_lens(lens),
        rig=rig,
        protocol=Protocol(name="small", states=STATES),
        states=STATES,
        camera_settings=rig.camera_settings(lens),
        devices={"camera": {"model": "noise"}},
    )


def make_image(index, shape=(12, 16), dtype=np.uint8):
    return np.random.default_rng(index).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def make_row(index, truth=True):
    """Two frames a fixation: four of calibration, then four for each state in turn."""
    state = STATES[max(index // 4 - 1, 0) % len(STATES)]
    gaze_deg = (np.nan, np.nan) if index == 3 else (index + 0.25, -1.0)
    return FrameRow(
        time_s=index / 10,
        phase="calibration" if index < 4 else "test",
        state=state.name,
        stage_mm=(state.x_mm, state.z_mm),
        target_deg=(index // 2, -1.0),
        target_onset_s=index // 2 / 5,
        fixation=index // 2,
        truth=SimpleNamespace(gaze_deg=gaze_deg, pupil=(8, 6, 5, 4, 30), slip_mm=(0, 0, 1))
        if truth
        else None,
        frame_id=index,
    )


def add_frames(recorder, indices, **image):
    for index in indices:
        recorder.add_frame(make_image(index, **image), make_row(index))


def record(sessions_dir, subject="S01", lens="hyperbolic", frames=16, complete=True, **image):
    with Recorder.start(sessions_dir, make_header(subject, lens)) as recorder:
        add_frames(recorder, range(frames), **image)
        return recorder.seal(complete)
