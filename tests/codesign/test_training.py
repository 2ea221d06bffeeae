import numpy as np
import pytest

from benchlab.acquisition import record_session
from benchlab.codesign.training import Plan, find_profiles, train_lenses, train_on_sessions, train_phase
from benchlab.datasets.recorded import GROUP_SIZE, RecordedSet
from benchlab.errors import InputError
from benchlab.evaluation.predictions import unseen_model
from benchlab.recording import Labels, open_session
from benchlab.study import Study, read_lens, write_record
from benchlab.tracking import Tracker
from benchlab.tracking.model import read_model_info
from tests.support.short_study import short_study


@pytest.fixture
def plan(scenes_folder):
    return Plan(steps=2, frames_per_step=4, scenes=scenes_folder)


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_train_names_a_new_model_and_keeps_the_profiles_comments(benchlab_cli, scenes_folder, tmp_path):
    study = Study.create(tmp_path / "étude 1")
    path = study.lens_paths["hyperbolic"]
    path.write_text(path.read_text("utf-8") + "# from the second wafer\n", "utf-8")
    (path.parent / "hyperbolic-1.onnx").write_bytes(b"an earlier model")
    options = ("--lens", "hyperbolic", "--scenes", scenes_folder, "--steps", 2, "--seed", 9, "--workers", 1)
    result = benchlab_cli("train", study.folder, *options)

    assert "hyperbolic-2.onnx" in result.stdout and "simulated" in result.stdout
    assert (path.parent / "hyperbolic-1.onnx").read_bytes() == b"an earlier model"
    assert "# from the second wafer" in path.read_text("utf-8")
    recipe = Tracker.for_lens(Study.open(study.folder).lens("hyperbolic")).model_info.recipe
    assert (recipe["stages"][-1]["steps"], recipe["stages"][-1]["scenes"]["seed"]) == (2, 7)
    assert recipe["held_out"]["pupil_iou"] > 0.8


def test_lenses_with_the_same_optics_get_the_same_model(plan, tmp_path):
    study = Study.create(tmp_path)
    paths = [study.lens_paths["hyperbolic"], tmp_path / "twin.yaml"]
    twin = study.lens("hyperbolic").replace(name="twin", model="not yet.onnx")
    paths[1].write_text(twin.model_dump_json(), "utf-8")
    first, second = train_lenses(paths, plan.replace(fresh=True, shared_steps=2))
    assert first.score == second.score and first.score.pupil_iou < 0.5
    assert read_lens(paths[1]).model == "twin-1.onnx"


def test_a_trained_phase_makes_a_new_lens_and_leaves_the_old(plan, tmp_path):
    study = Study.create(tmp_path / "study")
    before, path = files(study.folder), study.lens_paths["codesigned"]
    with pytest.raises(InputError, match="does not exist yet"):
        train_phase(path, path, plan)
    train_phase(path, tmp_path / "new" / "lens.yaml", plan)
    lens = read_lens(tmp_path / "new" / "lens.yaml")
    assert lens.optics.phase_grid_rad != study.lens("codesigned").optics.phase_grid_rad
    assert Tracker.for_lens(lens).model_info.recipe["stages"][-1]["phase"]
    assert files(study.folder) == before


def test_bad_input_writes_nothing(plan, tmp_path):
    study = Study.create(tmp_path)
    write_record(tmp_path / "odd.yaml", study.lens("hyperbolic").replace(shape_px=(120, 192)))
    before, paths = files(tmp_path), find_profiles(tmp_path)
    for attempt, message in [
        (lambda: find_profiles(tmp_path, ["hyperbolik"]), "hyperbolic"),
        (lambda: train_lenses([*paths, tmp_path / "odd.yaml"], plan), "multiples of 16"),
        (lambda: train_lenses(paths, plan.replace(scenes=tmp_path)), "benchlab render"),
        (lambda: train_lenses(paths, plan.replace(start="missing.onnx")), "no such model"),
        (lambda: train_on_sessions(study, ["hyperbolic"], plan), "no session"),
    ]:
        with pytest.raises(InputError, match=message):
            attempt()
    assert files(tmp_path) == before


@pytest.fixture(scope="module")
def recorded_study(tmp_path_factory):
    study = short_study(tmp_path_factory.mktemp("recorded"))
    return study, [record_session(study, subject.id, "hyperbolic") for subject in study.subjects]


def test_recorded_anchors_move_as_the_stages_did_and_labels_are_used(recorded_study):
    study, paths = recorded_study
    session, lens = open_session(paths[0]), study.lens("hyperbolic")
    Labels.open(session).set(
        np.flatnonzero(session.columns["phase"] == "test")[0], "a model", (90, 60, 20, 16, 10)
    )
    batch = RecordedSet(study, lens).batch(400, [session.subject], np.random.default_rng(0))

    assert batch["labelled"][::GROUP_SIZE].all() and not batch["labelled"].all()
    np.testing.assert_allclose(batch["pupil"][0], (90, 60, 20, 16, 10))
    column, _, distance_mm = batch["anchor"].T
    moved_mm = np.unique(np.round((column - 95.5) * distance_mm / lens.focal_px, 1))
    assert np.diff(moved_mm) == pytest.approx([2], abs=0.11)
    # The stage's direction is right only if the model, which never saw it, finds the anchor there too.
    tracker = Tracker.for_lens(lens)
    seen = [tracker.observe((255 * image).round()).anchor for image in batch["image"][:40].astype(float)]
    assert np.corrcoef(np.array(seen)[:, 0], column[:40])[0, 1] > 0.95


def test_every_subject_is_scored_by_a_fold_that_never_saw_them(recorded_study, plan):
    study, _ = recorded_study
    for _ in range(2):  # the second time must not start from the first's model, which saw everyone
        train_on_sessions(study, ["hyperbolic"], plan)
        study = Study.open(study.folder)
    lens = study.lens("hyperbolic")
    assert read_model_info(lens.model_path).trained_on == ("S01", "S02")
    for scored, other in (("S01", "S02"), ("S02", "S01")):
        assert Tracker.for_lens(unseen_model(lens, scored)).model_info.trained_on == (other,)
    with pytest.raises(InputError, match="was trained on S01"):
        train_on_sessions(study, ["hyperbolic"], plan.replace(start=str(lens.model_path)))
