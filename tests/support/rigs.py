"""Rigs whose stages are emulators, and the waiting that tests of drivers need."""

import time

from benchlab.devices import open_bench
from benchlab.study import Rig, Study, shipped_lens, write_record


def emulated_rig(x, z, **parts):
    """A rig from two `stage_config()` results, and any other parts of a rig file."""
    return Rig.model_validate({"name": "emulated", "stages": {"x": x, "z": z}} | parts)


def open_stages(rig, ask=None):
    return open_bench(rig, shipped_lens("hyperbolic"), ask=ask, parts=("stages",))


def rest(stage, sleep=time.sleep):
    """The stage's status once it has stopped."""
    for _ in range(10_000):
        if not (status := stage.status()).moving:
            return status
        sleep(0.01)
    raise AssertionError("the stage never came to rest")


def study_on(folder, rig, subjects=None):
    """A new study whose rig file is `rig`."""
    write_record(Study.create(folder, subjects).rig_path, rig)
    return Study.open(folder)
