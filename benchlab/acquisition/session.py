"""From a study to a recorded session, in one call."""

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from benchlab.acquisition.checks import obstacles, require_clear
from benchlab.acquisition.events import Listener, ignore
from benchlab.acquisition.motion import Stopped
from benchlab.acquisition.operator import Operator
from benchlab.acquisition.preparing import recover_journals
from benchlab.acquisition.runner import Reviewer, Runner
from benchlab.devices import Bench, Display, open_bench
from benchlab.study import Study, study_lock


@contextmanager
def connect(
    study: Study,
    subject_id: str | None = None,
    lens_name: str | None = None,
    operator: Operator | None = None,
    *,
    parts: Collection[str] = ("stages", "display", "camera"),
    display: Display | None = None,
    lock: bool = True,
) -> Iterator[Bench]:
    """Open a study's bench, unless another benchlab has the study or one of its instruments.

    Parameters
    ----------
    lens_name
        The lens that the camera is set up for; by default the study's first.
    lock
        False is for workers on the virtual bench whose parent holds `study_lock`.
    """
    subject = None if subject_id is None else study.subject(subject_id)
    lens = study.lens(next(iter(study.lenses)) if lens_name is None else lens_name)
    held: AbstractContextManager[None] = study_lock(study.folder) if lock else nullcontext()
    ask = operator.confirm if operator else None
    with held, open_bench(study.rig, lens, subject, ask, display=display, parts=parts) as bench:
        yield bench


def record_session(
    study: Study,
    subject_id: str,
    lens_name: str,
    operator: Operator | None = None,
    listener: Listener | None = None,
    *,
    reviewer: Reviewer | None = None,
    lock: bool = True,
) -> Path:
    """Record a complete session, or finish an interrupted one. The virtual bench needs no operator.

    Raises `InputError` if the session may not start, and `RunError` if it ends unfinished.
    """
    subject, lens = study.subject(subject_id), study.lens(lens_name)
    recover_journals(study, listener or ignore)
    require_clear(obstacles(study, subject.id, lens.name))
    with connect(study, subject.id, lens.name, operator, lock=lock) as bench:
        runner = Runner(study, subject.id, lens.name, bench, operator, listener, reviewer)
        path = runner.run()
    if runner.outcome != "complete":
        raise Stopped(f"Stopped by the operator. The frames so far are in {path}; run again to resume.")
    return path
