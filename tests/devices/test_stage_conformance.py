"""What every `Stage` must do. To hold a new driver to it, add it to the `bench` fixture."""

import json
import math
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchlab.errors import BenchlabError
from benchlab.study import default_rig
from tests.support.rigs import emulated_rig, open_stages, rest


@pytest.fixture(params=["kdc101", "esp300", "zaber", "manual", "virtual"])
def bench(request, emulate):
    if request.param == "virtual":
        rig = default_rig()
    elif request.param == "manual":
        manual = {"driver": "manual", "travel_mm": [0, 25], "park_mm": 20}
        rig = emulated_rig(manual, manual)
    else:
        rig = emulate(request.param).rig
    with open_stages(rig, ask=lambda question: True) as bench:
        for stage in bench.stages.values():
            stage.start_home()
            assert rest(stage, bench.clock.sleep).homed
        yield bench


def move(bench, stage, position_mm):
    stage.start_move(position_mm, 2.0)
    return rest(stage, bench.clock.sleep).position_mm


def test_moves_arrive_and_leave_the_other_axis_alone(bench):
    z_mm = bench.z.status().position_mm
    for position_mm in (3.0, 1.25, 1.251, 1.251, 0.0):
        assert move(bench, bench.x, position_mm) == pytest.approx(position_mm, abs=2e-4)
    assert bench.z.status().position_mm == z_mm


def test_a_stage_is_moving_until_it_has_arrived(bench):
    bench.x.start_move(6.0, 2.0)
    status = bench.x.status()
    assert status.moving or status.position_mm == pytest.approx(6.0, abs=2e-4)


def test_stop_ends_a_move_and_the_next_one_works(bench):
    bench.x.start_move(24.0, 0.001)
    bench.stop()
    stopped = rest(bench.x, bench.clock.sleep)
    assert stopped.homed
    assert stopped.position_mm < 12 or bench.x.describe()["driver"] == "manual"
    assert move(bench, bench.x, 2.0) == pytest.approx(2.0, abs=2e-4)


@pytest.mark.parametrize("position_mm, speed_mm_s", [(25.5, 1), (-0.1, 1), (math.nan, 1), (5, 0), (5, 50)])
def test_a_move_beyond_the_limits_is_refused(bench, position_mm, speed_mm_s):
    before = bench.x.status()
    with pytest.raises(BenchlabError):
        bench.x.start_move(position_mm, speed_mm_s)
    assert bench.x.status() == before


def test_threads_do_not_disturb_each_other(bench):
    assert (move(bench, bench.x, 2.0), move(bench, bench.z, 7.0)) == pytest.approx((2, 7), abs=2e-4)
    with ThreadPoolExecutor(4) as pool:
        positions_mm = list(pool.map(lambda stage: stage.status().position_mm, [bench.x, bench.z] * 20))
    assert positions_mm == pytest.approx([2, 7] * 20, abs=2e-4)


def test_it_describes_itself_as_json_and_closes_twice(bench):
    description = bench.x.describe()
    assert json.loads(json.dumps(description)) == description
    assert description["driver"]
    bench.x.close()
    bench.x.close()
    assert move(bench, bench.z, 1.0) == pytest.approx(1.0, abs=2e-4)
