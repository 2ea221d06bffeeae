"""The bi-level search: evolution over subnets outside, gradient descent on lens, pitch and weights inside."""

import random
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from safetensors.torch import load, load_file, save, save_file
from scipy import stats

from benchlab.batch import run_jobs
from benchlab.codesign import architecture as subnets
from benchlab.codesign.architecture import Architecture
from benchlab.codesign.export import save_lens_model
from benchlab.codesign.loop import derive_seed, seeded
from benchlab.codesign.network import EyeNet, mmacs_of
from benchlab.codesign.scenes import Scenes
from benchlab.codesign.search_records import Candidate, Outcome, Result, Settings, at_pitch, write_tables
from benchlab.codesign.steps import (
    Schedule,
    Score,
    mean_score,
    rendered_source,
    score_parts,
    train_network,
    train_with_lens,
    typical_images,
)
from benchlab.codesign.supernet import Supernet
from benchlab.errors import InputError
from benchlab.files import replacing, write_text
from benchlab.progress import Progress, silent
from benchlab.study import LensProfile, write_record

_SUPERNET, _EVOLUTION, _RANDOM, _INNER = range(4)  # streams of random numbers
_INNER_RATE = 0.003
_NEW_PITCH_SHARE = 0.2  # of children
_MOST_DRAWS = 2000


def run_search(
    out: Path,
    settings: Settings,
    scenes_folder: Path | None = None,
    executor: Executor | None = None,
    progress: Progress = silent,
) -> Outcome:
    """Search, or carry on with the search that `out` holds, and write its results there.

    The result depends on the settings and the scenes, and not on the executor or on interruptions.
    """
    lenses = _lenses_within_budget(settings)
    _check_folder(out, settings)
    scenes = Scenes.obtain(scenes_folder, settings.preset.scene_frames, executor, progress)
    scenes = _claim_folder(out, settings, scenes)
    supernet = _train_supernet(settings, scenes, lenses, executor, progress)
    lenses = lenses[:1] if settings.learn == "network" else lenses
    inner = _InnerLoop(settings, scenes.folder, scenes.frames, supernet)
    size, generations = settings.preset.population, settings.preset.generations

    def evaluate(candidates: list[Candidate], task: str) -> list[Result]:
        paths = {candidate.name: out / "candidates" / f"{candidate.name}.json" for candidate in candidates}
        missing = [candidate for candidate in candidates if not paths[candidate.name].exists()]
        for candidate, result in run_jobs(inner.evaluate, missing, executor, task, progress):
            write_text(paths[candidate.name], result.model_dump_json())
        return [Result.model_validate_json(path.read_bytes()) for path in paths.values()]

    # The first generation is random, so it also counts towards the control.
    rng = random.Random(derive_seed(settings.seed, _RANDOM))
    drawn: list[Candidate] = []
    for number in range(size * generations):
        # Pitches take turns. Drawn at random, fine ones would mostly be rejected as over the budget.
        make = partial(_draw, lenses[number % len(lenses)], rng)
        drawn.append(_propose(f"random-{number + 1:04d}", make, settings, drawn))
    evolved = evaluate(drawn[:size], "Generation 1")
    for generation in range(2, generations + 1):
        rng = random.Random(derive_seed(settings.seed, _EVOLUTION, generation))
        parents = sorted(evolved, key=lambda result: result.objective)[: max(2, size // 2)]
        children: list[Candidate] = []
        for number in range(size):
            name, make = f"evolved-{generation:02d}-{number + 1:03d}", partial(_breed, parents, lenses, rng)
            children.append(_propose(name, make, settings, [*evolved, *children]))
        evolved += evaluate(children, f"Generation {generation}")
    control = evolved[:size] + evaluate(drawn[size:], "Random control")
    write_tables(out, evolved + control[size:])

    best, best_random = (min(results, key=lambda result: result.objective) for results in (evolved, control))
    finalists = list({result.name: result for result in (best, best_random)}.values())
    finished = {
        finalist.name: parts
        for finalist, parts in run_jobs(inner.finish, finalists, executor, "Training the finalists", progress)
    }
    winner, scores, weights = finished[best.name]
    rival, rival_scores, _ = finished[best_random.name]
    gains = np.array(
        [
            settings.objective(theirs, rival.mmacs) - settings.objective(ours, winner.mmacs)
            for ours, theirs in zip(scores, rival_scores, strict=True)
        ]
    )
    margin = float(stats.t.ppf(0.975, len(gains) - 1) * stats.sem(gains)) if len(gains) > 1 else None
    outcome = Outcome(best=winner, best_random=rival, gain=float(gains.mean()), gain_margin=margin)

    network = EyeNet(winner.architecture)
    network.load_state_dict(load(weights))
    lens = winner.lens.replace(model=f"{winner.lens.name}.onnx", folds=()).at(out)
    stage = {"search": settings.model_dump(mode="json", exclude={"lens"}), "scenes": scenes.description}
    recipe = {"stages": [stage], "held_out": winner.score.model_dump()}
    save_lens_model(network, lens, lens.model_path, typical_images(scenes, lens), recipe)
    write_record(out / f"{lens.name}.yaml", lens)
    write_text(out / "summary.json", outcome.model_dump_json(indent=1))
    return outcome


@dataclass(frozen=True)
class _InnerLoop:
    """What a worker needs. It reads the scenes and the supernet from a file system that all share."""

    settings: Settings
    scenes_folder: Path
    frames: int
    supernet_path: Path

    def evaluate(self, candidate: Candidate) -> Result:
        """Fine-tune briefly, and score on the first half of the held-out frames."""
        scenes = Scenes(self.scenes_folder, self.frames)
        frames = range(min(self.settings.preset.scored_frames, _half(scenes)))
        return self._train(candidate, scenes, self.settings.preset.inner_steps, frames, None)[0]

    def finish(self, candidate: Result) -> tuple[Result, list[Score], bytes]:
        """Fine-tune for longer, and score on the second half, which had no say in the choice."""
        scenes = Scenes(self.scenes_folder, self.frames)
        checkpoint = scenes.cache_path("finalist", self.settings, candidate)
        frames = range(_half(scenes), scenes.held_out)
        result, scores, network = self._train(
            candidate, scenes, self.settings.preset.final_steps, frames, checkpoint
        )
        return result, scores, save({name: part.contiguous() for name, part in network.state_dict().items()})

    def _train(
        self, candidate: Candidate, scenes: Scenes, steps: int, frames: range, checkpoint: Path | None
    ) -> tuple[Result, list[Score], EyeNet]:
        settings = self.settings
        supernet = Supernet()
        supernet.load_state_dict(load_file(self.supernet_path))
        network = supernet.extract(candidate.architecture)
        # Every candidate meets the same batches and noise, so that luck plays little part in their ranking.
        schedule = Schedule(
            steps=steps,
            frames_per_step=settings.preset.frames_per_step,
            learning_rate=_INNER_RATE,
            seed=derive_seed(settings.seed, _INNER),
        )
        mmacs = mmacs_of(candidate.architecture, candidate.lens.shape_px)
        lens = train_with_lens(
            network,
            candidate.lens,
            scenes,
            schedule,
            phase=settings.learn == "phase",
            pitch=settings.learn != "network",
            pitch_cost=settings.cost_per_mmac * mmacs,
            checkpoint=checkpoint,
        )
        scores = score_parts(network, scenes.live(lens), lens, frames, scenes.group)
        score = mean_score(scores)
        result = Result(
            name=candidate.name,
            architecture=candidate.architecture,
            lens=lens,
            mmacs=mmacs,
            score=score,
            objective=settings.objective(score, mmacs),
        )
        return result, scores, network


def _half(scenes: Scenes) -> int:
    return scenes.held_out // scenes.group // 2 * scenes.group


def _lenses_within_budget(settings: Settings) -> list[LensProfile]:
    """The starting lens at its own pitch, then at each other pitch where some subnet meets the budget."""
    if (least := mmacs_of(subnets.SMALLEST, settings.lens.shape_px)) > settings.budget_mmacs:
        raise InputError(
            f"The smallest subnet takes {least:.1f} MMACs. Raise --budget-mmacs to at least that."
        )
    others = [at_pitch(settings.lens, pitch_um) for pitch_um in settings.preset.pitches_um]
    return [settings.lens] + [
        lens
        for lens in others
        if lens.shape_px != settings.lens.shape_px
        and mmacs_of(subnets.SMALLEST, lens.shape_px) <= settings.budget_mmacs
    ]


def _check_folder(out: Path, settings: Settings) -> None:
    if (out / "search.json").is_file():
        try:
            earlier = Settings.model_validate_json((out / "search.json").read_bytes()).model_dump()
        except ValueError as error:
            raise InputError(f"{out / 'search.json'} is damaged. Choose a new folder.") from error
        changed = [
            key for key, value in settings.model_dump(exclude={"scenes"}).items() if earlier[key] != value
        ]
        if changed:
            raise InputError(
                f"{out} holds a search with another {changed[0]}. Give the same options, or a new folder."
            )
    elif out.is_file() or any(out.glob("[!.]*")):
        raise InputError(f"{out} is not empty, and holds no search. Choose a new folder.")


def _claim_folder(out: Path, settings: Settings, scenes: Scenes) -> Scenes:
    """Note the settings, and return the scenes that the search began with, even if the set has grown."""
    path = out / "search.json"
    if not path.exists():
        write_text(path, settings.replace(scenes=scenes.description).model_dump_json(indent=1))
    began = Settings.model_validate_json(path.read_bytes()).scenes
    scenes = Scenes(scenes.folder, int(str(began["frames"])))
    if scenes.description != began:
        raise InputError(f"{out} holds a search on other scenes ({began}). Give those, or a new folder.")
    return scenes


def _train_supernet(
    settings: Settings,
    scenes: Scenes,
    lenses: list[LensProfile],
    executor: Executor | None,
    progress: Progress,
) -> Path:
    """Train a random subnet at each step, at each pitch in turn. Searches that differ in `learn` share it."""
    schedule = Schedule(steps=settings.preset.supernet_steps, seed=derive_seed(settings.seed, _SUPERNET))
    path = scenes.cache_path("supernet", schedule, lenses, settings.budget_mmacs)
    if path.exists():
        return path

    def subnet_at(step: int) -> Architecture:
        rng = random.Random(derive_seed(schedule.seed, step))
        return _propose("", partial(_draw, lenses[step % len(lenses)], rng), settings, []).architecture

    batches = scenes.cached(lenses, executor, progress)
    sources = [rendered_source(scenes, *pair) for pair in zip(batches, lenses, strict=True)]
    with seeded(schedule.seed):
        supernet = Supernet()
    checkpoint = path.with_suffix(".checkpoint")
    task = "Training the supernet"
    train_network(
        supernet, sources, schedule, subnet_at=subnet_at, checkpoint=checkpoint, task=task, progress=progress
    )
    with replacing(path) as temporary:
        save_file({name: part.contiguous() for name, part in supernet.state_dict().items()}, temporary)
    checkpoint.unlink(missing_ok=True)
    return path


def _draw(lens: LensProfile, rng: random.Random) -> tuple[Architecture, LensProfile]:
    return subnets.draw(rng), lens


def _breed(
    parents: list[Result], lenses: list[LensProfile], rng: random.Random
) -> tuple[Architecture, LensProfile]:
    """A child of two parents. It inherits the lens that the first has trained, mostly with its pitch."""
    first, second = rng.sample(parents, 2)
    lens = first.lens
    if rng.random() < _NEW_PITCH_SHARE:
        lens = rng.choice(lenses).replace(optics=lens.optics)
    return subnets.mutate(subnets.cross(first.architecture, second.architecture, rng), rng), lens


def _propose(
    name: str,
    make: Callable[[], tuple[Architecture, LensProfile]],
    settings: Settings,
    earlier: list[Candidate],
) -> Candidate:
    """A candidate that meets the budget. It is a new one unless a tight budget leaves hardly any."""
    tried = {(candidate.architecture, candidate.lens.shape_px) for candidate in earlier}
    for _ in range(_MOST_DRAWS):
        architecture, lens = make()
        if (architecture, lens.shape_px) not in tried and mmacs_of(
            architecture, lens.shape_px
        ) <= settings.budget_mmacs:
            return Candidate(name=name, architecture=architecture, lens=lens)
    return Candidate(name=name, architecture=subnets.SMALLEST, lens=lens)
