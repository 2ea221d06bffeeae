"""Where batch work runs: on local processes, or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, as_completed
from contextlib import contextmanager
from typing import TypeVar

from benchlab.errors import InputError, import_extra
from benchlab.progress import Progress, silent

Job = TypeVar("Job")
Result = TypeVar("Result")

# There is a worker for each core, so libraries must not start a thread for each core as well.
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
)
# Otherwise loky takes the import of torch for a leak, and restarts the worker.
_WORKER_ENVIRONMENT = _ONE_THREAD | {"LOKY_MAX_MEMORY_LEAK_SIZE": "4e9"}
_IDLE_WORKER_LIFE_S = 60  # also ends the workers of a parent that was killed


@contextmanager
def open_executor(scheduler: str | None = None, workers: int | None = None) -> Iterator[Executor]:
    """Local processes (one a core by default), or the Dask cluster at the address `scheduler`."""
    if scheduler is None:
        from loky import ProcessPoolExecutor  # unlike multiprocessing, needs no __main__ guard in scripts

        pool = ProcessPoolExecutor(workers, timeout=_IDLE_WORKER_LIFE_S, env=_WORKER_ENVIRONMENT)
        try:
            yield pool
        finally:
            pool.shutdown(kill_workers=True)
        return
    try:
        client = import_extra("distributed", "cluster").Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler}: {error}") from error
    with client:
        yield client.get_executor(pure=False)


def run_jobs(
    work: Callable[[Job], Result],
    jobs: Sequence[Job],
    executor: Executor | None,
    task: str,
    progress: Progress = silent,
) -> Iterator[tuple[Job, Result]]:
    """Yield each job with its result as it finishes. Without an executor, the jobs run here, in order."""
    progress(task, 0, len(jobs))
    if executor is None:
        finished = ((job, work(job)) for job in jobs)
    else:
        pending = {executor.submit(work, job): job for job in jobs}
        finished = ((pending.pop(future), future.result()) for future in as_completed(pending))
    for done, pair in enumerate(finished, start=1):
        progress(task, done, len(jobs))
        yield pair
