"""Every measure and every rule of pooling, on sessions whose answers are known."""

import os
import shutil

import ETDQualitizer as oracle
import h5py
import numpy as np
import onnx
import pytest
from pytest import approx

from benchlab import InputError, Study
from benchlab.evaluation import build_report, load_results, sessions
from benchlab.recording import Labels
from benchlab.study import State, write_record
from benchlab.tracking.model import read_model_info
from benchlab.workflows.withdraw import withdraw
from tests.support.known_answers import (
    FIRST_TEST_FRAME,
    PROTOCOL,
    TRUE_PUPIL,
    make_study,
    record,
    use_scripted_tracker,
    with_analysis,
)


@pytest.fixture(autouse=True)
def tracked(monkeypatch):
    return use_scripted_tracker(monkeypatch)


@pytest.fixture
def study(tmp_path):
    return make_study(tmp_path / "une étude", ("S01", "S02", "007"))


def lens_summary(study):
    return load_results(study).summary["lenses"]["codesigned"]


def reasons(results):
    return dict(results.sessions[["session", "not_pooled_because"]].to_numpy())


def give_model(study, name, trained_on=(), **changes):
    """Copy the shipped model as `name`, and change the lens's profile."""
    lens = study.lens("codesigned")
    graph = onnx.load(lens.model_path)
    read_model_info(lens.model_path).replace(trained_on=trained_on).stamp(graph)
    onnx.save(graph, lens.folder / name)
    write_record(lens.folder / "codesigned.yaml", lens.replace(**changes))
    return Study.open(study.folder)


def test_each_measure_has_its_known_value(study):
    record(study, blinks=[13], misses=[16])  # the middle frame of both axial fixations
    results = load_results(study)
    summary = results.summary
    assert (summary["simulated"], summary["subjects"], summary["frames"]) == (True, 1, 24)
    refined = summary["lenses"]["codesigned"]
    for scores, share in ((refined, 0.5), (refined["network"], 1.0)):
        errors = {"neutral": 1, "lateral": 2, "axial": 3, "all": (12 * 1 + 6 * 2 + 4 * 3) / 22}
        assert scores["gaze_error_deg"] == approx({k: share * deg for k, deg in errors.items()})
        assert scores["true_gaze_error_deg"] == approx({k: share * deg - 0.25 for k, deg in errors.items()})
        slips_mm = [scores[f"slip_mae{axis}_mm"] for axis in ("", "_x", "_z")]
        assert slips_mm == approx([0.5 * share, 0.3 * share, 0.4 * share])
        assert scores["iou"] == approx(0.81 * 22 / 23, abs=1e-3)  # the miss scores 0; the blink is left out
        lost = np.where(np.isin(np.arange(24), [13, 16]), np.nan, 0)
        assert 100 * scores["data_loss"] == approx(oracle.data_loss_from_invalid(lost, lost))
        assert scores["mmacs"] == 123

    network = results.per_subject.set_index("method").loc["network"]
    assert network["accuracy_deg"] == approx((4 * 1 + 2 * 2 + 2 * 3) / 8)
    assert network["rms_s2s_deg"] == approx(0.1)  # it does not step across the two gaps
    assert network["std_deg"] == approx((6 * np.std([-0.1, 0, 0.1]) + 2 * 0.1) / 8)
    ablations = results.ablations.set_index("source")
    assert ablations.loc["pupil_only"].filter(regex="neutral|lateral|axial").tolist() == approx([0, 10, 15])
    assert ablations.loc[["stage_slip", "true_slip"], "gaze_error_all_deg"].tolist() == approx([0, 0.25])


def test_subjects_weigh_the_same_however_many_frames_they_keep(study):
    record(study, "S01", size=1)
    record(study, "007", size=3, blinks=range(6, 9))
    assert lens_summary(study)["network"]["gaze_error_deg"]["lateral"] == approx((2 + 6) / 2)


def test_what_was_not_measured_is_null(study):
    record(study, real=True, protocol=PROTOCOL.replace(states=[State(name="both", x_mm=1, z_mm=1)]))
    scores = lens_summary(study)
    assert scores["iou"] is scores["gaze_error_deg"]["axial"] is scores["true_gaze_error_deg"]["all"] is None
    assert scores["gaze_error_deg"]["all"] == approx(1.0)


def test_only_the_first_complete_run_of_a_participant_is_pooled(study):
    record(study, size=9, complete=False)
    record(study, size=8)
    record(study, size=1)
    record(study, size=7)
    record(study, "S02", size=6, role="pilot")
    record(study, "007", size=5)
    exclusions = "{subject: 007, reason: sneezed}, {subject: S01, lens: codesigned, run: 2, reason: lid}"
    results = load_results(with_analysis(study, f"{{exclusions: [{exclusions}]}}"))
    assert reasons(results) == {
        "007/codesigned_run-01.h5": "excluded: sneezed",
        "S01/codesigned_run-01.h5": "incomplete",
        "S01/codesigned_run-02.h5": "excluded: lid",
        "S01/codesigned_run-03.h5": "",
        "S01/codesigned_run-04.h5": "a repeat: the first complete run counts",
        "S02/codesigned_run-01.h5": "recorded as a pilot",
    }
    assert results.summary["lenses"]["codesigned"]["network"]["slip_mae_mm"] == approx(0.5)


def test_simulated_and_real_sessions_are_never_pooled(study):
    record(study, size=4)
    record(study, size=1, real=True)
    summary = load_results(study).summary
    assert (summary["simulated"], summary["frames"]) == (False, 24)
    assert summary["lenses"]["codesigned"]["network"]["slip_mae_mm"] == approx(0.5)


def test_labels_give_iou_and_agreement_and_are_never_stale(study, tracked):
    labels = Labels.open(record(study, real=True, misses=[2]))
    assert lens_summary(study)["iou"] is None
    first = FIRST_TEST_FRAME
    labels.set(first, "A", TRUE_PUPIL)
    assert lens_summary(study)["iou"] == approx(0.81, abs=1e-3)
    labels.set(first, "B", (12, 8, 9, 9, 0), "corrected")
    labels.set(first + 1, "A", None)
    labels.set(first + 2, "A", TRUE_PUPIL)  # missed
    labels.set(first + 2, "B", None)
    labels.set(0, "A", TRUE_PUPIL)  # in the calibration
    labels.set(2, "A", (3, 3, 2, 2, 0))  # discarded
    results = load_results(study)
    scores, facts = results.summary["lenses"]["codesigned"], results.sessions.iloc[0]
    assert (scores["iou"], scores["iou_frames"]) == approx((((0.81 + 1) / 2 + 0 + 0.81) / 3, 3), abs=1e-3)
    assert (facts["labeller_iou"], facts["labeller_open_agreement"]) == approx((0.81, 0.5), abs=1e-3)
    assert (facts["twice_labelled_frames"], facts["assisted_labels"], facts["frames"]) == (2, 1, 24)
    assert len(tracked) == 1


def test_only_what_changed_is_tracked_again(study, tracked, monkeypatch, tmp_path):
    def newly_tracked(study):
        tracked.clear()
        load_results(study)
        return len(tracked)

    path = record(study)
    assert [newly_tracked(study), newly_tracked(study)] == [1, 0]
    record(study, "S02", "hyperbolic")
    assert newly_tracked(study) == 1
    assert newly_tracked(Study.open(shutil.copytree(study.folder, tmp_path / "moved"))) == 0

    status = path.stat()
    path.chmod(0o644)
    with h5py.File(path, "r+") as file:
        file["frames/stage_mm"][FIRST_TEST_FRAME:, 0] += 0.3
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns + (os.name == "nt") * 1000))
    assert lens_summary(study)["network"]["slip_mae_mm"] == approx(0.4)

    study = give_model(study, "own.onnx", model="own.onnx")
    assert newly_tracked(study) == 1
    study = give_model(study, "own.onnx", trained_on=["someone else"])
    assert newly_tracked(study) == 1
    monkeypatch.setattr(sessions, "code_key", lambda *parts: "another release")
    assert newly_tracked(study) == 2
    for cached in (study.cache_dir / "S02").iterdir():
        cached.write_text(cached.read_text().replace("1", "2"))
    assert newly_tracked(study) == 1


def test_no_subject_is_scored_by_a_model_that_saw_them(study, tracked):
    for subject in ("007", "S01", "S02"):
        record(study, subject)
    study = give_model(study, "b.onnx", trained_on=["007", "S02"])
    study = give_model(study, "a.onnx", trained_on=["007", "s01"], model="a.onnx", folds=["b.onnx"])
    results = load_results(study)
    assert dict(results.sessions[["subject", "model"]].to_numpy()) == {"S01": "b.onnx", "S02": "a.onnx"}
    assert "trained on 007" in results.problems["problem"].item()
    assert results.flags["flag"].tolist() == []  # folds are one model, not a difference between sessions


def test_a_damaged_session_is_named_and_the_rest_are_reported(study):
    record(study)
    cut, garbled = record(study, "S02"), record(study, "007")
    with h5py.File(garbled) as file:
        chunk = file["frames/image"].id.get_chunk_info(0)
    for path in (cut, garbled):
        path.chmod(0o644)
    cut.write_bytes(cut.read_bytes()[:3000])
    with garbled.open("r+b") as file:
        file.seek(chunk.byte_offset)
        file.write(bytes(chunk.size // 2))
    summary = load_results(study).summary
    assert summary["subjects"] == 1
    named = [problem["session"] for problem in summary["problems"]]
    assert named == ["007/codesigned_run-01.h5", "S02/codesigned_run-01.h5"]
    assert str(study.folder) not in repr(summary)


def test_a_study_with_no_sessions_is_refused(study):
    before = set(study.folder.rglob("*"))
    with pytest.raises(InputError, match="benchlab run"):
        build_report(study)
    assert set(study.folder.rglob("*")) == before


def test_flags_name_faults_and_leave_nothing_out(study):
    record(study)
    record(study, "S02", drift_mm=0.8, level=255, blinks=range(4), rig=study.rig.replace(name="other"))
    record(study, "007", calibrates=False, protocol=PROTOCOL.replace(landing_s=2))
    results = load_results(study)
    flags = results.flags.groupby("session")["flag"].agg(set).to_dict()
    assert flags == {
        "007/codesigned_run-01.h5": {"poor calibration", "high data loss", "different protocol"},
        "S02/codesigned_run-01.h5": {"drift", "saturation", "high data loss", "different rig"},
    }
    assert results.sessions.set_index("subject").loc["S02", "drift_mm"] == approx(0.8)
    assert results.summary["lenses"]["codesigned"]["data_loss"] == approx((0 + 4 / 24 + 1) / 3)


def test_head_movement_is_given_at_each_return_to_neutral(study):
    record(study, drift_mm=0.4, protocol=PROTOCOL.replace(neutral_between=True))
    results = load_results(study)
    assert results.neutrals["moved_mm"].tolist() == approx([0, 0, 0.4])
    assert results.sessions.loc[0, ["drift_mm", "head_movement_mm"]].tolist() == approx([0.4, 0.4])


def test_labels_on_a_virtual_session_are_scored_apart_from_the_truth(study):
    Labels.open(record(study)).set(FIRST_TEST_FRAME, "A", (12, 8, 9, 9, 0))
    results = load_results(study)
    assert results.sessions.loc[0, ["label_iou", "labelled_frames"]].tolist() == approx([1, 1], abs=1e-3)
    assert results.summary["lenses"]["codesigned"]["iou"] == approx(0.81, abs=1e-3)


def test_a_newer_session_and_one_with_unknown_states_are_named_as_such(study):
    record(study)
    with h5py.File(record(study, "S02"), "r+") as file:
        file.attrs["format_version"] = 2
    with h5py.File(record(study, "007"), "r+") as file:
        file["frames/state"][FIRST_TEST_FRAME] = "other"
    unknown, newer = load_results(study).problems["problem"]
    assert "no state 'other'" in unknown and "from a newer benchlab" in newer


def test_a_withdrawn_subjects_session_from_a_backup_is_not_shown(study, tmp_path):
    record(study)
    backup = shutil.copytree(record(study, "S02").parent, tmp_path / "backup")
    withdraw(study.folder, "S02", lambda erasure: True)
    shutil.copytree(backup, study.sessions_dir / "S02")
    results = load_results(Study.open(study.folder))
    assert results.sessions["subject"].tolist() == ["S01"]
    assert "has withdrawn" in results.problems["problem"].item()
    assert not (study.cache_dir / "S02").exists()
