"""The APT codec against a real KDC101's recorded traffic, and against noise."""

import json
from contextlib import suppress
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchlab.devices import DeviceError
from benchlab.devices.apt import Decoder, Id, encode

STATUS = bytes.fromhex("91040e0081500100102700000000000000051090")
HOMED = bytes.fromhex("440401000150")


def traffic(shared_data, name, direction):
    lines = map(json.loads, (shared_data / "kdc101" / f"{name}.jsonl").read_text().splitlines())
    return [bytes.fromhex(line["hex"]) for line in lines if line["dir"] == direction]


@pytest.mark.parametrize(
    "name, first_counts, ending, last_counts",
    [
        ("home", -3402019, Id.HOMED, -2),
        ("move-absolute", 34551, Id.MOVED, 69108),
        ("stop-immediate", 77122, Id.STOPPED, 89750),
    ],
)
def test_recorded_answers_decode_a_byte_at_a_time(shared_data, name, first_counts, ending, last_counts):
    decoder, data = Decoder(), b"".join(traffic(shared_data, name, "rx"))
    messages = [message for byte in data for message in decoder.feed(bytes([byte]))]
    assert [m.id for m in messages] == [
        Id.INFO,
        Id.ENABLED,
        Id.POSITION,
        Id.STATUS,
        Id.ENABLED,
        ending,
        Id.POSITION,
    ]
    assert messages[0].fields[1:3] == (b"KDC101\0\0", 16)
    assert messages[3].fields[1::2] == (first_counts, 0x90100101 if name == "home" else 0x90100500)
    assert messages[-1].fields == (1, last_counts)


def test_commands_are_the_bytes_that_a_real_controller_obeyed(shared_data):
    sent = {
        frame
        for name in ("home", "move-absolute", "stop-immediate")
        for frame in traffic(shared_data, name, "tx")
    }
    ours = [(Id.REQUEST_INFO,), (Id.SET_ENABLED, 1, 1), (Id.REQUEST_ENABLED, 1), (Id.REQUEST_STATUS, 1)]
    ours += [(Id.HOME, 1), (Id.MOVE, 1, 69110), (Id.STOP, 1, 1)]
    assert {encode(*command) for command in ours} <= sent


@given(st.lists(st.sampled_from([STATUS, HOMED]), max_size=6), st.lists(st.integers(0, 120), max_size=8))
def test_frames_decode_alike_however_they_are_split(frames, cuts):
    data, decoder = b"".join(frames), Decoder()
    edges = [0, *sorted(cuts), None]
    messages = [m for start, end in pairwise(edges) for m in decoder.feed(data[start:end])]
    expected = {STATUS: (Id.STATUS, (1, 10000, 0, 0x90100500)), HOMED: (Id.HOMED, (1, 0))}
    assert [(m.id, m.fields) for m in messages] == [expected[frame] for frame in frames]


@given(st.binary(max_size=300), st.integers(0, 25), st.integers(0, 255))
def test_noise_gives_whole_messages_or_a_device_error(noise, index, byte):
    damaged = bytearray(STATUS + HOMED)
    damaged[index] = byte
    for data in (noise, bytes(damaged), bytes(damaged[:index]) + noise):
        with suppress(DeviceError):
            assert all(len(message.fields) > 0 for message in Decoder().feed(data))


@pytest.mark.parametrize("index", [2, 3, 4, 5])
def test_a_damaged_length_or_address_is_refused(index):
    damaged = bytearray(STATUS)
    damaged[index] ^= 0x02
    with pytest.raises(DeviceError, match="garbled"):
        Decoder().feed(bytes(damaged))
