"""From a frame to pupil, slip and gaze. Nothing here imports torch."""

from benchlab.tracking.calibration import CalibrationError, CalibrationQuality
from benchlab.tracking.frames import crop_and_bin
from benchlab.tracking.network import Observation
from benchlab.tracking.tracker import METHODS, Estimate, Method, Tracker

__all__ = [
    "METHODS",
    "CalibrationError",
    "CalibrationQuality",
    "Estimate",
    "Method",
    "Observation",
    "Tracker",
    "crop_and_bin",
]
