"""The parts that the stage emulators share: a pseudo-terminal, a carriage, and faults.

The emulators import nothing from benchlab, so they are an independent reading of each protocol.
"""

import math
import os
import random
import select
import threading
import time

import pytest

tty = pytest.importorskip("tty", reason="the emulators need pseudo-terminals", exc_type=ImportError)

FAULTS = ("silence", "garble", "unplug", "stall")


class Carriage:
    """Where a stage truly is. It moves at constant speed, `speedup` times faster than asked."""

    def __init__(self, position_mm=12.5, homed=True, speedup=1.0):
        self.homed = homed
        self.homing = False
        self.speedup = speedup
        self.stalled = False
        self.moving = False
        self.position_mm = position_mm
        self.speed_mm_s = 2.0
        self.moves_mm = []  # every target that was commanded
        self.speeds_mm_s = []
        self.stop_times_s = []  # on time.perf_counter
        self.homings = 0
        self._target_mm = position_mm
        self._updated_s = time.perf_counter()

    def move(self, target_mm):
        self.moves_mm.append(target_mm)
        self.speeds_mm_s.append(self.speed_mm_s)
        self._target_mm, self.moving, self.homing = target_mm, True, False

    def home(self):
        self.homings += 1
        self._target_mm, self.moving, self.homing, self.homed = 0.0, True, True, False

    def stop(self):
        self.stop_times_s.append(time.perf_counter())
        self.moving = self.homing = False

    def advance(self):
        """Catch up with the clock. Returns "homed" or "moved" as a motion ends."""
        now_s = time.perf_counter()
        reach_mm = (now_s - self._updated_s) * self.speed_mm_s * self.speedup
        self._updated_s = now_s
        if not self.moving or self.stalled:
            return None
        left_mm = self._target_mm - self.position_mm
        if abs(left_mm) > reach_mm:
            self.position_mm += math.copysign(reach_mm, left_mm)
            return None
        ended = "homed" if self.homing else "moved"
        self.homed |= self.homing
        self.position_mm, self.moving, self.homing = self._target_mm, False, False
        return ended


class SerialEmulator:
    """A controller on `port`. Use it as a context manager.

    `fail(fault)` lasts until `mend()`:
    silence   obeys commands and answers none
    garble    changes one byte of each answer, anywhere in it
    truncate  sends half of each answer, and the rest only when mended
    stall     keeps reporting motion and gets nowhere
    unplug    the port vanishes until `plug_in()`; a move in progress carries on
    """

    def __init__(self, carriages, seed=0):
        self.carriages = carriages
        self.fault = None
        self.received = b""  # every byte from the host
        self.lock = threading.RLock()
        self._unparsed = b""
        self._withheld = b""
        self._random = random.Random(seed)
        self._open_port()
        self._running = True
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def parse(self, data):
        """Obey the whole commands in `data`, and return what is left over."""
        raise NotImplementedError

    def announce(self, carriage, ended):
        """Called often, with what `Carriage.advance` returned."""

    def fail(self, fault):
        with self.lock:
            self.fault = fault
            for carriage in self.carriages:
                carriage.stalled = fault == "stall"
        while (
            fault == "unplug" and self._master is not None and threading.current_thread() is not self._thread
        ):
            time.sleep(0.002)

    def mend(self):
        self.fail(None)
        self.send(b"")

    def plug_in(self):
        """After `unplug`, come back on another port."""
        with self.lock:
            os.close(self._slave)
            self._open_port()
            self.fault, self._unparsed = None, b""

    def forget_port(self):
        """In a forked child, let go of the emulator's end, which would keep an unplugged port alive."""
        os.close(self._master)

    def wait_for(self, condition, timeout_s=20):
        deadline = time.monotonic() + timeout_s
        while not condition():
            assert time.monotonic() < deadline, "the emulator never reached the expected state"
            time.sleep(0.002)

    def send(self, data):
        with self.lock:
            if self.fault == "silence" or self._master is None:
                return
            if self.fault == "garble" and data:
                data = bytearray(data)
                data[self._random.randrange(len(data))] ^= self._random.randrange(1, 256)
            if self.fault == "truncate":
                kept = 0 if self._withheld else len(data) // 2
                data, self._withheld = data[:kept], self._withheld + data[kept:]
            else:
                data, self._withheld = self._withheld + data, b""
            if select.select([], [self._master], [], 0)[1]:  # with nobody reading, bytes are lost
                os.write(self._master, data)

    def close(self):
        self._running = False
        self._thread.join()
        self._hang_up()

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self.close()

    def _open_port(self):
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        os.set_blocking(self._master, False)
        self.port = os.ttyname(self._slave)

    def _hang_up(self):
        if self._master is not None:
            os.close(self._master)
            self._master = None
            # An open slave keeps its name from passing to another test's terminal.
        if not self._running and self._slave is not None:
            os.close(self._slave)
            self._slave = None

    def _serve(self):
        while self._running:
            busy = any(carriage.moving for carriage in self.carriages)
            watched = [] if self._master is None else [self._master]
            readable = select.select(watched, [], [], 0.005 if busy else 0.02)[0]
            with self.lock:
                for carriage in self.carriages:
                    self.announce(carriage, carriage.advance())
                if self.fault == "unplug":
                    self._hang_up()
                elif readable:
                    data = os.read(self._master, 4096)
                    self.received += data
                    self._unparsed = self.parse(self._unparsed + data)
