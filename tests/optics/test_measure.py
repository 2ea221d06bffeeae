"""`benchlab lens measure`, on the virtual bench and through the real drivers."""

import io
import re
import sys

import cv2
import numpy as np
import pytest
import torch

from benchlab.acquisition import Operator, record_direction_check
from benchlab.errors import InputError, RunError
from benchlab.optics import Imager
from benchlab.rendering import Face, Scene
from benchlab.study import Study, default_rig, read_lens, shipped_lens, write_record
from benchlab.tracking import Tracker
from benchlab.virtual.camera import VirtualCamera
from benchlab.virtual.point_source import PointSource
from benchlab.virtual.sensor import VirtualSensor
from benchlab.workflows.lens_measure import Sweep, measure_lens
from tests.support.gentl_producer import Producer
from tests.support.kdc101_emulator import Kdc101Emulator
from tests.support.lenses import files_in, lens_of
from tests.support.rigs import emulated_rig, study_on

# Lopsided, so that a flip or a turn would show.
GRID_RAD = np.random.default_rng(3).normal(0, 6, (5, 5)).tolist()
LENS = lens_of(split_um=(20, 12), phase_grid_rad=GRID_RAD).replace(
    name="hyperbolic", model="hyperbolic", shape_px=(40, 48)
)
QUICK = Sweep(steps=9, frames=2)


def study_with(folder, rig):
    write_record(study_on(folder, rig).lens_paths["hyperbolic"], LENS)
    return Study.open(folder)


def virtual_rig(camera=None, **virtual):
    rig = default_rig()
    return rig.replace(virtual=virtual, camera=rig.camera.replace(**camera or {}))


def light_misplaced(imager, truth, depths_mm):
    ours, theirs = (each.requires_grad_(False).psfs(depths_mm, 18.0, 17) for each in (imager, truth))
    ours, theirs = (psfs / psfs.sum((1, 2), keepdim=True) for psfs in (ours, theirs))
    return (ours - theirs).abs().sum((1, 2)).mean().item()


@pytest.mark.parametrize(
    "camera",
    [{}, {"pixel_pitch_um": 3.45, "mirrored_y": True, "settings": {"pixel_format": "Mono12"}}],
)
def test_the_measured_psfs_are_those_of_the_flawed_lens(tmp_path, lens_command, camera):
    rig = virtual_rig(camera, diameter_error_nm=6, spacing_error_um=25, wavelength_shift_nm=2)
    study = study_with(tmp_path / "study", rig)
    path, typed = study.lens_paths["hyperbolic"], study.lens_paths["hyperbolic"].read_bytes()
    assert "simulated PSFs" in lens_command("measure", study.folder, "--lens", "hyperbolic", "--steps", 15)

    lens, truth, depths_mm = read_lens(path), VirtualSensor(rig, LENS).imager, [22, 25.5, 30, 34, 41]
    assert light_misplaced(Imager(lens), truth, depths_mm) < 0.1
    assert light_misplaced(Imager(LENS), truth, depths_mm) > 0.4
    assert (lens.measured, lens.measured_for_real) == (True, False)
    assert lens.as_designed().fingerprint == LENS.fingerprint != lens.fingerprint
    assert light_misplaced(VirtualSensor(rig, lens).imager, truth, depths_mm) == 0
    assert path.with_name("hyperbolic-psfs-1-before.yaml").read_bytes() == typed
    assert "measured virtually" in path.with_name("hyperbolic-psfs-1.svg").read_text(encoding="utf-8")
    with pytest.raises(InputError, match="benchlab train"):
        Tracker.for_lens(lens)


@pytest.mark.parametrize(("spacing_error_um", "misjudged_mm"), [(0, 0), (150, 1.5), (-100, -1)])
def test_the_magnification_is_measured_however_well_the_distance_was(
    tmp_path, monkeypatch, spacing_error_um, misjudged_mm
):
    def further(camera, distance_mm, lit, as_stated=VirtualCamera.face_point_source):
        as_stated(camera, distance_mm + misjudged_mm, lit)

    monkeypatch.setattr(VirtualCamera, "face_point_source", further)
    rig = virtual_rig(spacing_error_um=spacing_error_um)
    result = measure_lens(study_with(tmp_path / "study", rig), "hyperbolic", QUICK, Operator())
    assert result.lens.focal_px == pytest.approx((3000 + spacing_error_um) / 18, rel=0.004)
    assert result.distance_mm == pytest.approx(30 + misjudged_mm, abs=0.15)
    assert result.stack.depths_mm[0] == pytest.approx(21 + misjudged_mm, abs=0.15)
    assert Imager(result.lens).scene_scale().item() == pytest.approx(
        VirtualSensor(rig, LENS).imager.scene_scale().item(), rel=0.004
    )


@pytest.mark.parametrize(
    ("flaws", "way", "move_um"),
    [
        ({"spacing_error_um": -120}, "away from", 120),
        ({"wavelength_shift_nm": 17}, "toward", 17 / 850 * 3000 * (1 + 3 / 30)),  # f goes as 1 / wavelength
        ({"spacing_error_um": 66, "wavelength_shift_nm": -17}, None, 0),
    ],
)
def test_the_lab_is_told_how_to_refocus(tmp_path, lens_command, flaws, way, move_um):
    study = study_with(tmp_path / "study", virtual_rig(**flaws))
    said = lens_command("measure", study.folder, "--lens", "hyperbolic", "--steps", 9, "--frames", 1)
    advice = re.search(r"move the sensor (\d+) um (.+) the lens", said) or (None, 0, None)
    assert (float(advice[1]), advice[2]) == (pytest.approx(move_um, rel=0.15), way)


def test_a_spacing_error_magnifies_the_image_and_its_labels():
    lens, scene = shipped_lens("hyperbolic"), Scene(Face.draw(np.random.default_rng(0)), gaze_deg=(20, 0))
    # This shift of wavelength defocuses as much, and leaves the ray through the lens's centre alone.
    (plain, plain_pupil), (larger, larger_pupil) = (
        VirtualSensor(virtual_rig(**flaw), lens).capture(scene, 0)
        for flaw in ({"wavelength_shift_nm": 36}, {"spacing_error_um": 150})
    )
    warp = cv2.findTransformECC(np.float32(plain), np.float32(larger), np.eye(2, 3, dtype=np.float32))[1]
    assert warp.diagonal() == pytest.approx(1.05, abs=0.003)
    assert warp @ [*plain_pupil[:2], 1] == pytest.approx(larger_pupil[:2], abs=0.15)
    assert larger_pupil.major == pytest.approx(1.05 * plain_pupil.major)


def test_a_wrong_pixel_pitch_is_not_taken_for_the_lens(tmp_path, monkeypatch):
    def coarser(source, imager, shape_px, offset_mm, truly=PointSource.signal):
        return truly(source, imager, shape_px, (offset_mm[0] / 2, offset_mm[1]))

    monkeypatch.setattr(PointSource, "signal", coarser)
    study = study_with(tmp_path / "study", virtual_rig())
    before = files_in(study.folder)
    with pytest.raises(RunError, match=r"sensor were 1\.\d+ mm.*pixel_pitch_um"):
        measure_lens(study, "hyperbolic", QUICK, Operator())
    assert files_in(study.folder) == before


def test_a_profile_that_holds_psfs_alone_keeps_its_fingerprint():
    measured = lens_of(psf_stack={"file": "a.npz", "sha256": "0" * 64})
    assert (measured.fingerprint, measured.focal_px) == ("577d661dfe0c9715", 3000 / 18)
    longer = measured.optics.psf_stack.replace(sensor_distance_mm=3.1)
    assert lens_of(psf_stack=longer).fingerprint != measured.fingerprint


def test_room_light_and_hot_pixels_are_subtracted(tmp_path, monkeypatch):
    def with_glow(source, imager, shape_px, offset_mm, alone=PointSource.signal):
        glow = torch.linspace(0, 0.02, shape_px[1]).expand(shape_px).clone()
        glow[50, 70], glow[3, 4] = 0.5, 1e6
        return alone(source, imager, shape_px, offset_mm) + glow

    monkeypatch.setattr(PointSource, "signal", with_glow)
    study = study_with(tmp_path / "study", virtual_rig())
    first = measure_lens(study, "hyperbolic", QUICK, Operator())
    assert light_misplaced(Imager(first.lens), Imager(LENS), first.stack.depths_mm) < 0.1

    again = measure_lens(Study.open(study.folder), "hyperbolic", QUICK, Operator())
    assert again.lens.optics.psf_stack.file == "hyperbolic-psfs-2.npz"
    assert Imager(read_lens(again.earlier_path)).stack.depths_mm.equal(first.stack.depths_mm)


@pytest.mark.parametrize(
    ("rig", "options", "cause"),
    [
        (virtual_rig(brightness=1000), (), "Dim it"),
        (virtual_rig(brightness=1e-4), (), "no source shows"),
        (virtual_rig({"settings": {"roi": {"width": 90, "height": 120}}}), (), "edge of the frame"),
        (virtual_rig(), ("--gap", 7), "min_clearance_mm"),
        (virtual_rig(), ("--distance", 60), "travel_mm"),
        (virtual_rig(), ("--gap", 40), "--gap cannot"),
        (virtual_rig(), ("--lens", "hyperbola"), "Did you mean"),
    ],
)
def test_a_measurement_that_cannot_work_moves_and_writes_nothing(
    tmp_path, lens_command, monkeypatch, rig, options, cause
):
    study = study_with(tmp_path / "study", rig)
    before = files_in(study.folder)
    monkeypatch.delattr("benchlab.virtual.stage.VirtualStage.start_move")
    assert cause in lens_command("measure", study.folder, "--lens", "hyperbolic", *options, status=2)
    assert files_in(study.folder) == before


def test_a_source_that_goes_out_midway_leaves_the_profile_alone(tmp_path):
    study = study_with(tmp_path / "study", virtual_rig())
    before = files_in(study.folder)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(RunError, match=r"At 24\.3 mm: no source"):

        def progress(task, done, total):
            if "PSFs" in task and done == 2:
                patch.setattr(
                    PointSource, "signal", lambda _, imager, shape_px, offset_mm: torch.zeros(shape_px)
                )

        measure_lens(study, "hyperbolic", QUICK, Operator(), progress)
    assert files_in(study.folder) == before


def test_a_real_bench_is_asked_about_and_keeps_its_distance(tmp_path, lens_command, monkeypatch):
    producer, seen = (
        Producer(tmp_path, shape=(96, 144)),
        Imager(LENS.replace(pitch_um=6), spacing_error_um=25),
    )
    dark, lit = (PointSource(30, (0, 0), lit) for lit in (False, True))
    with (
        Kdc101Emulator(27000001, 12.0, speedup=200) as x,
        Kdc101Emulator(27000002, 12.0, speedup=200) as z,
    ):
        camera = producer.camera_config(pixel_pitch_um=6, settings={"pixel_format": "Mono12"})
        stages = x.stage_config(settle_s=0), z.stage_config(direction=-1, park_mm=1, settle_s=0)
        study = study_with(tmp_path / "study", emulated_rig(*stages, camera=camera))
        command = ("measure", study.folder, "--lens", "hyperbolic", "--steps", 8, "--frames", 1)
        assert "--gap" in lens_command(*command, status=2)
        assert "direction check" in lens_command(*command, "--gap", 12, status=2)
        record_direction_check(study, True)
        monkeypatch.setattr(sys, "stdin", io.StringIO("n\n"))
        assert "chair is empty" in lens_command(*command, "--gap", 12, status=2)
        assert not z.carriage.moves_mm

        def look():
            source = lit if sys.stdin.tell() == 6 else dark  # once the third question is answered
            offset_mm = x.carriage.position_mm - 12, 12 - z.carriage.position_mm
            signal = source.signal(seen.requires_grad_(False), (96, 144), offset_mm)
            return (signal.numpy() * producer["ExposureTime"] / 5000 + 0.01).clip(0, 1) * 65535

        monkeypatch.setattr(sys, "stdin", io.StringIO("y\ny\ny\n"))
        with producer.serving(look):
            lens_command(*command, "--gap", 12)
        assert 17 < max(z.carriage.moves_mm) <= 12 + 12 - 5
        assert z.carriage.position_mm == pytest.approx(1, abs=0.001)
    lens = Study.open(study.folder).lens("hyperbolic")
    assert lens.measured_for_real
    assert lens.sensor_distance_mm == pytest.approx(3.025, abs=0.012)
    assert light_misplaced(Imager(lens), seen, Imager(lens).stack.depths_mm) < 0.1
    assert VirtualSensor(default_rig(), lens).imager.stack is not None
