"""`benchlab train --photos`."""

import json

import onnx

from benchlab.datasets.rendered import SetRecipe, render_set
from benchlab.tracking.model import count_mmacs
from benchlab.tracking.photos import PASSES


def test_the_photo_model_depends_on_its_recipe_and_not_on_the_workers(tmp_path, benchlab_cli):
    scenes = render_set(tmp_path / "scenes", 64, SetRecipe(kind="photos")).folder
    options = ("--photos", "--scenes", scenes, "--steps", 3, "--frames-per-step", 4)
    for workers in (1, 2):
        benchlab_cli("train", tmp_path / f"{workers}.onnx", *options, "--workers", workers)
    assert (tmp_path / "1.onnx").read_bytes() == (tmp_path / "2.onnx").read_bytes()
    recipe = json.loads(onnx.load(tmp_path / "1.onnx").metadata_props[-1].value)
    assert (recipe["frames"], recipe["steps"], recipe["frames_per_step"]) == (64, 3, 4)
    assert PASSES * count_mmacs(tmp_path / "1.onnx") <= 480
    assert not list(tmp_path.glob("*.checkpoint"))
