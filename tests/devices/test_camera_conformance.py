"""What every `Camera` must do. To hold a new driver to it, add it to the `bench` fixture."""

import json
from pathlib import Path

import genicam
import numpy as np
import pytest

from benchlab.devices import DeviceError, open_bench
from benchlab.errors import InputError
from benchlab.study import default_rig, shipped_lens
from benchlab.study.rig import Roi
from tests.support.gentl_producer import Producer

WAIT_S = 20
VIKY = {
    "driver": "genicam",
    "cti": str(Path(genicam.__file__).with_name("viky.cti")),
    "serial": "1",
    "pixel_pitch_um": 5,
    "frame_rate_hz": 200,
    "settings": {"exposure_ms": None, "trigger": "continuous"},
}


@pytest.fixture(params=["producer", "viky", "virtual"])
def bench(request, tmp_path):
    rig = default_rig()
    if request.param == "producer":
        producer = Producer(tmp_path, shape=(128, 192))
        producer.sensor[:] = np.add.outer(np.arange(128) * 200, np.arange(192) * 100)
        rig = rig.replace(camera=producer.camera_config())
    elif request.param == "viky":
        rig = rig.replace(camera=VIKY)
    with open_bench(rig, shipped_lens("hyperbolic"), parts=("camera",)) as bench:
        bench.settings, bench.basic = rig.camera.settings, request.param == "viky"
        yield bench


def take(bench, **changes):
    """A frame with these settings, which the camera must say that it holds."""
    held = bench.camera.configure(bench.settings.replace(**changes))
    assert {name: getattr(held, name) for name in changes} == changes
    assert bench.camera.describe()["settings"] == held.model_dump(mode="json")
    image = bench.camera.grab(WAIT_S).image
    assert image.shape == (held.roi.height, held.roi.width)
    assert image.dtype == (np.uint8 if held.pixel_format == "Mono8" else np.uint16)
    assert 0 < image.max() <= held.full_scale
    return image / held.full_scale


def test_frames_are_in_order_and_are_the_callers_own(bench):
    first = bench.camera.grab(WAIT_S)
    kept = first.image.copy()
    bench.camera.discard_stale()
    asked_s = bench.clock.now_s()
    later = [bench.camera.grab(WAIT_S) for _ in range(3)]
    assert first.time_s <= asked_s < later[0].time_s < later[1].time_s < later[2].time_s
    assert np.array_equal(first.image, kept)
    assert first.image.flags.c_contiguous and first.image.flags.writeable


def test_the_roi_is_held_and_then_let_go(bench):
    whole = take(bench)
    assert take(bench, roi=Roi(width=120, height=100)).shape == (100, 120)
    assert take(bench).shape == whole.shape
    with pytest.raises(InputError, match="roi"):
        take(bench, roi=Roi(width=5000, height=100))


@pytest.mark.parametrize(
    "changes, expected",
    [
        ({"flip_x": True}, lambda image: image[:, ::-1]),
        ({"flip_y": True}, lambda image: image[::-1]),
        ({"binning": 2}, lambda image: image.reshape(64, 2, 96, 2).mean((1, 3))),
        ({"roi": Roi(x=40, y=20, width=64, height=32)}, lambda image: image[20:52, 40:104]),
        ({"pixel_format": "Mono10"}, lambda image: image),
        ({"pixel_format": "Mono12"}, lambda image: image),
        ({"pixel_format": "Mono16"}, lambda image: image),
    ],
)
def test_a_setting_changes_the_image_as_it_should_or_is_refused(bench, changes, expected):
    if bench.basic:
        with pytest.raises(InputError, match=next(iter(changes))):
            take(bench, **changes)
    else:
        assert np.abs(expected(take(bench)) - take(bench, **changes)).mean() < 0.02


def test_it_describes_itself_as_json_and_closes_twice(bench):
    description = bench.camera.describe()
    assert json.loads(json.dumps(description)) == description
    assert (description["dropped_frames"], description["incomplete_frames"]) == (0, 0)
    bench.camera.close()
    bench.camera.close()
    with pytest.raises(DeviceError, match="closed"):
        bench.camera.grab(WAIT_S)
