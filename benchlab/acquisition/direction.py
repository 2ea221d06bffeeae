"""The record that each axis was seen to move the way, and as far as, the rig file says."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from benchlab.files import write_text
from benchlab.study import Study
from benchlab.study.record import Record


class DirectionCheck(Record):
    rig_fingerprint: str
    passed: bool
    checked_at: str
    details: dict[str, Any]


def record_direction_check(study: Study, passed: bool, details: Mapping[str, Any] | None = None) -> None:
    """Keep a check's result beside the rig file. A failure revokes an earlier pass."""
    check = DirectionCheck(
        rig_fingerprint=study.rig.fingerprint,
        passed=passed,
        checked_at=datetime.now().astimezone().isoformat(timespec="seconds"),
        details=dict(details or {}),
    )
    write_text(_path(study), check.model_dump_json(indent=2))


def direction_check_passed(study: Study) -> bool:
    """Whether the last check passed, with every value in the rig file as it is now."""
    try:
        check = DirectionCheck.model_validate_json(_path(study).read_bytes())
    except (FileNotFoundError, ValidationError):
        return False
    return check.passed and check.rig_fingerprint == study.rig.fingerprint


def _path(study: Study) -> Path:
    return study.rig_path.with_suffix(".direction-check.json")
