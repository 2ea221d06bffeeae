"""Batch work on a loopback Dask cluster gives what it gives locally, even when a worker is killed."""

import os
import shutil
import signal

import pytest

from benchlab.acquisition import record_session
from benchlab.batch import open_executor
from benchlab.codesign.search import run_search
from benchlab.datasets.rendered import SetRecipe, render_set
from benchlab.errors import InputError
from benchlab.evaluation import build_report
from benchlab.study import Study
from tests.support.short_study import short_study

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def cluster():
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, memory_limit=0
    ) as cluster:
        yield cluster


@pytest.fixture
def executor(cluster):
    with open_executor(cluster.scheduler_address) as executor:
        yield executor


def contents(folder, pattern):
    return {path.name: path.read_bytes() for path in folder.glob(pattern)}


def test_render_loses_nothing_when_its_worker_is_killed(cluster, executor, scenes_folder, tmp_path):
    with distributed.Client(cluster, set_as_default=False) as client:
        (first_pid,) = client.run(os.getpid).values()

        def kill_midway(task, done, total):
            if done == 1:
                os.kill(first_pid, signal.SIGTERM if os.name == "nt" else signal.SIGKILL)

        render_set(tmp_path / "dask", 128, SetRecipe(seed=7), executor, kill_midway)
        client.wait_for_workers(1)
        assert first_pid not in client.run(os.getpid).values()
    local = shutil.copytree(scenes_folder, tmp_path / "local", ignore=shutil.ignore_patterns("cache"))
    render_set(local, 128, SetRecipe(seed=7))
    assert contents(tmp_path / "dask", "*.npy") == contents(local, "*.npy")


def test_search_is_the_same(executor, tiny_search, scenes_folder, tmp_path):
    apart = shutil.copytree(scenes_folder, tmp_path / "scenes", ignore=shutil.ignore_patterns("cache"))
    assert run_search(tmp_path / "dask", tiny_search, apart, executor) == run_search(
        tmp_path / "local", tiny_search, scenes_folder
    )
    assert contents(tmp_path / "dask", "*.*") == contents(tmp_path / "local", "*.*")


def test_report_is_the_same(executor, tmp_path):
    study = short_study(tmp_path / "local")
    record_session(study, "S01", "hyperbolic")
    twin = Study.open(shutil.copytree(study.folder, tmp_path / "dask"))
    build_report(study, simulations=False)
    assert build_report(twin, executor, simulations=False).summary["frames"] > 0
    assert contents(twin.reports_dir, "*.csv") == contents(study.reports_dir, "*.csv") != {}


def test_a_bad_address_is_bad_input():
    with pytest.raises(InputError, match="No Dask scheduler"), open_executor("nonsense://127.0.0.1:1"):
        pass
