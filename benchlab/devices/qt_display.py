"""The subject's display: a full-screen Qt window, in a process of its own.

Apart from the caller it needs no event loop, any thread may use it, and it hears Escape even while
the command line waits for a stage or the operator's window is busy.
"""

import json
import math
import queue
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from benchlab.devices.interfaces import DeviceError, Display, Setup
from benchlab.errors import InputError, RunError
from benchlab.study.rig import DisplayConfig

TARGET_DIAMETER_DEG = 0.6
_START_TIMEOUT_S = 60.0
_DRAW_TIMEOUT_S = 10.0


class QtDisplay(Display):
    """Targets on the rig's monitor. Escape in the window, or an attempt to close it, halts the stages."""

    def __init__(self, config: DisplayConfig, setup: Setup) -> None:
        self._config, self._setup = config, setup
        self._eye = setup.subject.eye if setup.subject else "right"
        self._answers: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self._exchange = threading.Lock()
        self._number = 0
        diameter_mm = config.distance_mm * math.tan(math.radians(TARGET_DIAMETER_DEG))
        layout = json.dumps([config.monitor, config.size_mm, diameter_mm])
        # -P keeps the working folder, often a study, off the child's import path.
        command = [sys.executable, "-P", "-m", "benchlab.devices.qt_screen", layout]
        self._child = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"
        )
        self._reader = threading.Thread(target=self._listen, name="display", daemon=True)
        self._reader.start()
        try:
            self._identity = self._await_answer(_START_TIMEOUT_S)
        except BaseException:
            self.close()
            raise

    def show_target(self, target_deg: tuple[float, float] | None) -> float:
        """Returns when the window system had the picture. The monitor's own lag is not known."""
        return self.show_targets([] if target_deg is None else [target_deg])

    def show_targets(self, targets_deg: Sequence[tuple[float, float]]) -> float:
        """Show several targets at once, as for checking that the camera hides none."""
        for azimuth, elevation in targets_deg:
            if not self._config.shows((azimuth, elevation), self._eye):
                raise InputError(
                    f"The target at ({azimuth:g}°, {elevation:g}°) falls off the screen. "
                    "Bring the screen nearer, or check the rig file's display."
                )
        return self._draw(targets_mm=[self._config.target_mm(target, self._eye) for target in targets_deg])

    def show_ruler(self) -> None:
        """Show two rulers that are 100 mm long if the rig file's `size_mm` is right."""
        self._draw(ruler=True)

    def hide(self) -> None:
        """Give the monitor to another window, until something is next shown."""
        self._draw(hidden=True)

    def describe(self) -> dict[str, Any]:
        return {"driver": "qt", "monitor": self._config.monitor, **self._identity}

    def close(self) -> None:
        assert self._child.stdin and self._child.stdout
        with suppress(OSError):
            self._child.stdin.close()
        try:
            self._child.wait(_DRAW_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            self._child.kill()
            self._child.wait()
        self._reader.join()
        self._child.stdout.close()

    def _draw(self, **picture: Any) -> float:
        with self._exchange:
            self._number += 1
            try:
                print(json.dumps({"number": self._number, **picture}), file=self._child.stdin, flush=True)
            except (OSError, ValueError):
                raise DeviceError("The subject's display has closed. Connect it again.") from None
            self._await_answer(_DRAW_TIMEOUT_S)
            return self._setup.clock.now_s()

    def _await_answer(self, timeout_s: float) -> dict[str, Any]:
        while True:
            try:
                answer = self._answers.get(timeout=timeout_s)
            except queue.Empty:
                raise DeviceError(f"The subject's display did not answer in {timeout_s:g} s.") from None
            if answer.pop("number", self._number) != self._number:
                continue  # the late answer to a picture that was given up on
            if "error" in answer:
                kind = InputError if answer.get("exit_status") == InputError.exit_status else DeviceError
                raise kind(f"The subject's display failed. {answer['error']}")
            return answer

    def _listen(self) -> None:
        assert self._child.stdin and self._child.stdout
        for line in self._child.stdout:
            if not line.startswith('{"'):
                continue  # graphics drivers print here too
            answer = json.loads(line)
            if answer.get("stop"):
                self._halt()
            else:
                self._answers.put(answer)
        self._answers.put({"error": "Its window has closed. Connect it again."})

    def _halt(self) -> None:
        # The owner hears first, so that it cannot start another move after the stages have halted.
        for halt in (self.on_stop, *(stage.stop for stage in self._setup.stages.values())):
            if halt:
                with suppress(RunError):  # one dead stage must not spare the other; its next status says so
                    halt()


def connect(config: DisplayConfig, setup: Setup) -> QtDisplay:
    return QtDisplay(config, setup)
