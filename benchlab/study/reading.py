"""Reading and writing records. A field's type decides how its text is read, and errors name the line."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from benchlab.errors import InputError
from benchlab.files import write_text
from benchlab.study.yaml_tree import Node, parse_yaml

R = TypeVar("R", bound=BaseModel)
Location = tuple[str | int, ...]

MAX_FILE_BYTES = 2 * 2**20
_MAX_PROBLEMS_SHOWN = 8
_NUMBER = re.compile(r"[-+]?(\d{1,30}(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)


def read_record(path: Path, record_type: type[R]) -> R:
    """Read a YAML file, or raise an `InputError` that names the line and the mend."""
    return build_record(parse_yaml(read_bytes(path), path), record_type, path)


def write_record(path: Path, record: BaseModel) -> None:
    """Write a record, atomically, as YAML that `read_record` reads back as an equal record."""
    write_text(path, dump_yaml(record.model_dump(mode="json")))


def dump_yaml(value: Any) -> str:
    """JSON values as YAML, in the given order."""
    flat = isinstance(value, dict) and not any(isinstance(item, dict | list) for item in value.values())
    style = False if flat else None
    return yaml.dump(
        value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=style, width=110
    )


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        # PyYAML would leave 008 and 1e3 bare, and would lose line breaks other than \n.
        style = '"' if not text.isprintable() else "'" if _NUMBER.fullmatch(text) else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    """A user's file, or an `InputError` if it is missing, unreadable or too large."""
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the name and that you may read it.") from None
    if len(content) > limit:
        raise InputError(f"{path} is larger than the limit of {limit >> 20} MB. Is it the right file?")
    return content


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """The choice of which `word` is a misspelling or the first part, if there is one."""
    by_key = {key_of(choice): choice for choice in choices}
    typed = key_of(word)[:100]
    near = get_close_matches(typed, by_key, n=1) or [key for key in by_key if key.startswith(f"{typed}_")]
    return by_key[near[0]] if near else None


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest of `choices`, or else lists them."""
    names = list(choices)
    if meant := nearest(word, names):
        return f"Did you mean {meant!r}?"
    return (
        f"Choose from: {', '.join(names[:30])}{', ...' * (len(names) > 30)}." if names else "There are none."
    )


def key_of(text: str) -> str:
    """What `Share images` and `share_images` have in common."""
    return re.sub(r"[\s_-]+", "_", text.strip().casefold())


def build_record(node: Node, record_type: type[R], path: Path) -> R:
    """Validate a tree of text that came from `path`."""
    reader = _Reader(path)
    value = reader.convert(node, (record_type,), ())
    try:
        return record_type.model_validate(value)
    except ValidationError as error:
        # A misspelt key comes first, because it is often why another is missing.
        problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        causes = [problem for problem in problems if problem["type"] != "too_short"] or problems
        messages = dict.fromkeys(reader.explain(problem) for problem in causes[:_MAX_PROBLEMS_SHOWN])
        raise InputError("\n".join(messages)) from None


def field_types(record_type: Any) -> dict[str, tuple[Any, ...]]:
    """The plain types that each field allows. What is no record has no fields."""
    fields = getattr(record_type, "model_fields", {})
    return {name: _plain_types(info.annotation) for name, info in fields.items()}


@cache
def _plain_types(annotation: Any) -> tuple[Any, ...]:
    """The plain types that an annotation allows."""
    if get_origin(annotation) is Annotated:
        return _plain_types(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return tuple(plain for member in get_args(annotation) for plain in _plain_types(member))
    return (annotation,)


def _item_types(types: tuple[Any, ...], index: int) -> Iterator[Any]:
    for container in types:
        items = [item for item in get_args(container) if item is not Ellipsis]
        if items and get_origin(container) is not Literal:
            yield from _plain_types(items[min(index, len(items) - 1)])


@dataclass(frozen=True)
class _NoNumber:
    """Text where a number belongs. Given the text itself, pydantic would read `1_5` as 15."""

    text: str


def _scalar(text: str, quoted: bool, types: tuple[Any, ...]) -> Any:
    for choices in (get_args(kind) for kind in types if get_origin(kind) is Literal):
        for choice in choices:
            if isinstance(choice, str) and key_of(choice) == key_of(text):
                return choice
    numeric = int in types or float in types
    if (
        Path in types
        or bool in types
        or (str in types and (quoted or not numeric))
        or (quoted and not numeric)
    ):
        return text
    number = text.strip().replace("−", "-")
    if _NUMBER.fullmatch(number):
        return int(number) if number.lstrip("+-").isdigit() else float(number)
    if numeric:
        return text if str in types else _NoNumber(text)
    return {"true": True, "false": False}.get(text.lower(), text)


@dataclass
class _Reader:
    path: Path
    lines: dict[Location, int] = field(default_factory=dict)
    known_keys: dict[Location, list[str]] = field(default_factory=dict)

    def convert(self, node: Node, types: tuple[Any, ...], where: Location) -> Any:
        self.lines.setdefault(where, node.line)
        if isinstance(node.value, str):
            return _scalar(node.value, node.quoted, types)
        if isinstance(node.value, list):
            return [
                self.convert(item, tuple(_item_types(types, index)), (*where, index))
                for index, item in enumerate(node.value)
            ]
        return None if node.value is None else self._convert_mapping(node, node.value, types, where)

    def _convert_mapping(
        self, node: Node, entries: dict[str, Node], types: tuple[Any, ...], where: Location
    ) -> dict[str, Any]:
        fields: dict[str, tuple[Any, ...]] = {}
        for kind in types:
            for name, allowed in field_types(kind).items():
                fields[name] = fields.get(name, ()) + allowed
        self.known_keys[where] = list(fields)
        names = {key_of(name): name for name in fields}
        converted = {}
        for key, item in entries.items():
            name, line = names.get(key_of(key), key), node.key_lines.get(key, item.line)
            if (*where, name) in self.lines:
                first = self.lines[*where, name]
                raise InputError(
                    f"{self.path}, line {line}: {key!r} is repeated from line {first}. Keep one."
                )
            self.lines[*where, name] = line
            # What is left blank has its default, except that a forgotten number must not pass for one.
            if item.value is None and name in fields and not {NoneType, int, float} & {*fields[name]}:
                continue
            item_types = fields.get(name) or tuple(_item_types(types, 1))
            converted[name] = self.convert(item, item_types, (*where, name))
        return converted

    def explain(self, problem: ErrorDetails) -> str:
        where: Location = ()
        for part in problem["loc"]:  # pydantic adds parts of its own, for the members of a union
            if (*where, part) in self.lines:
                where = (*where, part)
        line, kind, value = self.lines[where], problem["type"], problem["input"]
        message = problem["msg"].removeprefix("Value error, ").replace("Input should", "should")
        if kind == "extra_forbidden":
            key = str(problem["loc"][-1])
            message = f"unknown key. {suggest(key, self.known_keys.get(where[:-1], []))}"
            if key.isdigit():
                message = "unknown key. If this is part of a number, write it with a point, as in 1.5"
        elif kind == "missing":
            last = problem["loc"][-1]
            where = where if where[-1:] == (last,) else (*where, last)
            message = "is missing. Add it"
        elif kind in ("model_type", "dict_type"):
            message = "should be lines of 'key: value'"
        elif kind in ("tuple_type", "list_type"):
            message = "should be a list, as in [a, b]"
        elif isinstance(value, _NoNumber):
            message = f"{value.text[:60]!r} is not a number. Write it with a point and no unit, as in 1.5"
        elif value is None:
            message = "is blank. Give it a value, or remove it"
        elif kind != "value_error" and isinstance(value, str | int | float):
            message += f", not {repr(value)[:60]}"
        name = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part[:60]}" for part in where)
        subject = f"{name.lstrip('.')}: " if name else ""
        return f"{self.path}, line {line}: {subject}{message}{'' if message.endswith(('.', '?')) else '.'}"
