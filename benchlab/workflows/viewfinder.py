"""What an operator needs of a live frame to align the camera and set its exposure."""

import math
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from benchlab.acquisition.events import Event
from benchlab.errors import BenchlabError
from benchlab.measures import Ellipse
from benchlab.study import CameraSettings, LensProfile, Rig
from benchlab.tracking import Tracker

_SATURATED_SHARE = 0.01


@dataclass(frozen=True)
class LiveFrame(Event):
    image: NDArray[Any]
    full_scale: int
    pupil: Ellipse | None
    saturated_share: float
    centre_px: tuple[float, float]
    """Where the lens's axis meets the frame, and so where the pupil belongs at neutral."""
    px_per_mm: float
    """On the eye, at its nominal distance."""
    off_centre_mm: tuple[float, float]
    """The pupil's X and Y from the lens's axis: the camera should move this far. NaN without a pupil."""
    problem: str | None
    """Why the lens's model cannot look for a pupil."""

    @property
    def saturated(self) -> bool:
        return self.saturated_share > _SATURATED_SHARE


class Viewfinder:
    """Measures the frames of one camera setting. A lens with no usable model still gets a picture."""

    def __init__(self, rig: Rig, lens: LensProfile, eye: str, settings: CameraSettings) -> None:
        self._sensor = sensor = rig.sensor_geometry(lens, settings)
        self._px_per_mm = lens.focal_px * lens.pitch_um / sensor.pitch_um / rig.camera.eye_distance_mm
        self._tracker: Tracker | None = None
        self._problem: str | None = None
        try:
            self._tracker = Tracker.for_bench(rig, lens, eye, settings)
        except BenchlabError as error:
            self._problem = str(error)

    def look(self, image: NDArray[Any]) -> LiveFrame:
        sensor, px_per_mm, pupil = self._sensor, self._px_per_mm, self._find_pupil(image)
        centre_px = sensor.centre_px or ((image.shape[1] - 1) / 2, (image.shape[0] - 1) / 2)
        cx, cy = pupil[:2] if pupil else (math.nan, math.nan)
        # Unflipped, the subject's right is on the image's left, and the brow at its top.
        off_centre_mm = (
            (cx - centre_px[0]) / px_per_mm * (1 if sensor.flip_x else -1),
            (cy - centre_px[1]) / px_per_mm * (1 if sensor.flip_y else -1),
        )
        saturated_share = float((image >= sensor.full_scale).mean())
        return LiveFrame(
            image,
            sensor.full_scale,
            pupil,
            saturated_share,
            centre_px,
            px_per_mm,
            off_centre_mm,
            self._problem,
        )

    def _find_pupil(self, image: NDArray[Any]) -> Ellipse | None:
        try:
            return self._tracker.find_pupil(image) if self._tracker else None
        except BenchlabError as error:
            self._tracker, self._problem = None, str(error)
            return None
