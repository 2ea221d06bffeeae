"""Every move is checked before it starts, watched while it lasts, and can be stopped."""

import math
import signal
import threading
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchlab.acquisition import Motion, Operator, Seating, Stopped
from benchlab.devices import DeviceError, SystemClock
from benchlab.errors import InputError
from benchlab.study import State
from benchlab.study.protocol import NEUTRAL
from tests.support.benches import NEUTRAL_MM, Answers, moves, real_rig, telltale_bench

BOTH_STOPPED = [("z", "stop"), ("x", "stop")]


def seated(gap_mm=8.0, rig=None, clock=None, neutral_mm=NEUTRAL_MM):
    """At neutral, with an empty log. 5 mm of the gap must stay clear."""
    rig = rig or real_rig()
    bench = telltale_bench(rig, clock)
    for stage, at_mm in zip((bench.x, bench.z), neutral_mm, strict=True):
        stage.push(at_mm - stage.true_position_mm())
    return Motion(rig, bench, Seating.at(rig, neutral_mm, gap_mm)), bench


def meanwhile(bench, action):
    """Do `action` at each poll of a moving stage."""
    sleep = bench.clock.sleep
    bench.clock.sleep = lambda duration_s: (sleep(duration_s), action())


def with_stage(rig, axis, **changes):
    return rig.replace(stages=rig.stages.replace(**{axis: getattr(rig.stages, axis).replace(**changes)}))


@pytest.mark.parametrize(
    "x_mm, z_mm, words",
    [
        (0, -3.01, "4.99 mm of the 8 mm gap"),
        (3.01, 0, "min_clearance_mm is 5"),
        (-2, -1.5, "min_clearance_mm"),
        (0, 15.5, "stages.z.travel_mm"),
        (13, 14, "stages.x.travel_mm"),
        (math.nan, 1, "stages.x.travel_mm"),
        (0, -math.inf, "stages.z.travel_mm"),
    ],
)
def test_a_jog_too_near_or_too_far_moves_neither_axis(x_mm, z_mm, words):
    motion, bench = seated()
    with pytest.raises(InputError, match=words):
        motion.jog(x_mm, z_mm)
    assert bench.log == []


@given(
    st.sampled_from([1, -1]),
    st.sampled_from([1, -1]),
    st.lists(st.one_of(st.none(), st.tuples(st.floats(-9, 9), st.floats(-9, 9))), max_size=6),
)
def test_no_series_of_jogs_and_parkings_ever_passes_too_near_the_face(x_sign, z_sign, steps):
    rig = with_stage(real_rig(), "x", direction=x_sign, park_mm=24)
    motion, bench = seated(rig=with_stage(rig, "z", direction=z_sign, park_mm=10 + 4 * z_sign))

    def watch():
        x_mm, z_mm = bench.x.true_position_mm(), bench.z.true_position_mm()
        assert 8 + z_sign * (z_mm - 10) - abs(x_mm - 12.5) > 5 - 1e-6
        assert 0 <= x_mm <= 25 and 0 <= z_mm <= 25

    meanwhile(bench, watch)
    for step in steps:
        with suppress(InputError):
            motion.jog(*step) if step else motion.park()
        watch()


def test_x_moves_while_z_is_the_further_away():
    motion, bench = seated(gap_mm=12)
    motion.move_to_state(State(name="in", x_mm=2, z_mm=-3))
    motion.move_to_state(State(name="out", x_mm=-2, z_mm=1))
    motion.park()
    assert moves(bench) == [("x", 14.5), ("z", 7), ("z", 11), ("x", 10.5), ("z", 24), ("x", 20)]


def test_a_reversed_stage_slips_the_same_way():
    motion, bench = seated(rig=with_stage(with_stage(real_rig(), "x", direction=-1), "z", direction=-1))
    motion.jog(1, -2)
    assert moves(bench) == [("x", 11.5), ("z", 12)]
    assert motion.offset_mm() == (1, -2)


def test_x_stays_if_z_parks_too_near_for_it_to_cross_the_face():
    motion, bench = seated(neutral_mm=(12.5, 23))
    motion.park()
    assert moves(bench) == [("z", 24)]


def test_without_a_gap_the_camera_only_backs_away():
    motion, bench = seated()
    motion.seating = None
    for x_mm, z_mm in ((0, -0.001), (0.001, 0), (0.1, 5)):
        with pytest.raises(InputError, match="gap"):
            motion.jog(x_mm, z_mm)
    motion.jog(z_mm=1)
    assert moves(bench) == [("z", 11)]


def test_a_camera_that_is_already_too_near_may_still_back_away():
    motion, bench = seated(gap_mm=2)
    motion.jog(z_mm=0.5)
    assert moves(bench) == [("z", 10.5)]


def test_z_backs_away_although_x_has_failed():
    motion, bench = seated()

    def fail():
        raise DeviceError("The X stage is unplugged.")

    bench.x.status = fail
    with pytest.raises(DeviceError, match="unplugged"):
        motion.park()
    assert bench.z.true_position_mm() == 24


@pytest.mark.parametrize("operator", [Answers(chair_empty=False), Operator()], ids=["no", "nobody"])
def test_homing_needs_an_empty_chair(operator):
    motion, bench = seated()
    with pytest.raises(InputError, match="chair"):
        motion.home(operator)
    assert bench.log == []


def test_homing_parks_z_before_x_moves_and_the_chair_is_then_taken_as_full():
    motion, bench = seated()
    motion.home(Answers())
    assert moves(bench) == [("z", "home"), ("z", 24), ("x", "home"), ("x", 20)]
    with pytest.raises(InputError, match="refused"):
        motion.move_to(z_mm=5)


def test_a_stage_that_is_not_homed_is_never_moved():
    motion, bench = seated()
    bench.z.homed = False
    for move in (motion.park, lambda: motion.jog(z_mm=1), lambda: motion.move_to_state(NEUTRAL)):
        with pytest.raises(InputError, match="Z stage is not homed"):
            move()
    assert bench.log == []


def test_a_stop_during_homing_ends_it_and_nothing_more_moves():
    motion, bench = seated()
    meanwhile(bench, motion.request_stop)
    with pytest.raises(Stopped):
        motion.home(Answers())
    assert bench.log == [("z", "home"), *BOTH_STOPPED]


def test_a_stop_from_another_thread_halts_a_long_move_at_once_and_no_later_leg_runs():
    motion, bench = seated(clock=SystemClock())
    under_way, outcome = threading.Event(), []
    meanwhile(bench, under_way.set)

    def move():
        with pytest.raises(Stopped) as caught:
            motion.park()
        outcome.append(caught.value)

    mover = threading.Thread(target=move)
    mover.start()
    under_way.wait()
    with pytest.raises(InputError, match="already moving"):
        motion.park()
    motion.stop()
    assert not bench.z.status().moving  # by the stopping thread, whatever the mover is doing
    mover.join()
    assert outcome and moves(bench) == [("z", 24)] and bench.z.true_position_mm() < 24
    with pytest.raises(Stopped):
        motion.jog(z_mm=0.001)
    motion.rearm()
    motion.jog(z_mm=0.001)


def test_ctrl_c_twice_halts_both_stages():
    motion, bench = seated()
    stop = bench.z.stop
    bench.z.stop = lambda: (signal.raise_signal(signal.SIGINT), stop())
    meanwhile(bench, lambda: signal.raise_signal(signal.SIGINT))
    handler = signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        motion.park()
    assert bench.log[:3] == [("z", 24), *BOTH_STOPPED] and moves(bench) == [("z", 24)]
    assert signal.getsignal(signal.SIGINT) is handler


@pytest.mark.parametrize("distance_mm, deadline_s", [(1.5, 4.5), (12, 15)])
def test_a_move_that_never_ends_has_a_deadline_from_distance_and_speed(distance_mm, deadline_s):
    motion, bench = seated()
    bench.z.stalled = True
    with pytest.raises(DeviceError, match="Z stage was still moving"):
        motion.jog(z_mm=distance_mm)
    assert bench.clock.now_s() == pytest.approx(deadline_s, abs=0.05)
    assert bench.log[-2:] == BOTH_STOPPED


def test_a_stage_that_runs_the_wrong_way_is_halted_within_a_millimetre():
    motion, bench = seated()
    start_move = bench.z.start_move
    bench.z.start_move = lambda position_mm, speed_mm_s: start_move(0, speed_mm_s)
    with pytest.raises(DeviceError, match="Z stage strayed"):
        motion.jog(z_mm=3)
    assert 9 < bench.z.true_position_mm() < 10 and not bench.z.status().moving


def test_a_step_no_larger_than_the_tolerance_is_still_sent():
    motion, bench = seated(rig=with_stage(real_rig(), "z", tolerance_mm=0.001))
    motion.jog(z_mm=0.001)
    motion.jog(z_mm=0.001)
    assert [to_mm for _, to_mm in moves(bench)] == pytest.approx([10.001, 10.002])


@pytest.mark.parametrize("short_mm", [0.002, 0.02])
def test_a_stage_that_lands_short_gives_its_true_place_or_is_a_fault(short_mm):
    motion, bench = seated()
    start_move, state = bench.z.start_move, State(name="far", z_mm=2)
    bench.z.start_move = lambda position_mm, speed_mm_s: start_move(position_mm - short_mm, speed_mm_s)
    if short_mm < motion.rig.stages.z.tolerance_mm:
        motion.move_to_state(state)
        assert motion.confirm_state(state) == pytest.approx((0, 1.998))
    else:
        with pytest.raises(DeviceError, match=r"Z stage is at rest at 11\.9800 mm"):
            motion.move_to_state(state)
