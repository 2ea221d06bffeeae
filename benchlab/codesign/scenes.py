"""Rendered scenes as batches: through a lens that is learning, or from a cache through one that is fixed."""

import hashlib
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import partial
from pathlib import Path

import numpy as np
import torch
from platformdirs import user_cache_path
from pydantic import JsonValue
from pydantic_core import to_json
from torch import Tensor
from torch.nn import functional

from benchlab import __version__
from benchlab.batch import run_jobs
from benchlab.codesign.augment import Batch
from benchlab.codesign.scene_cache import (
    CHUNK,
    POOL,
    Indices,
    as_tensors,
    fill_chunk,
    is_cached,
    open_cache,
    surface_of,
)
from benchlab.compute import default_device
from benchlab.datasets.eye_regions import MixedSet
from benchlab.datasets.rendered import RenderedSet, SetRecipe, render_set
from benchlab.errors import InputError
from benchlab.optics import Imager
from benchlab.optics.imager import SCENE_DISTANCE_MM, SCENE_PITCH_UM
from benchlab.progress import Progress, silent
from benchlab.study.lens import LensProfile

_MOST_HELD_OUT = 2048


class Scenes:
    """A rendered set. Its first fifth, or 2048 frames if that is less, is never trained on.

    The subjects of a `repainted` set follow its own, and are drawn as often as any other.
    """

    def __init__(self, folder: Path, frames: int | None = None, repainted: Path | None = None) -> None:
        self.folder = folder.absolute()  # workers may start in another folder
        self.rendered = RenderedSet(self.folder)
        if self.rendered.recipe.kind != "lens":
            raise InputError(
                f"{folder} holds scenes of another kind. Lenses need `benchlab render --kind lens`."
            )
        self.group = self.rendered.group_size
        self.frames = min(len(self.rendered), frames or len(self.rendered)) // self.group * self.group
        if self.frames < 10 * self.group or self.group < 2:
            raise InputError(
                f"{folder}: training needs 10 subjects or more, with at least 2 frames each. "
                "Make a larger set with `benchlab render`."
            )
        self.held_out = min(self.frames // 5, _MOST_HELD_OUT) // self.group * self.group
        # What `benchlab render` needs to make these scenes again.
        self.description: dict[str, JsonValue] = {**self.rendered.recipe.model_dump(), "frames": self.frames}
        self._unpainted, self._paint_digest = self.frames, ""
        if repainted:
            self.rendered = mixed = MixedSet(self.folder, repainted, self.frames)
            self.frames, self._paint_digest = len(mixed), mixed.digest()
            self.description["repainted"] = {"frames": len(mixed.repainted), "sha256": self._paint_digest}

    @classmethod
    def obtain(
        cls,
        folder: Path | None,
        frames: int,
        executor: Executor | None,
        progress: Progress,
        repainted: Path | None = None,
    ) -> "Scenes":
        """All of the set in `folder`, or else this many frames, rendered once into the user's cache."""
        if folder is not None:
            return cls(folder, None, repainted)
        folder = user_cache_path("benchlab", appauthor=False) / f"scenes-{__version__}"
        render_set(folder, frames, SetRecipe(), executor, progress)
        return cls(folder, frames, repainted)

    def cache_path(self, what: str, *settings: object) -> Path:
        """Where to keep weights that depend on these scenes and on `settings` alone."""
        digest = hashlib.sha256(to_json([__version__, self.description, *settings])).hexdigest()[:16]
        return self.folder / "cache" / f"{what}-{digest}.safetensors"

    def pick(self, frames: int, rng: np.random.Generator) -> Indices:
        """About this many training frames: all those of some random subjects."""
        subjects = rng.integers(
            self.held_out // self.group, self.frames // self.group, max(1, frames // self.group)
        )
        return (subjects[:, None] * self.group + np.arange(self.group)).ravel()

    def through(self, imager: Imager, indices: Indices) -> Batch:
        """Expose some frames now. Gradients reach the lens and the pitch."""
        scenes = as_tensors(self.rendered.batch(indices))
        signal = imager.expose(scenes["radiance"], scenes["depth_mm"])
        return _on_sensor(signal, {**scenes, "surface": surface_of(scenes)}, imager.scene_scale(), self.group)

    def live(self, lens: LensProfile) -> Callable[[Indices], Batch]:
        """What gives the batch of some frames through a fixed lens, without the cache."""
        return partial(self.through, Imager(lens).to(default_device()).requires_grad_(False))

    def cached(
        self, lenses: Sequence[LensProfile], executor: Executor | None = None, progress: Progress = silent
    ) -> list[Callable[[Indices], Batch]]:
        """For each lens, what gives the batch of some frames. Images are kept in the set's `cache`."""
        chunks = [range(start, min(start + CHUNK, self.frames)) for start in range(0, self.frames, CHUNK)]
        stems = [self._stem(chunk) for chunk in chunks]
        jobs = [
            (self.rendered, chunk, stem, missing)
            for chunk, stem in zip(chunks, stems, strict=True)
            if (missing := [lens for lens in lenses if not is_cached(stem, lens)])
        ]
        for _ in run_jobs(fill_chunk, jobs, executor, "Exposing scenes", progress):
            pass

        def reader(lens: LensProfile) -> Callable[[Indices], Batch]:
            read, scale = open_cache(stems, lens), Imager(lens).scene_scale().item()

            def batch(indices: Indices) -> Batch:
                scenes = read(indices)
                return _on_sensor(scenes["signal"], scenes, scale, self.group)

            return batch

        return [reader(lens) for lens in lenses]

    def _stem(self, chunk: range) -> Path:
        """A name for a chunk's files that changes if the set is rendered anew."""
        ends = self.rendered.batch(np.array([chunk[0], chunk[-1]]))
        origin = __version__ + (self._paint_digest if chunk.stop > self._unpainted else "")
        digest = hashlib.sha256(ends["radiance"].tobytes() + origin.encode()).hexdigest()[:12]
        return self.folder / "cache" / f"{chunk.start:08d}-{digest}"


def _on_sensor(signal: Tensor, scenes: dict[str, Tensor], scale: Tensor | float, group: int) -> Batch:
    """Bring labels from the scene grid to a sensor that has `scale` pixels for each scene sample."""
    surface = scenes["surface"]
    scene_px = signal.new_tensor(surface.shape[:1:-1]) * POOL
    sensor_px = signal.new_tensor(signal.shape[:0:-1])

    def moved(points_px: Tensor) -> Tensor:
        return (points_px[:, :2] - (scene_px - 1) / 2) * scale + (sensor_px - 1) / 2

    pupil = torch.cat(
        [moved(scenes["pupil"]), scenes["pupil"][:, 2:4] * scale, scenes["pupil"][:, 4:]], dim=1
    )
    anchor = torch.cat([moved(scenes["anchor"]), scenes["anchor"][:, 2:]], dim=1)
    span = (sensor_px / scale / scene_px).detach()
    if (span != 1).any():
        to_scene = functional.pad(span.diag(), (0, 1)).expand(len(surface), 2, 3)
        grid = functional.affine_grid(to_scene, list(surface.shape), align_corners=False)
        surface = functional.grid_sample(surface, grid, padding_mode="border", align_corners=False)
    focal_px = scale * 1000 * SCENE_DISTANCE_MM / SCENE_PITCH_UM
    shares = scenes["visible_share"]
    return Batch(signal, pupil, anchor, shares, torch.ones_like(shares), surface, focal_px, group)
