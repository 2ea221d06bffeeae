"""`benchlab lens new`, and the phase maps that labs bring."""

import math

import numpy as np
import pytest
from scipy.io import savemat

from benchlab.errors import InputError
from benchlab.optics import Imager
from benchlab.optics.phase_files import read_phase_file
from benchlab.study import read_lens, shipped_lens
from benchlab.tracking import Tracker
from tests.support.lenses import files_in, lens_of

SIDE, PITCH_UM = 250, 8.0
MAP = ("--map-pitch-um", PITCH_UM, "--sensor-distance-mm", 3)
WAVENUMBER = 2e6 * math.pi / 850
RIGHT_MM = (np.arange(SIDE)[None] - (SIDE - 1) / 2) * PITCH_UM / 1000
UP_MM = -RIGHT_MM.T
PLAIN_RAD = -WAVENUMBER * sum(np.sqrt(RIGHT_MM**2 + UP_MM**2 + z**2) - z for z in (3, 30))
# It turns rays 36 µm to the right and 18 µm up on the sensor, whose image is upside down.
TILT_RAD = WAVENUMBER * (0.036 * RIGHT_MM + 0.018 * UP_MM) / 3


def psf_of(lens, depth_mm=30):
    return Imager(lens).requires_grad_(False).psfs([depth_mm], 9.0, 33)[0].numpy()


def test_a_focal_length_and_f_number_give_a_lens_focused_on_the_eye(tmp_path, lens_command):
    lens_command(
        "new", tmp_path / "ours.yaml", "--focal-length-mm", 4, "--f-number", 2.5, "--wavelength-nm", 940
    )
    lens = read_lens(tmp_path / "ours.yaml")
    assert (lens.name, lens.optics.aperture_mm, lens.optics.wavelength_nm) == ("ours", 1.6, 940)
    assert 1 / lens.sensor_distance_mm + 1 / 30 == pytest.approx(1 / 4)
    assert lens.focal_px == pytest.approx(shipped_lens("hyperbolic").focal_px, rel=1e-4)
    assert psf_of(lens)[15:18, 15:18].sum() > 0.9
    with pytest.raises(InputError, match="benchlab train"):
        Tracker.for_lens(lens)


def test_a_stated_sensor_distance_sets_the_focus(tmp_path, lens_command):
    options = ("--focal-length-mm", 2.8, "--f-number", 2, "--sensor-distance-mm", 3)
    lens_command("new", tmp_path / "ours.yaml", *options)
    assert read_lens(tmp_path / "ours.yaml").optics.focus_mm == pytest.approx(42)


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (PLAIN_RAD + TILT_RAD, ()),
        (np.degrees(PLAIN_RAD + TILT_RAD) % 360, ("--unit", "deg")),
        (
            np.where(np.hypot(RIGHT_MM, UP_MM) > 1, np.nan, TILT_RAD / 2 / math.pi),
            ("--unit", "waves", "--code-only"),
        ),
    ],
)
def test_a_phase_map_sends_light_where_its_rays_go(tmp_path, lens_command, values, options):
    np.save(tmp_path / "map.npy", values)
    lens_command("new", tmp_path / "a" / "ours.yaml", "--phase-map", tmp_path / "map.npy", *MAP, *options)
    lens = read_lens((tmp_path / "a").rename(tmp_path / "moved") / "ours.yaml")
    assert psf_of(lens)[17:20, 11:14].sum() > 0.9
    knots_mm = 2 * np.arange(4)
    tilted = lens_of(
        phase_grid_rad=(WAVENUMBER * (0.018 * knots_mm[:, None] - 0.036 * knots_mm) / 3).tolist()
    )
    assert abs(psf_of(lens, 24) - psf_of(tilted, 24)).sum() < 0.05

    (tmp_path / "moved" / "ours-phase.npz").write_bytes(b"another")
    assert "has changed" in lens_command("show", tmp_path / "moved" / "ours.yaml", status=2)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (-PLAIN_RAD, "falls outward"),
        (TILT_RAD, "--code-only"),
        (np.degrees(PLAIN_RAD), "--unit"),
        (PLAIN_RAD[1:], "square"),
        (np.exp(1j * PLAIN_RAD), "real numbers"),
        (np.where((abs(RIGHT_MM) < 0.005) & (abs(UP_MM) < 0.005), np.nan, PLAIN_RAD), "row 125, column 125"),
        (np.array([print]), "cannot be read"),
    ],
)
def test_a_map_that_makes_no_lens_is_refused(tmp_path, lens_command, values, cause):
    np.save(tmp_path / "map.npy", values)
    before = files_in(tmp_path)
    assert cause in lens_command(
        "new", tmp_path / "a.yaml", "--phase-map", tmp_path / "map.npy", *MAP, status=2
    )
    assert files_in(tmp_path) == before


def test_detail_that_throws_light_beyond_the_kernel_is_not_aliased_back(tmp_path, lens_command):
    # The pupil's own samples would see this grating as a flat phase.
    np.save(tmp_path / "map.npy", np.tile(np.arange(1000) * 2 * math.pi / 3.75, (1000, 1)))
    options = ("--map-pitch-um", 2, "--sensor-distance-mm", 3, "--code-only")
    assert "no image" in lens_command(
        "new", tmp_path / "a.yaml", "--phase-map", tmp_path / "map.npy", *options, status=2
    )


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("a.yaml", "--focal-length-mm 3", "--f-number"),
        ("a.yaml", "--f-number 2", "--focal-length-mm"),
        ("a.yaml", "--focal-length-mm nan --f-number 2", "above 0"),
        ("a.yaml", "--focal-length-mm 50 --f-number 8", "cannot focus"),
        ("a.yaml", "--focal-length-mm 3 --f-number 0.1", "aperture_mm"),
        ("a.yaml", "--focal-length-mm 3 --f-number 2 --wavelength-nm 0.85", "wavelength_nm"),
        ("a.yaml", "--focal-length-mm 3 --f-number 1.5 --sensor-distance-mm 6", "no image"),
        ("a.yaml", "--phase-map absent.npy --map-pitch-um 2 --sensor-distance-mm 3", "no such file"),
        ("a.yaml", "--phase-map absent.npy", "--map-pitch-um"),
        ("my lens.yaml", "--focal-length-mm 3 --f-number 2", "name"),
        ("a.txt", "--focal-length-mm 3 --f-number 2", ".yaml"),
        ("taken.yaml", "--focal-length-mm 3 --f-number 2", "exists"),
    ],
)
def test_bad_options_are_refused(tmp_path, lens_command, name, options, cause):
    (tmp_path / "taken.yaml").write_text("mine")
    before = files_in(tmp_path)
    assert cause in lens_command("new", tmp_path / name, *options.split(), status=2)
    assert files_in(tmp_path) == before


TABLE = np.arange(256).reshape(16, 16) / 8 - 3


@pytest.mark.parametrize(
    ("between", "point", "start", "end"),
    [
        (",", ".", "", "\n"),
        (";", ",", "\ufeff", ";\r\n"),
        ("\t", ",", "", "\r\n\r\n"),
        ("  ", ".", "# rad\n", "\n "),
        (", ", ".", "", "\r"),
    ],
)
def test_text_is_read_however_it_was_saved(tmp_path, between, point, start, end):
    rows = (between.join(f"{value:.4e}".replace(".", point) for value in row) for row in TABLE)
    (tmp_path / "map.CSV").write_bytes((start + end.join(rows) + end).encode())
    assert np.array_equal(read_phase_file(tmp_path / "map.CSV"), TABLE)


def test_matlab_files_and_text_with_headings(tmp_path):
    savemat(tmp_path / "one.mat", {"phi": TABLE, "pitch": 0.35, "x": np.arange(16)})
    assert np.array_equal(read_phase_file(tmp_path / "one.mat"), TABLE)
    savemat(tmp_path / "two.mat", {"phi": TABLE, "amplitude": TABLE})
    with pytest.raises(InputError, match="phi, amplitude"):
        read_phase_file(tmp_path / "two.mat")
    np.savetxt(tmp_path / "numbered.csv", np.c_[:16, TABLE], delimiter=",", header=",0,1", comments="")
    with pytest.raises(InputError, match="line 1"):
        read_phase_file(tmp_path / "numbered.csv")
