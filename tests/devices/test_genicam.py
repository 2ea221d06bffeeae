"""The GenICam driver, through harvesters, on a producer that serves known images and faults."""

import signal
from contextlib import ExitStack, closing

import numpy as np
import pytest

from benchlab.devices import DeviceError, SystemClock, genicam_camera
from benchlab.devices.genicam_camera import GenicamCamera
from benchlab.errors import InputError
from benchlab.study.rig import CameraSettings, Roi
from tests.support.gentl_producer import SERIAL, Producer

WAIT_S = 20
either_trigger = pytest.mark.parametrize("trigger", ["software", "continuous"])


@pytest.fixture
def producer(tmp_path):
    producer = Producer(tmp_path)
    producer.sensor[:] = np.random.default_rng(0).integers(0, 65536, producer.sensor.shape)
    return producer


@pytest.fixture
def connect():
    with ExitStack() as opened:

        def open_camera(producer, **settings):
            camera = opened.enter_context(closing(GenicamCamera(producer.cti, SERIAL, SystemClock())))
            camera.configure(CameraSettings(**settings))
            return camera

        yield open_camera


@pytest.mark.parametrize("padding", [0, 6])
@pytest.mark.parametrize("bits", [8, 10, 12, 16])
def test_frames_are_exactly_the_pixels_served(producer, connect, bits, padding):
    producer["padding"] = padding
    camera = connect(producer, pixel_format=f"Mono{bits}")
    frames = [
        camera.grab(WAIT_S) for _ in range(20)
    ]  # more than it has buffers, each overwritten when requeued
    assert all(np.array_equal(frame.image, producer.sensor >> (16 - bits)) for frame in frames)


def test_settings_reach_the_camera_and_automatic_functions_go_off(producer, connect):
    roi = Roi(x=4, y=2, width=16, height=10)
    camera = connect(
        producer, exposure_ms=2.5, gain_db=6, binning=2, flip_x=True, roi=roi, pixel_format="Mono16"
    )
    held = {name: producer[name] for name in ("ExposureTime", "Gain", "ExposureAuto", "GainAuto", "Gamma")}
    assert held == {"ExposureTime": 2500, "Gain": 6, "ExposureAuto": 0, "GainAuto": 0, "Gamma": 1}
    binned = producer.sensor[:, ::-1].reshape(24, 2, 32, 2).sum((1, 3)) // 4
    assert np.array_equal(camera.grab(WAIT_S).image, binned[2:12, 4:20])
    assert camera.describe()["nodes"]["Gamma"] == 1


@either_trigger
def test_a_frame_after_discarding_was_exposed_after_it(producer, connect, trigger):
    camera = connect(producer, trigger=trigger)
    for position in range(1, 4):
        camera.grab(WAIT_S)
        producer.wait_for_exposures(3 * (trigger == "continuous"))
        producer.sensor[:] = position << 8
        camera.discard_stale()
        assert np.all(camera.grab(WAIT_S).image == position)


def test_a_frame_that_came_too_late_is_not_taken_for_the_next(producer, connect):
    camera = connect(producer)
    camera.grab(WAIT_S)
    producer["on_demand"] = 1
    with pytest.raises(DeviceError, match="no frame"):
        camera.grab(0.02)
    producer["on_demand"], producer["images_served"] = 0, 1
    while producer["exposures"] < 2:
        SystemClock().sleep(0.002)
    producer.sensor[:] = 7 << 8
    assert np.all(camera.grab(WAIT_S).image == 7)


@either_trigger
def test_incomplete_frames_are_counted_and_capture_resumes(producer, connect, trigger):
    camera = connect(producer, trigger=trigger)
    producer["incomplete_next"] = 20
    assert np.array_equal(camera.grab(WAIT_S).image, producer.sensor >> 8)
    assert (camera.describe()["incomplete_frames"], camera.describe()["dropped_frames"]) == (20, 0)


def test_a_lost_triggered_frame_is_counted_and_taken_again(producer, connect, monkeypatch):
    monkeypatch.setattr(genicam_camera, "_TRIGGER_PATIENCE_S", 0.3)
    camera = connect(producer)
    producer["drop_next"] = 1
    camera.grab(WAIT_S)
    assert camera.describe()["dropped_frames"] >= 1


def test_frames_lost_to_a_slow_reader_are_counted(producer, connect):
    camera = connect(producer, trigger="continuous")
    first = camera.grab(WAIT_S)
    producer.wait_for_exposures(30)
    frames = [camera.grab(WAIT_S) for _ in range(20)]
    assert camera.describe()["dropped_frames"] == frames[-1].frame_id - first.frame_id - 20 > 0
    assert all(np.array_equal(frame.image, producer.sensor >> 8) for frame in frames)


@either_trigger
@pytest.mark.parametrize("fault", ["silent", "unplugged"])
def test_a_lost_camera_is_an_error_and_can_be_connected_again(producer, connect, trigger, fault):
    camera = connect(producer, trigger=trigger)
    camera.grab(WAIT_S)
    producer[fault] = 1
    with pytest.raises(DeviceError, match=f"camera {SERIAL}"):
        [camera.grab(0.05) for _ in range(20)]
    with pytest.raises(DeviceError):
        camera.discard_stale()
        camera.grab(0.05)
    camera.close()
    producer[fault] = 0
    assert connect(producer).grab(WAIT_S).image.any()


def test_black_frames_with_a_frozen_clock_are_kept_in_the_hosts_order(producer, connect):
    producer.sensor[:], producer["frozen_clock"] = 0, 1
    camera = connect(producer)
    frames = [camera.grab(WAIT_S) for _ in range(3)]
    assert [frame.device_time_ns for frame in frames] == [1, 1, 1]
    assert frames[0].time_s < frames[1].time_s < frames[2].time_s


def test_an_exposure_that_does_not_take_is_reported_with_the_real_value(producer, connect):
    camera = connect(producer, exposure_ms=3)
    producer.ignore_writes_to("ExposureTime")
    with pytest.raises(DeviceError, match="holds exposure_ms = 3 after being set to 8"):
        camera.configure(CameraSettings(exposure_ms=8))
    assert camera.describe()["settings"]["exposure_ms"] == 3


def test_an_older_name_for_exposure_is_used(tmp_path, connect):
    producer = Producer(tmp_path, without=["ExposureTime", "Gain"])
    assert connect(producer, exposure_ms=2).settings.gain_db is None
    assert producer["ExposureTimeAbs"] == 2000


@pytest.mark.parametrize(
    "camera, settings, message",
    [
        (
            {"without": ["ExposureTime", "ExposureTimeAbs"]},
            {},
            "no ExposureTime setting. Set exposure_ms to null",
        ),
        ({"without": ["TriggerSource"]}, {}, "Change trigger to continuous"),
        ({"without": ["ReverseX"]}, {"flip_x": True}, "no such setting.*flip_x"),
        ({"formats": ["Mono10Packed"]}, {"pixel_format": "Mono10"}, "offers Mono10Packed"),
        ({}, {"roi": Roi(width=10, height=10)}, "8 to 64 in steps of 4"),
        ({}, {"roi": Roi(x=40, width=32, height=10)}, "OffsetX = 40"),
        ({}, {"gain_db": 40}, "Use 0 to 24"),
    ],
)
def test_a_setting_that_the_camera_lacks_is_refused_by_name(tmp_path, connect, camera, settings, message):
    with pytest.raises(InputError, match=message):
        connect(Producer(tmp_path, **camera), **settings)


def test_a_camera_is_bound_to_its_serial_number(producer):
    with pytest.raises(DeviceError, match=f"camera 42 was not found.*sees Test camera {SERIAL}"):
        GenicamCamera(producer.cti, "42", SystemClock())


def test_a_camera_held_by_another_program_says_so(producer, connect):
    producer["busy"] = 1
    with pytest.raises(DeviceError, match="Close the vendor's viewer"):
        connect(producer)


def test_an_open_camera_survives_a_second_discovery_and_leaves_ctrl_c_alone(producer, connect):
    handler = signal.getsignal(signal.SIGINT)
    camera = connect(producer)
    with pytest.raises(DeviceError, match="already open"):
        connect(producer)
    assert camera.grab(WAIT_S).image.any()
    assert signal.getsignal(signal.SIGINT) is handler
    camera.close()
    with pytest.raises(DeviceError, match="closed"):
        camera.configure(CameraSettings())
