"""From a camera's frames to pupil, slip and gaze."""

import math
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from benchlab.errors import InputError
from benchlab.measures import Ellipse
from benchlab.study import CameraSettings, LensProfile, Rig, default_rig, shipped_lens
from benchlab.study.rig import SensorGeometry
from benchlab.tracking.calibration import CalibrationError, CalibrationQuality
from benchlab.tracking.frames import Crop
from benchlab.tracking.geometry import Mount, Pinhole, Vector
from benchlab.tracking.methods import NetworkMethod, RefinedMethod
from benchlab.tracking.model import ModelInfo, count_mmacs
from benchlab.tracking.network import Network, Observation

Method = Literal["refined", "network"]
METHODS: tuple[Method, ...] = ("refined", "network")

_NO_PUPIL = Ellipse(*[math.nan] * 5)


class Estimate(NamedTuple):
    """What the tracker makes of one frame. Whatever is unknown is NaN.

    Attributes
    ----------
    valid
        Whether there is a gaze. There is none in a blink, or when the eye is lost.
    pupil
        In the raw frame's pixels.
    slip_mm
        The camera's X, Y and Z, from where it was during calibration.
    gaze_deg
        The visual axis's Fick azimuth and elevation, in the head's frame.
    """

    valid: bool
    pupil: Ellipse = _NO_PUPIL
    slip_mm: tuple[float, float, float] = (math.nan, math.nan, math.nan)
    gaze_deg: tuple[float, float] = (math.nan, math.nan)


class Recorded(Protocol):
    """What a tracker may know of a session: how its frames were taken."""

    @property
    def rig(self) -> Rig: ...
    @property
    def lens_profile(self) -> LensProfile: ...
    @property
    def eye(self) -> str: ...
    @property
    def camera_settings(self) -> CameraSettings | None: ...


class Tracker:
    """Tracks one eye through one lens. Calibrate it, then give it frames in the order they were taken.

    Parameters
    ----------
    tilt_deg
        How far below the line of sight the camera is.
    method
        `network` reads each frame on its own. `refined` also registers the skin and the iris against the
        calibration, and learns from earlier frames how far the skin has crept.
    """

    def __init__(
        self,
        lens: LensProfile,
        sensor: SensorGeometry,
        tilt_deg: float,
        eye: str = "right",
        method: str = "refined",
    ) -> None:
        if eye not in ("left", "right"):
            raise InputError(f"eye is {eye!r}: it must be 'left' or 'right'.")
        self.lens, self.sensor, self.tilt_deg, self.eye = lens, sensor, tilt_deg, eye
        self.method = _known(method)
        self._network = Network(lens)
        height, width = lens.shape_px
        self._mount = Mount(Pinhole(lens.focal_px, (width - 1) / 2, (height - 1) / 2), tilt_deg, eye)
        self._crop: Crop | None = None
        self._methods: dict[Method, NetworkMethod | RefinedMethod] = {}
        self._calibration: tuple[list[Observation], Vector] | None = None

    @classmethod
    def for_bench(
        cls,
        rig: Rig,
        lens: LensProfile,
        eye: str = "right",
        settings: CameraSettings | None = None,
        method: str = "refined",
    ) -> Self:
        """For this rig's camera, with `settings` as it holds them; by default, the rig's for this lens."""
        return cls(lens, rig.sensor_geometry(lens, settings), rig.camera.tilt_deg, eye, method)

    @classmethod
    def for_session(cls, session: Recorded, method: str = "refined") -> Self:
        """For a session's lens, eye side and camera geometry."""
        return cls.for_bench(session.rig, session.lens_profile, session.eye, session.camera_settings, method)

    @classmethod
    def for_lens(cls, lens: str | LensProfile, method: str = "refined", eye: str = "right") -> Self:
        """For a profile, or a shipped lens by name, on the default virtual rig."""
        profile = shipped_lens(lens) if isinstance(lens, str) else lens
        return cls.for_bench(default_rig(), profile, eye, method=method)

    @property
    def model_path(self) -> Path:
        """The whole float ONNX graph."""
        return self._network.path

    @property
    def model_info(self) -> ModelInfo:
        return self._network.info

    @cached_property
    def mmacs(self) -> float:
        """Millions of multiply-accumulates in the float graph, for one frame."""
        return count_mmacs(self.model_path)

    @property
    def calibrated(self) -> bool:
        return self._calibration is not None

    def calibrate(self, images: Iterable[ArrayLike], targets_deg: ArrayLike) -> CalibrationQuality:
        """Learn this subject from raw frames (N, H, W) taken at neutral, and their targets (N, 2).

        Blinks, and frames in which the subject looked elsewhere, are left out. If too little remains, this
        raises `CalibrationError` and keeps any earlier calibration. A single target fixes an offset alone,
        which suits an artificial eye.
        """
        return self.calibrate_observed([self.observe(image) for image in images], targets_deg)

    def calibrate_observed(
        self, observations: list[Observation], targets_deg: ArrayLike
    ) -> CalibrationQuality:
        """`calibrate`, for frames that have been through `observe`."""
        try:
            targets = np.array(targets_deg, np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"targets_deg must be rows of two numbers ({error}).") from error
        if not observations:
            raise CalibrationError("There are no calibration frames. Record a calibration first.")
        if targets.shape != (len(observations), 2) or not (abs(targets) < 90).all():
            raise InputError(
                f"targets_deg must be {len(observations)} rows, one for each frame, of azimuth and "
                f"elevation within ±90°. Its shape is {targets.shape}."
            )
        network = NetworkMethod(self._mount, observations, targets)
        methods: dict[Method, NetworkMethod | RefinedMethod] = {"network": network}
        if self.method == "refined":
            methods["refined"] = RefinedMethod(network, observations, targets)
        self._methods, self._calibration = methods, (observations, targets)
        return methods[self.method].solver.quality

    def track(self, image: ArrayLike) -> Estimate:
        """The estimate for the next raw frame (H, W)."""
        return self.estimate(self.observe(image))

    def forget(self) -> None:
        """Keep the calibration but not the frames since, as before a jump to another part of a session."""
        if isinstance(refined := self._methods.get("refined"), RefinedMethod):
            refined.filter.forget()

    def find_pupil(self, image: ArrayLike) -> Ellipse | None:
        """The pupil in a raw frame's pixels, or None. This needs no calibration."""
        return self.pupil_of(self.observe(image))

    def observe(self, image: ArrayLike) -> Observation:
        """The first half of `track`: one pass of the network, which both methods can share."""
        raw = np.asarray(image)
        if self._crop is None or raw.shape != self._crop.raw_shape:
            self._crop = Crop(raw.shape, self.sensor, self.lens)
        return self._network.observe(self._crop.apply(raw))

    def pupil_of(self, observation: Observation) -> Ellipse | None:
        """An observation's pupil in the raw frame's pixels. This needs no calibration."""
        return self._crop.to_raw(observation.pupil) if self._crop and observation.pupil else None

    def estimate(self, observation: Observation, method: str | None = None) -> Estimate:
        """The second half of `track`, by either method. Give each method a frame once, and in order."""
        calibrated = self._calibrated(method)
        pupil = self.pupil_of(observation)
        if pupil is None:
            return Estimate(False)
        found = calibrated.estimate(observation)
        if found is None:
            return Estimate(False, pupil)
        slip_mm, gaze_deg = found
        return Estimate(True, pupil, tuple(slip_mm.tolist()), tuple(gaze_deg.tolist()))

    def gaze_with_slip(self, observation: Observation, slip_mm: ArrayLike) -> tuple[float, float]:
        """The gaze that `refined` would give if it took the slip to be `slip_mm`. This is for ablations."""
        solver = self._calibrated("refined").solver
        if observation.pupil is None:
            return math.nan, math.nan
        azimuth_deg, elevation_deg = solver(observation.pupil, np.asarray(slip_mm, np.float64)).tolist()
        return azimuth_deg, elevation_deg

    def _calibrated(self, method: str | None) -> NetworkMethod | RefinedMethod:
        name = _known(method or self.method)
        if self._calibration is None:
            raise InputError("This tracker is not calibrated. Call calibrate(images, targets_deg) first.")
        if name not in self._methods:
            network = self._methods["network"]
            assert isinstance(network, NetworkMethod)
            self._methods[name] = RefinedMethod(network, *self._calibration)
        return self._methods[name]


def _known(method: str) -> Method:
    for name in METHODS:
        if name == method:
            return name
    raise InputError(f"method is {method!r}: it must be 'refined' or 'network'.")
