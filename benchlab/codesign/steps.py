"""One step from a batch to its errors, and the ways of training that are made of such steps."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from benchlab.codesign.architecture import Architecture
from benchlab.codesign.augment import Batch, targets_of, vary_camera, vary_scene
from benchlab.codesign.loop import derive_seed, fit, infer
from benchlab.codesign.network import STRIDE, EyeNet
from benchlab.codesign.objective import measure
from benchlab.codesign.scene_cache import Indices
from benchlab.codesign.scenes import Scenes
from benchlab.compute import default_device
from benchlab.errors import InputError
from benchlab.optics import Imager, read_out
from benchlab.optics.sensor import SensorModel
from benchlab.progress import Progress, silent
from benchlab.study.lens import LensProfile
from benchlab.study.record import Record

Learn = Literal["network", "pitch", "phase"]
"""What learns: the network alone, the pitch as well, or the phase and the pitch as well."""

_PHASE_RATE, _PITCH_RATE = 0.01, 0.0005
_SCORED_AT_ONCE = 8  # subjects
_TYPICAL_SUBJECTS = 64


class Schedule(Record):
    """One run of the training loop."""

    steps: int = Field(ge=0)
    frames_per_step: int = Field(32, ge=2, le=4096)
    learning_rate: float = Field(0.01, gt=0, le=1)
    seed: int = Field(0, ge=0)


class Source(NamedTuple):
    """Where training batches come from. `draw` takes a number of frames. Recorded frames have no `sensor`."""

    draw: Callable[[int, np.random.Generator], Batch]
    sensor: SensorModel | None


class Score(Record):
    """Errors on rendered subjects that training never saw, after an ideal offset calibration."""

    gaze_deg: float
    slip_mm: float
    z_mm: float
    pupil_iou: float


def check_trainable(lens: LensProfile, with_phase: bool = False) -> None:
    """Refuse a lens that the network cannot read, or whose phase cannot learn."""
    if any(side % STRIDE for side in lens.shape_px):
        raise InputError(
            f"Lens '{lens.name}': shape_px must be multiples of {STRIDE}, not {list(lens.shape_px)}."
        )
    if with_phase and (lens.optics.psf_stack or lens.optics.phase_map):
        raise InputError(
            f"Lens '{lens.name}' is given by a measurement or a phase map, so its phase cannot learn. "
            "Start from a design, such as codesigned."
        )


def rendered_source(scenes: Scenes, batch_of: Callable[[Indices], Batch], lens: LensProfile) -> Source:
    """Random subjects of a rendered set, through a fixed lens."""
    return Source(lambda frames, rng: batch_of(scenes.pick(frames, rng)), sensor_of(lens))


def sensor_of(lens: LensProfile) -> SensorModel:
    return SensorModel.at_pitch(lens.sensor, torch.tensor(lens.pitch_um, device=default_device()))


def train_network(
    network: nn.Module,
    sources: Sequence[Source],
    schedule: Schedule,
    *,
    subnet_at: Callable[[int], Architecture] | None = None,
    checkpoint: Path | None = None,
    task: str = "Training",
    progress: Progress = silent,
) -> None:
    """Train on the sources in turn. For the supernet, `subnet_at` gives each step's subnet."""

    def loss_at(step: int) -> Tensor:
        source, seed = sources[step % len(sources)], derive_seed(schedule.seed, step)
        batch = source.draw(schedule.frames_per_step, np.random.default_rng(seed))
        return _augmented_loss(network, batch, source.sensor, seed, *([subnet_at(step)] if subnet_at else []))

    network.to(default_device())
    fit(
        network,
        loss_at,
        schedule.steps,
        schedule.learning_rate,
        checkpoint=checkpoint,
        task=task,
        progress=progress,
    )


def train_with_lens(
    network: EyeNet,
    lens: LensProfile,
    scenes: Scenes,
    schedule: Schedule,
    *,
    phase: bool,
    pitch: bool,
    pitch_cost: float = 0.0,
    checkpoint: Path | None = None,
    progress: Progress = silent,
) -> LensProfile:
    """Train a network together with the lens's phase or its pitch, or both. Returns the new lens.

    `pitch_cost` is what the network's MMACs add to the objective at the present pitch. They fall with its
    square, since fewer pixels then cover the same field.
    """
    network.to(default_device())
    imager = Imager(lens).to(default_device())
    imager.design.requires_grad_(phase)
    imager.log_pitch.requires_grad_(pitch)
    rates = [
        {"params": imager.design.parameters(), "lr": _PHASE_RATE},
        {"params": imager.log_pitch, "lr": _PITCH_RATE},
    ]

    def loss_at(step: int) -> Tensor:
        seed = derive_seed(schedule.seed, step)
        batch = scenes.through(imager, scenes.pick(schedule.frames_per_step, np.random.default_rng(seed)))
        return (
            _augmented_loss(network, batch, imager.sensor, seed) + pitch_cost * (-2 * imager.log_pitch).exp()
        )

    fit(
        network,
        loss_at,
        schedule.steps,
        schedule.learning_rate,
        also=[torch.optim.Adam(rates)],
        checkpoint=checkpoint,
        task="Training the lens with the network",
        progress=progress,
    )
    return imager.to_profile()


@torch.no_grad()
def score_parts(
    network: EyeNet, batch_of: Callable[[Indices], Batch], lens: LensProfile, frames: range, group: int
) -> list[Score]:
    """The scores of each eight subjects among some frames. Every lens meets the same noise."""
    network.to(default_device())
    scores = []
    for start in range(frames.start, frames.stop, _SCORED_AT_ONCE * group):
        batch = batch_of(np.arange(start, min(start + _SCORED_AT_ONCE * group, frames.stop)))
        image = read_out(batch.signal, sensor_of(lens), torch.Generator().manual_seed(start))
        errors = measure(network(image[:, None]), targets_of(batch))
        scores.append(Score(**{name: getattr(errors, name).item() for name in Score.model_fields}))
    return scores


def typical_images(scenes: Scenes, lens: LensProfile) -> Tensor:
    """(B, h, w): the first frame of some subjects, as the sensor reads it."""
    frames = np.arange(0, scenes.frames, scenes.group)[:_TYPICAL_SUBJECTS]
    return read_out(scenes.live(lens)(frames).signal, sensor_of(lens), torch.Generator().manual_seed(0))


def mean_score(scores: Sequence[Score]) -> Score:
    means = np.mean([list(dict(score).values()) for score in scores], axis=0)
    return Score(**dict(zip(Score.model_fields, means.round(5).tolist(), strict=True)))


def _augmented_loss(
    network: nn.Module, batch: Batch, sensor: SensorModel | None, seed: int, *subnet: Architecture
) -> Tensor:
    generator = torch.Generator(batch.signal.device).manual_seed(seed)
    signal, targets = vary_scene(batch, generator)
    image = read_out(signal, sensor, generator) if sensor else signal.clamp(max=1)
    return measure(infer(network, vary_camera(image, batch, generator)[:, None], *subnet), targets).loss
