from dataclasses import replace

import cv2
import numpy as np
import pytest

from benchlab.rendering import Face, Lighting, Part, Scene, View, nose_slip_mm, render
from tests.support import mitsuba_scene

VIEW = View(192, 128, 166.7)


def random_scene(seed):
    rng = np.random.default_rng(seed)
    return Scene(
        Face.draw(rng),
        rng.choice(["left", "right"]),
        gaze_deg=(rng.uniform(-15, 15), rng.uniform(-3, 8)),
        pupil_mm=rng.uniform(2.5, 4),
        slip_mm=tuple(rng.uniform(-2, 2, 3)),
        tilt_deg=tuple(rng.uniform(-2, 2, 3)),
    )


def test_light_and_pupil_agree_with_mitsuba():
    scene = mitsuba_scene.plain_scene(gaze_deg=(12, 5), slip_mm=(1, 0.5, -1))
    ours = render(scene, VIEW, samples=16, bounces=4)
    theirs = mitsuba_scene.render(mitsuba_scene.load(scene, VIEW, 4, "multijitter"), 36)
    for part in (Part.SKIN, Part.SCLERA, Part.IRIS, Part.PUPIL):
        assert ours.radiance[ours.part == part].mean() == pytest.approx(
            theirs[ours.part == part].mean(), rel=0.02, abs=0.004
        )

    inside, rim = ours.part == Part.PUPIL, cv2.dilate(np.uint8(ours.part == Part.PUPIL), np.ones((5, 5))) > 0
    dark, light = np.median(theirs[inside]), np.median(theirs[rim & ~inside])
    moments = cv2.moments(np.clip((0.8 * light - theirs) / (0.8 * light - 2 * dark), 0, 1) * rim)
    centre = moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]
    assert centre == pytest.approx(ours.pupil[:2], abs=0.1)
    assert moments["m00"] == pytest.approx(np.pi / 4 * ours.pupil.major * ours.pupil.minor, rel=0.03)


@pytest.mark.parametrize("seed", range(8))
def test_the_label_outlines_the_traced_pupil(seed):
    image = render(random_scene(seed), View(400, 300, 600))
    outline, _ = cv2.findContours(
        np.uint8(image.part == Part.PUPIL), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE
    )
    centre, axes, _ = cv2.fitEllipse(outline[0])
    assert centre == pytest.approx(image.pupil[:2], abs=0.2)
    # A contour runs through the centres of the outermost pixels.
    assert np.array(sorted(axes)) + 0.9 == pytest.approx([image.pupil.minor, image.pupil.major], abs=0.3)
    assert image.visible_share == pytest.approx(1, abs=0.01)


def test_the_cornea_magnifies_as_paraxial_optics_says():
    face = Face(replace(Face().eyeball, kappa_deg=(0, 0), pupil_offset_mm=(0, 0), pupil_shift_per_mm=(0, 0)))
    image = render(Scene(face, pupil_mm=1, camera_tilt_deg=0, eye_distance_mm=50), View(64, 64, 1000))
    magnification = 1 / (1 - 3.5 * 0.336 / (1.336 * 7.8))
    assert image.pupil.major == pytest.approx(1000 * magnification / image.anchor[2], rel=0.003)
    assert image.anchor[:2] == pytest.approx(image.pupil[:2], abs=0.01)


@pytest.mark.parametrize("eye", ["left", "right"])
def test_signs_follow_the_documented_axes(eye):
    def moved(**change):
        rest, image = render(Scene(eye=eye), VIEW), render(Scene(eye=eye, **change), VIEW)
        return np.subtract(image.pupil[:2], rest.pupil[:2]), np.subtract(image.anchor, rest.anchor)

    pupil, anchor = moved(gaze_deg=(10, 10))  # the subject's right is on the image's left
    assert (pupil < -5).all()
    assert anchor == pytest.approx([0, 0, 0], abs=1e-9)
    assert moved(slip_mm=(1, 1, 0))[1] == pytest.approx([166.7 / 30, 166.7 / 30, 0], abs=0.1)
    assert moved(slip_mm=(0, 0, 2))[1][2] == pytest.approx(2)
    assert moved(slip_mm=nose_slip_mm(2))[1][1] < -3  # glasses slide down, so the eye rises in the image


def test_a_left_eye_mirrors_a_right_one():
    right = Scene(gaze_deg=(8, -4), slip_mm=(1, 0.5, 1))
    left = Scene(eye="left", gaze_deg=(-8, -4), slip_mm=(-1, 0.5, 1))
    difference = render(left, VIEW).radiance - render(right, VIEW).radiance[:, ::-1]
    assert np.abs(difference).mean() < 1e-4


@pytest.mark.parametrize("seed", range(8))
def test_shut_lids_hide_the_pupil_and_lamps_leave_no_glint(seed):
    scene = random_scene(seed)
    assert render(replace(scene, closure=1.0), VIEW).visible_share == 0
    image = render(scene, VIEW)
    assert image.radiance[image.part >= Part.IRIS].max() < 1.5 * image.radiance[image.part == Part.SKIN].max()
    assert 15 < image.depth_mm.min() < image.anchor[2] < image.depth_mm.max() < 70


def test_direct_light_is_near_the_traced_light():
    scene = Scene(lighting=Lighting(ambient=0.1))
    direct, traced = render(scene, VIEW).radiance, render(scene, VIEW, samples=8, bounces=3).radiance
    direct, traced = (
        cv2.blur(image, (3, 3)).ravel() for image in (direct, traced)
    )  # less of the paths' noise
    assert np.corrcoef(direct, traced)[0, 1] > 0.85
