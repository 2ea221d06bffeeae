"""YAML as a tree of untyped text with line numbers, within limits.

PyYAML's own loader would read `010` as 8, `1e-3` as text and `no` as false, and would let a repeated key win.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import yaml

from benchlab.errors import InputError

MAX_DEPTH = 32
MAX_VALUES = 100_000
"""Counted with every alias expanded."""

_CORE_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "seq", "map")}


@dataclass
class Node:
    """A value as it was typed. `line` counts from 1."""

    value: "str | list[Node] | dict[str, Node] | None"
    line: int
    quoted: bool = False
    last_line: int = 0
    key_lines: dict[str, int] = field(default_factory=dict)
    size: int = 1
    height: int = 0


def parse_yaml(text: str | bytes, source: object) -> Node:
    """Parse one YAML document. `source` names it in errors."""
    events = yaml.parse(text, Loader=yaml.CBaseLoader)
    builder = _Builder(events, source)
    try:
        documents = [builder.build(event, 0) for event in events if isinstance(event, yaml.NodeEvent)]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        begun = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        raise InputError(
            f"{source}, line {line}: not valid YAML: {error.problem}{begun}. Indent with spaces, not tabs, "
            "put a space after each colon, and put 'single quotes' round text that holds punctuation."
        ) from None
    except yaml.YAMLError:
        raise InputError(
            f"{source}: this is not UTF-8 text. Save it again with the UTF-8 encoding."
        ) from None
    documents = [document for document in documents if document.value is not None]
    if len(documents) > 1:
        raise InputError(f"{source}, line {documents[1].line}: a second document begins. Remove the '---'.")
    return documents[0] if documents else Node({}, 1)


def _last_line(event: yaml.Event) -> int:
    assert event.end_mark is not None
    return event.end_mark.line + (event.end_mark.column > 0)


class _Builder:
    def __init__(self, events: Iterator[yaml.Event], source: object) -> None:
        self._events, self._source = events, source
        self._anchors: dict[str, Node] = {}
        self._count = 0

    def build(self, event: yaml.Event, depth: int) -> Node:
        assert isinstance(event, yaml.NodeEvent) and event.start_mark is not None
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(line, f"*{event.anchor} is not defined above. If it is text, quote it.")
            node = self._anchors[event.anchor]
            self._admit(line, node.size, depth + node.height)
            return node
        tag = getattr(event, "tag", None)
        if tag is not None and tag not in _CORE_TAGS:
            raise self._error(line, f"the tag {tag} is not allowed. If it is text, quote it.")
        count_before = self._count
        self._admit(line, 1, depth)
        if isinstance(event, yaml.ScalarEvent):
            empty = not event.style and event.value in ("", "~", "null", "Null", "NULL")
            node = Node(None if empty else event.value, line, quoted=bool(event.style))
            node.last_line = _last_line(event)
        else:
            children = []
            while not isinstance(child := next(self._events), yaml.CollectionEndEvent):
                children.append(self.build(child, depth + 1))
            is_list = isinstance(event, yaml.SequenceStartEvent)
            node = Node(children, line) if is_list else self._mapping(children, line)
            in_brackets = getattr(event, "flow_style", False)
            node.last_line = _last_line(child) if in_brackets else max(item.last_line for item in children)
            node.size = self._count - count_before
            node.height = 1 + max((item.height for item in children), default=0)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _mapping(self, children: list[Node], line: int) -> Node:
        entries: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        key_lines: dict[str, int] = {}
        for key, value in zip(children[::2], children[1::2], strict=True):
            if not isinstance(key.value, str):
                raise self._error(key.line, "a key must be a plain name, as in 'name: value'.")
            if key.value in key_lines:
                first = key_lines[key.value]
                raise self._error(key.line, f"{key.value!r} is repeated from line {first}. Keep one of them.")
            key_lines[key.value] = key.line
            if key.value != "<<":
                entries[key.value] = value
                continue
            for base in value.value if isinstance(value.value, list) else [value]:
                if not isinstance(base.value, dict):
                    raise self._error(key.line, "'<<' merges only mappings, as in '<<: *name'.")
                merged = base.value | merged
        return Node(merged | entries, line, key_lines=key_lines)

    def _admit(self, line: int, values: int, depth: int) -> None:
        self._count += values
        if depth > MAX_DEPTH:
            raise self._error(line, f"values are nested more than {MAX_DEPTH} deep, which is the limit.")
        if self._count > MAX_VALUES:
            raise self._error(line, f"more than {MAX_VALUES:,} values, counting aliases, which is the limit.")

    def _error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self._source}, line {line}: {problem}")
