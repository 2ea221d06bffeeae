"""Separability, the lens figures and `benchlab lens show`."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import linregress

from benchlab.evaluation import lens_figures
from benchlab.evaluation.separability import Separability, cramer_rao_bound, interval, probes
from benchlab.evaluation.style import figure_files
from benchlab.optics import Imager
from benchlab.study import Study, shipped_lens, write_record
from benchlab.study.lens import Sensor
from benchlab.workflows.lens_show import describe, find_lenses
from tests.support.lenses import lens_of


@pytest.fixture(scope="module")
def probe():
    return next(probes(1))


def test_the_bound_is_the_scatter_of_a_least_squares_slope():
    x, rng = np.linspace(2, 5, 40), np.random.default_rng(0)
    slopes = [linregress(x, rng.normal(3 * x + 1, 0.2)).slope for _ in range(1500)]
    bound = cramer_rao_bound(torch.tensor(np.stack([x, np.ones(40)])), torch.full((40,), 0.04))
    assert bound[0].item() == pytest.approx(np.std(slopes), rel=0.06)


@torch.no_grad()
def test_depth_shows_only_through_the_aperture_and_better_in_more_light(probe):
    def sigma_z_mm(electrons_per_um2=30, **optics):
        sensor = Sensor(electrons_per_um2=electrons_per_um2, read_noise_e=0, bits=16)
        return probe.sigma_z_mm(Imager(lens_of(**optics).replace(sensor=sensor))).item()

    assert sigma_z_mm(120) == pytest.approx(sigma_z_mm() / 2, rel=0.01)
    assert sigma_z_mm(aperture_mm=0.2) > 10 * sigma_z_mm()


@torch.no_grad()
def test_twins_have_their_pupils_in_the_same_place(probe):
    imager = Imager(lens_of())
    for way, pair in enumerate(probe.twins(imager).numpy()):
        turn_deg, centre_px = probe.mimicry(way, imager)
        rows, columns = np.indices(pair.shape[1:])
        near = np.hypot(columns - centre_px[0], rows - centre_px[1]) < 22
        for image in pair:
            pupil = near & (image < 2.5 * image[round(centre_px[1]), round(centre_px[0])])
            assert (columns[pupil].mean(), rows[pupil].mean()) == pytest.approx(tuple(centre_px), abs=0.4)
        # The pupil turns about a point some 10 mm behind it.
        assert 4.5 < turn_deg < 7 if way == 0 else turn_deg < 2


def test_ratios_pair_the_eyes():
    sigma_z_mm, ones = np.array([0.01, 0.02, 0.05, 0.03]), np.ones(4)
    poor, good = (Separability(ones, sigma_z_mm * factor, ones, ones) for factor in (1, 0.5))
    assert interval("cramer_rao", good, poor) == pytest.approx((2, 2, 2))
    value, low, high = interval("cramer_rao", poor)
    assert low < value == pytest.approx(1 / np.sqrt(0.000975))
    assert value < high


def test_show_writes_figures_and_rescored_designs(tmp_path, lens_command):
    printed = lens_command("show", "hyperbolic", "codesigned", "--out", tmp_path, "--eyes", 3, "--tolerances")
    assert "Simulated" in printed
    assert "codesigned.onnx fits" in printed
    table = pd.read_csv(tmp_path / "separability.csv").set_index(["lens", "case"])
    own = table.loc["codesigned"]
    assert own.cramer_rao_ratio["nominal"] == pytest.approx(
        own.cramer_rao["nominal"] / table.cramer_rao["hyperbolic", "nominal"], rel=1e-3
    )
    assert own.cramer_rao_ratio["finer, larger grid"] == pytest.approx(1, abs=0.02)
    assert own.cramer_rao_ratio["diameters off 5 nm"] < 0.99
    for name in lens_figures.CAPTIONS:
        assert ">simulated<" in (tmp_path / f"{name}.svg").read_text(encoding="utf-8")
        assert (tmp_path / f"{name}.pdf").exists()


def test_the_ambiguity_figure_has_room_for_many_lenses():
    lenses = [lens_of(focus_mm=26 + number).replace(name=f"lens{number}") for number in range(5)]
    drawing = figure_files(lens_figures.ambiguity(lenses), ["svg"])["svg"].decode()
    assert [drawing.count(f">{lens.name}, d = ") for lens in lenses] == [2] * 5


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"optics": {"focus_mm": 33}}, "optics"),
        ({"pitch_um": 31}, "pitch_um 31"),
        ({"shape_px": (64, 96)}, "shape_px [64, 96]"),
        ({"model": "double-helix"}, "'double-helix'"),
        ({"model": "absent.onnx"}, "no such model"),
    ],
)
def test_a_model_for_another_lens_pitch_or_shape_is_named(change, named):
    assert named in describe(shipped_lens("hyperbolic").replace(**change)).partition("Model:")[2]


def test_lenses_are_found_by_name_file_or_study(tmp_path):
    Study.create(tmp_path / "study")
    write_record(tmp_path / "trial.yaml", lens_of())
    found = find_lenses(["defocused", str(tmp_path / "trial.yaml"), str(tmp_path / "study")])
    assert [lens.name for lens in found[:3]] == ["defocused", "trial", "codesigned"]
    assert len(found) == 6
