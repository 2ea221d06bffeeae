"""`benchlab report` by the clock, on every core: at first, unchanged, and with one more subject."""

import re
import subprocess
import sys
import tempfile
import time
from datetime import date
from pathlib import Path
from typing import NamedTuple

from benchlab.acquisition import record_session
from benchlab.study import Study, Subject
from benchlab.virtual.sensor import sharing_scenes
from benchmarks.harness import Ratio
from tests.support.copies import copy_subject

SUBJECTS = 4
LENSES = ("codesigned", "hyperbolic")


class Run(NamedTuple):
    total_s: float
    evaluating_s: float
    sessions: int


def one_subject_study(folder: Path) -> Study:
    """S01, through the default protocol with the two lenses of the primary comparison."""
    study = Study.create(folder, [Subject(id="S01", consent=date.today(), eye="right")])
    with sharing_scenes():
        for lens in LENSES:
            record_session(study, "S01", lens)
    return study


def _report(study: Study) -> Run:
    # The simulated figures are drawn only once, so leaving them out makes the first report harder to beat.
    command = [sys.executable, "-m", "benchlab", "report", str(study.folder), "--no-simulations"]
    start_s = time.perf_counter()
    times_s, sessions = [], 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        for line in process.stderr:
            if match := re.match(r"Evaluating sessions: \d+ of (\d+)", line):
                times_s.append(time.perf_counter())
                sessions = int(match[1])
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Run(time.perf_counter() - start_s, times_s[-1] - times_s[0] if times_s else 0.0, sessions)


def measure() -> list[Ratio]:
    with tempfile.TemporaryDirectory() as folder:
        study = one_subject_study(Path(folder))
        for number in range(2, SUBJECTS + 1):
            study = copy_subject(study, "S01", f"S{number:02d}")
        first, unchanged = _report(study), _report(study)
        added = _report(copy_subject(study, "S01", "new"))
    rest_s = first.total_s - first.evaluating_s
    return [
        Ratio(
            "an unchanged report",
            f"the first, of {first.sessions} sessions",
            unchanged.total_s,
            first.total_s,
        ),
        Ratio("a first report, outside inference", "its inference", rest_s, first.evaluating_s),
        Ratio("a report with one more subject", "the first", added.total_s, first.total_s),
        Ratio("evaluated for one more subject", "that subject's", added.sessions, len(LENSES), "sessions"),
    ]
