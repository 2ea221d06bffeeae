"""A virtual subject must be no easier than a person, and the same for the same seed."""

import numpy as np
import pytest

from benchlab.devices import open_bench
from benchlab.rendering import View, render
from benchlab.study import Subject, default_rig, shipped_lens
from benchlab.study.rig import CameraSettings, Roi
from benchlab.virtual.subject import Fixation, VirtualSubject

TIMES_S = np.arange(0.5, 240, 0.61)


def fixating(subject):
    return [subject.scene(time_s, Fixation((5.0, -3.0), time_s - 0.4)) for time_s in TIMES_S]


@pytest.mark.parametrize("name", ["S01", "S02", "007"])
def test_gaze_head_pupil_and_light_all_wander(name):
    scenes = fixating(VirtualSubject(default_rig(), name))
    gaze_deg = np.array([scene.gaze_deg for scene in scenes])
    assert gaze_deg.mean(axis=0) == pytest.approx([5, -3], abs=0.07)
    assert (gaze_deg.std(axis=0) >= 0.3).all()
    assert np.linalg.norm(np.std([scene.slip_mm for scene in scenes], axis=0)) >= 0.15
    assert np.ptp([scene.pupil_mm for scene in scenes]) > 0.5
    assert np.ptp([scene.lighting.lamp_levels[0] for scene in scenes]) > 0.02


def test_blinks_cover_between_one_and_five_frames_in_a_hundred():
    scenes = [scene for name in "ABCD" for scene in fixating(VirtualSubject(default_rig(), name))]
    closed = sum(not render(scene, View(96, 64, 83.0)).is_open for scene in scenes if scene.closure > 0)
    assert 0.01 <= closed / len(scenes) <= 0.05


def test_skin_ranges_evenly_from_normal_to_hard():
    hardness = [VirtualSubject(default_rig(), f"S{n}").face.hardness for n in range(400)]
    assert np.histogram(hardness, 4, (0, 1))[0].min() > 70


def grab(lens="hyperbolic", seed=0, settings=None):
    rig = default_rig()
    rig = rig.replace(virtual=rig.virtual.replace(seed=seed))
    with open_bench(rig, shipped_lens(lens), Subject(id="S01", consent="2026-01-05", eye="right")) as bench:
        if settings:
            bench.camera.configure(settings)
        bench.display.show_target((10.0, 5.0))
        bench.clock.sleep(0.5)
        return bench.camera.grab(1.0)


def test_a_seed_fixes_the_frame_and_every_lens_sees_the_same_behaviour():
    frame = grab()
    np.testing.assert_array_equal(grab().image, frame.image)
    assert grab("defocused").truth == frame.truth
    assert grab(seed=1).truth.pupil != frame.truth.pupil


@pytest.mark.parametrize(
    "settings",
    [
        CameraSettings(flip_x=True, pixel_format="Mono12"),
        CameraSettings(flip_y=True, roi=Roi(x=20, y=9, width=150, height=100)),
    ],
)
def test_the_true_pupil_lies_on_the_dark_pixels_whatever_the_settings(settings):
    frame = grab(settings=settings)
    cx, cy, major, minor, _ = frame.truth.pupil
    y, x = np.indices(frame.image.shape)
    out_px = np.hypot(x - cx, y - cy)
    edge_level = (
        np.median(frame.image[out_px < minor / 3]) + np.median(frame.image[abs(out_px - 0.6 * major) < 1])
    ) / 2
    dark = (frame.image < edge_level) & (out_px < 0.65 * major)
    assert (x[dark].mean(), y[dark].mean()) == pytest.approx((cx, cy), abs=0.3)
    assert dark.sum() == pytest.approx(np.pi / 4 * major * minor, rel=0.06)
