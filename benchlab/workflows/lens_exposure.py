"""Keeping an exposure that was found in live view, in the rig file."""

import json
import re
from contextlib import suppress
from dataclasses import replace

from benchlab.errors import InputError
from benchlab.files import write_text
from benchlab.study import Rig, Study, read_record
from benchlab.study.reading import build_record, read_bytes
from benchlab.study.yaml_tree import Node, parse_yaml


def keep_exposure(study: Study, lens_name: str, exposure_ms: float | None, gain_db: float | None) -> Study:
    """Set one lens's exposure and gain under `camera.lenses`. The rest of the file stays as it was typed."""
    path = study.rig_path
    rig = read_record(path, Rig)
    settings = rig.camera_settings(lens_name).replace(exposure_ms=exposure_ms, gain_db=gain_db)
    wanted = rig.replace(camera=rig.camera.replace(lenses={**rig.camera.lenses, lens_name: settings}))
    shared = rig.camera.settings.model_dump(mode="json")
    own = {name: value for name, value in settings.model_dump(mode="json").items() if value != shared[name]}
    fields = ", ".join(f"{name}: {json.dumps(value)}" for name, value in own.items())
    entry = f"{json.dumps(lens_name, ensure_ascii=False)}: {{{fields}}}"
    with suppress(InputError, UnicodeDecodeError):
        text = read_bytes(path).decode("utf-8-sig")
        text = _with_entry(re.split(r"\r\n|\r|\n", text), parse_yaml(text, path), lens_name, entry)
        if build_record(parse_yaml(text, path), Rig, path) == wanted:
            write_text(path, text)
            return replace(study, rig=wanted)
    raise InputError(f"{path} could not be edited as it is laid out. Under camera.lenses, enter: {entry}")


def _with_entry(lines: list[str], root: Node, lens_name: str, entry: str) -> str:
    """Put `entry` in place of the lens's own, or else as deep under `camera.lenses` as the file has keys."""
    parent, missing = root, ["camera", "lenses", lens_name]
    while (child := _child(parent, missing[0])) and missing[1:] and child.key_lines:
        parent, missing = child, missing[1:]
    indent = re.split(r"[^ ]", lines[min(parent.key_lines.values()) - 1])[0]
    start = end = parent.last_line
    if child:
        start, end = parent.key_lines[missing[0]] - 1, child.last_line
    keys = [*(f"{key}:" for key in missing[:-1]), entry]
    lines[start:end] = [f"{indent}{'  ' * depth}{key}" for depth, key in enumerate(keys)]
    return "\n".join(lines)


def _child(parent: Node, key: str) -> Node | None:
    return parent.value[key] if isinstance(parent.value, dict) and key in parent.key_lines else None
