"""Scenes that were exposed once through a fixed lens, kept in files of a few hundred frames."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from benchlab.compute import default_device, free_gpu_bytes
from benchlab.datasets.rendered import RenderedSet
from benchlab.files import replacing
from benchlab.optics import Imager
from benchlab.optics.layers import scenes_at_once
from benchlab.study.lens import LensProfile

Indices = NDArray[np.int64]
Tensors = dict[str, Tensor]

CHUNK = 512
"""Frames in one file."""
POOL = 8
"""Scene samples along one cell of the surface maps."""
_LABELS = ("pupil", "anchor", "visible_share", "surface")


def as_tensors(arrays: dict[str, NDArray[np.generic]]) -> Tensors:
    """Float32 copies on the training device."""
    device = default_device()
    return {name: torch.from_numpy(array.copy()).to(device).float() for name, array in arrays.items()}


def surface_of(scenes: Tensors) -> Tensor:
    """What the depth and skin head should say, on the scenes' grid."""
    # What lies far behind the eye is not worth the depth head's effort.
    depth_mm = (scenes["depth_mm"] - scenes["anchor"][:, 2, None, None]).clamp(-15, 20)
    return functional.avg_pool2d(torch.stack([depth_mm, scenes["skin"]], dim=1), POOL)


def is_cached(stem: Path, lens: LensProfile) -> bool:
    return stem.with_suffix(".npy").exists() and _signal_path(stem, lens).exists()


@torch.no_grad()
def fill_chunk(job: tuple[RenderedSet, range, Path, list[LensProfile]]) -> None:
    """Write some frames' labels, and their clean signal through each lens, to files that start as a stem."""
    rendered, chunk, stem, lenses = job
    imagers = [Imager(lens).to(default_device()) for lens in lenses]
    signals = [np.empty((len(chunk), *lens.shape_px), np.float16) for lens in lenses]
    labels, run = list[tuple[NDArray[np.float32], ...]](), scenes_at_once(default_device())
    for row in range(0, len(chunk), run):
        scenes = as_tensors(rendered.batch(chunk[row : row + run]))
        spectra = imagers[0].layers.split(scenes["radiance"], scenes["depth_mm"])
        for imager, signal in zip(imagers, signals, strict=True):
            signal[row : row + run] = imager.expose_spectra(spectra).half().cpu().numpy()
        scenes["surface"] = surface_of(scenes)
        labels += zip(*(scenes[name].cpu().numpy() for name in _LABELS), strict=True)
    fields = [(name, "f4", part.shape) for name, part in zip(_LABELS, labels[0], strict=True)]
    if not stem.with_suffix(".npy").exists():
        _save(stem.with_suffix(".npy"), np.array(labels, fields))
    for lens, signal in zip(lenses, signals, strict=True):
        _save(_signal_path(stem, lens), signal)


def open_cache(stems: Sequence[Path], lens: LensProfile) -> Callable[[Indices], Tensors]:
    """What reads some frames' `signal` and labels. A GPU with room to spare holds them all."""
    paths = [(stem.with_suffix(".npy"), _signal_path(stem, lens)) for stem in stems]

    def chunk_at(number: int) -> dict[str, NDArray[np.generic]]:
        # Files are opened for each batch, since thousands of open maps would run out of handles.
        labels, signal = (np.load(path, mmap_mode="r") for path in paths[number])
        return {"signal": signal, **{name: labels[name] for name in _LABELS}}

    def from_files(indices: Indices) -> Tensors:
        places = [divmod(index, CHUNK) for index in indices.tolist()]
        chunks = {number: chunk_at(number) for number in dict(places)}
        rows = {name: [chunks[number][name][row] for number, row in places] for name in ("signal", *_LABELS)}
        return as_tensors({name: np.stack(values) for name, values in rows.items()})

    if 3 * sum(path.stat().st_size for pair in paths for path in pair) > free_gpu_bytes():
        return from_files
    device = default_device()
    held = {
        name: torch.cat([torch.from_numpy(chunk_at(n)[name].copy()).to(device) for n in range(len(paths))])
        for name in ("signal", *_LABELS)
    }

    def from_device(indices: Indices) -> Tensors:
        rows = torch.from_numpy(indices).to(device)
        return {name: values[rows].float() for name, values in held.items()}

    return from_device


def _signal_path(stem: Path, lens: LensProfile) -> Path:
    rows, columns = lens.shape_px
    return stem.with_name(f"{stem.name}-{lens.fingerprint}-{lens.pitch_um:g}um-{columns}x{rows}.npy")


def _save(path: Path, array: NDArray[np.generic]) -> None:
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.save(file, array)
