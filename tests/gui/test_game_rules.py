from itertools import pairwise

import pytest

from benchlab.workflows.game_rules import WhackAMole


def play(gaze_at, duration_s=30, rate_hz=50):
    game = WhackAMole(seed=1)
    moles = (game.advance(n / rate_hz, gaze_at(game.hole_deg, n)) for n in range(duration_s * rate_hz))
    return [mole for mole in moles if mole]


@pytest.mark.parametrize("rate_hz", [20, 200])
def test_a_steady_gaze_hits_after_the_dwell_at_any_frame_rate(rate_hz):
    moles = play(lambda hole, n: hole and (hole[0], hole[1] + 2.9), 10, rate_hz)
    assert len(moles) > 8 and all(mole.hit for mole in moles)
    assert all(0.4 <= mole.down_s - mole.up_s <= 0.41 + 2 / rate_hz for mole in moles)
    assert all(a.hole_deg != b.hole_deg for a, b in pairwise(moles))


@pytest.mark.parametrize(
    "gaze_at",
    [
        lambda hole, n: hole and (hole[0], hole[1] + 3.1),
        lambda hole, n: None,
        lambda hole, n: hole if n % 15 else (40, 40),
        lambda hole, n: hole if n % 30 == 0 else None,
    ],
    ids=["just outside", "eye closed", "glancing", "glimpses between closures"],
)
def test_anything_less_misses(gaze_at):
    moles = play(gaze_at)
    assert len(moles) == 8 and not any(mole.hit for mole in moles)


def test_a_blink_does_not_undo_the_dwell():
    assert all(mole.hit for mole in play(lambda hole, n: hole if n % 15 else None))
