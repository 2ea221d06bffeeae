"""Reading a sealed session."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import h5py
import numpy as np
from numpy.typing import NDArray

from benchlab.errors import InputError
from benchlab.recording.header import (
    COLUMNS,
    MAX_IMAGE_SIDE_PX,
    MAX_SESSION_FRAMES,
    TRUTH_COLUMNS,
    SessionHeader,
    check_version,
)
from benchlab.recording.layout import parse_name
from benchlab.study import CameraSettings, LensProfile, Protocol, Rig, State
from benchlab.study.lens import LENS_FOLDER
from benchlab.study.rig import VIRTUAL

if TYPE_CHECKING:
    import pandas as pd

Image = NDArray[Any]
"""Raw pixels, uint8 or uint16."""

_MAX_TEXT_BYTES = 64 * 2**20
_MAX_CELL_BYTES = 1024
_BLOCK_BYTES = 2**20


@contextmanager
def _reading(path: Path) -> Iterator[h5py.File]:
    with _naming_faults(path), h5py.File(path, "r") as file:
        yield file


@contextmanager
def _naming_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise InputError(
            f"There is no session {path}. Sessions are sessions/SUBJECT/LENS_run-01.h5."
        ) from None
    except (PermissionError, BlockingIOError):
        raise InputError(
            f"{path} is locked or may not be read. Close the program that has it open."
        ) from None
    except (OSError, LookupError, ValueError, TypeError, RuntimeError) as error:
        reason = " ".join(str(error).split())[:200]
        raise InputError(
            f"{path} is damaged, or is no session ({reason}). Restore it from a backup."
        ) from error


def _dataset(file: h5py.File, name: str) -> h5py.Dataset:
    """A dataset that the file itself holds, so that opening a session never reads another file."""
    node = file
    for part in name.split("/"):
        if not isinstance(node, h5py.Group) or not isinstance(node.get(part, getlink=True), h5py.HardLink):
            raise ValueError(f"it has no /{name}")
        node = node[part]
    if not isinstance(node, h5py.Dataset) or node.external or node.is_virtual:
        raise ValueError(f"it does not hold /{name}")
    return node


def _read_json(file: h5py.File, name: str) -> Any:
    dataset = _dataset(file, name)
    if dataset.nbytes > _MAX_TEXT_BYTES:
        raise ValueError(f"/{name} is over the limit of {_MAX_TEXT_BYTES >> 20} MB")
    return json.loads(dataset[0])


@dataclass(frozen=True)
class Images:
    """A session's N×H×W pixels, read when indexed. It indexes like an array."""

    path: Path
    shape: tuple[int, int, int]
    dtype: np.dtype[Any]
    _held: list[h5py.Dataset] = field(default_factory=list, repr=False, compare=False)
    ndim = 3

    def hold(self) -> None:
        """Keep the file open until `release`. Windows cannot replace or delete it meanwhile."""
        with _naming_faults(self.path):
            self._held.append(h5py.File(self.path, "r")["frames/image"])

    def release(self) -> None:
        self._held.pop().file.close()

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Image]:
        return self.each(range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Image:
        return np.asarray(self[:], dtype)

    def __getitem__(self, key: Any) -> Image:
        frames, *within = key if isinstance(key, tuple) else (key,)
        if frames is Ellipsis:
            return self[:][key]
        indices = self._indices(frames)
        images = np.empty((*indices.shape, *self.shape[1:]), self.dtype)
        slots = images.reshape(indices.size, *self.shape[1:])
        for slot, image in zip(slots, self.each(indices.ravel()), strict=True):
            slot[:] = image
        return images[(*[slice(None)] * indices.ndim, *within)]

    def each(self, frames: Iterable[int]) -> Iterator[Image]:
        """These frames one by one, in flat memory, and quicker than indexing each."""
        indices = self._indices(frames)
        if not indices.size:
            return
        most = max(1, _BLOCK_BYTES // (self.shape[1] * self.shape[2] * self.dtype.itemsize))
        with _naming_faults(self.path), ExitStack() as opened:
            dataset = (
                self._held[0]
                if self._held
                else opened.enter_context(h5py.File(self.path, "r"))["frames/image"]
            )
            for run in np.split(indices, np.flatnonzero(np.diff(indices) != 1) + 1):
                for start in range(run[0], run[-1] + 1, most):
                    yield from dataset[start : min(start + most, run[-1] + 1)]

    def _indices(self, frames: Any) -> NDArray[np.intp]:
        if isinstance(frames, slice):
            return np.arange(*frames.indices(len(self)))
        indices = np.asarray(list(frames) if isinstance(frames, Iterator) else frames)
        if indices.dtype == bool and indices.shape == (len(self),):
            return np.flatnonzero(indices)
        if indices.size and (
            indices.dtype.kind not in "iu" or not -len(self) <= indices.min() <= indices.max() < len(self)
        ):
            raise IndexError(f"{self.path.name} has {len(self)} frames; index them with whole numbers from 0")
        return np.asarray(indices.astype(np.intp) % max(len(self), 1))


@dataclass(frozen=True)
class Session:
    """One subject's recording with one lens. Get it from `open_session`.

    It needs no closing. Within a `with` block its file stays open, which makes single frames quicker to read.
    """

    path: Path
    subject: str
    lens: str
    run: int
    simulated: bool
    complete: bool
    images: Images = field(repr=False)
    header: SessionHeader = field(repr=False)
    events: list[dict[str, Any]] = field(repr=False)
    """In order. Each has its `kind`, and in `frame` the number of frames that came before it."""
    journals: list[str] = field(repr=False)
    """The ids of the journals that were sealed into this file, one for each sitting."""

    @cached_property
    def columns(self) -> dict[str, NDArray[Any]]:
        """The columns of `table`, as arrays."""
        count = len(self.images)
        columns: dict[str, NDArray[Any]] = {}
        with _reading(self.path) as file:
            for column in COLUMNS + (TRUTH_COLUMNS if "truth" in file else ()):
                dataset, width = _dataset(file, column.dataset), len(column.names)
                if (
                    dataset.shape[1:] != ((width,) if width > 1 else ())
                    or dataset.dtype.itemsize > _MAX_CELL_BYTES
                ):
                    raise ValueError(f"/{column.dataset} has the wrong shape")
                values = dataset.asstr()[:count] if column.kind is str else dataset[:count]
                columns.update(zip(column.names, values.reshape(count, width).T, strict=True))
        return columns

    @cached_property
    def table(self) -> "pd.DataFrame":
        """One row for each frame. Only a virtual session has the `true_` columns."""
        import pandas as pd

        return pd.DataFrame(self.columns).rename_axis("frame")

    def __enter__(self) -> Self:
        self.images.hold()
        return self

    def __exit__(self, *exception: object) -> None:
        self.images.release()

    @property
    def rendered(self) -> bool:
        """Whether the images show nobody. A real camera on virtual stages is simulated, but not rendered."""
        return self.simulated and self.rig.camera.driver == VIRTUAL

    @property
    def eye(self) -> str:
        return self.header.eye

    @property
    def role(self) -> str:
        return self.header.role

    @cached_property
    def lens_profile(self) -> LensProfile:
        """The profile as run. It looks for its files in the study that now holds the session."""
        return self.header.lens_profile.at(self.path.parent.parent.parent / LENS_FOLDER)

    @property
    def rig(self) -> Rig:
        return self.header.rig

    @property
    def protocol(self) -> Protocol:
        return self.header.protocol

    @property
    def states(self) -> dict[str, State]:
        return {state.name: state for state in self.header.states}

    @property
    def camera_settings(self) -> CameraSettings:
        return self.header.camera_settings

    @property
    def devices(self) -> dict[str, Any]:
        return self.header.devices


def open_session(path: str | os.PathLike[str]) -> Session:
    """Open a sealed session. Raises `InputError` if it is missing, damaged or of a newer format."""
    path = Path(path).absolute()
    with _reading(path) as file:
        check_version(path, int(file.attrs["format_version"]))
        images = _dataset(file, "frames/image")
        if images.ndim != 3 or images.dtype not in (np.uint8, np.uint16):
            raise ValueError("its images are not N×H×W of uint8 or uint16")
        count, *sides = images.shape
        if count > MAX_SESSION_FRAMES or max(sides) > MAX_IMAGE_SIDE_PX or (count and not min(sides)):
            raise ValueError(f"the limits are {MAX_SESSION_FRAMES:,} frames of {MAX_IMAGE_SIDE_PX} px a side")
        # HDF5 would read a frame that was never written as black.
        if (
            count
            and (images.id.get_num_chunks() if images.chunks else 1) * (images.chunks or images.shape)[0]
            < count
        ):
            raise ValueError("some of its frames are missing")
        named = parse_name(path)
        return Session(
            path=path,
            subject=str(file.attrs["subject"]),
            lens=str(file.attrs["lens"]),
            run=named[1] if named else int(file.attrs["run"]),
            simulated=bool(file.attrs["simulated"]),
            complete=bool(file.attrs["complete"]),
            images=Images(path, images.shape, images.dtype),
            header=SessionHeader.model_validate(_read_json(file, "meta/header")),
            events=_read_json(file, "meta/events"),
            journals=_read_json(file, "meta/journals"),
        )
