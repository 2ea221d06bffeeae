"""Training the model behind `benchlab pupil`, on renders alone."""

import json
from concurrent.futures import Executor, Future
from hashlib import sha256
from pathlib import Path

import onnx
import torch
from torch import Tensor
from torch.nn import functional

from benchlab.codesign.architecture import Architecture, Block, Stage
from benchlab.codesign.export import to_onnx
from benchlab.codesign.loop import derive_seed, fit, infer, seeded
from benchlab.codesign.network import EyeNet, cell_centres_px
from benchlab.codesign.pupil_targets import edge_distance_px
from benchlab.codesign.scene_cache import as_tensors
from benchlab.codesign.steps import Schedule
from benchlab.compute import default_device
from benchlab.datasets.photo_batches import Arrays, photo_batch
from benchlab.datasets.photographs import CLOSED_SHARE
from benchlab.datasets.rendered import RenderedSet
from benchlab.errors import InputError
from benchlab.files import replacing
from benchlab.progress import Progress, silent
from benchlab.tracking.photos import SIDE_PX

ARCHITECTURE = Architecture(
    stages=(
        Stage(width=32, blocks=(Block(),)),
        Stage(width=64, blocks=(Block(),) * 2),
        Stage(width=128, blocks=(Block(),) * 5),
    ),
    decoder=(32, 48),
)
LEARNING_RATE = 0.01
_STEPS_AHEAD = 24  # making photographs takes many cores to keep up with a GPU
_SHOWING_SHARE = 0.35  # with less of the pupil showing, its centre is a guess


def train_photo_model(
    scenes: Path,
    out: Path,
    schedule: Schedule,
    executor: Executor,
    progress: Progress = silent,
) -> None:
    """Train on a set from `benchlab render --kind photos`, and write `out`. A stopped run resumes."""
    rendered = RenderedSet(scenes)
    if rendered.recipe.kind != "photos" or not len(rendered):
        raise InputError(f"{scenes} holds no photo scenes. Make some with `benchlab render --kind photos`.")
    device = default_device()
    with seeded(schedule.seed):
        network = EyeNet(ARCHITECTURE).to(device)
    coming: dict[int, Future[Arrays]] = {}

    def loss_at(step: int) -> Tensor:
        for later in range(step + len(coming), min(step + _STEPS_AHEAD, schedule.steps)):
            seed = derive_seed(schedule.seed, later)
            coming[later] = executor.submit(photo_batch, rendered, schedule.frames_per_step, seed)
        batch = as_tensors(coming.pop(step).result())
        outputs = infer(network, batch["image"][:, None])
        return _loss(outputs.pupil, outputs.visible[:, 0], batch["pupil"], batch["visible_share"])

    recipe = {"scenes": rendered.recipe.model_dump(), "frames": len(rendered), **schedule.model_dump()}
    checkpoint = out.with_name(
        f"{out.stem}.{sha256(json.dumps(recipe).encode()).hexdigest()[:16]}.checkpoint"
    )
    fit(network, loss_at, schedule.steps, schedule.learning_rate, checkpoint=checkpoint, progress=progress)
    graph = to_onnx(network.cpu(), (SIDE_PX, SIDE_PX))
    graph.metadata_props.append(onnx.StringStringEntryProto(key="benchlab.recipe", value=json.dumps(recipe)))
    with replacing(out) as temporary:
        temporary.write_bytes(graph.SerializeToString())
    checkpoint.unlink()


def _loss(logits: Tensor, visible_logit: Tensor, pupils: Tensor, visible_share: Tensor) -> Tensor:
    """Overlap and cross-entropy, both in proportion to the pupil's size so that small ones count as much."""
    showing = (0.5 + (visible_share - _SHOWING_SHARE) / 0.3).clamp(0, 1) * (visible_share > CLOSED_SHARE)
    closed = (visible_share <= CLOSED_SHARE).float()
    edge_px = edge_distance_px(pupils, cell_centres_px(logits, 2))
    inside = (0.5 - edge_px / 2).clamp(0, 1) * (1 - closed)[:, None, None, None]
    found, area = logits.sigmoid(), inside.sum((1, 2, 3))
    entropy = functional.binary_cross_entropy_with_logits(logits, inside, reduction="none").sum((1, 2, 3))
    mismatch = (found - inside).abs().sum((1, 2, 3)) / (torch.maximum(found, inside).sum((1, 2, 3)) + 1)
    pupil_loss = (showing + 0.1 * closed) * entropy / (area + 60) + showing * mismatch
    return pupil_loss.mean() + 0.5 * functional.binary_cross_entropy_with_logits(visible_logit, showing)
