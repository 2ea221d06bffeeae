"""Point spread functions against closed forms and torchoptics."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import j1

from benchlab.optics import Imager
from benchlab.optics.pillars import LARGEST_NM, SMALLEST_NM, pillar_table
from benchlab.study import SHIPPED_LENSES, shipped_lens
from tests.support.lenses import lens_of
from tests.support.torchoptics_psfs import DirectPsfs

GRID_RAD = np.random.default_rng(0).normal(0, 2, (6, 6)).tolist()


def psfs_of(lens, depths_mm, pitch_um=9.0, size=33, **options):
    return Imager(lens, **options).requires_grad_(False).psfs(depths_mm, pitch_um, size).numpy()


def axis_um(size, pitch_um):
    return (np.arange(size) - (size - 1) / 2) * pitch_um


def light_misplaced(first, second):
    return abs(first - second).sum((-1, -2)).max()


def test_a_focused_point_is_an_airy_pattern():
    psf = psfs_of(lens_of(aperture_mm=0.2, bandwidth_nm=0), [30], 1.0, 64, refinement=4)[0]
    aperture, x_um = 0.1 / math.hypot(0.1, 3), axis_um(64, 1.0)
    v = 2 * math.pi * aperture / 0.85 * np.hypot(x_um, x_um[:, None])
    airy = math.pi * (aperture / 0.85) ** 2 * (2 * j1(v) / v) ** 2
    assert abs(psf - airy).max() < 0.01 * airy.max()


@settings(max_examples=10)
@given(st.floats(21, 46), st.floats(-40, 40), st.floats(24, 45), st.sampled_from([3.0, 9.0, 11.0]))
def test_light_is_conserved(depth_mm, split_um, focus_mm, pitch_um):
    lens = lens_of(focus_mm=focus_mm, split_um=(split_um, 0), phase_grid_rad=GRID_RAD)
    assert psfs_of(lens, [depth_mm], pitch_um, round(330 / pitch_um)).sum() == pytest.approx(1, abs=0.006)


def test_light_that_leaves_the_window_is_lost_and_does_not_wrap_round():
    # A disc of 2 mm × 3 mm × (1/7 − 1/30) covers the whole window evenly.
    disc_um = 6000 * (1 / 7 - 1 / 30)
    assert psfs_of(lens_of(), [7]).sum() == pytest.approx(297**2 / (math.pi / 4 * disc_um**2), rel=0.06)
    assert psfs_of(lens_of(split_um=(330, 0)), [30]).sum() < 0.02


@pytest.mark.parametrize("depth_mm", [21, 24, 46])
def test_defocus_gives_the_geometric_disc(depth_mm):
    psf, x_um = psfs_of(lens_of(), [depth_mm], 3.0, 81)[0], axis_um(81, 3.0)
    # A ray from the radius r is turned by r × the defocus in sine, and so lands 1 / cos³ further out.
    r_mm = np.sqrt(np.linspace(0, 1, 1000))
    landing_um = 3000 * r_mm * abs(1 / depth_mm - 1 / 30) * (1 + (r_mm / 3) ** 2) ** 1.5
    mean_radius_um = (psf * np.hypot(x_um, x_um[:, None])).sum()
    assert mean_radius_um == pytest.approx(landing_um.mean(), rel=0.025)


def test_a_split_moves_each_half_of_the_light_as_stated():
    psf = psfs_of(lens_of(split_um=(36, 18)), [30])[0]
    assert psf[17:20, 19:22].sum() == pytest.approx(0.5, abs=0.03)
    assert psf[13:16, 11:14].sum() == pytest.approx(0.5, abs=0.03)


def test_the_shipped_helix_has_two_lobes_that_turn_one_way():
    angles_rad = []
    for psf in psfs_of(shipped_lens("double-helix"), [24, 27, 30, 34, 40], 3.0, 65):
        assert light_misplaced(psf, psf[::-1, ::-1]) < 0.01
        x_um = axis_um(65, 3.0)
        pairing = (psf**2 * np.exp(2j * np.arctan2(x_um[:, None], x_um))).sum() / (psf**2).sum()
        assert abs(pairing) > 0.6
        angles_rad.append(np.angle(pairing))
    assert (np.diff(np.unwrap(angles_rad)) > math.radians(10)).all()


def test_a_coded_lens_at_full_aperture_ratio_agrees_with_torchoptics():
    lens = lens_of(
        aperture_mm=0.5,
        sensor_distance_mm=0.75,
        focus_mm=7.5,
        split_um=(6, 2),
        phase_grid_rad=GRID_RAD,
        bandwidth_nm=0,
    )
    imager, depths_mm = Imager(lens), [5.5, 7.5, 11.0]
    direct = DirectPsfs(lens.optics, depths_mm, 3.0, 33, spacing_um=1.0)
    theirs = direct.psfs(imager.design.smooth_rad(imager.design.basis(direct.x_mm, direct.y_mm)))
    ours = imager.psfs(depths_mm, 3.0, 33)
    assert light_misplaced(ours, theirs) < 0.05

    weights = torch.randn(ours.shape, generator=torch.Generator().manual_seed(0))
    slopes = [torch.autograd.grad((psfs * weights).sum(), imager.design.grid)[0] for psfs in (ours, theirs)]
    assert (slopes[0] - slopes[1]).norm() < 0.1 * slopes[1].norm()


@pytest.mark.parametrize("name", SHIPPED_LENSES)
def test_shipped_designs_owe_nothing_to_the_grid(name):
    coarse, fine = (psfs_of(shipped_lens(name), [23, 30, 42], refinement=times) for times in (1, 2))
    assert light_misplaced(coarse, fine) < 0.06
    assert fine.sum((1, 2)).min() > 0.9


@pytest.mark.parametrize(
    ("flaw", "focus_mm"),
    [
        ({"spacing_error_um": 30}, 1 / (1 / 30 + 1 / 3 - 1 / 3.03)),
        ({"wavelength_shift_nm": 8.5}, 1 / (1.01 * (1 / 30 + 1 / 3) - 1 / 3)),
    ],
)
def test_flaws_move_the_focus_as_the_lens_equation_says(flaw, focus_mm):
    depths_mm = np.arange(25, 31, 0.25)
    peaks = psfs_of(lens_of(), depths_mm, 3.0, 15, **flaw).max((1, 2))
    assert depths_mm[peaks.argmax()] == pytest.approx(focus_mm, abs=0.3)


def test_a_broad_source_blurs_by_the_dispersion_of_a_metalens():
    # Each colour makes a disc of radius R × |shift| / wavelength, and 2/3 of that is its mean radius.
    psf, x_um = psfs_of(lens_of(bandwidth_nm=30), [30], 3.0, 65)[0], axis_um(65, 3.0)
    radius_um = 1000 * 1.1 * (30 / 2.355 * math.sqrt(2 / math.pi)) / 850
    assert (psf * np.hypot(x_um, x_um[:, None])).sum() / psf.sum() == pytest.approx(
        2 / 3 * radius_um, rel=0.2
    )


def test_diameter_errors_cost_light_and_follow_the_seed():
    kept = [psfs_of(lens_of(), [30], diameter_error_nm=error).sum() for error in (0, 3, 10)]
    assert kept[0] > kept[1] > kept[2] > 0.2
    first, again, other = (psfs_of(lens_of(), [27], diameter_error_nm=10, seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert light_misplaced(first, other) > 0.01


def test_pillars_that_can_be_made_give_every_phase():
    table, wanted_rad = pillar_table(), torch.linspace(-10, 10, 500)
    diameters_nm = table.diameters_for(wanted_rad)
    assert SMALLEST_NM <= diameters_nm.min() < diameters_nm.max() <= LARGEST_NM
    made = table.transmission(diameters_nm.float()) * torch.exp(-1j * wanted_rad)
    assert made.angle().square().mean().sqrt() < 0.1
    assert 0.75 < made.mean().abs() ** 2 <= 1
