"""Any GenICam camera, through harvesters and the maker's GenTL producer."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from genicam import gentl

from benchlab.devices.genicam_settings import Nodes
from benchlab.devices.gentl import CAMERA_ERRORS, Callback, open_acquirer
from benchlab.devices.interfaces import Camera, Clock, DeviceError, Frame, Setup
from benchlab.errors import InputError
from benchlab.study.rig import CameraConfig, CameraSettings

_LEAST_BUFFERS = 16
BUFFERED_S = 0.5
"""How long a stream may go unread, as while the stages are polled, before it loses frames."""
_MOST_BUFFER_BYTES = 128 << 20
_FETCH_S = 0.0005  # a fetch holds the GIL, so it is kept short and followed by a sleep
_TRIGGER_PATIENCE_S = 1.0
_FORMAT_CODES = {"Mono8": 0x01080001, "Mono10": 0x01100003, "Mono12": 0x01100005, "Mono16": 0x01100007}
_IMAGE_PAYLOADS = (
    gentl.PAYLOADTYPE_INFO_IDS.PAYLOAD_TYPE_IMAGE,
    gentl.PAYLOADTYPE_INFO_IDS.PAYLOAD_TYPE_CHUNK_DATA,
)


class _Tally(Callback):
    count = 0

    def emit(self, context: object = None) -> None:
        self.count += 1


class GenicamCamera(Camera):
    """An open camera. Call `configure` before `grab`.

    Parameters
    ----------
    serial
        None takes the producer's first camera.
    frame_rate_hz
        None leaves the camera to run as fast as it can.
    """

    def __init__(
        self, cti: Path, serial: str | None, clock: Clock, frame_rate_hz: float | None = None
    ) -> None:
        self._clock = clock
        self._frame_rate_hz = frame_rate_hz
        self._incomplete = _Tally()
        self._dropped = 0
        self._expected_id: int | None = None
        self._triggered_s = -math.inf
        self._awaiting_frame = False
        self._open = True
        self._name = f"camera {serial or ''}".strip()
        with ExitStack() as self._resources, self._naming_faults():
            self._acquirer, self._identity = self._resources.enter_context(open_acquirer(cti, serial))
            self._acquirer.add_callback(self._acquirer.Events.INCOMPLETE_BUFFER, self._incomplete)
            self._nodes = Nodes(self._acquirer.remote_device.node_map)
            self.settings = self._nodes.read()
            self._other_nodes = self._nodes.read_others()
            self._resources = self._resources.pop_all()

    def describe(self) -> dict[str, Any]:
        return {
            "driver": "genicam",
            **self._identity,
            "settings": self.settings.model_dump(mode="json"),
            "nodes": self._other_nodes,
            "dropped_frames": self._dropped,
            "incomplete_frames": self._incomplete.count,
        }

    def configure(self, settings: CameraSettings) -> CameraSettings:
        with self._naming_faults():
            self._stop_stream()
            try:
                self._nodes.apply(settings, self._frame_rate_hz)
            finally:
                self.settings = self._nodes.read().replace(centre_px=settings.centre_px)
                self._other_nodes = self._nodes.read_others()
        return self.settings

    def discard_stale(self) -> None:
        with self._naming_faults():
            if self._awaiting_frame or self.settings.trigger == "continuous":
                self._stop_stream()

    def grab(self, timeout_s: float) -> Frame:
        with self._naming_faults():
            if self._awaiting_frame:  # the last grab gave up, and its frame may still come
                self._stop_stream()
            if self.settings.trigger == "software" and self._frame_rate_hz:
                self._clock.sleep(self._triggered_s + 1 / self._frame_rate_hz - self._clock.now_s())
            period_s = 1 / self._frame_rate_hz if self._frame_rate_hz else 0.0
            deadline_s = self._clock.now_s() + period_s + self._exposure_s + timeout_s
            incomplete_before = self._incomplete.count
            while True:
                expired = self._clock.now_s() > deadline_s
                if frame := self._poll():
                    return frame
                if expired:
                    break
                self._clock.sleep(_FETCH_S)
        if spoiled := self._incomplete.count - incomplete_before:
            raise DeviceError(
                f"The {self._name} gave only incomplete frames ({spoiled}) for {timeout_s:g} s. "
                "Give it a USB 3 or network port of its own, or lower its frame rate or ROI."
            )
        raise DeviceError(
            f"The {self._name} gave no frame within {timeout_s:g} s. Check its cable and power."
        )

    def close(self) -> None:
        self._open = False
        self._resources.close()

    @property
    def _exposure_s(self) -> float:
        return (self.settings.exposure_ms or 0) / 1000

    def _buffer_count(self) -> int:
        wanted, roi = 0, self.settings.roi
        if self.settings.trigger == "continuous" and self._frame_rate_hz and roi:
            wanted = min(
                round(BUFFERED_S * self._frame_rate_hz), _MOST_BUFFER_BYTES // (2 * roi.width * roi.height)
            )
        return max(wanted, _LEAST_BUFFERS, self._acquirer.min_num_buffers)

    def _poll(self) -> Frame | None:
        if not self._acquirer.is_acquiring():
            self._acquirer.num_buffers = self._buffer_count()
            self._acquirer.start()
        if self.settings.trigger == "software" and not self._awaiting_frame:
            self._awaiting_frame, self._triggered_s = True, self._clock.now_s()
            self._nodes.trigger()
        waited_s = self._clock.now_s() - self._triggered_s
        incomplete_before = self._incomplete.count
        buffer = self._acquirer.try_fetch(timeout=_FETCH_S, is_raw=True)
        if buffer is not None:
            self._awaiting_frame = False
            try:
                return self._copy(buffer)
            finally:
                buffer.parent.queue_buffer(buffer)
        if self._incomplete.count > incomplete_before:
            self._awaiting_frame = False
            if self._expected_id is not None:
                self._expected_id += 1
        elif self._awaiting_frame and waited_s > _TRIGGER_PATIENCE_S + self._exposure_s:
            self._dropped += 1
            self._stop_stream()
        return None

    def _copy(self, buffer: Any) -> Frame:
        """Decode the buffer here, since harvesters keeps row padding among the pixels."""
        time_s = self._clock.now_s()
        roi, pixel_format = self.settings.roi, self.settings.pixel_format
        assert roi is not None  # as read back
        code = _FORMAT_CODES[pixel_format]
        if buffer.payload_type not in _IMAGE_PAYLOADS or _info(buffer, "pixel_format", code) != code:
            raise DeviceError(
                f"The {self._name} does not send plain {pixel_format} images. Restore its defaults."
            )
        dtype = np.dtype("u1" if pixel_format == "Mono8" else "<u2")
        height, width = _info(buffer, "height", 0) or roi.height, _info(buffer, "width", 0) or roi.width
        strides = (width * dtype.itemsize + _info(buffer, "padding_x", 0), dtype.itemsize)
        image = np.ndarray(
            (height, width), dtype, buffer.raw_buffer, _info(buffer, "image_offset", 0), strides
        )
        frame_id = _info(buffer, "frame_id", None)
        if frame_id is not None:
            if self._expected_id is not None:
                self._dropped += max(frame_id - self._expected_id, 0)  # a counter may wrap
            self._expected_id = frame_id + 1
        return Frame(image.copy(), time_s, frame_id, _info(buffer, "timestamp_ns", None))

    def _stop_stream(self) -> None:
        self._awaiting_frame, self._expected_id = False, None
        self._acquirer.stop()

    @contextmanager
    def _naming_faults(self) -> Iterator[None]:
        if not self._open:  # touching a destroyed camera's nodes crashes the process
            raise DeviceError(f"The {self._name} has been closed. Connect it again.")
        try:
            yield
        except CAMERA_ERRORS as error:
            raise DeviceError(f"The {self._name} failed ({error}). Check its cable and power.") from error


def _info(buffer: Any, name: str, absent: Any) -> Any:
    """One of the facts about a buffer that a producer need not give."""
    try:
        return getattr(buffer, name)
    except gentl.GenericException:
        return absent


def connect(config: CameraConfig, setup: Setup) -> Camera:
    cti = Path(config.cti or "")
    # A producer is a program, so a study must not be able to name one that came inside its folder.
    if not cti.is_absolute():
        raise InputError(f"In the rig file, camera.cti is '{config.cti}'. Give the .cti file's full path.")
    return GenicamCamera(cti, config.serial, setup.clock, config.frame_rate_hz)
