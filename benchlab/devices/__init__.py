"""The stage, camera and display interfaces, and the drivers for real instruments."""

from benchlab.devices.bench import Bench, SystemClock, make_clock, open_bench
from benchlab.devices.interfaces import (
    Camera,
    Clock,
    Device,
    DeviceError,
    Display,
    Frame,
    Setup,
    SimulatedCamera,
    Stage,
    StageStatus,
    Truth,
)

__all__ = [
    "Bench",
    "Camera",
    "Clock",
    "Device",
    "DeviceError",
    "Display",
    "Frame",
    "Setup",
    "SimulatedCamera",
    "Stage",
    "StageStatus",
    "SystemClock",
    "Truth",
    "make_clock",
    "open_bench",
]
