"""Changing one item of a YAML list, while the rest of the file stays as it was typed."""

import io
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from benchlab.errors import InputError
from benchlab.files import write_text
from benchlab.study.reading import build_record, dump_yaml, key_of, read_bytes
from benchlab.study.yaml_tree import Node, parse_yaml


def items_at(root: Node, keys: Sequence[str]) -> list[Node]:
    """The items of the list under these keys, or none."""
    value = root.value
    for key in keys:
        if isinstance(value, dict):
            value = {key_of(name): node.value for name, node in value.items()}.get(key)
    return value if isinstance(value, list) else []


def item_text(values: dict[str, Any], indent: str = "  ") -> str:
    lines = dump_yaml(values).removesuffix("\n").split("\n")
    return "".join(f"{indent}{'  ' if index else '- '}{line}\n" for index, line in enumerate(lines))


def put_item(
    path: Path, keys: Sequence[str], index: int, values: dict[str, Any] | None, wanted: BaseModel
) -> None:
    """Replace, append or (with None) remove an item, so that the file then reads as `wanted`.

    Where items share lines or aliases they cannot be cut apart, and the whole file is written anew.
    """
    with suppress(InputError, UnicodeDecodeError):
        text = read_bytes(path).decode("utf-8-sig")
        text = _splice(text, items_at(parse_yaml(text, path), keys), index, values)
        if build_record(parse_yaml(text, path), type(wanted), path) == wanted:
            write_text(path, text)
            return
    write_text(path, dump_yaml(wanted.model_dump(mode="json", exclude_defaults=True)))


def _splice(text: str, items: list[Node], index: int, values: dict[str, Any] | None) -> str:
    lines = io.StringIO(text.rstrip("\r\n") + "\n", newline=None).readlines()
    indent = re.split(r"[^ ]", lines[_first_line(lines, items[0])])[0] if items else "  "
    start = end = len(lines)
    if index < len(items):
        start, end = _first_line(lines, items[index]), items[index].last_line
        while end < len(lines) and re.match(rf"{indent} +#", lines[end]):
            end += 1
    if values is None:
        while start and lines[start - 1].startswith(f"{indent}#"):
            start -= 1  # a comment just above an item is about it
        lines[start:end] = []
    else:
        comments = [match[1] for line in lines[start:end] if (match := re.search(r"(?:^|\s)(#.*)", line))]
        own = item_text(values, indent)
        lines[start:end] = [
            own,
            *(f"{indent}  {comment}\n" for comment in comments if comment.rstrip("'\"") not in own),
        ]
    return "".join(lines)


def _first_line(lines: list[str], item: Node) -> int:
    """The index of the line with the item's dash, which may stand alone above it."""
    return item.line - 2 if lines[item.line - 2].strip() == "-" else item.line - 1
