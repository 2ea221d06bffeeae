"""The fault campaign's short form: each fault once, spread over the three makes of stage."""

import re
import subprocess
import sys

from tests.support.fault_trial import BREACHES, FAULTS


def test_each_fault_once_breaches_nothing(pytestconfig):
    line = [
        sys.executable,
        "-m",
        "tests.support.fault_campaign",
        "--trials",
        str(len(FAULTS)),
        "--workers",
        "2",
    ]
    result = subprocess.run(line, cwd=pytestconfig.rootpath, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    header, *_, total = ([cell.strip() for cell in row.split("|")] for row in result.stdout.splitlines())
    counts = dict(zip(header, total, strict=True))
    assert int(counts["trials"]) == len(FAULTS) and int(counts["resumed"]) >= 5
    assert [counts[breach] for breach in BREACHES] == ["0"] * len(BREACHES)


def test_the_tests_that_the_safety_page_names_exist(pytestconfig):
    root = pytestconfig.rootpath
    named = set(re.findall(r"`(test_\w+)`", (root / "docs" / "safety.md").read_text("utf-8")))
    code = "".join(path.read_text("utf-8") for path in (root / "tests").rglob("test_*.py"))
    assert named and named <= set(re.findall(r"def (test_\w+)", code))
