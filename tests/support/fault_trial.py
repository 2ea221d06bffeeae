"""One trial of the fault campaign: a session meets one fault at a random moment, is mended and is resumed.

It records in a process of its own, through the real drivers. The emulators, and not benchlab, say where the
stages were: the camera writes that into each image.
"""

import json
import os
import random
import resource
import signal
import sys
import time
import traceback
from collections import Counter
from contextlib import ExitStack, suppress
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path

import numpy as np

from benchlab.acquisition import Runner, connect, events, exposure, record_session
from benchlab.devices import DeviceError
from benchlab.errors import BenchlabError
from benchlab.recording import header, open_session, recover
from tests.support import benches
from tests.support.benches import LENS, NEUTRAL_MM, TINY, Answers, read_telltale
from tests.support.esp300_emulator import Esp300Emulator
from tests.support.gentl_producer import Producer
from tests.support.kdc101_emulator import Kdc101Emulator
from tests.support.zaber_emulator import ZaberEmulator

FAULTS = (
    "kill",
    "kill while sealing",
    "full disk",
    "Ctrl-C twice",
    "stage unplug",
    "stage silence",
    "stage garble",
    "stage stall",
    "stage pushed",
    "camera unplug",
    "camera silence",
    "camera garble",
    "display lost",
    "wall clock step",
    "second benchlab",
)
# Their count shares no factor with that of the faults, so each make meets each fault.
MAKES = ("kdc101", "esp300", "kdc101", "zaber", "kdc101", "esp300", "kdc101", "esp300")
BREACHES = ("frames lost", "unreadable", "bad moves", "mislabelled", "not resumable", "misbehaved")
HARMLESS = ("wall clock step", "second benchlab")
GAP_MM, CLEARANCE_MM, PARK_MM = 8.0, 5.0, 24.0  # the state `near` uses the whole allowance
CAMERA_FAULTS = {"unplug": ("unplugged", 1), "silence": ("silent", 1), "garble": ("incomplete_next", 10**6)}
_exposures = count(1)


def _emulate(make, seed):
    """Two homed and parked stages. Gives each axis's emulator, carriage and part of the rig file."""
    if make == "kdc101":
        pair = [Kdc101Emulator(27000001 + n, PARK_MM, speedup=400, seed=seed + n) for n in range(2)]
        return [(emulator, emulator.carriage, emulator.stage_config()) for emulator in pair]
    if make == "zaber":
        both = ZaberEmulator(position_mm=PARK_MM, homed=True, speedup=400, seed=seed)
    else:
        both = Esp300Emulator(position_mm=PARK_MM, speedup=400, seed=seed)
        for settings in both.settings:  # as benchlab leaves an axis that it has homed
            settings.update(MO=1, SR=24.997)
    return [(both, carriage, both.stage_config(n)) for n, carriage in enumerate(both.carriages, 1)]


class Trial:
    def __init__(self, seed, folder, run_events, sealing_calls):
        self.rng, self.fault, self.folder = random.Random(seed), FAULTS[seed % len(FAULTS)], Path(folder)
        self.moment = self.rng.randrange(run_events)
        self.sealing_moment = self.rng.randrange(sealing_calls)
        self.axis = self.rng.choice("xz")
        self.counts = Counter(trials=1)
        self.complaints = []
        self.served = {}
        self.make = MAKES[seed % len(MAKES)]
        self.emulators, self.carriages, configs = (
            dict(zip("xz", parts, strict=True)) for parts in zip(*_emulate(self.make, seed), strict=True)
        )
        # The rig file names links to the ports, so that it still holds after a new plugging.
        self.links = {emulator: self.folder / f"port-{axis}" for axis, emulator in self.emulators.items()}
        for emulator, link in self.links.items():
            link.symlink_to(emulator.port)
        for axis, emulator in self.emulators.items():
            configs[axis]["port"] = str(self.links[emulator])
            self.judge_moves(axis)
        self.camera = Producer(folder, shape=(4, 8))
        camera = self.camera.camera_config(settings={"pixel_format": "Mono16"})
        rig = benches.real_rig(stages=configs, camera=camera)
        self.study = benches.make_ready(benches.tiny_study(self.folder / "Étude 1", rig), GAP_MM)
        self.path = self.study.sessions_dir / "S01" / f"{LENS}_run-01.h5"

    def judge_moves(self, axis):
        carriage = self.carriages[axis]
        move = carriage.move

        def judged_move(target_mm):
            at = {name: each.position_mm for name, each in self.carriages.items()} | {axis: target_mm}
            clearance_mm = GAP_MM + at["z"] - NEUTRAL_MM[1] - abs(at["x"] - NEUTRAL_MM[0])
            within_limits = 0 <= target_mm <= 24.5 and carriage.speed_mm_s <= 2
            self.counts["moves"] += 1
            self.expect(clearance_mm > CLEARANCE_MM - 0.001 and within_limits, "bad moves", at)
            move(target_mm)

        carriage.move = judged_move
        carriage.home = lambda: self.expect(False, "bad moves", "it homed with the subject seated")

    def expose(self):
        x, z = self.carriages.values()
        number = next(_exposures) % 2**16
        self.served[number] = benches.telltale_image(
            number, x.position_mm, z.position_mm, x.moving or z.moving
        )
        return self.served[number]

    def expect(self, condition, breach, detail):
        if not condition:
            self.counts[breach] += 1
            self.complaints.append(f"{breach}: {detail}")

    def run(self):
        (hear, tell), (wait, release) = os.pipe(), os.pipe()
        if not (child := os.fork()):  # before any emulator's thread starts
            try:
                self.record_as_victim(tell, wait)
            finally:
                os._exit(0)
        os.close(tell)
        with ExitStack() as running, os.fdopen(hear) as reports:
            for descriptor in (wait, release):
                running.callback(os.close, descriptor)
            for emulator in self.links:
                running.enter_context(emulator)
            running.enter_context(self.camera.serving(self.expose))
            told = {"taken": [], "stored": [0], "sealing": [], "end": []}
            for kind, value in map(json.loads, reports):
                if kind == "now":
                    self.strike(child, lambda: os.write(release, b"!"))
                else:
                    told[kind].append(value)
            self.judge_ending(told["end"], any(told["sealing"]), os.waitpid(child, 0)[1])
            self.mend()
            self.judge_data(told["taken"][: max(told["stored"])])

    def record_as_victim(self, tell, wait):
        for emulator in self.links:
            emulator.forget_port()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.alarm(120)  # a hang ends the victim, and is counted
        moments, calls = count(), count()

        def say(kind, value=None):
            os.write(tell, json.dumps([kind, value]).encode() + b"\n")

        def die_in_time(frame, event, argument):
            if next(calls) == self.sealing_moment:
                os.kill(os.getpid(), signal.SIGKILL)

        def listen(event):
            if isinstance(event, events.Stored):
                return say("stored", event.frames)
            if isinstance(event, events.FrameTaken):
                say("taken", read_telltale(event.frame.image)[0])
            if event == events.ActivityChanged("sealing"):
                say("sealing", sys.exception() is None)  # with no fault in hand, the stages have parked
                if self.fault == "kill while sealing":
                    sys.setprofile(die_in_time)
            if next(moments) == self.moment:
                self.strike_from_within(bench)
                say("now")
                os.read(wait, 1)
            return None

        try:
            with connect(self.study, "S01", LENS) as bench:
                runner = Runner(self.study, "S01", LENS, bench, Answers(), listen)
                try:
                    runner.run()
                finally:
                    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the trial is over
            say("end", runner.outcome)
        except (BenchlabError, OSError, KeyboardInterrupt) as error:
            say("end", f"error: {error!r}")
        except Exception:
            say("end", f"crash: {traceback.format_exc()}")

    def strike_from_within(self, bench):
        if self.fault == "full disk":
            room = self.rng.choice([0, self.rng.randrange(12_000), self.rng.randrange(80_000)])
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
        elif self.fault == "display lost":

            def fail(target_deg):
                raise DeviceError("The subject's display has gone.")

            bench.display.show_target = fail
        elif self.fault == "wall clock step":
            step_s, real_time = self.rng.uniform(-1e6, 1e6), time.time

            class Stepped(datetime):
                @classmethod
                def now(cls):
                    return datetime.now() + timedelta(seconds=step_s)

            header.datetime = exposure.datetime = Stepped
            time.time = lambda: real_time() + step_s

    def strike(self, child, release):
        if self.fault == "second benchlab":
            for study in (
                self.study,
                benches.make_ready(benches.tiny_study(self.folder / "other", self.study.rig)),
            ):
                try:
                    with connect(study, "S02", LENS):
                        self.expect(False, "misbehaved", "a second benchlab was let in")
                except BenchlabError as error:
                    self.expect("benchlab" in str(error), "misbehaved", error)
        release()
        time.sleep(self.rng.uniform(0, 0.01))
        part, _, how = self.fault.partition(" ")
        if self.fault == "kill":
            os.kill(child, signal.SIGKILL)
        elif self.fault == "Ctrl-C twice":
            os.kill(child, signal.SIGINT)
            time.sleep(self.rng.uniform(0, 0.02))
            os.kill(child, signal.SIGINT)
        elif self.fault == "stage pushed":
            with self.emulators[self.axis].lock:
                self.carriages[self.axis].position_mm += 0.3
        elif part == "stage":
            self.emulators[self.axis].fail(how)
        elif part == "camera":
            register, value = CAMERA_FAULTS[how]
            self.camera[register] = value

    def judge_ending(self, ends, parked, status):
        end = ends[0] if ends else f"status {status}"
        self.counts["interrupted"] = int(end != "complete")
        if self.fault.startswith("kill") and status == signal.SIGKILL:
            return
        self.expect(end == "complete" or end.startswith("error"), "misbehaved", end)
        self.expect(end == "complete" or self.fault not in HARMLESS, "misbehaved", end)
        for axis, emulator in self.emulators.items():
            stops = self.carriages[axis].stop_times_s
            if not (parked or emulator.fault == "unplug"):
                with suppress(AssertionError):
                    emulator.wait_for(stops.__len__, 5)
                self.expect(stops, "misbehaved", f"{axis} got no stop after {end}")

    def mend(self):
        for register, _ in CAMERA_FAULTS.values():
            self.camera[register] = 0
        for emulator, link in self.links.items():
            if emulator.fault == "unplug":
                emulator.plug_in()
                link.unlink()
                link.symlink_to(emulator.port)
            emulator.mend()
            emulator.wait_for(lambda its=emulator.carriages: not any(each.moving for each in its))

    def judge_data(self, stored):
        try:
            problems = [entry.problem for entry in recover(self.study.sessions_dir) if entry.problem]
            self.expect(not problems, "unreadable", problems)
            before = open_session(self.path) if self.path.exists() else None
            kept = [read_telltale(image)[0] for image in before.images] if before else []
            complete = before is not None and before.complete
        except BenchlabError as error:
            return self.expect(False, "unreadable", error)
        self.expect(kept[: len(stored)] == stored, "frames lost", f"{stored} became {kept}")
        try:
            if not complete:
                self.counts["resumed"] = 1
                self.expect(
                    record_session(self.study, "S01", LENS, Answers()) == self.path, "not resumable", ""
                )
        except BenchlabError as error:
            return self.expect(False, "not resumable", error)
        session = open_session(self.path)
        images, columns = session.images[:], session.columns
        numbers = [read_telltale(image)[0] for image in images]
        self.counts["frames"] = len(images)
        self.expect(numbers[: len(kept)] == kept, "frames lost", f"resuming turned {kept} into {numbers}")
        self.expect(
            np.array_equal(images, [self.served[n] for n in numbers]), "frames lost", "pixels changed"
        )
        self.expect(not (wrong := benches.mislabelled_frames(session)), "mislabelled", wrong)
        counting = (columns["phase"] != "discarded").sum()
        self.expect(session.complete and counting == TINY.frame_count, "not resumable", counting)
        return self.expect((np.diff(columns["time_s"]) > 0).all(), "misbehaved", "time went back")
