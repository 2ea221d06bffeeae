"""Seeded faults against whole sessions, through the real drivers and emulated instruments.

    python -m tests.support.fault_campaign --trials 1000

Each trial records in a process of its own, meets one fault at a random moment, is mended and is resumed.
The emulators, and not benchlab, say where the stages were: the camera writes that into each image.
"""

import argparse
import gc
import json
import multiprocessing
import os
import random
import resource
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import ExitStack, suppress
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path

import numpy as np

import benchlab.devices.bench
from benchlab.acquisition import Runner, connect, events, exposure, record_session
from benchlab.errors import BenchlabError
from benchlab.recording import header, open_session, recover
from tests.support import benches
from tests.support.benches import LENS, NEUTRAL_MM, TINY, Answers, read_telltale
from tests.support.gentl_producer import Producer
from tests.support.kdc101_emulator import Kdc101Emulator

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
BREACHES = ("frames lost", "unreadable", "bad moves", "mislabelled", "not resumable", "misbehaved")
HARMLESS = ("wall clock step", "second benchlab")
GAP_MM, CLEARANCE_MM, PARK_MM = 8.0, 5.0, 24.0  # the state `near` uses the whole allowance
CAMERA_FAULTS = {"unplug": ("unplugged", 1), "silence": ("silent", 1), "garble": ("incomplete_next", 10**6)}
EVENTS_IN_A_RUN = 62
_exposures = count(1)


class HastyClock:
    """Skips nine tenths of the runner's waits. The camera's short polls, and its deadline, stay real."""

    skipped_s = 0.0

    def now_s(self):
        return time.perf_counter() + self.skipped_s

    def sleep(self, duration_s):
        real_s = duration_s / 10 if duration_s > 0.005 else 5 * max(duration_s, 0)
        time.sleep(real_s)
        self.skipped_s += max(duration_s - real_s, 0)


class Trial:
    def __init__(self, seed, folder, sealing_calls):
        self.rng, self.fault, self.folder = random.Random(seed), FAULTS[seed % len(FAULTS)], Path(folder)
        self.moment = self.rng.randrange(EVENTS_IN_A_RUN)
        self.sealing_moment = self.rng.randrange(sealing_calls)
        self.axis = self.rng.choice("xz")
        self.counts = Counter(trials=1)
        self.complaints = []
        self.served = {}
        self.stages = {}
        for axis in "xz":
            self.plug_in(axis, PARK_MM, seed)
        self.camera = Producer(folder, shape=(4, 8))
        rig = benches.real_rig(
            stages={axis: s.stage_config(port=str(self.folder / axis)) for axis, s in self.stages.items()},
            camera=self.camera.camera_config(settings={"pixel_format": "Mono16"}),
        )
        self.study = benches.make_ready(benches.tiny_study(self.folder / "Étude 1", rig), GAP_MM)
        self.path = self.study.sessions_dir / "S01" / f"{LENS}_run-01.h5"

    def plug_in(self, axis, position_mm, seed=0):
        stage = self.stages[axis] = Kdc101Emulator(27000000 + ord(axis), position_mm, speedup=400, seed=seed)
        (self.folder / axis).unlink(missing_ok=True)
        (self.folder / axis).symlink_to(stage.port)  # so that the rig file holds after a new plugging
        move = stage.carriage.move

        def judged_move(target_mm):
            at = {name: s.carriage.position_mm for name, s in self.stages.items()} | {axis: target_mm}
            clearance_mm = GAP_MM + at["z"] - NEUTRAL_MM[1] - abs(at["x"] - NEUTRAL_MM[0])
            safe = clearance_mm > CLEARANCE_MM - 0.001 or at["z"] > PARK_MM - 0.001
            self.counts["moves"] += 1
            self.expect(safe and 0 <= target_mm <= 25 and stage.carriage.speed_mm_s <= 2, "bad moves", at)
            move(target_mm)

        stage.carriage.move = judged_move
        return stage

    def expose(self):
        x, z = (stage.carriage for stage in self.stages.values())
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
            for stage in self.stages.values():
                running.enter_context(stage)
            running.enter_context(self.camera.serving(self.expose))
            told = {"taken": [], "stored": [0], "end": []}
            for kind, value in map(json.loads, reports):
                if kind == "now":
                    self.strike(child, lambda: os.write(release, b"!"))
                else:
                    told[kind].append(value)
            self.judge_ending(told["end"], os.waitpid(child, 0)[1])
            self.mend(running)
            self.judge_data(told["taken"][: max(told["stored"])])

    def record_as_victim(self, tell, wait):
        for stage in self.stages.values():
            os.close(stage._master)  # or an unplugged port would stay open here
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
            if self.fault == "kill while sealing" and event == events.ActivityChanged("sealing"):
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
                raise benchlab.devices.DeviceError("The subject's display has gone.")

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
            with self.stages[self.axis].lock:
                self.stages[self.axis].carriage.position_mm += 0.3
        elif part == "stage":
            self.stages[self.axis].fail(how)
        elif part == "camera":
            register, value = CAMERA_FAULTS[how]
            self.camera[register] = value

    def judge_ending(self, ends, status):
        end = ends[0] if ends else f"status {status}"
        self.counts["interrupted"] = int(end != "complete")
        if self.fault.startswith("kill") and status == signal.SIGKILL:
            return
        self.expect(end == "complete" or end.startswith("error"), "misbehaved", end)
        self.expect(end == "complete" or self.fault not in HARMLESS, "misbehaved", end)
        for axis, stage in self.stages.items():
            if end != "complete" and stage.fault != "unplug":
                with suppress(AssertionError):
                    stage.wait_for(lambda stage=stage: stage.carriage.stop_times_s, 5)
                self.expect(stage.carriage.stop_times_s, "misbehaved", f"{axis} got no stop after {end}")

    def mend(self, running):
        for register, _ in CAMERA_FAULTS.values():
            self.camera[register] = 0
        for axis, stage in list(self.stages.items()):
            unplugged = stage.fault == "unplug"
            stage.mend()
            stage.wait_for(lambda stage=stage: not stage.carriage.moving)
            if unplugged:
                running.enter_context(self.plug_in(axis, stage.carriage.position_mm))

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


def run_trial(job):
    seed, sealing_calls = job
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(seed, folder, sealing_calls)
        trial.run()
    return trial.fault, trial.counts, [f"seed {seed} ({trial.fault}) {text}" for text in trial.complaints]


def count_sealing_calls():
    """How many calls a seal makes, so that kills can be spread over all of it. This also warms the imports."""
    calls = count()

    def listen(event):
        if event == events.ActivityChanged("sealing"):
            sys.setprofile(lambda *_: next(calls) and None)
        elif isinstance(event, events.Finished):
            sys.setprofile(None)

    for _ in range(2):
        with tempfile.TemporaryDirectory() as folder:
            study, calls = benches.tiny_study(folder), count()
            Runner(study, "S01", LENS, benches.telltale_bench(study.rig), listener=listen).run()
    return next(calls)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0, help="the first trial's; each takes the next")
    parser.add_argument("--workers", type=int, default=6)
    options = parser.parse_args()
    benchlab.devices.bench.SystemClock = HastyClock
    entry_points = benchlab.devices.bench.entry_points
    groups = {f"benchlab.{g}": entry_points(group=f"benchlab.{g}") for g in ("stages", "cameras", "displays")}
    benchlab.devices.bench.entry_points = lambda group: groups[group]  # scanning takes longer than a trial
    sealing_calls = count_sealing_calls()
    run_trial((FAULTS.index("wall clock step"), sealing_calls))  # forks then start warm
    gc.freeze()
    totals = {fault: Counter() for fault in (*FAULTS, "all")}
    jobs = [(options.seed + number, sealing_calls) for number in range(options.trials)]
    with multiprocessing.get_context("fork").Pool(options.workers) as pool:
        for fault, counts, complaints in pool.imap_unordered(run_trial, jobs):
            totals[fault] += counts
            totals["all"] += counts
            for complaint in complaints:
                print(complaint, file=sys.stderr, flush=True)
        pool.close()
        pool.join()
    names = ("trials", "interrupted", "resumed", "moves", "frames", *BREACHES)
    print("| fault |", " | ".join(names), "|\n|---|" + "--:|" * len(names))
    for fault, counts in totals.items():
        print(f"| {fault} |", " | ".join(f"{counts[name]:,}" for name in names), "|")
    return int(any(totals["all"][breach] for breach in BREACHES))


if __name__ == "__main__":
    sys.exit(main())
