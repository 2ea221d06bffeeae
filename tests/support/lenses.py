"""Lenses whose optics a test states in full, and the command line without the cost of a new process."""

import sys

import pytest

from benchlab.cli.main import main
from benchlab.study import LensProfile


def lens_of(**optics):
    return LensProfile(name="trial", model="trial", optics=optics)


def run_in_process(capsys, *arguments, status=0):
    """What the command prints, once it has ended with this status."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as ending:
        patch.setattr(sys, "argv", ["benchlab", *map(str, arguments)])
        main()
    printed = "".join(capsys.readouterr())
    assert ending.value.code == status, printed
    return printed


def files_in(folder):
    return {
        path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock"
    }
