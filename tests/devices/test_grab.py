from pathlib import Path

import cv2
import genicam
import numpy as np
import pytest

from benchlab.errors import InputError
from benchlab.workflows.grab import grab_frames
from tests.support.gentl_producer import Producer


def read_all(folder):
    return [
        cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED) for path in sorted(folder.iterdir())
    ]


def test_the_command_saves_frames_from_a_third_partys_producer(benchlab_cli, tmp_path):
    cti, folder = Path(genicam.__file__).with_name("viky.cti"), tmp_path / "Études 1"
    result = benchlab_cli("grab", "--cti", cti, "--frames", 3, "--out", folder)
    images = read_all(folder)
    assert [image.shape for image in images] == [(400, 400)] * 3
    assert not np.array_equal(images[0], images[2])
    assert "Viky, serial 0" in result.stdout


def test_pixels_are_saved_exactly_and_earlier_frames_are_kept(tmp_path):
    producer = Producer(tmp_path)
    producer.sensor[:] = np.arange(producer.sensor.size).reshape(producer.sensor.shape) * 21
    grab_frames(producer.cti, 1, tmp_path / "out")
    grab_frames(producer.cti, 2, tmp_path / "out", pixel_format="Mono12", exposure_ms=2)
    assert np.array_equal(read_all(tmp_path / "out"), [producer.sensor >> shift for shift in (8, 4, 4)])
    assert producer["ExposureTime"] == 2000


def test_bad_input_is_named_and_nothing_is_written(tmp_path, monkeypatch):
    cti, folder = Producer(tmp_path).cti, tmp_path / "out"
    monkeypatch.setenv("GENICAM_GENTL64_PATH", str(tmp_path))
    with pytest.raises(InputError, match=f"does not exist. Installed producers: {cti}"):
        grab_frames(tmp_path / "absent.cti", 1, folder)
    with pytest.raises(InputError, match="cannot be loaded"):
        grab_frames(Path(__file__), 1, folder)
    with pytest.raises(InputError, match="exposure_ms is -1"):
        grab_frames(cti, 1, folder, exposure_ms=-1)
    assert not folder.exists()
