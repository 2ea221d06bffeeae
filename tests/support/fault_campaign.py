"""Seeded faults against whole sessions, through the real drivers and emulated instruments.

    python -m tests.support.fault_campaign --trials 1000

It prints a table of counts, and exits with 1 if any trial shows a breach. It needs fork and pseudo-terminals.
"""

import argparse
import gc
import multiprocessing
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from itertools import count

import benchlab.devices.bench
from benchlab.acquisition import Runner, events
from tests.support import benches
from tests.support.benches import LENS
from tests.support.fault_trial import BREACHES, FAULTS, MAKES, Trial


class HastyClock:
    """Skips nine tenths of the runner's waits. The camera's short polls, and its deadline, stay real."""

    skipped_s = 0.0

    def now_s(self):
        return time.perf_counter() + self.skipped_s

    def sleep(self, duration_s):
        real_s = duration_s / 10 if duration_s > 0.005 else 5 * max(duration_s, 0)
        time.sleep(real_s)
        self.skipped_s += max(duration_s - real_s, 0)


def run_trial(lengths, seed):
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(seed, folder, *lengths)
        trial.run()
    complaints = [f"seed {seed} ({trial.fault}, {trial.make}) {text}" for text in trial.complaints]
    return trial.fault, trial.counts, complaints


def measure_a_run():
    """How many events a run has, and calls its seal, so that faults can be spread over all of both."""

    def listen(event):
        if not isinstance(event, events.Stored):
            next(moments)
        if event == events.ActivityChanged("sealing"):
            sys.setprofile(lambda *_: next(calls) and None)
        elif isinstance(event, events.Finished):
            sys.setprofile(None)

    for _ in range(2):  # the first makes extra calls, to import what it needs
        with tempfile.TemporaryDirectory() as folder:
            study, moments, calls = benches.tiny_study(folder), count(), count()
            Runner(study, "S01", LENS, benches.telltale_bench(study.rig), listener=listen).run()
    return next(moments), next(calls)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0, help="the first trial's; each takes the next")
    parser.add_argument("--workers", type=int, default=1, help="trials mostly wait, so several fit on a core")
    options = parser.parse_args()
    benchlab.devices.bench.SystemClock = HastyClock
    lengths = measure_a_run()
    # Forks then start warm. Zaber's library has threads that would not survive one, so each loads it anew.
    for make in ("kdc101", "esp300"):
        run_trial(lengths, MAKES.index(make))
    gc.freeze()
    totals = {fault: Counter() for fault in (*FAULTS, "all")}
    seeds = range(options.seed, options.seed + options.trials)
    with multiprocessing.get_context("fork").Pool(options.workers, maxtasksperchild=1) as pool:
        for fault, counts, complaints in pool.imap_unordered(partial(run_trial, lengths), seeds):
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
