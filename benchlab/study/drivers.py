"""Finding the driver that a rig file names, among the installed entry points. Nothing is loaded here."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points

from benchlab.errors import InputError
from benchlab.study.reading import suggest


def find_driver(group: str, name: str) -> EntryPoint:
    """The entry point `name` of `benchlab.stages`, `.cameras`, `.displays` or `.clocks`."""
    drivers = _installed(group)
    if name not in drivers:
        raise InputError(
            f"No driver named {name!r} is installed for {group}. {suggest(name, sorted(drivers))}"
        )
    return drivers[name]


@cache
def _installed(group: str) -> dict[str, EntryPoint]:
    return {entry.name.lower(): entry for entry in entry_points(group=f"benchlab.{group}")}
