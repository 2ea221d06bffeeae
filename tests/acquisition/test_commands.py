"""`benchlab stage`, `run` and `recover`, as an operator types them."""

import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from typer.testing import CliRunner

from benchlab import open_session
from benchlab.acquisition import load_seating, record_direction_check
from benchlab.cli.main import app
from benchlab.errors import InputError
from benchlab.study import study_lock
from tests.support.kdc101_emulator import Kdc101Emulator
from tests.support.rigs import emulated_rig, study_on
from tests.support.short_study import short_study

WHO = ("--subject", "S01", "--lens", "hyperbolic")


def command(*arguments, input=""):
    """What a command prints. It runs in this process, and raises what `main` would turn into a status."""
    return CliRunner().invoke(app, list(map(str, arguments)), input=input, catch_exceptions=False).output


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def study(tmp_path):
    return short_study(tmp_path / "Étude 1")


@pytest.fixture
def real(tmp_path):
    """Two homed KDC101s at mid-travel, whose direction check has passed."""
    with Kdc101Emulator(27000001, speedup=200) as x, Kdc101Emulator(27000002, speedup=200) as z:
        study = study_on(tmp_path / "real", emulated_rig(x.stage_config(), z.stage_config()))
        record_direction_check(study, True)
        yield study, x.carriage, z.carriage


@contextmanager
def recording(study):
    """`benchlab run` in a process of its own, and the count that it gave once it had stored some frames."""
    study.protocol.replace(frames_per_target=3).save(study.protocol_path)
    line = [sys.executable, "-m", "benchlab", "run", study.folder, *WHO]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(line, encoding="utf-8", **pipes) as process:
        yield process, int(re.fullmatch(r"stored (\d+) frames\n", process.stdout.readline())[1])


def test_a_killed_run_keeps_what_it_reported_and_resumes(study, benchlab_cli):
    path = study.sessions_dir / "S01" / "hyperbolic_run-01.h5"
    with recording(study) as (process, stored):
        process.kill()
        stored = max([stored, *map(int, re.findall(r"stored (\d+) frames", process.stdout.read()))])
    assert "incomplete" in command("recover", study.folder)
    kept = open_session(path).images[:]
    assert stored <= len(kept) < 63

    result = benchlab_cli("run", study.folder, *WHO)
    session = open_session(path)
    assert "Resuming" in result.stderr and "The calibration is" in result.stderr
    assert result.stdout.splitlines()[-2:] == ["stored 63 frames", f"Recorded {path} (simulated)"]
    assert session.complete and np.array_equal(session.images[: len(kept)], kept)
    assert command("recover", study.folder) == "Nothing to recover.\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_seals_its_frames_and_says_how_to_go_on(study, number):
    with recording(study) as (process, stored):
        with pytest.raises(InputError, match="Another benchlab"):
            command("stage", study.folder, "park")
        process.send_signal(number)
        errors = process.communicate()[1]
    assert process.returncode == 1 and "again to resume" in errors and "Traceback" not in errors
    session = open_session(study.sessions_dir / "S01" / "hyperbolic_run-01.h5")
    assert not session.complete and len(session.images) >= stored


@pytest.mark.parametrize(
    "arguments, words",
    [
        (("run", "--subject", "S1", "--lens", "hyperbolic"), "Did you mean 'S01'"),
        (("run", "--subject", "S01", "--lens", "hyperbola"), "Did you mean 'hyperbolic'"),
        (("stage", "jog"), "needs --x MM or --z MM"),
        (("stage", "park", "--z", 1), "only `jog`"),
        (("stage", "jog", "--z", -10.5), "travel_mm"),
        (("stage", "jog", "--z", -2, "--gap", 6), "min_clearance_mm"),
        (("stage", "jog", "--x", "nan"), "travel_mm"),
        (("stage", "jog", "--z", -1, "--gap", "inf"), "must be above 0"),
        (("stage", "jog", "--z", 1, "--subject", "S01"), "name both"),
        (("stage", "set-neutral"), "needs --subject"),
        (("stage", "set-neutral", *WHO, "--gap", -3), "must be above 0"),
        (("stage", "home"), "Is the chair empty"),
        (("doctor", "--lens", "hyperbola"), "Did you mean"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(study, arguments, words):
    before = files(study.folder)
    with pytest.raises(InputError, match=words):
        command(arguments[0], study.folder, *arguments[1:])
    assert files(study.folder) == before


def test_a_second_benchlab_records_nothing(study, benchlab_cli):
    before = files(study.folder)
    with study_lock(study.folder):
        assert "Another benchlab" in benchlab_cli("run", study.folder, *WHO, status=2).stderr
    assert files(study.folder) == before


def test_check_refuses_a_protocol_that_the_rig_cannot_run(study):
    study.protocol_path.write_text("name: deep\nstates: [{name: in, z_mm: -30}]\n")
    with pytest.raises(InputError, match="the state 'in' is refused"):
        command("check", study.folder)


def test_virtual_stages_stay_where_they_were_put_and_neutral_is_kept_for_one_subject_and_lens(study):
    command("stage", study.folder, "jog", "--x", 1)
    assert "X reads 13.500 mm and Z 8.000 mm" in command("stage", study.folder, "jog", "--z", -2)
    command("stage", study.folder, "set-neutral", *WHO)
    own = load_seating(study, "S01", "hyperbolic")
    assert (own.neutral_x_mm, own.neutral_z_mm, own.gap_mm) == (13.5, 8, 13)
    assert load_seating(study, "S01", "defocused").neutral_z_mm == 10
    assert load_seating(study, "S02", "hyperbolic").neutral_z_mm == 10
    assert "X reads 12.500 mm and Z 24.000 mm" in command("stage", study.folder, "park")


def test_real_stages_home_only_after_a_clear_yes(real):
    study, x, z = real
    for answer in ("", "n\n", "\n\n", "maybe\n"):
        with pytest.raises(InputError):
            command("stage", study.folder, "home", input=answer)
    assert (x.homings, z.homings, z.moves_mm) == (0, 0, [])
    command("stage", study.folder, "home", input="\nYes\n")
    assert (x.homings, z.homings, z.position_mm) == (1, 1, pytest.approx(24, abs=1e-3))


def test_a_real_jog_toward_the_face_needs_a_gap_and_shows_the_one_it_trusts(real):
    study, _, z = real
    jog = ("stage", study.folder, "jog", "--z", -2)
    with pytest.raises(InputError, match="--gap MM"):
        command(*jog, input="y\n")
    with pytest.raises(InputError, match="Nothing has moved"):
        command(*jog, "--gap", 12, input="n\n")
    assert z.moves_mm == []
    assert "now at least 12.0 mm from the face" in command(*jog, "--gap", 12, input="y\n")
    command("stage", study.folder, "set-neutral", *WHO, "--gap", 10)
    assert "now at least 10.0 mm" in command(*jog, *WHO, input="y\n")
    assert "now at least 8.0 mm" in command(*jog, *WHO, input="y\n")
    with pytest.raises(InputError, match=r"could leave 4\.00 mm"):
        command(*jog, *WHO, input="y\n")
    assert z.moves_mm == pytest.approx([10.5, 8.5, 6.5], abs=1e-3)


def test_backing_away_asks_nothing_unless_the_direction_is_unchecked(real):
    study, _, z = real
    command("stage", study.folder, "jog", "--z", 1)
    record_direction_check(study, False)
    with pytest.raises(InputError, match="may move the other way"):
        command("stage", study.folder, "jog", "--z", 1)
    assert z.moves_mm == pytest.approx([13.5], abs=1e-3)


def test_a_real_neutral_needs_a_measured_gap_and_warns_of_states_out_of_reach(real):
    study, _, _ = real
    with pytest.raises(InputError, match="--gap MM"):
        command("stage", study.folder, "set-neutral", *WHO)
    assert load_seating(study, "S01", "hyperbolic") is None
    assert "'z-3' is refused" in command("stage", study.folder, "set-neutral", *WHO, "--gap", 7.5)


def test_manual_stages_ask_for_each_turn(tmp_path, monkeypatch):
    monkeypatch.setattr("benchlab.devices.manual.user_state_path", lambda name: tmp_path / "state")
    manual = {"driver": "manual", "travel_mm": [0, 25], "park_mm": 20, "settle_s": 0}
    study = study_on(tmp_path / "study", emulated_rig(manual, manual))
    command("stage", study.folder, "home", input="y\n" * 3)
    asked = command("stage", study.folder, "jog", "--z", -5, "--chair-empty", input="y\n" * 3)
    assert "Does the Z micrometer read 20.000 mm?" in asked and "Turn the Z micrometer to 15.000 mm" in asked
