"""`benchlab train`: models for lens profiles, from rendered scenes and from recorded sessions."""

import re
from collections.abc import Collection, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from copy import deepcopy
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from benchlab.codesign.augment import Batch
from benchlab.codesign.export import load_network, save_lens_model
from benchlab.codesign.loop import derive_seed, seeded
from benchlab.codesign.network import EyeNet
from benchlab.codesign.scene_cache import as_tensors
from benchlab.codesign.scenes import Scenes
from benchlab.codesign.steps import (
    Schedule,
    Score,
    Source,
    check_trainable,
    mean_score,
    rendered_source,
    score_parts,
    train_network,
    train_with_lens,
    typical_images,
)
from benchlab.datasets.recorded import GROUP_SIZE, RecordedSet
from benchlab.errors import InputError
from benchlab.files import write_text
from benchlab.progress import Progress, silent
from benchlab.study import LensProfile, Study, read_lens, shipped_lens, write_record
from benchlab.study.lens import file_sha256
from benchlab.study.reading import build_record, read_bytes
from benchlab.study.record import Record
from benchlab.study.yaml_tree import parse_yaml
from benchlab.tracking.model import read_model_info

_SCENE_FRAMES = 8192  # rendered when the user names no set
_NEW_RATE, _TUNING_RATE, _POLISHING_RATE = 0.02, 0.003, 0.002
_MODEL_ENTRIES = re.compile(r"^(?:model|folds)\s*:.*\n?(?:[ \t-].*\n?)*", re.MULTILINE)


class Plan(Record):
    """How to train.

    Attributes
    ----------
    steps
        For each lens, or for each fold.
    shared_steps
        Before those, one network trains on all the lenses in turn. They all start from it.
    start
        The model to start from: a shipped one's name, or a path. By default each lens's own.
    fresh
        Keep only the starting model's architecture, with new random weights.
    scenes
        A set from `benchlab render`. By default a small one is rendered, once.
    repainted
        A set of benchlab's own eye regions after `benchlab outpaint`, to mix with the scenes.
    """

    steps: int = Field(1500, ge=1)
    shared_steps: int = Field(0, ge=0)
    start: str | None = None
    fresh: bool = False
    scenes: Path | None = None
    repainted: Path | None = None
    frames_per_step: int = Field(32, ge=4, le=4096)
    learning_rate: float | None = Field(None, gt=0, le=1)
    seed: int = Field(0, ge=0)

    def obtain_scenes(self, executor: Executor | None, progress: Progress) -> Scenes:
        return Scenes.obtain(self.scenes, _SCENE_FRAMES, executor, progress, self.repainted)

    def schedule(self, steps: int, stage: int, usual_rate: float) -> Schedule:
        return Schedule(
            steps=steps,
            frames_per_step=self.frames_per_step,
            learning_rate=self.learning_rate or usual_rate,
            seed=derive_seed(self.seed, stage),
        )


class Trained(NamedTuple):
    """A profile that now names its new model, and that model's errors on held-out rendered subjects."""

    profile_path: Path
    lens: LensProfile
    score: Score


class _Start(NamedTuple):
    """A network and its past."""

    network: EyeNet
    stages: list[Any]
    trained_on: tuple[str, ...]
    identity: str


def find_profiles(target: Path, names: Sequence[str] = ()) -> list[Path]:
    """The profile `target`, or those of the study `target` that are named: by default, all of them."""
    if target.suffix.lower() in (".yaml", ".yml") and target.name != "study.yaml":
        if names:
            raise InputError(
                f"--lens chooses among a study's lenses, but {target} is one lens. Leave it out."
            )
        return [target]
    study = Study.open(target)
    return [study.lens_paths[study.lens(name).name] for name in dict.fromkeys(names or study.lenses)]


def train_lenses(
    profile_paths: Sequence[Path], plan: Plan, executor: Executor | None = None, progress: Progress = silent
) -> list[Trained]:
    """Train a model for each profile, with the same scenes, batches and noise. A stopped run resumes."""
    lenses = [read_lens(path) for path in profile_paths]
    for lens in lenses:
        check_trainable(lens)
    starts = [_start(lens, plan) for lens in (lenses[:1] if plan.shared_steps else lenses)]
    scenes = plan.obtain_scenes(executor, progress)
    batches = scenes.cached(lenses, executor, progress)
    sources = [rendered_source(scenes, *pair) for pair in zip(batches, lenses, strict=True)]
    checkpoints = []

    def advance(start: _Start, chosen: slice, schedule: Schedule, task: str) -> _Start:
        seen = [
            (lens.name, lens.fingerprint, lens.pitch_um, lens.shape_px, lens.sensor)
            for lens in lenses[chosen]
        ]
        checkpoints.append(scenes.cache_path("training", start.identity, seen, schedule))
        network = deepcopy(start.network)
        train_network(
            network, sources[chosen], schedule, checkpoint=checkpoints[-1], task=task, progress=progress
        )
        stage = _stage(schedule, scenes, lenses=[lens.name for lens in lenses[chosen]])
        return _Start(network, [*start.stages, stage], start.trained_on, checkpoints[-1].name)

    rate = _NEW_RATE if plan.fresh else _TUNING_RATE
    if plan.shared_steps:
        schedule = plan.schedule(plan.shared_steps, 0, _NEW_RATE)
        starts = [advance(starts[0], slice(None), schedule, "Training on all lenses")] * len(lenses)
        rate = _POLISHING_RATE
    ends = [
        advance(start, slice(index, index + 1), plan.schedule(plan.steps, 1, rate), f"Training {lens.name}")
        for index, (start, lens) in enumerate(zip(starts, lenses, strict=True))
    ]
    trained = []
    for path, lens, end, batch_of in zip(profile_paths, lenses, ends, batches, strict=True):
        score = mean_score(score_parts(end.network, batch_of, lens, range(scenes.held_out), scenes.group))
        model = _save(end, lens, scenes, path.parent, held_out=score.model_dump())
        trained.append(Trained(path, _name_models(path, model), score))
    for checkpoint in checkpoints:
        checkpoint.unlink(missing_ok=True)
    return trained


def train_phase(
    profile_path: Path, out: Path, plan: Plan, executor: Executor | None = None, progress: Progress = silent
) -> Trained:
    """Train a design's phase together with its network, and write the new lens as the profile `out`."""
    lens = read_lens(profile_path)
    check_trainable(lens, with_phase=True)
    if out.exists() or out.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"{out}: a new phase makes a new lens. Name a .yaml file that does not exist yet.")
    start = _start(lens, plan)
    scenes = plan.obtain_scenes(executor, progress)
    schedule = plan.schedule(plan.steps, 2, _NEW_RATE if plan.fresh else _TUNING_RATE)
    checkpoint = scenes.cache_path("phase", start.identity, lens, schedule)
    lens = train_with_lens(
        start.network,
        lens,
        scenes,
        schedule,
        phase=True,
        pitch=False,
        checkpoint=checkpoint,
        progress=progress,
    )
    score = mean_score(
        score_parts(start.network, scenes.live(lens), lens, range(scenes.held_out), scenes.group)
    )
    end = start._replace(stages=[*start.stages, _stage(schedule, scenes, lenses=[lens.name], phase=True)])
    lens = lens.replace(model=_save(end, lens, scenes, out.parent, held_out=score.model_dump()), folds=()).at(
        out.parent
    )
    write_record(out, lens)
    checkpoint.unlink()
    return Trained(out, lens, score)


def train_on_sessions(
    study: Study,
    lens_names: Sequence[str],
    plan: Plan,
    folds: int = 4,
    executor: Executor | None = None,
    progress: Progress = silent,
) -> list[Trained]:
    """Fine-tune the named lenses' models, or all, on their recorded sessions in turn with rendered scenes.

    One model sees every subject, and is for subjects to come. Each fold leaves some out, and scores them.
    There are no checkpoints, since a withdrawal would not find what they hold of a subject.
    """
    lenses = [study.lens(name) for name in dict.fromkeys(lens_names or study.lenses)]
    prepared = [_read_sessions(study, lens, plan, progress) for lens in lenses]
    scenes = plan.obtain_scenes(executor, progress)
    schedule = plan.schedule(plan.steps, 3, _POLISHING_RATE)
    trained = []
    for lens, (base, start, recorded), batch_of in zip(
        lenses, prepared, scenes.cached(lenses, executor, progress), strict=True
    ):
        subjects = recorded.subjects
        order = np.random.default_rng(schedule.seed).permutation(subjects).tolist()
        left_out: list[list[str]] = [order[fold::folds] for fold in range(min(folds, len(subjects)))]
        ends = []
        for fold, absent in enumerate([[], *left_out]):
            present = [subject for subject in subjects if subject not in absent]
            network = deepcopy(start.network)
            sources = [_recorded_source(recorded, present, lens), rendered_source(scenes, batch_of, lens)]
            task = f"Fine-tuning {lens.name}" + (f", fold {fold} of {len(left_out)}" if fold else "")
            train_network(network, sources, schedule, task=task, progress=progress)
            stage = _stage(schedule, scenes, lenses=[lens.name], recorded_subjects=len(present))
            ends.append(_Start(network, [*start.stages, stage], (*start.trained_on, *present), ""))
        score = mean_score(score_parts(ends[0].network, batch_of, lens, range(scenes.held_out), scenes.group))
        path = study.lens_paths[lens.name]
        model, *others = (_save(end, lens, scenes, path.parent, before_sessions=base) for end in ends)
        trained.append(Trained(path, _name_models(path, model, others), score))
    return trained


def _read_sessions(
    study: Study, lens: LensProfile, plan: Plan, progress: Progress
) -> tuple[str, _Start, RecordedSet]:
    """The name of the model to start from, its network, and the frames that it has pre-labelled."""
    check_trainable(lens)
    # A model that has seen these subjects can start no fold, so go back to the one that it came from.
    base = plan.start or str(read_model_info(lens.model_path).recipe.get("before_sessions", lens.model))
    based = _with_model(lens, base) if plan.start else lens.replace(model=base)
    start = _start(based, plan.replace(start=None))
    recorded = RecordedSet(study, based, progress)
    subjects = recorded.subjects
    if seen := sorted({*subjects} & {*start.trained_on}):
        raise InputError(f"{based.model_path} was trained on {seen[0]}. Name another model with --start.")
    if len(subjects) < 2:
        raise InputError(
            f"Only {subjects[0]} has a session through lens '{lens.name}'. Fine-tuning needs two subjects or "
            "more, so that each can be scored by a model that never saw them."
        )
    return based.model, start, recorded


def _recorded_source(recorded: RecordedSet, subjects: Collection[str], lens: LensProfile) -> Source:
    def draw(frames: int, rng: np.random.Generator) -> Batch:
        arrays = as_tensors(recorded.batch(frames, subjects, rng))
        return Batch(arrays.pop("image"), **arrays, focal_px=lens.focal_px, group=GROUP_SIZE)

    return Source(draw, None)


def _with_model(lens: LensProfile, model: str) -> LensProfile:
    """The profile with a model as the user typed it: a shipped one's name, or a path from where they are."""
    return lens.replace(model=str(Path(model).absolute()) if model.lower().endswith(".onnx") else model)


def _start(lens: LensProfile, plan: Plan) -> _Start:
    path = _with_model(lens, plan.start).model_path if plan.start else lens.model_path
    if not plan.start and not path.exists():  # a new lens
        path = shipped_lens("hyperbolic").model_path
    network, info = load_network(path), read_model_info(path)
    if plan.fresh:
        with seeded(plan.seed):
            return _Start(EyeNet(network.architecture), [], (), str(network.architecture))
    stages = info.recipe.get("stages")
    return _Start(network, stages if isinstance(stages, list) else [], info.trained_on, file_sha256(path))


def _stage(schedule: Schedule, scenes: Scenes, **details: object) -> dict[str, object]:
    return {**details, **schedule.model_dump(), "scenes": scenes.description}


def _save(end: _Start, lens: LensProfile, scenes: Scenes, folder: Path, **recipe: object) -> str:
    """Write a model under a name that is free, since sessions name the earlier ones. Returns that name."""
    path = next(path for number in count(1) if not (path := folder / f"{lens.name}-{number}.onnx").exists())
    images = typical_images(scenes, lens)
    save_lens_model(end.network, lens, path, images, {"stages": end.stages, **recipe}, end.trained_on)
    return path.name


def _name_models(path: Path, model: str, folds: Sequence[str] = ()) -> LensProfile:
    """Put a model and its folds into a profile, and keep whatever else the file says by now."""
    wanted = read_lens(path).replace(model=model, folds=folds, folder=None)
    entries = iter([f"model: {model}\n" + (f"folds: [{', '.join(folds)}]\n" if folds else "")])
    with suppress(InputError, UnicodeDecodeError):
        text = _MODEL_ENTRIES.sub(lambda _: next(entries, ""), read_bytes(path).decode("utf-8-sig"))
        if build_record(parse_yaml(text, path), LensProfile, path) == wanted:
            write_text(path, text)
            return wanted.at(path.parent)
    write_record(path, wanted)  # entries that share a line cannot be cut out
    return wanted.at(path.parent)
