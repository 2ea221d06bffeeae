"""The tracker, from pixels to gaze, beside Pupil Labs' detector, which finds only the pupil.

Both read the test frames of one virtual session, on one core. To add `pye3d`, which turns the detector's
pupils into gaze, name in PYE3D_PYTHON a Python that can run experiments/pye3d_cost.py.
"""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from pupil_detectors import Detector2D

from benchlab import Tracker
from benchlab.tracking import crop_and_bin
from benchlab.tracking.int8 import quantised
from benchlab.tracking.model import load_graph, open_runtime
from benchmarks.harness import Ratio, side_by_side
from tests.support.tracking import virtual_frames

LENS, PEER = "codesigned", "pupil-detectors"


def measure() -> list[Ratio]:
    cv2.setNumThreads(1)
    frames = virtual_frames(LENS)
    images = frames.test.images
    tracker, network = Tracker.for_lens(LENS), Tracker.for_lens(LENS, "network")
    for each in (tracker, network):
        each.calibrate(frames.calibration.images, frames.calibration.targets_deg)
    graph = quantised(load_graph(tracker.model_path), tracker.model_info.ranges)
    runtime = open_runtime(graph, tracker.model_path)
    inputs = [{"image": crop_and_bin(image, tracker.sensor, tracker.lens)[None, None]} for image in images]
    detector = Detector2D()
    jobs = {
        "`Tracker.track`, a frame": lambda: [tracker.track(image) for image in images],
        "`Tracker.track` with `network`, a frame": lambda: [network.track(image) for image in images],
        "the network alone, a frame": lambda: [runtime.run(None, each) for each in inputs],
    }
    rows = []
    for job, ours in jobs.items():
        times_s = side_by_side(ours, lambda: [detector.detect(i) for i in images], clock=time.process_time)
        rows.append(Ratio(job, PEER, *(1e3 * time_s / len(images) for time_s in times_s), "ms"))
    if python := os.environ.get("PYE3D_PYTHON"):
        whole, cost = rows[0], _pye3d_cost(python, images, tracker.lens.focal_px)
        rows.append(Ratio(whole.job, f"{PEER} and pye3d", whole.ours, whole.theirs * cost, "ms"))
    return rows


def _pye3d_cost(python: str, images: np.ndarray, focal_px: float) -> float:
    script = Path(__file__).parent / "experiments" / "pye3d_cost.py"
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder) / "frames.npy", images)
        return float(subprocess.check_output([python, script, path, str(focal_px)]))
