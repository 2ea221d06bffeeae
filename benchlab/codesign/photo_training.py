"""Training the model behind `benchlab pupil`, on renders alone."""

import json
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor
from torch.nn import functional

from benchlab.codesign.architecture import Architecture, Block, Stage
from benchlab.codesign.export import to_onnx
from benchlab.codesign.loop import derive_seed, fit, infer, seeded
from benchlab.codesign.network import EyeNet, cell_centres_px
from benchlab.codesign.pupil_targets import edge_distance_px
from benchlab.compute import default_device
from benchlab.datasets.photographs import photograph
from benchlab.datasets.rendered import RenderedSet
from benchlab.errors import InputError
from benchlab.files import replacing
from benchlab.measures import Ellipse
from benchlab.progress import Progress, silent
from benchlab.tracking.photos import CLOSE_UP_PUPILS, SIDE_PX, Window

ARCHITECTURE = Architecture(
    stages=(
        Stage(width=32, blocks=(Block(),)),
        Stage(width=64, blocks=(Block(),) * 2),
        Stage(width=96, blocks=(Block(),) * 5),
    ),
    decoder=(32, 48),
)
_BATCH = 32
_SHOWING_SHARE = 0.25  # people mark a pupil that they can see a quarter of


def train_photo_model(
    scenes: Path, out: Path, steps: int, seed: int = 0, progress: Progress = silent
) -> None:
    """Train on a set from `benchlab render --kind photos`, and write `out`. A stopped run resumes."""
    rendered = RenderedSet(scenes)
    if rendered.recipe.kind != "photos" or not len(rendered):
        raise InputError(f"{scenes} holds no photo scenes. Make some with `benchlab render --kind photos`.")
    device = default_device()
    with seeded(seed):
        network = EyeNet(ARCHITECTURE).to(device)

    def loss_at(step: int) -> Tensor:
        batch = _batch(rendered, np.random.default_rng(derive_seed(seed, step)))
        images, pupils, visible_share = (tensor.to(device) for tensor in batch)
        outputs = infer(network, images)
        return _loss(outputs.pupil, outputs.visible[:, 0], pupils, visible_share)

    checkpoint = out.with_name(f"{out.stem}.{rendered.recipe.seed}-{len(rendered)}-{seed}-{steps}.checkpoint")
    fit(network, loss_at, steps, checkpoint=checkpoint, progress=progress)
    graph = to_onnx(network.cpu(), (SIDE_PX, SIDE_PX))
    recipe = {"scenes": rendered.recipe.model_dump(), "frames": len(rendered), "steps": steps, "seed": seed}
    graph.metadata_props.append(onnx.StringStringEntryProto(key="benchlab.recipe", value=json.dumps(recipe)))
    with replacing(out) as temporary:
        temporary.write_bytes(graph.SerializeToString())
    checkpoint.unlink()


def _batch(rendered: RenderedSet, rng: np.random.Generator) -> tuple[Tensor, Tensor, Tensor]:
    """Images, pupils and visible shares. As in the finder, each photograph is seen whole and close up."""
    frames = rendered.batch(rng.integers(len(rendered), size=_BATCH // 2))
    images, pupils, shares = [], [], []
    for radiance, part, pupil, share in zip(
        frames["radiance"], frames["part"], frames["pupil"], frames["visible_share"], strict=True
    ):
        photo = photograph(radiance, part, Ellipse(*pupil.tolist()), float(share), rng)
        whole = Window.whole(photo.pixels)
        side_px = min(CLOSE_UP_PUPILS * photo.pupil.major * rng.uniform(0.7, 1.4), 1.2 * whole.side_px)
        miss_px = rng.normal(0, 0.05 * side_px, 2)
        for window in (whole, Window(photo.pupil.cx + miss_px[0], photo.pupil.cy + miss_px[1], side_px)):
            images.append(window.cut(photo.pixels))
            pupils.append(window.from_image(photo.pupil))
            shares.append(photo.visible_share)
    return torch.from_numpy(np.stack(images))[:, None], torch.tensor(pupils), torch.tensor(shares)


def _loss(logits: Tensor, visible_logit: Tensor, pupils: Tensor, visible_share: Tensor) -> Tensor:
    """Overlap and cross-entropy, both in proportion to the pupil's size so that small ones count as much."""
    showing = (0.5 + (visible_share - _SHOWING_SHARE) / 0.3).clamp(0, 1) * (visible_share > 0.02)
    closed = (visible_share <= 0.02).float()
    edge_px = edge_distance_px(pupils, cell_centres_px(logits, 2))
    inside = (0.5 - edge_px / 2).clamp(0, 1) * (1 - closed)[:, None, None, None]
    found, area = logits.sigmoid(), inside.sum((1, 2, 3))
    entropy = functional.binary_cross_entropy_with_logits(logits, inside, reduction="none").sum((1, 2, 3))
    mismatch = (found - inside).abs().sum((1, 2, 3)) / (torch.maximum(found, inside).sum((1, 2, 3)) + 1)
    pupil_loss = (showing + 0.1 * closed) * entropy / (area + 60) + showing * mismatch
    return pupil_loss.mean() + 0.5 * functional.binary_cross_entropy_with_logits(visible_logit, showing)
