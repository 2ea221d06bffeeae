"""Connecting the instruments that a rig file names. Every driver loads by entry point."""

import time
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, Self

from benchlab.devices.interfaces import Camera, Clock, Device, DeviceError, Display, Setup, Stage
from benchlab.errors import InputError
from benchlab.study.drivers import find_driver
from benchlab.study.lens import LensProfile
from benchlab.study.rig import VIRTUAL, Rig
from benchlab.study.subjects import Subject


class SystemClock:
    def now_s(self) -> float:
        # Before Python 3.13, `monotonic` ticks only every 16 ms on Windows.
        return time.perf_counter()

    def sleep(self, duration_s: float) -> None:
        time.sleep(max(duration_s, 0.0))


class Bench:
    """Open instruments. Using one that was not connected is an `InputError`."""

    def __init__(
        self,
        x: Stage | None,
        z: Stage | None,
        camera: Camera | None,
        display: Display | None,
        clock: Clock,
    ) -> None:
        self.stages: Mapping[str, Stage] = {name: s for name, s in (("x", x), ("z", z)) if s is not None}
        self.clock = clock
        self._camera = camera
        self._display = display
        self._borrowed: Display | None = None

    @property
    def x(self) -> Stage:
        return self._connected("x")

    @property
    def z(self) -> Stage:
        return self._connected("z")

    @property
    def camera(self) -> Camera:
        return self._connected("camera")

    @property
    def display(self) -> Display:
        return self._connected("display")

    @property
    def devices(self) -> dict[str, Device]:
        """Those of `x`, `z`, `camera` and `display` that are connected."""
        others = {"camera": self._camera, "display": self._display}
        return {**self.stages, **{name: device for name, device in others.items() if device is not None}}

    def describe(self) -> dict[str, dict[str, Any]]:
        """Each instrument's identity and settings."""
        return {name: device.describe() for name, device in self.devices.items()}

    def stop(self) -> None:
        """Halt both stages, Z first. If one fails, the other is still halted before the error is raised."""
        _call_all(stage.stop for stage in reversed(list(self.stages.values())))

    def close(self) -> None:
        """Release every instrument, except a display that the caller lent."""
        _call_all(device.close for device in self.devices.values() if device is not self._borrowed)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _connected(self, name: str) -> Any:
        if name not in self.devices:
            raise InputError(f"The bench was opened without its {name}. Connect it first.")
        return self.devices[name]


def open_bench(
    rig: Rig,
    lens: LensProfile,
    subject: Subject | None = None,
    ask: Callable[[str], bool] | None = None,
    *,
    display: Display | None = None,
    clock: Clock | None = None,
    parts: Collection[str] = ("stages", "display", "camera"),
) -> Bench:
    """Connect a rig's instruments. Nothing moves, and a failure closes whatever had opened.

    Parameters
    ----------
    ask
        Puts a yes-or-no question to the operator. Manual stages need it.
    display
        Used in place of the rig's own, and left open when the bench closes.
    parts
        Which instruments to connect; `x` or `z` is one stage. The camera comes configured for `lens`.
    """
    setup = Setup(rig, clock or make_clock(rig), lens, subject, ask, display=display)
    camera = None
    with ExitStack() as opened:

        def connect(group: str, config: Any, setup: Setup) -> Any:
            device = find_driver(group, config.driver).load()(config, setup)
            opened.callback(device.close)
            return device

        for axis in ("x", "z"):
            if "stages" in parts or axis in parts:
                stage = connect("stages", getattr(rig.stages, axis), replace(setup, axis=axis))
                setup = replace(setup, stages={**setup.stages, axis: stage})
        if "display" in parts and display is None:
            setup = replace(setup, display=connect("displays", rig.display, setup))
        if "camera" in parts:
            camera = connect("cameras", rig.camera, setup)
            camera.configure(rig.camera_settings(lens.name))
        opened.pop_all()
    bench = Bench(setup.stages.get("x"), setup.stages.get("z"), camera, setup.display, setup.clock)
    bench._borrowed = display
    return bench


def make_clock(rig: Rig) -> Clock:
    """A clock that jumps if nothing on the rig is real or paced, otherwise the system's."""
    if rig.all_virtual and not rig.virtual.realtime:
        return find_driver("clocks", VIRTUAL).load()()
    return SystemClock()


def _call_all(actions: Iterable[Callable[[], None]]) -> None:
    """Run every action, whatever the earlier ones raise, Ctrl-C included."""
    failures = []
    with ExitStack() as pending:

        def attempt(action: Callable[[], None]) -> None:
            try:
                action()
            except DeviceError as error:
                failures.append(str(error))

        for action in reversed(list(actions)):
            pending.callback(attempt, action)
    if failures:
        raise DeviceError(" ".join(failures))
