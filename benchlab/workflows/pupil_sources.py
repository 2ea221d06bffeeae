"""Grey frames from image files, folders and videos."""

import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from benchlab.errors import InputError

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".pgm", ".ppm", ".pnm", ".webp")
VIDEO_SUFFIXES = (".mp4", ".m4v", ".avi", ".mov", ".mkv", ".webm", ".wmv", ".mpg", ".mpeg", ".mjpeg", ".mjpg")
MAX_IMAGE_PIXELS = 170_000_000
"""In all the pages of one file."""


class UnreadableError(InputError):
    """One file gives no frames, or not all of them."""


class Frame(NamedTuple):
    """A grey image, its number from 0 (None for a lone image), and how many its file claims to hold."""

    image: NDArray[Any]
    number: int | None
    stated: int


def list_sources(paths: Sequence[Path]) -> list[Path]:
    """The files that are named, and the images and videos anywhere under the folders that are, each once."""
    files: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: there is no such file or folder. Check its name.")
        found = sorted(_media_under(path), key=_natural_order) if path.is_dir() else [path]
        if not found:
            suffixes = " ".join(IMAGE_SUFFIXES + VIDEO_SUFFIXES)
            raise InputError(f"{path}: this folder holds no images or videos. These are read: {suffixes}")
        for file in found:
            files.setdefault(file.absolute(), file)
    return list(files.values())


def read_frames(path: Path) -> Iterator[Frame]:
    """Each frame of an image, a stack or a video. Raises `UnreadableError` where the file fails."""
    if path.suffix.lower() in VIDEO_SUFFIXES:
        yield from _video_frames(path)
    else:
        pages = _image_pages(path)
        yield from (Frame(page, i if len(pages) > 1 else None, len(pages)) for i, page in enumerate(pages))


def _media_under(folder: Path) -> Iterator[Path]:
    for path in folder.rglob("*"):
        hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if path.suffix.lower() in IMAGE_SUFFIXES + VIDEO_SUFFIXES and not hidden and not path.is_dir():
            yield path


def _natural_order(path: Path) -> list[str | int]:
    """Puts frame_9 before frame_10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", str(path).casefold()))]


def _image_pages(path: Path) -> Sequence[NDArray[Any]]:
    too_large = UnreadableError(
        f"{path}: it has over {MAX_IMAGE_PIXELS // 10**6} megapixels; crop or split it"
    )
    try:
        # Pillow tells the size without decoding. OpenCV decodes, since it keeps 16 bits in colour too.
        with warnings.catch_warnings(action="ignore"), Image.open(path) as header:
            if header.width * header.height * getattr(header, "n_frames", 1) > MAX_IMAGE_PIXELS:
                raise too_large
        decoded, pages = cv2.imdecodemulti(np.fromfile(path, np.uint8), cv2.IMREAD_ANYDEPTH)
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, ValueError, SyntaxError, cv2.error) as error:
        cause = getattr(error, "strerror", None) or "it is damaged, or not an image"
        raise UnreadableError(f"{path}: {cause}") from error
    if not decoded or not pages:
        raise UnreadableError(f"{path}: it is damaged, or cut short")
    return pages


def _video_frames(path: Path) -> Iterator[Frame]:
    video = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
    try:
        count, last_s, stated = 0, 0.0, int(video.get(cv2.CAP_PROP_FRAME_COUNT))
        while (frame := video.read()[1]) is not None:
            count, last_s = count + 1, video.get(cv2.CAP_PROP_POS_MSEC) / 1000
            yield Frame(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY), count - 1, stated)
        if not count:
            raise UnreadableError(f"{path}: it is damaged, or not a video")
        # Some containers state only a duration, from which OpenCV estimates the count, so both must be short.
        if max(count, last_s * video.get(cv2.CAP_PROP_FPS) + 1) < 0.9 * stated:
            raise UnreadableError(f"{path}: it is cut short, after {count} of {stated} frames")
    finally:
        video.release()
