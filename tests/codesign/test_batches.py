import math
import shutil

import numpy as np
import pytest
import torch

from benchlab.codesign.augment import Batch, targets_of, vary_scene
from benchlab.codesign.network import Outputs, cell_centres_px
from benchlab.codesign.objective import measure
from benchlab.codesign.scenes import Scenes
from benchlab.codesign.search_records import at_pitch
from benchlab.study import shipped_lens
from benchlab.tracking import Tracker

FOCAL_PX = 160.0


def spots(frames=16):
    """Frames of one bright spot at the pupil, in the left half, and one at the anchor, in the right."""
    jitter = torch.rand(frames, 2, generator=torch.Generator().manual_seed(1)) * 6
    pupil = torch.cat([torch.tensor([22, 28]) + jitter, torch.tensor([[14.0, 10, 30]] * frames)], dim=1)
    anchor = torch.cat([torch.tensor([72, 34]) - jitter, torch.full((frames, 1), 32.0)], dim=1)
    pixels = cell_centres_px(torch.empty(1, 1, 64, 96), 1)
    signal = sum((-(pixels - at[:, :2, None, None]).square().sum(1) / 4).exp() for at in (pupil, anchor))
    ones = torch.ones(frames)
    return Batch(signal, pupil, anchor, ones, ones, torch.zeros(frames, 2, 8, 12), FOCAL_PX, 4)


def centroid(maps, stride=1):
    maps = maps.reshape(len(maps), 1, *maps.shape[-2:])
    return (maps * cell_centres_px(maps, stride)).sum((2, 3)) / maps.sum((2, 3))


def test_labels_follow_the_image_through_augmentation():
    batch = spots()
    signal, targets = vary_scene(batch, torch.Generator().manual_seed(0))
    glint_free, left = slice(4, None), torch.arange(96) < 48
    assert (targets.anchor - batch.anchor)[glint_free].abs().max() > 1
    pupil = centroid((0.5 - targets.pupil_edge_px / 2).clamp(0, 1), 2)
    for half, label in ((left, pupil), (~left, targets.anchor[:, :2])):
        torch.testing.assert_close(centroid(signal * half)[glint_free], label[glint_free], atol=0.12, rtol=0)


def errors_with(anchor_error):
    targets = targets_of(spots())
    logits = (0.5 - targets.pupil_edge_px / 2).clamp(0, 1).logit(1e-6)
    maps = torch.zeros(16, 1, 8, 12)
    return measure(Outputs(logits, targets.anchor + anchor_error, torch.ones(16, 1), maps, maps), targets)


def test_a_subjects_constant_bias_costs_no_gaze_but_a_varying_one_does():
    step_px = 0.1 * FOCAL_PX / 32
    constant = errors_with(torch.tensor([[step_px, 0, 0]] * 4 + [[0, -step_px, 0]] * 12))
    assert constant.gaze_deg < 0.01 and constant.slip_mm < 0.01 and constant.pupil_iou > 0.99
    assert constant.loss > errors_with(0).loss

    varying = errors_with(torch.tensor([[step_px, 0, 0], [-step_px, 0, 0]] * 8))
    unbiased = math.sqrt(4 / 3)
    assert varying.slip_mm == pytest.approx(0.1 * unbiased, rel=0.01)
    assert varying.gaze_deg == pytest.approx(math.degrees(0.1 / 10.3) * unbiased, rel=0.01)


def test_training_never_picks_a_held_out_frame(scenes_folder):
    scenes = Scenes(scenes_folder)
    picked = scenes.pick(4000, np.random.default_rng(0))
    assert set(picked) == set(range(scenes.held_out, 64)) and scenes.held_out == 12
    subjects = scenes.rendered.batch(picked[:16])["subject"].reshape(-1, scenes.group)
    assert (subjects == subjects[:, :1]).all()


def test_the_cache_gives_what_the_lens_does(scenes_folder):
    scenes, indices = Scenes(scenes_folder), np.array([40, 41, 42, 43, 0, 1, 2, 3])
    lenses = [shipped_lens("hyperbolic"), at_pitch(shipped_lens("double-helix"), 36)]
    for lens, batch_of in zip(lenses, scenes.cached(lenses), strict=True):
        cached, live = batch_of(indices), scenes.live(lens)(indices)
        torch.testing.assert_close(cached[:6], live[:6], atol=2e-3, rtol=1e-3)
        assert cached.signal.shape[1:] == lens.shape_px and cached.focal_px == pytest.approx(lens.focal_px)


def test_labels_lie_where_the_tracker_finds_the_pupil(scenes_folder):
    """Also on a smaller sensor, whose pixels are the middle ones of the usual sensor."""
    lens, scenes = shipped_lens("hyperbolic"), Scenes(scenes_folder)
    whole, part = (
        scenes.live(lens.replace(shape_px=shape))(np.arange(8)) for shape in ((128, 192), (96, 128))
    )
    torch.testing.assert_close(part.signal, whole.signal[:, 16:-16, 32:-32], atol=1e-3, rtol=0)
    torch.testing.assert_close(part.anchor, whole.anchor - torch.tensor([32, 16, 0]))
    assert (targets_of(part).surface - targets_of(whole).surface[..., 2:-2, 4:-4]).abs().mean() < 0.05
    tracker = Tracker.for_lens(lens)
    many = scenes.live(lens)(np.arange(32))
    signals, pupils = (values[many.visible_share > 0.9] for values in many[:2])
    found = [tracker.find_pupil((signal * 255 + 2).clamp(0, 255).byte().numpy()) for signal in signals]
    offsets_px = np.array(found)[:, :2] - pupils[:, :2].numpy()
    assert abs(offsets_px.mean(axis=0)).max() < 0.15 and np.median(abs(offsets_px)) < 0.2


def test_a_gpus_way_through_the_cache_gives_the_same_batch(scenes_folder, tmp_path, monkeypatch):
    lens, frames = shipped_lens("double-helix"), np.array([60, 61, 62, 63, 4, 5, 6, 7])
    expected = Scenes(scenes_folder).live(lens)(frames)
    shutil.copytree(scenes_folder, tmp_path / "copy", ignore=shutil.ignore_patterns("cache"))
    for module in ("optics.layers", "codesign.scene_cache"):
        monkeypatch.setattr(f"benchlab.{module}.scenes_at_once", lambda device: 5)
    monkeypatch.setattr("benchlab.codesign.scene_cache.free_gpu_bytes", lambda: 2**40)
    (batch_of,) = Scenes(tmp_path / "copy").cached([lens])
    shutil.rmtree(tmp_path / "copy")  # it holds the frames now
    torch.testing.assert_close(batch_of(frames)[:6], expected[:6], atol=1e-3, rtol=1e-3)
