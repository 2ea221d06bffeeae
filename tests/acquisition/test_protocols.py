"""Protocols, the shipped examples, and whether a rig can run them."""

import runpy
import shutil
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchlab.errors import InputError
from benchlab.study import Protocol, State, Study, Targets, read_record, starter_dir
from benchlab.study.feasibility import study_obstacles
from tests.support.benches import real_rig, tiny_study


def shipped(name):
    return read_record(starter_dir() / "protocols" / f"{name}.yaml", Protocol)


def test_seven_states_is_as_designed():
    protocol = shipped("seven-states")
    calibration, *tests = protocol.plan()
    assert {(state.x_mm, state.z_mm, state.kind) for state in protocol.states} == {
        (0, 0, "neutral"),
        *((x_mm, 0, "lateral") for x_mm in (-2, 2)),
        *((0, z_mm, "axial") for z_mm in (-3, -1.5, 1.5, 3)),
    }
    assert (calibration.phase, calibration.state.kind) == ("calibration", "neutral")
    assert len(set(calibration.targets_deg)) == 25
    assert [tests[0].name, len(tests), tests[-1].name] == ["neutral", 8, "neutral-end"]
    for block in tests:
        assert len(set(block.targets_deg) - set(calibration.targets_deg)) == 12
        assert all(abs(azimuth) <= 15 and abs(elevation) <= 10 for azimuth, elevation in block.targets_deg)
    assert protocol.frame_count == 2 * (25 + 8 * 12)


def test_over_six_subjects_each_state_takes_each_place_and_follows_each_other_once():
    orders = [[block.name for block in shipped("seven-states").plan(index)[2:-1]] for index in range(6)]
    assert all(len(set(place)) == 6 for place in zip(*orders, strict=True))
    assert list(Counter(pair for order in orders for pair in pairwise(order)).values()) == [1] * 30


@pytest.mark.parametrize("name", ["seven-states-real", "artificial-eye"])
def test_the_real_examples_return_to_neutral_between_states(name):
    kinds = [block.state.kind for block in shipped(name).plan()[1:]]
    assert kinds[::2] == ["neutral"] * 7 and "neutral" not in kinds[1::2]


@pytest.mark.parametrize("name, tilt_deg", [("free-slip", 0), ("free-tilt", 2)])
def test_random_states_fill_their_ranges_and_follow_the_seed(name, tilt_deg):
    protocol = shipped(name)
    states = [block.state for index in range(40) for block in protocol.plan(index, seed=3)]
    extremes = [max(abs(getattr(state, axis)) for state in states) for axis in ("x_mm", "y_mm", "z_mm")]
    extremes.append(max(abs(angle) for state in states for angle in state.tilt_deg))
    assert all(0.9 * most <= seen <= most for seen, most in zip(extremes, (2, 1.2, 3, tilt_deg), strict=True))
    assert protocol.plan(1, seed=3) == protocol.plan(1, seed=3) != protocol.plan(1, seed=4)


@given(st.integers(0, 4), st.integers(0, 3), st.booleans(), st.booleans(), st.integers(0, 9))
def test_the_frame_count_is_that_of_the_plan_whose_blocks_have_their_own_names(
    listed, drawn, between, at_end, index
):
    protocol = Protocol(
        name="any",
        states=[State(name=f"s{step}", z_mm=step + 1) for step in range(listed)],
        random_states={"count": drawn, "x_mm": 1} if drawn else None,
        neutral_between=between,
        neutral_between_targets=Targets(points_deg=[(0, 0)]),
        neutral_at_end=at_end,
    )
    plan = protocol.plan(index)
    assert protocol.frame_count == 2 * sum(len(block.targets_deg) for block in plan)
    assert len({block.name for block in plan}) == len(plan)


@pytest.mark.parametrize("script, states", [("grid", 15), ("z_sweep", 13)])
def test_a_script_saves_a_protocol_that_a_study_reads_back_and_can_run(tmp_path, script, states):
    path = shutil.copy(starter_dir() / "protocols" / f"{script}.py", tmp_path)
    built = runpy.run_path(path, run_name="__main__")["protocol"]
    assert read_record(tmp_path / f"{script}.yaml", Protocol) == built and len(built.states) == states
    assert study_obstacles(tiny_study(tmp_path, protocol=built)) == []


@pytest.mark.parametrize("name", [path.stem for path in sorted(starter_dir().glob("protocols/*.yaml"))])
def test_each_shipped_protocol_fits_the_virtual_rig(tmp_path, name):
    assert study_obstacles(Study.create(tmp_path, protocol=name)) == []


@pytest.mark.parametrize(
    "text, words",
    [
        ("states: [{name: a, z_mm: 1}, {name: A, z_mm: 2}]", "two states are named"),
        ("states: [{name: neutral, x_mm: 1}]", "must have no displacement"),
        ("states: [{name: Calibration, x_mm: 1}]", "uses the name"),
        ("states: [{name: a, z_mm: .nan}]", "z_mm"),
        ("states: [{name: a, z_mm: }]", "z_mm: is blank"),
        ("states: [{name: a, zmm: 1}]", "Did you mean 'z_mm'"),
        ('states: [{name: a, z_mm: "1,5"}]', "z_mm: '1,5' is not a number"),
        ("calibration: {columns: 9, rows: 1}", "both azimuth and elevation"),
        ("targets: {points_deg: [[0, 0]], rows: 2}", "either points_deg or a grid"),
        ("targets: {columns: 3, azimuth_deg: 0}", "azimuth_deg above 0"),
        ("frames_per_target: 1000000", "5,000,000 at most"),
        ("landing_s: 0.1", "landing_s"),
    ],
)
def test_a_wrong_protocol_is_refused_by_name(tmp_path, text, words):
    (tmp_path / "mine.yaml").write_text(f"name: mine\n{text}\n")
    with pytest.raises(InputError, match=rf"mine\.yaml, line.*{words}"):
        read_record(tmp_path / "mine.yaml", Protocol)


def test_an_exponent_and_a_name_that_looks_like_a_number_are_read_as_typed(tmp_path):
    (tmp_path / "mine.yaml").write_text("name: 010\nstates: [{name: 1.50, z_mm: 1e-3}]\n")
    protocol = read_record(tmp_path / "mine.yaml", Protocol)
    assert (protocol.name, protocol.states[1].name, protocol.states[1].z_mm) == ("010", "1.50", 0.001)


def test_before_neutral_is_set_a_real_rig_is_held_to_its_travel(tmp_path):
    study = tiny_study(tmp_path, real_rig())
    wide = study.protocol.replace(states=[State(name="in", z_mm=-13), State(name="out", z_mm=13)])
    assert study_obstacles(study) == []
    (obstacle,) = study_obstacles(replace(study, protocol=wide))
    assert "span 26 mm along Z" in obstacle
