"""How long work tells a front end where it stands."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with what is being done, the number of items done, and their total."""


def silent(task: str, done: int, total: int) -> None:
    """The `Progress` of callers who want none."""
