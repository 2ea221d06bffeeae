"""Keys for cached work. A key covers everything that the work reads, so a stale result is never found."""

import hashlib
import json
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from benchlab.files import write_text
from benchlab.study.lens import LensProfile, file_sha256

SHARED_FOLDER = ".report"  # within a study's cache, for what belongs to no subject; no id starts with a dot
FIGURE_CODE = ("evaluation", "virtual", "rendering", "optics", "datasets")  # what draws and simulates
_PACKAGE = Path(__file__).parents[1]
_LIBRARIES = (
    "numpy",
    "scipy",
    "pandas",
    "numba",
    "onnxruntime",
    "opencv-python-headless",
    "h5py",
    "matplotlib",
)


def key_of(*parts: object) -> str:
    """A short digest of JSON values and study records."""
    text = json.dumps(parts, sort_keys=True, default=_dump)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def _dump(record: BaseModel) -> object:
    return record.model_dump(mode="json")


@cache
def library_versions() -> dict[str, str]:
    return {name: version(name) for name in (*_LIBRARIES, "torch")}


@cache
def code_key(*parts: str) -> str:
    """Changes with these packages or files of benchlab, and with the libraries that compute for them."""
    paths = [_PACKAGE / part for part in parts]
    files = [file for path in paths for file in (sorted(path.rglob("*.*")) if path.is_dir() else [path])]
    return key_of(
        [file_sha256(file) for file in files if "__pycache__" not in file.parts], library_versions()
    )


def lens_key(lens: LensProfile) -> str:
    """Changes with the profile and with the content of each of its models."""
    return key_of(lens, [file_sha256(path) if path.is_file() else None for path in lens.model_paths])


def remembered_sha256(path: Path, memo_path: Path) -> str:
    """A large file's digest, read again only if the file was written, replaced or moved since last time."""
    status = path.stat()
    signature = key_of(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
    memo = read_cached(memo_path, signature)
    if not isinstance(memo, str):
        memo = file_sha256(path)
        write_cached(memo_path, signature, memo)
    return memo


def read_cached(path: Path, key: str) -> Any:
    """What `write_cached` stored under this key, or None if that is absent, stale or damaged."""
    with suppress(OSError, ValueError):
        seal, text = path.read_text(encoding="utf-8").split("\n", 1)
        if seal == key_of(key, text):
            return json.loads(text)
    return None


def write_cached(path: Path, key: str, value: object) -> None:
    text = json.dumps(value)
    write_text(path, f"{key_of(key, text)}\n{text}")
