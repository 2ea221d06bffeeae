import json
import shutil

import cv2
import numpy as np
import pandas as pd
import pytest

from benchlab.batch import open_executor
from benchlab.codesign.scenes import Scenes
from benchlab.codesign.training import Plan, train_lenses
from benchlab.datasets.eye_pairs import list_pairs
from benchlab.datasets.rendered import SetRecipe, render_set
from benchlab.errors import InputError
from benchlab.outpainting import painter
from benchlab.outpainting.masks import find_region, paste
from benchlab.outpainting.repaint import repaint
from benchlab.outpainting.settings import Model, Settings
from benchlab.study import shipped_lens, write_record
from benchlab.tracking.model import read_model_info
from tests.support.seams import SEAMS, flagged_shares
from tests.support.tiny_models import save_flux_fill


def quick(model, **options):
    return Settings(
        **{"model": Model(name=str(model)), "steps": 2, "side_px": 64, "keep_all": True} | options
    )


def eye_of(labels_path, shape):
    """The lids' opening, the iris and the caruncle, read without benchlab."""
    labels, eye = json.loads(labels_path.read_bytes()), np.zeros(shape[:2], np.uint8)
    for key in ("interior_margin_2d", "iris_2d", "caruncle_2d"):
        x, y = np.array([text.strip("()").split(",")[:2] for text in labels[key]], float).T
        cv2.fillPoly(eye, [np.stack([x, shape[0] - y], axis=1).round().astype(np.int32)], 1)
    return eye > 0


def assert_only_background_changed(source, out, name):
    before, after = (cv2.imread(str(next(folder.glob(f"{name}.*g")))) for folder in (source, out))
    eye = eye_of(out / f"{name}.json", before.shape)
    assert (out / f"{name}.json").read_bytes() == (source / f"{name}.json").read_bytes()
    np.testing.assert_array_equal(after[eye], before[eye])
    assert (after[:20] != before[:20]).mean() > 0.9


def images_in(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.png")}


def test_the_command_repaints_and_names_bad_pairs(benchlab_cli, regions, tiny_model, tmp_path):
    source, out = shutil.copytree(regions, tmp_path / "in"), tmp_path / "out"
    (source / "1.json").write_text("{")
    (source / "2.png").write_bytes((source / "2.png").read_bytes()[:900])
    (source / "3.png").unlink()
    options = ["--model", tiny_model, "--steps", 2, "--keep-all", "--images", 3]
    result = benchlab_cli("outpaint", source, out, *options)
    assert all(name in result.stderr for name in ("1.json", "2.png", "3.json"))
    manifest = pd.read_csv(out / "manifest.csv")
    assert manifest["status"].tolist() == ["painted", *["skipped"] * 3, "painted", "painted"]
    assert manifest["seed"].nunique() == 3 and manifest["prompt"].nunique() > 1
    assert cv2.imread(str(out / "contact-sheet.jpg")).std() > 10
    for name in (0, 4, 5):
        assert_only_background_changed(source, out, name)


def test_flux_fill_runs(regions, tmp_path):
    repaint(regions, tmp_path / "out", quick(save_flux_fill(tmp_path / "flux")), images=2)
    assert_only_background_changed(regions, tmp_path / "out", 1)


def test_unityeyes_keep_their_eyes_and_lose_their_grey(shared_data):
    for pair in list_pairs(shared_data / "unityeyes"):
        pixels, labels = pair.read()
        joined = paste(pixels, np.full((8, 8, 3), (0, 255, 0), np.uint8), find_region(pixels, labels))
        eye = eye_of(pair.labels_path, pixels.shape)
        np.testing.assert_array_equal(joined[eye], pixels[eye])
        flat = cv2.erode(cv2.inRange(pixels, (95,) * 3, (99,) * 3), np.ones((9, 9), np.uint8)) > 0
        assert (joined[flat] == (0, 255, 0)).all(axis=1).mean() > 0.999


def test_jpeg_ringing_leaves_no_grey_at_the_rim(regions):
    _, labels = list_pairs(regions)[0].read()
    face = cv2.ellipse(np.zeros((384, 512), np.uint8), ((256, 192), (430, 310), 20), 1, -1) > 0
    drawn = np.where(face[..., None], np.uint8([250, 190, 140]), np.uint8(97))
    pixels = cv2.imdecode(cv2.imencode(".jpg", drawn, [cv2.IMWRITE_JPEG_QUALITY, 75])[1], cv2.IMREAD_COLOR)
    weight = find_region(pixels, labels).weight
    assert (weight[~face] == 1).all()
    assert not weight[cv2.erode(face.view(np.uint8), np.ones((25, 25), np.uint8)) > 0].any()


def test_an_eye_as_grey_as_the_background_is_kept(regions):
    pair = list_pairs(regions)[0]
    pixels, labels = pair.read()
    pixels, eye = pixels.copy(), eye_of(pair.labels_path, pixels.shape)
    row = round(labels.iris_px[:, 1].mean())
    pixels[eye] = pixels[row - 10 : row + 10] = pixels[0, 0]  # and joined to it on both sides
    joined = paste(pixels, np.zeros((8, 8, 3), np.uint8), find_region(pixels, labels))
    np.testing.assert_array_equal(joined[eye], pixels[eye])


def test_a_stopped_run_resumes_and_a_cluster_paints_the_same(regions, tiny_model, tmp_path):
    from distributed import LocalCluster

    settings = quick(tiny_model)
    repaint(regions, tmp_path / "local", settings, images=1, batch_size=1)
    written_ns = (tmp_path / "local" / "0.png").stat().st_mtime_ns
    repaint(regions, tmp_path / "local", settings, images=3, batch_size=1)
    assert (tmp_path / "local" / "0.png").stat().st_mtime_ns == written_ns
    options = {"processes": False, "threads_per_worker": 1, "host": "127.0.0.1", "protocol": "tcp"}
    with (
        LocalCluster(n_workers=1, dashboard_address=None, **options) as cluster,
        open_executor(cluster.scheduler_address) as executor,
    ):
        repaint(regions, tmp_path / "dask", settings, images=3, batch_size=1, executor=executor)
    assert images_in(tmp_path / "dask") == images_in(tmp_path / "local") != {}


def test_other_settings_or_images_never_mix_with_an_earlier_run(regions, tiny_model, tmp_path):
    out, other = tmp_path / "out", shutil.copytree(regions, tmp_path / "other")
    shutil.copy(other / "5.json", other / "0.json")
    repaint(regions, out, quick(tiny_model), images=1)
    with pytest.raises(InputError, match="other settings"):
        repaint(regions, out, quick(tiny_model, seed=1))
    with pytest.raises(InputError, match="other images"):
        repaint(other, out, quick(tiny_model))
    with pytest.raises(InputError, match="not empty"):
        repaint(other, other, quick(tiny_model))
    assert repaint(regions, tmp_path / "late", quick(tiny_model), hours=1e-12) == []


def test_a_seam_gets_another_seed_and_is_never_kept(regions, tiny_model, tmp_path, monkeypatch):
    face = cv2.imread(str(regions / "full-face" / "0.png"))
    paintings = iter([[face // 2], [face], [face // 2], [face // 2]])
    monkeypatch.setattr(painter.Painter, "paint", lambda *_: next(paintings))
    settings = quick(tiny_model, keep_all=False, tries=2)
    source = tmp_path / "in"
    source.mkdir()
    for name in ("0.png", "0.json", "1.png", "1.json"):
        shutil.copy(regions / f"0{name[1:]}", source / name)
    kept, rejected = repaint(source, tmp_path / "out", settings, batch_size=1)
    assert (kept.status, kept.tries, rejected.status) == ("painted", 2, "rejected")
    assert kept.seed == settings.draw("0", 2, True)[1] != settings.draw("0", 1, True)[1]
    assert list(images_in(tmp_path / "out")) == ["0.png"]


def test_the_detector_tells_seams_from_whole_faces(regions):
    cases = []
    for pair, face in zip(list_pairs(regions), list_pairs(regions / "full-face"), strict=True):
        pixels, labels = pair.read()
        cases.append((pixels, find_region(pixels, labels), face.read()[0]))
    shares = flagged_shares(cases, seed=0)
    assert shares[None] < 0.1 and min(shares[seam] for seam in SEAMS) > 0.75


def test_a_models_own_code_runs_only_with_consent(regions, tiny_model, tmp_path):
    model = shutil.copytree(tiny_model, tmp_path / "model")
    (model / "pipeline.py").write_text(
        "from pathlib import Path\n"
        "from diffusers import StableDiffusionInpaintPipeline\n"
        f"Path({str(tmp_path / 'ran')!r}).touch()\n"
        "class OwnPipeline(StableDiffusionInpaintPipeline):\n"
        "    def __call__(self, *, inpaint_image, inpaint_mask, **others):\n"
        "        return super().__call__(image=inpaint_image, mask_image=inpaint_mask, **others)\n"
    )
    index = json.loads((model / "model_index.json").read_bytes()) | {"_class_name": "OwnPipeline"}
    (model / "model_index.json").write_text(json.dumps(index))
    refused = {
        "code of its own": [Model(name=str(model)), Model(name="ostris/Flex.2-preview")],
        "full hash": [Model(name="ostris/Flex.2-preview", trust_code=True, revision="main")],
    }
    for cause, models in refused.items():
        for one in models:
            with pytest.raises(InputError, match=cause):
                repaint(regions, tmp_path / "out", quick(model).replace(model=one))
    assert not (tmp_path / "ran").exists() and not (tmp_path / "out").exists()

    trusted = quick(model).replace(model=Model(name=str(model), trust_code=True))
    repaint(regions, tmp_path / "out", trusted, images=1)
    assert (tmp_path / "ran").exists()
    assert_only_background_changed(regions, tmp_path / "out", 0)


def test_training_mixes_in_repainted_renders(regions, tiny_model, tmp_path):
    repaint(regions, tmp_path / "painted", quick(tiny_model), images=6)
    render_set(tmp_path / "scenes", 64, SetRecipe())
    scenes = Scenes(tmp_path / "scenes", repainted=tmp_path / "painted")
    assert scenes.frames == 68 and scenes.pick(400, np.random.default_rng(0)).max() == 67
    frame = scenes.rendered.batch([64])
    x, y = frame["pupil"][0, :2].round().astype(int)
    assert frame["radiance"][0, y, x] < 0.5 * np.median(frame["radiance"])

    write_record(tmp_path / "lens.yaml", shipped_lens("hyperbolic"))
    plan = Plan(steps=1, frames_per_step=4, scenes=tmp_path / "scenes", repainted=tmp_path / "painted")
    (trained,) = train_lenses([tmp_path / "lens.yaml"], plan)
    stage = read_model_info(trained.lens.model_path).recipe["stages"][-1]
    assert stage["scenes"]["repainted"]["frames"] == 4
