"""CPU time and peak memory of a study's commands, at the usual size and at ten times that.

Run: python -m benchmarks.experiments.study_scaling

Subjects are copies of one, and so are their cached predictions: a worker tracks one session at a time, so
tracking cannot grow with their number. The long session repeats each frame, and is tracked in full.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from benchlab.evaluation.sessions import SessionJob
from benchlab.recording import FrameRow, Recorder, open_session
from benchlab.study import Study
from benchmarks.report import LENSES, one_subject_study
from tests.support.copies import copy_subject

SUBJECTS = 20
Cost = tuple[float, float]
# In one process, so that its memory is all that there is.
_REPORT = """
import sys, benchlab.evaluation
benchlab.evaluation.build_report(benchlab.Study.open(sys.argv[1]), simulations=False)
"""
_READ = """
import sys, benchlab
session = benchlab.open_session(sys.argv[1])
print(len(session.table), max(image.max() for image in session.images))
"""


def _cost(*arguments: object) -> Cost:
    """CPU seconds and peak resident MB of one Python process."""
    process = psutil.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    cpu_s = peak_mb = 0.0
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            cpu_s, peak_mb = sum(process.cpu_times()[:2]), max(peak_mb, process.memory_info().rss / 2**20)
        time.sleep(0.01)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return cpu_s, peak_mb


def _many_subjects(study: Study, count: int) -> Iterator[tuple[str, Cost]]:
    names = [f"{lens}_run-01.h5" for lens in LENSES]
    paths = [study.sessions_dir / "S01" / name for name in names]
    predictions = [SessionJob.plan(study, path).predictions(open_session(path)) for path in paths]
    for number in range(2, count + 1):
        study = copy_subject(study, "S01", f"S{number:02d}")
        for name, predicted in zip(names, predictions, strict=True):
            SessionJob.plan(study, study.sessions_dir / f"S{number:02d}" / name).write(
                "predictions", predicted
            )
    yield "subjects: check", _cost("-m", "benchlab", "check", study.folder)
    yield "subjects: first report", _cost("-c", _REPORT, study.folder)
    yield "subjects: unchanged report", _cost("-c", _REPORT, study.folder)
    out = study.folder.with_name(f"bids-{count}")
    yield "subjects: export bids", _cost("-m", "benchlab", "export", "bids", study.folder, out)
    yield "subjects: withdraw", _cost("-m", "benchlab", "withdraw", study.folder, "--subject", "S02", "--yes")


def _long_session(study: Study, repeats: int) -> Iterator[tuple[str, Cost]]:
    source = shutil.move(study.sessions_dir / "S01", study.folder / "source")
    session = open_session(source / f"{LENSES[0]}_run-01.h5")
    with Recorder.start(study.sessions_dir, session.header) as recorder:
        for image, frame in zip(session.images, session.table.itertuples(), strict=True):
            places = (frame.stage_x_mm, frame.stage_z_mm), (frame.target_az_deg, frame.target_el_deg)
            row = FrameRow(
                frame.time_s, frame.phase, frame.state, *places, frame.target_onset_s, frame.fixation
            )
            for _ in range(repeats):
                recorder.add_frame(image, row)
        path = recorder.seal(complete=True)
    yield "frames: read a session", _cost("-c", _READ, path)
    yield "frames: first report", _cost("-c", _REPORT, study.folder)


def main() -> None:
    print("| ten times the | CPU, usual | CPU, 10× | ratio | memory, usual | memory, 10× | ratio |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        source = one_subject_study(folder / "source").folder
        for grow, size in ((_long_session, 1), (_many_subjects, SUBJECTS)):
            usual, tenfold = (
                dict(grow(Study.open(shutil.copytree(source, folder / str(count))), count))
                for count in (size, 10 * size)
            )
            for job, (usual_s, usual_mb) in usual.items():
                cpu_s, peak_mb = tenfold[job]
                print(
                    f"| {job} | {usual_s:.2f} s | {cpu_s:.2f} s | {cpu_s / usual_s:.1f}× "
                    f"| {usual_mb:.0f} MB | {peak_mb:.0f} MB | {peak_mb / usual_mb:.2f}× |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
