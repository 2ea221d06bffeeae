import re

import numpy as np
import pytest

from benchlab.errors import InputError
from benchlab.measures import fick_to_vector
from benchlab.study import Rig, read_record, shipped_lens, starter_dir, write_record
from benchlab.study.feasibility import study_obstacles
from benchlab.study.rig import DisplayConfig
from tests.support.benches import tiny_study
from tests.support.rigs import open_stages


@pytest.fixture
def edited(tmp_path):
    """Reads an example rig file after replacing pieces of its text."""

    def read(name, *replacements):
        text = (starter_dir() / "instruments" / f"{name}.yaml").read_text(encoding="utf-8")
        for old, new in replacements:
            assert old in text
            text = text.replace(old, new, 1)
        (tmp_path / "rig.yaml").write_text(text, encoding="utf-8")
        return read_record(tmp_path / "rig.yaml", Rig)

    return read


@pytest.mark.parametrize("name", ["virtual", "thorlabs", "newport", "zaber", "manual"])
def test_each_example_is_valid_and_survives_being_saved(edited, tmp_path, name):
    rig = edited(name)
    assert rig.simulated == rig.all_virtual == (not rig.moves_hardware) == (name == "virtual")
    write_record(tmp_path / "copy.yaml", rig)
    assert read_record(tmp_path / "copy.yaml", Rig).fingerprint == rig.fingerprint


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("travel_mm: [0, 25]", "travel_mm: [25, 0]", "lower end first"),
        ("park_mm: 24", "park_mm: 26", "within travel_mm"),
        ("speed_mm_s: 1.5", "speed_mm_s: 3", "max_speed_mm_s"),
        ("speed_mm_s: 1.5", "tolerance_mm: 0", "tolerance_mm"),
        ("counts_per_mm: 34554.96", "counts_per_mm: 100", "two counts"),
        ("direction: 1", "direction: 2", "direction"),
        ("direction: 1", "neutral_mm: 10", "set-neutral"),
        ("27000002", "27000001", "both name serial"),
        ('serial: "27000001"', "port: COM3", "needs serial"),
        ("pixel_pitch_um: 3.45", "", "needs pixel_pitch_um"),
        ("min_clearance_mm: 5", "gap_mm: 15", "measured for each subject"),
        ("Mono8", "Mono10Packed", "pixel_format"),
    ],
)
def test_an_unsafe_or_unusable_value_is_refused_by_name(edited, old, new, message):
    with pytest.raises(InputError, match=rf"(?s)rig\.yaml.*{re.escape(message)}"):
        edited("thorlabs", (old, new))


def test_serial_numbers_and_signs_are_read_as_typed(edited):
    rig = edited("thorlabs", ('"00000000"', "0010"), ("direction: 1", "direction: -1"), ("n: 1", "n: +1"))
    assert (rig.camera.serial, rig.stages.x.direction, rig.stages.z.direction) == ("0010", -1, 1)


def test_the_fingerprint_follows_values_and_not_comments(edited):
    original = edited("thorlabs").fingerprint
    assert edited("thorlabs", ("# Two", "# Our two")).fingerprint == original
    assert edited("thorlabs", ("direction: 1", "direction: -1")).fingerprint != original


def test_a_lens_inherits_the_settings_that_it_leaves_out(edited):
    own = ("# lenses:", "lenses: {defocused: {binning: 2, flip_x: true, flip_y: true}} #")
    rig = edited("thorlabs", own, ("Mono8", "Mono12"), ("mirrored_x: false", "mirrored_x: true"))
    assert rig.sensor_geometry(shipped_lens("defocused")) == (6.9, 4095, False, True, None)
    assert rig.sensor_geometry(shipped_lens("hyperbolic")) == (3.45, 4095, True, False, None)


@pytest.mark.parametrize("eye, eye_mm", [("right", (31, -5)), ("left", (-31, -5))])
def test_a_target_lies_in_its_direction_from_the_tracked_eye(eye, eye_mm):
    display = DisplayConfig(distance_mm=500, right_eye_mm=(31, -5), left_eye_mm=(-31, -5))
    ray = np.array([*np.subtract(display.target_mm((15, -10), eye), eye_mm), 500])
    assert ray / np.linalg.norm(ray) == pytest.approx(fick_to_vector(np.array([15, -10])))
    assert display.shows((15, -10), eye)
    assert not display.shows((40, 0), eye)


def test_a_drivers_name_may_have_capitals(edited):
    assert edited("thorlabs", ("driver: kdc101", "driver: KDC101")) == edited("thorlabs")
    assert edited("virtual", ("driver: virtual", "driver: Virtual")).all_virtual


def test_an_unknown_driver_is_named_by_check_and_on_connecting(edited, tmp_path):
    rig = edited("thorlabs", ("driver: kdc101", "driver: kdc"))
    (obstacle,) = study_obstacles(tiny_study(tmp_path, rig))
    assert "stages.x.driver: No driver named 'kdc'" in obstacle
    with pytest.raises(InputError, match="Did you mean 'kdc101'"):
        open_stages(rig)
