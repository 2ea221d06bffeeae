"""A simulated person in the chair. What they do is a pure function of their seed, the time and the target."""

import hashlib
import math
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from benchlab.rendering import Expression, Face, Lighting, Scene
from benchlab.rendering.scene import Vector
from benchlab.study.rig import Rig

Direction = tuple[float, float]

_STUDY = 2  # training scenes draw from another stream, so no seed can make a subject a training face
_DRIFT_SD_MM = 0.11
_SACCADE_LATENCY_S, _SACCADE_S = 0.18, 0.05
_BLINK_S = 0.3


class _Stream(IntEnum):
    TRAITS = auto()
    FIXATION = auto()
    TREMOR = auto()
    DRIFT = auto()
    SKIN = auto()
    PUPIL = auto()
    LIGHT = auto()
    BLINK = auto()
    NOISE = auto()


@dataclass(frozen=True)
class Fixation:
    """The target on show, when it appeared, and the one before. None is a blank screen."""

    target_deg: Direction | None = None
    onset_s: float = -1.0
    previous_deg: Direction | None = None


class VirtualSubject:
    """A face and its habits, decided by the rig's seed and the subject's id.

    A `phantom` is an artificial eye: it looks straight ahead, and nothing about it moves.
    """

    def __init__(
        self, rig: Rig, subject_id: str, eye: Literal["left", "right"] = "right", phantom: bool = False
    ) -> None:
        self._key = (
            _STUDY,
            rig.virtual.seed,
            int.from_bytes(hashlib.sha256(subject_id.encode()).digest()[:8]),
        )
        self._phantom = phantom
        rng = self._rng(_Stream.TRAITS)
        self.face = Face.draw(rng)
        self._seating_mm = rng.uniform(-0.7, 0.7, 3)
        self._pupil_mm = rng.uniform(3.0, 5.2)
        self._scatter_deg = rng.uniform(0.32, 0.4)
        self._blink_interval_s = rng.uniform(3.2, 6.0)
        lamps = Lighting()
        self._seated = Scene(
            self.face,
            eye,
            pupil_mm=self._pupil_mm,
            lighting=replace(lamps, ambient=rig.virtual.ambient * sum(lamps.lamp_levels)),
            camera_tilt_deg=rig.camera.tilt_deg,
            eye_distance_mm=rig.camera.eye_distance_mm,
        )

    def scene(
        self,
        time_s: float,
        fixation: Fixation,
        slip_mm: Vector = (0.0, 0.0, 0.0),
        tilt_deg: Vector = (0.0, 0.0, 0.0),
    ) -> Scene:
        """What a camera sees that has been moved by `slip_mm` from neutral. The head's drift adds to that."""
        x_mm, y_mm, z_mm = (self._seating_mm + self.drift_mm(time_s) + slip_mm).tolist()
        seated = replace(self._seated, slip_mm=(x_mm, y_mm, z_mm), tilt_deg=tilt_deg)
        if self._phantom:
            return seated
        light = np.tanh(self._wander(_Stream.LIGHT, time_s, 10.0, 3)).tolist()
        levels = zip(seated.lighting.lamp_levels, light[:2], strict=True)
        return replace(
            seated,
            gaze_deg=self._gaze_deg(time_s, fixation),
            pupil_mm=self._pupil_mm
            * (1 + 0.2 * math.tanh(0.6 * self._wander(_Stream.PUPIL, time_s, 5.0, 1)[0])),
            closure=self._closure(time_s),
            expression=Expression.of(self.face, self._wander(_Stream.SKIN, time_s, 12.0, Expression.SIZE)),
            lighting=replace(
                seated.lighting,
                lamp_levels=tuple(level * (1 + 0.08 * change) for level, change in levels),
                ambient=seated.lighting.ambient * (1 + 0.7 * light[2]),
            ),
        )

    def drift_mm(self, time_s: float) -> NDArray[np.float64]:
        """The slip (X, Y, Z) that the head's own movement in the rest causes."""
        return np.zeros(3) if self._phantom else _DRIFT_SD_MM * self._wander(_Stream.DRIFT, time_s, 9.0, 3)

    def noise_seed(self, time_s: float) -> int:
        """Seeds the sensor's noise in a frame taken at this time."""
        return int(self._rng(_Stream.NOISE, round(time_s * 1e6)).integers(2**62))

    def _gaze_deg(self, time_s: float, fixation: Fixation) -> Direction:
        miss_deg = self._rng(_Stream.FIXATION, round(fixation.onset_s * 1e3)).normal(0, self._scatter_deg, 2)
        goal_deg = np.array(fixation.target_deg or (0.0, 0.0)) + miss_deg
        flown = min(max((time_s - fixation.onset_s - _SACCADE_LATENCY_S) / _SACCADE_S, 0.0), 1.0)
        gaze_deg = goal_deg + (np.array(fixation.previous_deg or (0.0, 0.0)) - goal_deg) * (1 - flown)
        azimuth_deg, elevation_deg = (gaze_deg + 0.05 * self._wander(_Stream.TREMOR, time_s, 0.2, 2)).tolist()
        return azimuth_deg, elevation_deg

    def _closure(self, time_s: float) -> float:
        """One blink falls at a random moment of each interval. The lid drops fast and lifts slowly."""
        interval, into_s = divmod(time_s, self._blink_interval_s)
        start_s = self._rng(_Stream.BLINK, int(interval)).uniform(0, self._blink_interval_s - _BLINK_S)
        return float(np.interp((into_s - start_s) / _BLINK_S, [0, 0.2, 0.5, 1], [0, 1, 1, 0]))

    def _wander(self, stream: _Stream, time_s: float, pace_s: float, size: int) -> NDArray[np.float64]:
        """Continuous noise of unit variance, which forgets its past in `pace_s` to twice that."""
        knot, into = divmod(time_s / pace_s, 1)
        before, after = (self._rng(stream, int(knot) + step).standard_normal(size) for step in (0, 1))
        return before * math.cos(into * math.pi / 2) + after * math.sin(into * math.pi / 2)

    def _rng(self, stream: _Stream, index: int = 0) -> np.random.Generator:
        return np.random.default_rng([*self._key, stream, index % 2**63])
