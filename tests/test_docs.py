"""The docs' examples work as they are written, and their links lead somewhere.

Each page's `sh` and `python` fences run in order, beside a small study called my-study. Fences that need
hardware, a screen or hours are `console`, whose options must parse, or `py`, which must compile.
"""

import inspect
import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from benchlab.acquisition import record_session
from benchlab.cli.main import app
from benchlab.study import Study

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def fences(page, *languages):
    found = re.findall(r"^ *```(\w+)\n(.*?)^ *```$", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    return [(language, inspect.cleandoc("\n" + text)) for language, text in found if language in languages]


def commands(text):
    return [words for line in text.replace("\\\n", "").splitlines() if (words := shlex.split(line, True))]


def pages_with(*languages):
    chosen = [page for page in PAGES if fences(page, *languages)]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    study = Study.create(tmp_path_factory.mktemp("docs") / "my-study")
    study.protocol.replace(frames_per_target=1).save(study.protocol_path)
    study = Study.open(study.folder)
    for lens in ("codesigned", "hyperbolic"):
        record_session(study, "S01", lens)
    return study.folder


@pages_with("sh", "python")
def test_examples_run(page, recorded, tmp_path, monkeypatch):
    shutil.copytree(recorded, tmp_path / "my-study")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for language, text in fences(page, "sh", "python"):
        if language == "python":
            exec(compile(text, page.name, "exec"), names)
            continue
        for program, *arguments in commands(text):
            assert program == "benchlab"
            result = CliRunner().invoke(app, arguments, catch_exceptions=False)
            assert result.exit_code == 0, result.output


@pages_with("console", "py")
def test_other_examples_parse(page):
    for language, text in fences(page, "console", "py"):
        if language == "py":
            compile(text, page.name, "exec")
            continue
        typed = re.findall(r"^\$ benchlab ((?:.*\\\n)*.*)", text, re.MULTILINE)
        for arguments in commands("\n".join(typed)):
            command = typer.main.get_command(app)
            while hasattr(command, "commands") and arguments and arguments[0] in command.commands:
                command = command.commands[arguments.pop(0)]
            assert not hasattr(command, "commands") or arguments[0].startswith("-"), arguments
            if "--help" not in arguments:
                command.make_context("benchlab", arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if heading:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
