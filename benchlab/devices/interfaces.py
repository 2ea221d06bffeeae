"""What the runner needs of a stage, a camera and a display, whether real or virtual."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from benchlab.errors import RunError
from benchlab.study.lens import LensProfile
from benchlab.study.rig import CameraSettings, Rig
from benchlab.study.subjects import Subject


class DeviceError(RunError):
    """An instrument failed, fell silent or answered nonsense. The message names it."""


class Clock(Protocol):
    """Monotonic time. A virtual clock jumps instead of sleeping."""

    def now_s(self) -> float: ...

    def sleep(self, duration_s: float) -> None: ...


class Device(ABC):
    """An open instrument. No call blocks for longer than one exchange with it, or its stated timeout."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """Identity and settings as read from the device, as JSON values. Sessions record them."""

    @abstractmethod
    def close(self) -> None:
        """Release the device. Safe to call twice, and after a fault."""


@dataclass(frozen=True)
class StageStatus:
    position_mm: float
    """In the controller's own coordinates. Meaningless until `homed`."""
    moving: bool
    homed: bool


class Stage(Device):
    """One axis. Motion calls return at once, and the caller polls `status`. Any thread may call."""

    @abstractmethod
    def start_home(self) -> None: ...

    @abstractmethod
    def start_move(self, position_mm: float, speed_mm_s: float) -> None:
        """Start an absolute move. `status().moving` is true from now until it has ended."""

    @abstractmethod
    def stop(self) -> None:
        """Halt at once. It does not wait for another thread's exchange."""

    @abstractmethod
    def status(self) -> StageStatus:
        """Read the controller. Raises `DeviceError` if it reports a fault."""


@dataclass(frozen=True)
class Truth:
    """What a simulated subject really did. Gaze and pupil are NaN while the eye is closed."""

    gaze_deg: tuple[float, float]
    pupil: tuple[float, float, float, float, float]
    slip_mm: tuple[float, float, float]
    """The camera's displacement relative to the head, from the rig's own neutral positions."""


@dataclass(frozen=True)
class Frame:
    image: NDArray[np.uint8] | NDArray[np.uint16]
    time_s: float
    """When the frame arrived, on the bench's clock."""
    frame_id: int | None = None
    device_time_ns: int | None = None
    truth: Truth | None = None


class Camera(Device):
    """One camera. Only one thread at a time may call it."""

    @abstractmethod
    def configure(self, settings: CameraSettings) -> CameraSettings:
        """Apply settings, and return what the camera then holds."""

    @abstractmethod
    def discard_stale(self) -> None:
        """Make sure that every later `grab` gives a frame exposed after this call."""

    @abstractmethod
    def grab(self, timeout_s: float) -> Frame:
        """The next frame, as a copy. Raises `DeviceError` if it is not there `timeout_s` after it is due."""


class SimulatedCamera(Camera):
    """A camera that can also slip in the ways that X and Z stages cannot."""

    @abstractmethod
    def displace(self, y_mm: float, tilt_deg: tuple[float, float, float]) -> None:
        """Shift along Y, and turn about X, Y and Z."""


class Display(Device):
    """The screen that the subject looks at."""

    on_stop: Callable[[], None] | None = None
    """Called, from any thread, when Escape is pressed on the screen or its window is closed."""

    @abstractmethod
    def show_target(self, target_deg: tuple[float, float] | None) -> float:
        """Show a target in this direction from the tracked eye, or none. Returns when it appeared."""


@dataclass(frozen=True)
class Setup:
    """What a driver's `connect` function may need to know. The camera is connected last."""

    rig: Rig
    clock: Clock
    lens: LensProfile
    subject: Subject | None = None
    ask: Callable[[str], bool] | None = None
    """Puts a question to the operator, where there is one."""
    stages: Mapping[str, Stage] = field(default_factory=dict)
    display: Display | None = None
    axis: str | None = None
    """`x` or `z`, while a stage is being connected."""
