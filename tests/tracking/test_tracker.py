import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

from benchlab import Tracker
from benchlab.errors import InputError
from benchlab.measures import angle_between_deg, ellipse_iou
from benchlab.rendering import Expression
from benchlab.study import CameraSettings, default_rig
from benchlab.tracking import METHODS, CalibrationError
from tests.support.tracking import virtual_frames

# For one subject, which may be a hard one. Means over subjects are about half of these.
MOST_DEG = {"refined": 0.85, "network": 1.7}


def follow(tracker, images, method=None):
    """The columns valid, pupil, slip and gaze."""
    estimates = [tracker.estimate(tracker.observe(image), method) for image in images]
    return [np.array(column) for column in zip(*estimates, strict=True)]


def gaze_error_deg(tracker, test, method=None):
    return np.nanmean(angle_between_deg(follow(tracker, test.images, method)[3], test.gaze_deg))


def calibrated(calibration, targets_deg=None, method="refined", eye="right"):
    tracker = Tracker.for_lens("codesigned", method, eye)
    tracker.calibrate(calibration.images, calibration.targets_deg if targets_deg is None else targets_deg)
    return tracker


@pytest.mark.parametrize(("method", "most_mm"), [("refined", 0.22), ("network", 0.45)])
def test_a_fresh_subject_is_tracked_through_slips_on_every_axis(tracker, frames, method, most_mm):
    test = frames.test
    valid, pupils, slips_mm, gaze_deg = follow(tracker, test.images, method)
    is_open = np.isfinite(test.pupils[:, 0])
    assert valid[is_open].mean() > 0.95
    assert np.nanmean(ellipse_iou(pupils, test.pupils)) > 0.95
    assert np.linalg.norm(slips_mm - test.slips_mm, axis=1)[valid].mean() < most_mm
    assert angle_between_deg(gaze_deg, test.gaze_deg)[valid].mean() < MOST_DEG[method]


def test_refined_beats_network(tracker, frames):
    assert gaze_error_deg(tracker, frames.test) < 0.85 * gaze_error_deg(tracker, frames.test, "network")


def test_a_left_eye_is_tracked_as_well_as_a_right():
    left = virtual_frames(eye="left")
    tracker = calibrated(left.calibration, eye="left")
    assert gaze_error_deg(tracker, left.test) < MOST_DEG["refined"]
    assert gaze_error_deg(tracker, left.test, "network") < MOST_DEG["network"]


def test_skin_that_has_crept_is_not_taken_for_a_slip(tracker, frames):
    # The first weight moves all the skin sideways by half its value. 0.25 mm would pass for 1.4° of gaze.
    crept = Expression(deformation_mm=(0.5, *[0.0] * 17))
    scenes = [replace(scene, expression=crept, closure=0.0) for scene in frames.test.scenes[:24]]
    images = [frames.sensor.capture(scene, seed)[0] for seed, scene in enumerate(scenes)]
    error_deg = follow(tracker, images)[3] - frames.test.gaze_deg[:24]
    assert abs(np.nanmean(error_deg[12:, 0])) < 0.8


def test_a_tilt_of_the_camera_is_not_taken_for_a_turn_of_the_eye(tracker, frames):
    test, tilts_deg = frames.test, [(2.0, -2.0, 1.5), (-2.0, 1.5, -2.0), (1.5, 2.0, 2.0)]
    scenes = [replace(scene, tilt_deg=tilts_deg[i // 12]) for i, scene in enumerate(test.scenes[:36])]
    images = [frames.sensor.capture(scene, seed)[0] for seed, scene in enumerate(scenes)]
    gaze_deg, slip_mm = {}, {}
    for method in METHODS:
        valid, _, slips_mm, gazes_deg = follow(tracker, images, method)
        gaze_deg[method] = angle_between_deg(gazes_deg, test.gaze_deg[:36])[valid].mean()
        slip_mm[method] = np.linalg.norm(slips_mm - test.slips_mm[:36], axis=1)[valid].mean()
    assert gaze_deg["refined"] < min(1.1 * gaze_deg["network"], 1.0)  # the tilts alone would make 2.6°
    assert slip_mm["refined"] < 0.6 * slip_mm["network"]


def test_a_change_of_focus_is_not_taken_for_a_slip(tracker, frames):
    sharp = [tracker.observe(image) for image in frames.test.images]
    # The network's outputs stay as they were, so that only the registration meets the blur.
    blurred = [seen._replace(image=cv2.GaussianBlur(seen.image, (0, 0), 1.5)) for seen in sharp]
    gazes_deg = []
    for observations in (sharp, blurred):
        tracker.forget()
        gazes_deg.append([tracker.estimate(seen).gaze_deg for seen in observations])
    assert np.nanmean(angle_between_deg(*gazes_deg)) < 0.55


def test_skin_that_is_not_the_calibrations_gives_no_gaze(tracker, frames):
    index = np.isfinite(frames.test.pupils[:, 0]).argmax()
    image, (column, row) = frames.test.images[index], frames.test.pupils[index, :2]
    rows, columns = np.indices(image.shape)
    blotches = cv2.GaussianBlur(np.random.default_rng(0).normal(size=image.shape), (0, 0), 2.5)
    blotched = image * (1 + 1.5 * blotches * (np.hypot(columns - column, rows - row) > 40))
    seen = tracker.observe(image)
    assert tracker.estimate(seen).valid
    assert not tracker.estimate(seen._replace(image=(blotched / 255).astype(np.float32))).valid


def test_a_sudden_slip_is_followed_at_once(tracker, frames):
    valid, _, slips_mm, _ = follow(tracker, frames.test.images)
    first = [start + valid[start:].argmax() for start in (12, 24, 36)]
    assert slips_mm[first] == pytest.approx(frames.test.slips_mm[first], abs=0.4)


def test_a_long_stare_does_not_wander(tracker, frames):
    index = np.isfinite(frames.test.pupils[:, 0]).argmax()
    valid, _, _, gaze_deg = follow(tracker, [frames.test.images[index]] * 200)
    assert valid.all()
    assert angle_between_deg(gaze_deg, frames.test.gaze_deg[index]).max() < 1.5


@pytest.mark.parametrize("method", METHODS)
def test_no_eye_gives_no_estimate_and_disturbs_nothing(tracker, frames, method):
    images, rng = frames.test.images[:4], np.random.default_rng(0)
    blank = np.zeros_like(images[0])
    no_eye = [
        *(frames.sensor.capture(replace(scene, closure=1.0), 0)[0] for scene in frames.test.scenes[::16]),
        frames.sensor.capture(replace(frames.test.scenes[0], slip_mm=(0.0, -24.0, 4.0)), 0)[0],
        *(blank + level for level in (0, 128, 255)),
        *(rng.integers(0, most, blank.shape, np.uint8) for most in (4, 255)),
        np.full(blank.shape, np.nan),
    ]
    undisturbed = follow(tracker, images, method)[3]
    tracker.forget()
    valid, pupils, slips_mm, gaze_deg = follow(tracker, [*images[:2], *no_eye, *images[2:]], method)
    assert not valid[2:-2].any()
    assert all(np.isnan(column[2:-2]).all() for column in (pupils, slips_mm, gaze_deg))
    np.testing.assert_array_equal(gaze_deg[-2:], undisturbed[-2:])


def test_the_same_frames_give_the_same_estimates(tracker, frames):
    images, again = frames.test.images[:8], calibrated(frames.calibration)
    np.testing.assert_array_equal(follow(tracker, images)[3], [again.track(i).gaze_deg for i in images])


def test_network_reads_each_frame_on_its_own(tracker, frames):
    forward, backward = (follow(tracker, frames.test.images[:8][::way], "network")[3] for way in (1, -1))
    np.testing.assert_array_equal(forward, backward[::-1])


def test_a_real_sensors_raw_frames_are_cropped_binned_and_unflipped(tracker, frames):
    lens, rig = tracker.lens, default_rig()
    scale, centre_px = lens.pitch_um / 3.45, (731.5, 520.5)
    rig = rig.replace(camera=rig.camera.replace(pixel_pitch_um=3.45))
    settings = CameraSettings(pixel_format="Mono12", flip_x=True, centre_px=centre_px)
    scales, middle_px = np.array([-scale, scale]), (np.array(lens.shape_px[::-1]) - 1) / 2
    to_raw = np.column_stack([np.diag(scales), centre_px - scales * middle_px])

    def raw(images):
        for image in images:
            levels = np.rint(image * (4095 / 255)).astype(np.uint16)
            yield cv2.warpAffine(levels, to_raw, (1440, 1080), None, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE)

    real, test = Tracker.for_bench(rig, lens, settings=settings), frames.test
    real.calibrate(raw(frames.calibration.images), frames.calibration.targets_deg)
    _, pupils, _, gaze_deg = follow(real, raw(test.images[:24]))
    true = test.pupils[:24] * [-scale, scale, scale, scale, -1] + [*to_raw[:, 2], 0, 0, 180]
    assert np.nanmean(ellipse_iou(pupils, true)) > 0.95
    assert np.nanmean(angle_between_deg(gaze_deg, test.gaze_deg[:24])) < MOST_DEG["refined"]


def test_a_frame_of_the_wrong_shape_is_refused(tracker, frames):
    image = frames.test.images[0]
    with pytest.raises(InputError, match="roi"):
        tracker.track(image[:100])
    with pytest.raises(InputError, match="one grey image"):
        tracker.track(np.dstack([image] * 3))
    with pytest.raises(InputError, match=r"3\.45 µm"):
        Tracker(tracker.lens, tracker.sensor._replace(pitch_um=3.45), 25).find_pupil(image)


def test_calibration_leaves_out_glances_elsewhere(frames):
    targets_deg = frames.calibration.targets_deg.copy()
    targets_deg[[3, 11, 20]] *= -1
    assert gaze_error_deg(calibrated(frames.calibration, targets_deg), frames.test) < MOST_DEG["refined"]


def test_calibration_absorbs_a_rolled_display(frames):
    roll = cv2.getRotationMatrix2D((0, 0), 6, 1)[:, :2]
    tracker = calibrated(frames.calibration, frames.calibration.targets_deg @ roll)
    gaze_deg = follow(tracker, frames.test.images)[3]
    assert np.nanmean(angle_between_deg(gaze_deg, frames.test.gaze_deg @ roll)) < MOST_DEG["refined"]


def test_one_target_fixes_an_offset(frames):
    calibration, tracker = frames.calibration, Tracker.for_lens("codesigned")
    index = np.linalg.norm(calibration.targets_deg, axis=1).argmin()
    image = frames.sensor.capture(replace(calibration.scenes[index], closure=0.0), 0)[0]
    tracker.calibrate([image], calibration.gaze_deg[index, None])
    assert tracker.track(image).gaze_deg == pytest.approx(calibration.gaze_deg[index], abs=0.1)
    assert gaze_error_deg(tracker, frames.test) < 2.5


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda images, targets: (images * 0, targets), "The eye was found at only 0 of 25"),
        (lambda images, targets: (images, targets * [-1, 1]), "mirrored_x"),
        (lambda images, targets: (images, targets * 2), "display's size"),
        (lambda images, targets: (images, np.roll(targets, 1, axis=0)), "unusable"),
        (lambda images, targets: (images[:0], targets[:0]), "no calibration frames"),
    ],
)
def test_a_failed_calibration_says_why_and_keeps_the_last(tracker, frames, spoil, cause):
    before = tracker.track(frames.test.images[0])
    with pytest.raises(CalibrationError, match=cause):
        tracker.calibrate(*spoil(frames.calibration.images, frames.calibration.targets_deg))
    tracker.forget()
    np.testing.assert_array_equal(tracker.track(frames.test.images[0]).gaze_deg, before.gaze_deg)


def test_misuse_is_named(frames):
    images, tracker = frames.calibration.images[:2], Tracker.for_lens("codesigned")
    with pytest.raises(InputError, match="not calibrated"):
        tracker.track(images[0])
    for targets_deg in ([[0, 0]], [[0, 0], [np.nan, 0]], [[0, 0], [960, 540]], [[0, 0], ["left", 0]]):
        with pytest.raises(InputError, match="targets_deg"):
            tracker.calibrate(images, targets_deg)
    with pytest.raises(InputError, match="'refined' or 'network'"):
        Tracker.for_lens("codesigned", method="best")
    with pytest.raises(InputError, match="'left' or 'right'"):
        Tracker.for_lens("codesigned", eye="both")


def test_network_needs_neither_torch_nor_numba(frames, tmp_path):
    np.savez(tmp_path / "frames.npz", frames.calibration.images, frames.calibration.targets_deg)
    code = """if True:
        import sys, numpy, benchlab
        images, targets_deg = numpy.load("frames.npz").values()
        tracker = benchlab.Tracker.for_lens("codesigned", "network")
        tracker.calibrate(images, targets_deg)
        assert any(tracker.track(image).valid for image in images)
        assert not {"torch", "numba"} & sys.modules.keys()
    """
    subprocess.run([sys.executable, "-c", code], check=True, cwd=tmp_path)
