"""Recording, by the clock, beside the plainest ways to make the same frames durable."""

import os
import tempfile
import time
import tracemalloc
from pathlib import Path
from statistics import median

import h5py
import numpy as np

from benchlab.recording import Recorder
from benchmarks.harness import Ratio
from tests.support.sessions import make_header, make_image, make_row

FRAMES = 60
ROUNDS = 5


def _journal(folder: Path, images: list[np.ndarray]) -> float:
    with Recorder.start(folder, make_header()) as recorder:
        start_s = time.perf_counter()
        for index, image in enumerate(images):
            recorder.add_frame(image, make_row(index))
        recorder.flush()
        return time.perf_counter() - start_s


def _plain(folder: Path, images: list[np.ndarray]) -> float:
    with (folder / "frames.raw").open("wb", buffering=0) as file:
        start_s = time.perf_counter()
        for image in images:
            file.write(image)
        os.fsync(file.fileno())
        return time.perf_counter() - start_s


def _hdf5(folder: Path, images: list[np.ndarray]) -> float:
    shape = images[0].shape
    with h5py.File(folder / "frames.h5", "w") as file:
        dataset = file.create_dataset(
            "image", (0, *shape), np.uint8, maxshape=(None, *shape), chunks=(1, *shape)
        )
        start_s = time.perf_counter()
        for index, image in enumerate(images):
            dataset.resize(index + 1, axis=0)
            dataset[index] = image
            file.flush()
            os.fsync(file.id.get_vfd_handle())
        return time.perf_counter() - start_s


def _whole_session(frames: int) -> tuple[float, float]:
    """CPU seconds and peak MB of Python's heap to record, seal and verify a session."""
    image = make_image(0, (128, 192))
    with tempfile.TemporaryDirectory() as folder:
        tracemalloc.start()
        start_s = time.process_time()
        with Recorder.start(Path(folder), make_header()) as recorder:
            for index in range(frames):
                recorder.add_frame(image, make_row(index))
                if index % 20 == 0:
                    recorder.flush()  # a camera is slower than the disk
        cost = time.process_time() - start_s, tracemalloc.get_traced_memory()[1] / 2**20
        tracemalloc.stop()
    return cost


def measure() -> list[Ratio]:
    images = [make_image(index, (1080, 1440)) for index in range(4)] * (FRAMES // 4)
    times_s: dict[object, list[float]] = {_journal: [], _plain: [], _hdf5: []}
    for _ in range(ROUNDS):
        for write in (_journal, _plain, _hdf5):
            with tempfile.TemporaryDirectory() as folder:
                times_s[write].append(write(Path(folder), images))
    ours_s, plain_s, hdf5_s = map(median, times_s.values())
    (usual_s, usual_mb), (tenfold_s, tenfold_mb) = _whole_session(242), _whole_session(2420)
    job = f"store {FRAMES} frames of 1440×1080"
    return [
        Ratio(job, "plain writes, then one fsync", ours_s, plain_s),
        Ratio(job, "h5py, flush and fsync each frame", ours_s, hdf5_s),
        Ratio("record and seal 10× the frames", "12× the usual session's CPU", tenfold_s, 12 * usual_s),
        Ratio(
            "record and seal 10× the frames",
            "1.5× the usual session's heap",
            tenfold_mb,
            1.5 * usual_mb,
            "MB",
        ),
    ]
