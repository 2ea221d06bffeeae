import shutil

import cv2
import h5py
import numpy as np
import pandas as pd
import pytest

from benchlab.acquisition import record_session
from benchlab.datasets.eye_pairs import list_pairs
from benchlab.datasets.gaze_sets import GazeSample, read_gaze_set
from benchlab.errors import InputError
from benchlab.outpainting.splits import split_by_person, with_shared_poses
from benchlab.recording import open_session
from benchlab.workflows.domain_gap import Preset, measure_domain_gap
from tests.support.short_study import short_study
from tests.support.tiny_models import save_resnet


def assert_signs_follow_the_image(samples, positions_px):
    """Looking up moves the eye up the crop, and a positive yaw moves it to the left."""
    gaze_deg, positions_px = np.array([sample.gaze_deg for sample in samples]), np.array(positions_px)
    assert np.corrcoef(gaze_deg[:, 0], positions_px[:, 1])[0, 1] < -0.6
    assert np.corrcoef(gaze_deg[:, 1], positions_px[:, 0])[0, 1] < -0.6


def darkest_px(sample):
    return cv2.minMaxLoc(cv2.blur(sample.crop(96), (7, 7))[28:68, 24:72])[2]


def test_signs_of_renders(regions):
    samples = read_gaze_set(regions).samples
    assert {sample.mirrored for sample in samples} == {True, False}
    assert_signs_follow_the_image(samples, [darkest_px(sample) for sample in samples])
    assert all(15 < sample.head_deg[0] < 40 for sample in samples)  # the camera looks up at the face


def test_signs_of_unityeyes(shared_data):
    samples = read_gaze_set(shared_data / "unityeyes").samples
    irises_px = [pair.read_labels().iris_px.mean(axis=0) for pair in list_pairs(shared_data / "unityeyes")]
    assert all(sample.mirrored for sample in samples)  # UnityEyes draws left eyes
    assert_signs_follow_the_image(samples, np.array(irises_px) * [-1, 1])
    gaze_deg, head_deg = np.array([(sample.gaze_deg, sample.head_deg) for sample in samples]).swapaxes(0, 1)
    assert all(np.corrcoef(gaze_deg[:, axis], head_deg[:, axis])[0, 1] > 0.4 for axis in (0, 1))


@pytest.mark.parametrize("subject", ["S01", "left"])
def test_signs_of_sessions(subject, tmp_path):
    study = short_study(tmp_path / "study")
    if subject == "left":
        study = study.add_subject(study.subjects[0].replace(id="left", eye="left"))
    record_session(study, subject, "hyperbolic")
    table = open_session(next(study.sessions_dir.rglob("*.h5"))).table.query("phase == 'calibration'")
    samples = read_gaze_set(study.folder).samples[: table["true_az_deg"].count()]
    assert_signs_follow_the_image(samples, [darkest_px(sample) for sample in samples])


def test_signs_of_xgaze(tmp_path):
    gaze_rad = np.random.default_rng(0).uniform(-0.4, 0.4, (12, 2))
    faces = np.full((12, 224, 224, 3), 200, np.uint8)
    for face, (pitch, yaw) in zip(faces, gaze_rad, strict=True):
        toward = -np.array([np.cos(pitch) * np.sin(yaw), np.sin(pitch)])  # as ETH-XGaze draws its arrows
        cv2.circle(face, np.rint((61, 84) + 19 * toward).astype(int).tolist(), 4, (0, 0, 0), -1)
    with h5py.File(tmp_path / "subject0000.h5", "w") as file:
        file.update(face_patch=faces, face_gaze=gaze_rad, face_head_pose=0 * gaze_rad)
    found = read_gaze_set(tmp_path)
    assert not found.simulated and len({sample.person for sample in found.samples}) == 1
    np.testing.assert_allclose([sample.gaze_deg for sample in found.samples], np.degrees(gaze_rad))
    assert_signs_follow_the_image(found.samples, [darkest_px(sample) for sample in found.samples])


def people(names, head_deg=(0, 0)):
    return [GazeSample(str(name), (0, 0), head_deg, False, None) for name in names for _ in range(3)]


@pytest.mark.parametrize("seed", range(5))
def test_nobody_is_in_any_training_set_and_any_test_set(seed):
    splits = split_by_person({"all": people(range(40)), "twins": people(range(20, 60))}, 80, 20, seed)
    train, test = ({s.person for split in splits.values() for s in split[side]} for side in (0, 1))
    assert train and test and not train & test


def test_only_shared_head_poses_are_kept():
    frontal, turned = people("ab"), people("cd", (0, 30))
    assert with_shared_poses({"wide": frontal + turned, "narrow": frontal})["wide"] == frontal
    with pytest.raises(InputError, match="share no head pose"):
        with_shared_poses({"one": frontal, "other": turned})


def test_the_matrix_is_written_and_a_second_run_trains_nothing(regions, tmp_path):
    sets = {"grey $x^$": regions, "=face": shutil.copytree(regions / "full-face", tmp_path / "face")}
    job = (sets, tmp_path / "out", Preset(8, 8, 2, 32), str(save_resnet(tmp_path / "resnet")))
    first = measure_domain_gap(*job).cells
    written = {path: path.stat().st_mtime_ns for path in (tmp_path / "out" / "models").iterdir()}
    pd.testing.assert_frame_equal(measure_domain_gap(*job).cells, first)
    assert len(written) == 2 and all(path.stat().st_mtime_ns == ns for path, ns in written.items())

    cells = pd.read_csv(tmp_path / "out" / "matrix.csv")
    assert cells["trained_on"].tolist() == ["grey $x^$"] * 2 + ["'=face"] * 2
    assert (cells["low_deg"] < cells["error_deg"]).all() and (cells["test_people"] == 2).all()
    assert "simulated" in (tmp_path / "out" / "matrix.svg").read_text("utf-8")


def test_a_set_needs_a_name(benchlab_cli, regions):
    assert "NAME=PATH" in benchlab_cli("domain-gap", regions, f"b={regions}", status=2).stderr
