"""The errors that users see. Each message names the cause and the mend."""

from importlib import import_module
from types import ModuleType


class BenchlabError(Exception):
    """An error whose message is fit to show without a traceback."""

    exit_status = 1


class InputError(BenchlabError):
    """A file, argument or request is wrong. Nothing has moved and nothing was written."""

    exit_status = 2


class RunError(BenchlabError):
    """An instrument, the disk or a computation failed while running."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that comes with an optional extra, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"This needs the '{extra}' extra ({error.name} is missing). "
            f'In the benchlab folder, run: pip install -c constraints.txt ".[{extra}]"'
        ) from error
