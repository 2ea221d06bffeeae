import shutil
from concurrent.futures import ThreadPoolExecutor, wait

import onnx
import pytest

from benchlab import InputError, RunError, Study
from benchlab.recording import Labels, Recorder, list_sessions
from benchlab.study import Subject, study_lock
from benchlab.study.folder import reporting
from benchlab.tracking.model import read_model_info
from benchlab.workflows.label_exchange import export_cvat
from benchlab.workflows.withdraw import withdraw
from tests.support.sessions import add_frames, make_header, record

ROSTERS = {
    "subjects.yaml": """\
subjects:
  - id: S01
    eye: left
  # PRIVATE remark
  - id: S02  # PRIVATE
    eye: right
    notes: |
      PRIVATE

      PRIVATE
    # PRIVATE
  # kept remark
  - {id: S03, eye: left}
""",
    "subjects.csv": "id,eye,notes\nS01,left,\nS02,right,PRIVATE\nS03,left,kept remark\n",
}
EXCLUSIONS = """\
  exclusions:
    - {subject: S02, reason: PRIVATE}
    - subject: S03
      reason: kept reason
"""


def contents(folder):
    return {
        path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock"
    }


@pytest.fixture(params=["subjects.yaml"])
def study(tmp_path, request):
    study = Study.create(tmp_path / "Études")
    study.roster.path.unlink()
    (study.folder / request.param).write_text(ROSTERS[request.param])
    with (study.folder / "study.yaml").open("a") as file:
        file.write(EXCLUSIONS)
    for subject in ("S01", "S02"):
        Labels.open(record(study.sessions_dir, subject)).set(0, "A", None)
    for name in ("cache/S02/a", "cache/.report/a", "reports/figures/a.svg", "sessions/S02/a_run-01.journal"):
        (study.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (study.folder / name).write_text("PRIVATE")
    (study.cache_dir / "S01").mkdir()
    return Study.open(study.folder)


@pytest.mark.parametrize("study", ROSTERS, indirect=True)
def test_only_a_bare_record_is_left_and_nobody_else_is_touched(study):
    others, order = contents(study.sessions_dir / "S01"), study.lens_order("S03")
    misfiled = shutil.copy(
        study.sessions_dir / "S02/hyperbolic_run-01.h5", study.sessions_dir / "S01/b_run-01.h5"
    )
    misfiled.chmod(0o444)

    withdraw(study.folder, "S02", lambda erasure: True)

    left = contents(study.folder)
    assert not [path for path, content in left.items() if b"PRIVATE" in content]
    assert [path.name for path, content in left.items() if b"S02" in content and path.suffix != ".py"] == [
        "withdrawn.yaml"
    ]
    assert contents(study.sessions_dir / "S01") == others and (study.cache_dir / "S01").is_dir()
    after = Study.open(study.folder)
    assert [subject.id for subject in after.subjects] == ["S01", "S03"]
    assert (
        b"kept remark" in left[after.roster.path]
        and b"# fixes the order" in left[study.folder / "study.yaml"]
    )
    assert [exclusion.reason for exclusion in after.analysis.exclusions] == ["kept reason"]
    assert after.lens_order("S03") == order
    assert after.add_subject(Subject(id="S04", eye="left")).subject_index("S04") == 3
    with pytest.raises(InputError, match="has withdrawn"):
        after.subject("S02")
    with pytest.raises(InputError, match="taken"):
        after.add_subject(Subject(id="s02", eye="left"))


def test_the_command_asks_first_and_names_what_it_cannot_reach(study, tmp_path, benchlab_cli):
    export_cvat(study.sessions_dir / "S02/hyperbolic_run-01.h5", tmp_path / "sent")
    export_cvat(study.sessions_dir / "S01/hyperbolic_run-01.h5", tmp_path / "unrelated")
    shipped = study.lens("hyperbolic").model_path
    model = onnx.load(shipped)
    read_model_info(shipped).replace(trained_on=("S02",)).stamp(model)
    (study.folder / "tuned.onnx").write_bytes(model.SerializeToString())
    before = contents(study.folder)

    benchlab_cli("withdraw", study.folder, "--subject", "S02", input="n\n", status=2)
    assert contents(study.folder) == before

    told = benchlab_cli("withdraw", study.folder, "--subject", "S02", input="y\n").stdout
    assert str(tmp_path / "sent") in told and "tuned.onnx" in told and "unrelated" not in told
    assert [entry.subject for entry in list_sessions(study.sessions_dir)] == ["S01"]


@pytest.mark.parametrize("typed", ["s02", "S2", "..", "", "../Études"])
def test_an_unknown_id_erases_nothing(study, typed):
    before = contents(study.folder)
    with pytest.raises(InputError, match="has no subject"):
        withdraw(study.folder, typed, lambda erasure: True)
    assert contents(study.folder) == before


def test_nothing_is_erased_under_a_running_benchlab(study):
    with study_lock(study.folder), pytest.raises(InputError, match="Another benchlab"):
        withdraw(study.folder, "S02", lambda erasure: True)
    with Recorder.start(study.sessions_dir, make_header("S02")) as recorder:
        add_frames(recorder, [0])
        with pytest.raises(InputError, match="Another benchlab"):
            withdraw(study.folder, "S02", lambda erasure: True)
    assert len(list_sessions(study.sessions_dir, "S02")) == 2


def test_a_file_in_use_is_named_and_a_second_try_finishes(study, monkeypatch):
    def in_use(path):
        raise PermissionError(13, "It is in use", str(path))

    with monkeypatch.context() as patch, pytest.raises(RunError, match="S02: It is in use"):
        patch.setattr(shutil, "rmtree", in_use)
        withdraw(study.folder, "S02", lambda erasure: True)
    assert Study.open(study.folder).subject("S02")

    for _ in range(2):
        withdraw(study.folder, "S02", lambda erasure: True)
    assert len(Study.open(study.folder).roster.withdrawn) == 1
    assert not (study.sessions_dir / "S02").exists()


def test_a_withdrawal_waits_for_a_report_that_could_write_the_subject_back(study):
    with ThreadPoolExecutor(1) as thread:
        with reporting(study.folder):
            pending = thread.submit(withdraw, study.folder, "S02", lambda erasure: True)
            assert not wait([pending], timeout=0.3).done
            (study.reports_dir / "late.csv").write_text("PRIVATE")
        pending.result()
    assert not list(study.reports_dir.iterdir())
