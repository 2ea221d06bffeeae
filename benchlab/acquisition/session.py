"""From a study to a recorded session, in one call."""

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from benchlab.acquisition.checks import obstacles, require_clear
from benchlab.acquisition.events import Listener, ignore
from benchlab.acquisition.motion import Stopped
from benchlab.acquisition.operator import Operator
from benchlab.acquisition.preparing import recover_journals
from benchlab.acquisition.runner import Runner
from benchlab.devices import Bench, Display, open_bench
from benchlab.recording import open_session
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
    lock: bool = True,
    run: Callable[[Bench], Path] | None = None,
) -> Path:
    """Record a complete session, or finish an interrupted one. The virtual bench needs no operator.

    Parameters
    ----------
    lock
        As for `connect`.
    run
        Does the recording on the open bench, in place of a plain `Runner`.

    Raises
    ------
    InputError
        The session may not start. No instrument was opened, unless the message is about one.
    RunError
        It ended unfinished. The frames so far are kept.
    """
    subject, lens = study.subject(subject_id), study.lens(lens_name)
    recover_journals(study, listener or ignore)
    require_clear(obstacles(study, subject.id, lens.name))
    with connect(study, subject.id, lens.name, operator, lock=lock) as bench:
        path = run(bench) if run else Runner(study, subject.id, lens.name, bench, operator, listener).run()
    if not open_session(path).complete:
        raise Stopped(f"Stopped by the operator. The frames so far are in {path}; run again to resume.")
    return path
