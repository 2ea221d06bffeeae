"""Images composed from depth layers, their gradients, and the sensor's noise."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import fftconvolve

from benchlab.optics import DepthLayers, Imager, SensorModel, read_out
from benchlab.optics.arrays import PsfStack
from benchlab.study.lens import Sensor
from tests.support.lenses import lens_of

CODED = lens_of(split_um=(14, 5), phase_grid_rad=np.random.default_rng(1).normal(0, 3, (5, 5)).tolist())
SMALL = CODED.replace(shape_px=(16, 24))


def textured_scene():
    radiance = torch.rand(1, 32, 48, generator=torch.Generator().manual_seed(0))
    return radiance, torch.linspace(24, 40, 48).expand(1, 32, 48)


@pytest.mark.parametrize(("layers", "tolerance"), [(DepthLayers(), 0.07), (DepthLayers(count=32), 0.005)])
@torch.no_grad()
def test_each_point_is_spread_by_the_psf_of_its_own_depth(layers, tolerance):
    imager = Imager(CODED, layers=layers)
    radiance, depth_mm = torch.zeros(1, 96, 128), torch.full((1, 96, 128), 30.0)
    expected = np.zeros((96, 128))
    for row, column, distance_mm in ((30, 33, 23.0), (41, 80, 29.3), (64, 61, 41.0)):
        point = np.zeros((96, 128))
        point[row, column] = radiance[0, row, column] = 1
        depth_mm[0, row, column] = distance_mm
        expected += fftconvolve(point, imager.psfs([distance_mm], 9.0, 33)[0].numpy(), mode="same")
    binned = expected.reshape(48, 2, 64, 2).mean((1, 3))
    image = imager.expose(radiance, depth_mm, shape_px=(48, 64))[0].numpy()
    assert abs(image - binned).sum() < tolerance * binned.sum()


@settings(max_examples=8)
@given(st.floats(12, 36), st.floats(21, 46))
def test_an_even_scene_gives_its_radiance_at_any_pitch(pitch_um, depth_mm):
    imager = Imager(SMALL.replace(pitch_um=pitch_um)).requires_grad_(False)
    image = imager.expose(torch.full((1, 32, 48), 0.4), torch.full((1, 32, 48), depth_mm))
    assert image.numpy() == pytest.approx(0.4, abs=0.002)


@pytest.mark.parametrize("pitch_um", [12.0, 18.0, 23.7])
def test_labels_scale_about_the_centre_as_the_image_does(pitch_um):
    imager = Imager(lens_of().replace(pitch_um=pitch_um, shape_px=(64, 64))).requires_grad_(False)
    radiance = torch.zeros(1, 96, 96)
    radiance[0, 30:36, 58:64] = 1
    image = imager.expose(radiance, torch.full_like(radiance, 26))[0]
    centre_px = torch.stack([image.sum(1), image.sum(0)]) @ torch.arange(64.0) / image.sum()
    expected_px = (torch.tensor([32.5, 60.5]) - 47.5) * imager.scene_scale() + 31.5
    assert centre_px.numpy() == pytest.approx(expected_px.numpy(), abs=0.02)


@pytest.mark.parametrize("name", ["design.defocus", "design.split", "design.grid", "log_pitch"])
def test_gradients_match_finite_differences(name):
    imager, generator = Imager(SMALL.replace(pitch_um=16.5)), torch.Generator().manual_seed(1)
    parameter, weights = imager.get_parameter(name), torch.randn(1, 16, 24, generator=generator)
    step = (0.001 if name == "log_pitch" else 0.005) * torch.randn(
        parameter.shape, generator=generator
    ).sign()

    def loss():
        return (imager.expose(*textured_scene()) * weights).sum()

    (slope,) = torch.autograd.grad(loss(), parameter)
    with torch.no_grad():  # this also shows that no cache outlasts a change
        parameter += step
        above = loss()
        parameter -= 2 * step
        change = (above - loss()) / 2
    assert change.item() == pytest.approx((slope * step).sum().item(), rel=0.03)


@torch.no_grad()
def test_a_trained_design_is_the_same_lens_once_saved():
    imager, generator = Imager(SMALL), torch.Generator().manual_seed(2)
    for parameter in imager.parameters():
        parameter += 0.15 * torch.randn(parameter.shape, generator=generator)
    saved = Imager(imager.to_profile())
    assert saved.profile.fingerprint != SMALL.fingerprint
    assert torch.allclose(saved.expose(*textured_scene()), imager.expose(*textured_scene()), atol=0.002)
    assert Imager(SMALL).to_profile().pitch_um == SMALL.pitch_um


@pytest.mark.parametrize("pitch_um", [2.0, 9.0])
@torch.no_grad()
def test_a_stack_stands_in_for_its_lens_on_finer_and_coarser_grids(tmp_path, pitch_um):
    depths_mm, design = torch.arange(21.0, 25.0, 0.5), Imager(lens_of(focus_mm=40))
    stack = PsfStack(design.psfs(depths_mm, 4.0, 65), depths_mm, 4.0).write(tmp_path / "psfs.npz", False)
    measured = Imager(lens_of(psf_stack=stack).at(tmp_path))
    ours, theirs = (imager.psfs([22.7], pitch_um, round(200 / pitch_um)) for imager in (measured, design))
    assert (ours - theirs).abs().sum() < 0.08


@pytest.mark.parametrize(("pitch_um", "signal"), [(18, 0.1), (18, 0.7), (9, 0.4)])
def test_noise_follows_the_photon_transfer_curve(pitch_um, signal):
    sensor = SensorModel.at_pitch(Sensor(), torch.tensor(float(pitch_um)))
    pixels = read_out(torch.full((200_000,), signal), sensor, torch.Generator().manual_seed(0)) * 255
    assert torch.allclose(pixels, pixels.round(), atol=1e-4)
    levels_per_electron = 255 / (30 * pitch_um**2)
    variance = levels_per_electron**2 * (signal * 30 * pitch_um**2 + 12**2) + 1 / 12
    assert pixels.mean().item() == pytest.approx(255 * (signal + 0.008), abs=0.03)
    assert pixels.var().item() == pytest.approx(variance, rel=0.02)
    assert sensor.variance(torch.tensor(signal)).item() * 255**2 == pytest.approx(variance, rel=1e-4)


def test_pixels_clip_and_larger_ones_learn_that_they_are_quieter():
    pitch_um = torch.tensor(18.0, requires_grad=True)
    sensor, generator = SensorModel.at_pitch(Sensor(), pitch_um), torch.Generator().manual_seed(0)
    assert read_out(torch.tensor([-1.0, 3.0]), sensor, generator).tolist() == [0, 1]
    read_out(torch.full((5000,), 0.5), sensor, generator).var().backward()
    assert pitch_um.grad < 0
