"""The files that ship with benchlab, and that a new study starts from."""

from pathlib import Path

from benchlab.errors import InputError
from benchlab.study.lens import LensProfile
from benchlab.study.reading import read_record, suggest
from benchlab.study.rig import Rig

SHIPPED_LENSES = ("codesigned", "hyperbolic", "double-helix", "defocused")


def starter_dir() -> Path:
    """The folder that holds the shipped `protocols`, `instruments` and `analysis`."""
    package = Path(__file__).parents[1]
    return package / "starter" if (package / "starter").is_dir() else package.parent


def shipped_file(folder: str, name: str) -> Path:
    """The shipped YAML file of this name."""
    paths = {path.stem: path for path in sorted((starter_dir() / folder).glob("*.yaml"))}
    if name not in paths:
        raise InputError(f"benchlab's {folder} folder has no {name!r}. {suggest(name, paths)}")
    return paths[name]


def read_lens(path: Path) -> LensProfile:
    """A lens profile that finds the files it names from its own folder."""
    return read_record(path, LensProfile).at(path.parent)


def shipped_lens(name: str) -> LensProfile:
    return read_lens(shipped_file("instruments/lenses", name))


def default_rig() -> Rig:
    """The virtual rig, as shipped."""
    return read_record(shipped_file("instruments", "virtual"), Rig)
