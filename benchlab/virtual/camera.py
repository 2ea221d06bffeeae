"""A camera on the stages, which looks at a virtual subject, who looks at the display."""

import math
from typing import Any

from benchlab.devices.interfaces import DeviceError, Frame, Setup, SimulatedCamera, Truth
from benchlab.errors import InputError
from benchlab.rendering.scene import Vector
from benchlab.study.rig import CameraConfig, CameraSettings, StageConfig
from benchlab.virtual.display import VirtualDisplay
from benchlab.virtual.point_source import PointSource
from benchlab.virtual.sensor import VirtualSensor
from benchlab.virtual.stage import VirtualStage
from benchlab.virtual.subject import Fixation, VirtualSubject


class VirtualCamera(SimulatedCamera):
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        person = setup.subject
        self.subject = (
            VirtualSubject(setup.rig, person.id, person.eye, phantom=person.role == "phantom")
            if person
            else VirtualSubject(setup.rig, "", phantom=True)
        )
        self.sensor = VirtualSensor(setup.rig, setup.lens)
        self._y_mm = 0.0
        self._tilt_deg: Vector = (0.0, 0.0, 0.0)
        self._frame_count = 0
        self._closed = False
        self._source: PointSource | None = None

    def configure(self, settings: CameraSettings) -> CameraSettings:
        if settings != self.sensor.settings:
            self.sensor = VirtualSensor(self._setup.rig, self._setup.lens, settings)
        return self.sensor.settings

    def displace(self, y_mm: float, tilt_deg: Vector) -> None:
        self._y_mm, self._tilt_deg = y_mm, tilt_deg

    def face_point_source(self, distance_mm: float, lit: bool) -> None:
        """Replace the subject by a point source this far from where the lens now is, in a dark room."""
        self._source = PointSource(distance_mm, (self.offset_mm("x"), self.offset_mm("z")), lit)

    def discard_stale(self) -> None:
        """Nothing is buffered: a frame is exposed when it is asked for."""

    def grab(self, timeout_s: float) -> Frame:
        if self._closed:
            raise DeviceError("The virtual camera is closed.")
        clock = self._setup.clock
        clock.sleep(1 / self._setup.rig.camera.frame_rate_hz)
        time_s = clock.now_s()
        moved_mm = (self.offset_mm("x"), self._y_mm, self.offset_mm("z"))
        self._frame_count += 1
        if self._source:
            signal = self._source.signal(self.sensor.imager, self.sensor.shape_px, moved_mm[::2])
            return Frame(self.sensor.read(signal, self.subject.noise_seed(time_s)), time_s, self._frame_count)
        scene = self.subject.scene(time_s, self._fixation(), moved_mm, self._tilt_deg)
        image, pupil = self.sensor.capture(scene, self.subject.noise_seed(time_s))
        x_mm, y_mm, z_mm = (self.subject.drift_mm(time_s) + moved_mm).tolist()
        nan = math.nan
        truth = Truth(scene.gaze_deg if pupil else (nan, nan), pupil or (nan,) * 5, (x_mm, y_mm, z_mm))
        return Frame(image, time_s, self._frame_count, truth=truth)

    def offset_mm(self, axis: str) -> float:
        """How far the `x` or `z` stage has really carried the camera from where it faces the eye."""
        stage = self._setup.stages.get(axis)
        if stage is None:
            return 0.0
        config: StageConfig = getattr(self._setup.rig.stages, axis)
        facing_mm = sum(config.travel_mm) / 2 if config.neutral_mm is None else config.neutral_mm
        at_mm = stage.true_position_mm() if isinstance(stage, VirtualStage) else stage.status().position_mm
        return config.direction * (at_mm - facing_mm)

    def describe(self) -> dict[str, Any]:
        return {
            "driver": "virtual",
            "model": "virtual camera",
            "seed": self._setup.rig.virtual.seed,
            "settings": self.sensor.settings.model_dump(mode="json"),
            "dropped_frames": 0,
            "incomplete_frames": 0,
        }

    def close(self) -> None:
        self._closed = True

    def _fixation(self) -> Fixation:
        display = self._setup.display
        if isinstance(display, VirtualDisplay):
            return Fixation(display.target_deg, display.onset_s, display.previous_target_deg)
        return Fixation()


def connect(config: CameraConfig, setup: Setup) -> VirtualCamera:
    if setup.display is not None and not isinstance(setup.display, VirtualDisplay):
        raise InputError(
            "A virtual subject cannot see a real screen. Set the rig's display driver to virtual."
        )
    return VirtualCamera(setup)
