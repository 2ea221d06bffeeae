"""Sets of rendered scenes: seeded, resumable, and written a shard at a time."""

from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, ValidationError

from benchlab.batch import run_jobs
from benchlab.datasets.scenes import PHOTO_SIDE_PX, lens_scenes, photo_scenes, subject_rng
from benchlab.errors import InputError
from benchlab.files import replacing, write_text
from benchlab.progress import Progress, silent
from benchlab.rendering import SCENE_VIEW, Part, Render, Scene, View, render
from benchlab.study.record import Record

SHARD_FRAMES = 64
_MANIFEST = "dataset.json"
_NEAREST_MM, _DEPTH_STEP_MM = 15.0, 0.16


class SetRecipe(Record):
    """What decides every pixel of a set. The number of frames does not, so a set can grow."""

    format_version: Literal[1] = 1
    kind: Literal["lens", "photos", "eye-region"] = "lens"
    seed: int = Field(0, ge=0)
    samples: int = Field(1, ge=1, le=4096)
    bounces: int = Field(0, ge=0, le=16)

    @property
    def group_size(self) -> int:
        """Consecutive frames that show one subject."""
        return 2 if self.kind == "photos" else 4

    @property
    def shape_px(self) -> tuple[int, int]:
        return (SCENE_VIEW.height, SCENE_VIEW.width) if self.kind == "lens" else (PHOTO_SIDE_PX,) * 2

    def shots(self, subject: int) -> list[tuple[Scene, View]]:
        rng = subject_rng(self.seed, subject)
        if self.kind == "photos":
            return photo_scenes(rng, self.group_size)
        return [(scene, SCENE_VIEW) for scene in lens_scenes(rng, self.group_size)]


def render_set(
    folder: Path,
    frames: int,
    recipe: SetRecipe,
    executor: Executor | None = None,
    progress: Progress = silent,
) -> "RenderedSet":
    """Render until `folder` holds at least `frames` frames. Shards that are there already are kept."""
    claim_folder(folder, recipe)
    missing = [n for n in range(-(-frames // SHARD_FRAMES)) if not _shard_path(folder, n).exists()]
    for number, shard in run_jobs(partial(_render_shard, recipe), missing, executor, "Rendering", progress):
        with replacing(_shard_path(folder, number)) as temporary, temporary.open("wb") as file:
            np.save(file, shard)
    return RenderedSet(folder)


def claim_folder(folder: Path, recipe: SetRecipe) -> None:
    """Start a set in a new folder, or check that the one there has this recipe."""
    if (folder / _MANIFEST).exists():
        if (found := _read_recipe(folder)) != recipe:
            raise InputError(f"{folder} holds another set ({found}). Give its options, or a new folder.")
    elif folder.is_file() or any(folder.glob("[!.]*")):
        raise InputError(f"{folder} is not empty, and holds no rendered set. Choose a new folder.")
    else:
        write_text(folder / _MANIFEST, recipe.model_dump_json(indent=2))


class RenderedSet:
    """The frames of a set, up to its first missing shard. Labels are in the pixels of its images."""

    def __init__(self, folder: Path) -> None:
        self.folder = Path(folder)
        self.recipe = _read_recipe(self.folder)
        self.group_size = self.recipe.group_size
        self._shard_count = 0
        while _shard_path(self.folder, self._shard_count).exists():
            self._shard_count += 1

    def __len__(self) -> int:
        return self._shard_count * SHARD_FRAMES

    def batch(self, indices: Sequence[int] | NDArray[np.integer[Any]]) -> dict[str, NDArray[Any]]:
        """Frames as arrays, by name.

        `radiance`, `depth_mm`, `part` and `skin` (1 outside the eye opening) are (B, H, W). `pupil` (B, 5) is
        the whole pupil, even when hidden. `anchor` (B, 3) is a pixel and a distance in mm. The rest are
        `gaze_deg` (B, 2), `slip_mm` (B, 3), `tilt_deg` (B, 3), `visible_share`, `left` and `subject` (B,).
        """
        record_type = frame_type(self.recipe.shape_px)
        frames = np.empty(len(indices), record_type)
        for place, index in enumerate(indices):
            number, row = divmod(int(index), SHARD_FRAMES)
            # Read in place and not mapped: a large set has more shards than a process may hold open.
            with _shard_path(self.folder, number).open("rb") as file:
                file.seek((row - SHARD_FRAMES) * record_type.itemsize, 2)
                file.readinto(frames[place : place + 1].view(np.uint8).data)
        return unpack(frames)


def unpack(frames: NDArray[np.void]) -> dict[str, NDArray[Any]]:
    arrays = {name: np.ascontiguousarray(frames[name]) for name in frames.dtype.names or ()}
    arrays["radiance"] = arrays["radiance"] * np.float32(1 / 2**14)
    arrays["depth_mm"] = arrays["depth_mm"] * np.float32(_DEPTH_STEP_MM) + np.float32(_NEAREST_MM)
    arrays["skin"] = (arrays["part"] == Part.SKIN.value).astype(np.float32)
    return arrays


def frame_type(image: tuple[int, ...]) -> np.dtype[np.void]:
    return np.dtype(
        [
            ("radiance", "<u2", image),
            ("depth_mm", "u1", image),
            ("part", "u1", image),
            ("pupil", "<f4", 5),
            ("anchor", "<f4", 3),
            ("gaze_deg", "<f4", 2),
            ("slip_mm", "<f4", 3),
            ("tilt_deg", "<f4", 3),
            ("visible_share", "<f4"),
            ("left", "<i4"),
            ("subject", "<i4"),
        ]
    )


def frame_record(scene: Scene, image: Render, subject: int) -> tuple[Any, ...]:
    """The fields of `frame_type`, in order."""
    return (
        np.clip(image.radiance * 2**14 + 0.5, 0, 65535),
        np.clip((image.depth_mm - _NEAREST_MM) / _DEPTH_STEP_MM + 0.5, 0, 255),
        image.part,
        tuple(image.pupil),
        image.anchor,
        scene.gaze_deg,
        scene.slip_mm,
        scene.tilt_deg,
        image.visible_share,
        scene.eye == "left",
        subject,
    )


def _render_shard(recipe: SetRecipe, number: int) -> NDArray[np.void]:
    shard = np.zeros(SHARD_FRAMES, frame_type(recipe.shape_px))
    for first in range(0, SHARD_FRAMES, recipe.group_size):
        subject = (number * SHARD_FRAMES + first) // recipe.group_size
        for row, (scene, view) in enumerate(recipe.shots(subject), start=first):
            image = render(scene, view, recipe.samples, recipe.bounces, number * SHARD_FRAMES + row)
            shard[row] = frame_record(scene, image, subject)
    return shard


def _shard_path(folder: Path, number: int) -> Path:
    return folder / f"shard-{number:05d}.npy"


def _read_recipe(folder: Path) -> SetRecipe:
    try:
        return SetRecipe.model_validate_json((folder / _MANIFEST).read_bytes())
    except (OSError, ValidationError) as error:
        raise InputError(f"{folder} is not a set from `benchlab render`: {error}") from error
