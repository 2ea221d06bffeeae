"""Showing one target and taking its frames."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from benchlab.acquisition.events import FrameTaken, Listener, Notice, TargetShown
from benchlab.acquisition.motion import Motion
from benchlab.acquisition.resuming import Ledger
from benchlab.devices import Bench, DeviceError, Frame
from benchlab.errors import RunError
from benchlab.recording import FrameRow, Recorder
from benchlab.study import Block, Protocol
from benchlab.study.seating import Pair

GRAB_TIMEOUT_S = 2.0
_BATCH_S = 0.5  # how long frames are held before the stages are read again and the frames stored
_DARK_SHARE = 0.02


def capture_target(bench: Bench, protocol: Protocol, target_deg: Pair) -> Iterator[Frame]:
    """Show a target, let the eye land and yield its frames, outside any session."""
    bench.display.show_target(target_deg)
    bench.clock.sleep(protocol.landing_s)
    bench.camera.discard_stale()
    for _ in range(protocol.frames_per_target):
        yield bench.camera.grab(GRAB_TIMEOUT_S)


class Capture:
    """Stores a frame under a state only if the stages were seen at rest there both before and after it.

    Parameters
    ----------
    origin_s
        The session's start on the bench's clock.
    preview
        Whether to pass frames to the listener while the eye lands. They are not stored.
    """

    def __init__(
        self,
        motion: Motion,
        recorder: Recorder,
        ledger: Ledger,
        listener: Listener,
        origin_s: float,
        preview: bool,
    ) -> None:
        self._motion, self._bench = motion, motion.bench
        self._recorder, self._ledger, self._listener = recorder, ledger, listener
        self._origin_s, self._preview = origin_s, preview
        self._batch_size = max(1, round(_BATCH_S * motion.rig.camera.frame_rate_hz))
        self._dark_level = _DARK_SHARE * recorder.header.camera_settings.full_scale
        self._device_time_ns: int | None = None
        self._warned: set[str] = set()

    def time_s(self) -> float:
        return self._bench.clock.now_s() - self._origin_s

    def take_next(self, block: Block, carry_on: Callable[[], bool]) -> None:
        """Take the missing frames of a block's next target, for as long as `carry_on` says so."""
        protocol = self._ledger.protocol
        number, taken = divmod(self._ledger.frames[block.name], protocol.frames_per_target)
        try:
            self._take(block, block.targets_deg[number], protocol.frames_per_target - taken, carry_on)
        except DeviceError as error:
            error.args = (f"At target {number + 1} of '{block.name}': {error}",)
            raise

    def _take(self, block: Block, target_deg: Pair, count: int, carry_on: Callable[[], bool]) -> None:
        stage_mm = self._motion.confirm_state(block.state)
        onset_s = self._bench.display.show_target(target_deg) - self._origin_s
        self._listener(TargetShown(target_deg))
        fixation = self._ledger.open_fixation(block)
        row = FrameRow(0.0, block.phase, block.state.name, stage_mm, target_deg, onset_s, fixation)
        self._motion.wait(
            self._ledger.protocol.landing_s,
            (lambda: self._grab(row._replace(phase="settling"))) if self._preview else None,
        )
        self._motion.confirm_state(block.state)
        self._bench.camera.discard_stale()
        self._device_time_ns = None  # a camera may restart its clock with its stream
        for first in range(0, count, self._batch_size):
            if first and not carry_on():
                return
            self._take_batch(block, row, min(self._batch_size, count - first))

    def _take_batch(self, block: Block, row: FrameRow, count: int) -> None:
        frames = []
        try:
            for _ in range(count):
                self._motion.raise_if_stopped()
                frames.append(self._grab(row))
            stage_mm = self._motion.confirm_state(block.state)
        except BaseException:
            with suppress(RunError):  # the first fault is the one to tell of
                self._store(frames, row._replace(phase="discarded"))
            raise
        self._flag_oddities(frames)
        self._store(frames, row._replace(stage_mm=stage_mm))
        self._ledger.frames[block.name] += count

    def _grab(self, row: FrameRow) -> Frame:
        frame = self._bench.camera.grab(GRAB_TIMEOUT_S)
        time_s = frame.time_s - self._origin_s
        self._listener(FrameTaken(frame, time_s, row.phase, row.state, row.stage_mm, row.target_deg))
        return frame

    def _store(self, frames: list[Frame], row: FrameRow) -> None:
        for frame in frames:
            own = row._replace(
                time_s=frame.time_s - self._origin_s,
                truth=frame.truth,
                frame_id=frame.frame_id,
                device_time_ns=frame.device_time_ns,
            )
            self._recorder.add_frame(frame.image, own)
            self._ledger.rows += 1

    def _flag_oddities(self, frames: list[Frame]) -> None:
        dark, out_of_order = [], []
        for row, frame in enumerate(frames, start=self._ledger.rows):
            if frame.image[::4, ::4].max() < self._dark_level:
                dark.append(row)
            before_ns, self._device_time_ns = self._device_time_ns, frame.device_time_ns
            if before_ns and frame.device_time_ns and frame.device_time_ns <= before_ns:
                out_of_order.append(row)
        self._flag("dark-frames", dark, "Frames are black. Check the light source and the lens cap.")
        self._flag(
            "camera-time-out-of-order",
            out_of_order,
            "The camera's timestamps repeat or step back. Frames are ordered by the computer's clock.",
        )

    def _flag(self, kind: str, rows: list[int], warning: str) -> None:
        if not rows:
            return
        self._recorder.add_event(kind, frames=rows)
        if kind not in self._warned:
            self._warned.add(kind)
            self._listener(Notice(warning, warning=True))
