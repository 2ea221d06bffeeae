import numpy as np

from benchlab.datasets.rendered import RenderedSet, SetRecipe, render_set
from benchlab.rendering import render


def test_a_stopped_set_resumes_to_the_same_bytes(tmp_path, benchlab_cli):
    whole = tmp_path / "whole"
    render_set(whole, 128, SetRecipe(kind="photos", seed=5))
    resumed = tmp_path / "études resumed"
    render_set(resumed, 1, SetRecipe(kind="photos", seed=5))
    kept = (resumed / "shard-00000.npy").stat().st_mtime_ns

    benchlab_cli("render", resumed, "--frames", 100, "--kind", "photos", "--seed", 5, "--workers", 1)
    assert (resumed / "shard-00000.npy").stat().st_mtime_ns == kept
    assert {p.name: p.read_bytes() for p in resumed.iterdir()} == {
        p.name: p.read_bytes() for p in whole.iterdir()
    }
    assert "another set" in benchlab_cli("render", resumed, "--seed", 6, status=2).stderr


def test_frames_read_back_as_they_were_rendered(tmp_path):
    recipe = SetRecipe(seed=3)
    render_set(tmp_path, 64, recipe)
    frames = RenderedSet(tmp_path).batch([9, 63])
    scene, view = recipe.shots(2)[1]
    image = render(scene, view)
    assert np.abs(frames["radiance"][0] - image.radiance).max() < 1e-4
    assert np.abs(frames["depth_mm"][0] - np.clip(image.depth_mm, 15, 55.8)).max() < 0.081
    np.testing.assert_allclose(frames["pupil"][0], image.pupil, rtol=1e-6)
    assert frames["subject"].tolist() == [2, 15]
    np.testing.assert_array_equal(np.load(tmp_path / "shard-00000.npy")["anchor"][[9, 63]], frames["anchor"])


def test_a_folder_with_other_files_is_left_alone(tmp_path, benchlab_cli):
    (tmp_path / "thesis.docx").write_text("mine")
    assert "not empty" in benchlab_cli("render", tmp_path, status=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.docx"]
