"""Whatever arrives on a serial line, a driver gives a true answer or a `DeviceError`, and then recovers."""

import math
from contextlib import suppress
from itertools import count

import pytest
import serial
from hypothesis import given, settings
from hypothesis import strategies as st

from benchlab.devices import DeviceError, serial_adapter
from tests.support.esp300_emulator import Esp300Emulator
from tests.support.kdc101_emulator import Kdc101Emulator
from tests.support.rigs import emulated_rig, open_stages

AT_MM = 12.5
NEAR_MISSES = [
    b"\r\n",
    b"1\r\n",
    b"nan\r\n",
    b"1e999\r\n",
    b"1_2\r\n",
    b"12,5\r\n",
    b"\xb2\r\n",
    b"0, 0, \r\n",
]
NEAR_MISSES += [
    bytes.fromhex(text) for text in ("440401000150", "800000000150", "91040e008150", "0600ff008150")
]
damages = st.tuples(
    st.integers(0, 12),  # which answer
    st.integers(0, 24),  # where in it
    st.integers(0, 24),  # how many bytes go
    st.one_of(st.binary(max_size=24), st.sampled_from(NEAR_MISSES)),  # and what comes instead
)


class Wire(serial.SerialBase):
    """A port that hands each request straight to an emulator, so that an example costs no waiting."""

    def __init__(self, emulator):
        super().__init__()
        self.is_open, self._emulator, self._arrived = True, emulator, b""
        self.damage = lambda answer: answer
        emulator.send = self._hear

    @property
    def in_waiting(self):
        return len(self._arrived)

    def write(self, data):
        assert self._emulator.parse(data) == b""

    def read(self, size):
        taken, self._arrived = self._arrived[:size], self._arrived[size:]
        return taken

    def _hear(self, answer):
        self._arrived += self.damage(answer)


class Ticking:
    """Time that passes only when it is read."""

    def __init__(self):
        self.monotonic = count(step=0.02).__next__


@pytest.fixture(scope="module", params=["kdc101", "esp300"])
def link(request):
    """A homed stage at rest, and its wire."""
    if request.param == "kdc101":
        emulator = Kdc101Emulator(position_mm=AT_MM)
    else:
        emulator = Esp300Emulator(position_mm=AT_MM)
        emulator.settings[0].update(MO=1, SR=24.997)
    other = {"driver": "virtual", "travel_mm": [0, 25], "park_mm": 24, "neutral_mm": 10}
    with (
        emulator,
        open_stages(emulated_rig(emulator.stage_config(), other)) as bench,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr(bench.x.controller.adapter, "connection", wire := Wire(emulator))
        patch.setattr(serial_adapter, "time", Ticking())
        yield bench.x, wire


@settings(max_examples=200)
@given(damage=damages)
def test_one_damaged_answer_never_gives_a_wrong_resting_place_and_the_link_recovers(link, damage):
    (stage, wire), (which, start, lost, noise), answers = link, damage, count()
    assert stage.status().position_mm == pytest.approx(AT_MM, abs=0.001)
    wire.damage = lambda data: data[:start] + noise + data[start + lost :] if next(answers) == which else data
    for _ in range(16):
        with suppress(DeviceError):
            status = stage.status()
            assert math.isfinite(status.position_mm)
            assert status.moving or status.position_mm == pytest.approx(AT_MM, abs=0.005)
    status = stage.status()
    assert (status.moving, status.homed) == (False, True)


@settings(max_examples=100)
@given(noise=st.lists(st.one_of(st.binary(max_size=40), st.sampled_from(NEAR_MISSES)), max_size=8))
def test_a_line_that_carries_only_noise_is_an_error(link, noise):
    stage, wire = link
    wire.damage = lambda data: noise.pop() if noise else b""
    with pytest.raises(DeviceError, match="X stage"):
        stage.status()
        stage.status()
    wire.damage = lambda data: data
    for _ in range(2):  # noise may have passed for a report of a fault, which is told once
        with suppress(DeviceError):
            stage.status()
    assert stage.status().position_mm == pytest.approx(AT_MM, abs=0.001)
