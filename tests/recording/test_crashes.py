import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchlab import RunError, Study, open_session
from benchlab.recording import Recorder, journal, recover
from benchlab.recording import recorder as recorder_module
from benchlab.recording.journal import JournalReader
from tests.support.sessions import add_frames, make_header, make_image, record

ENDLESS_RECORDING = """
import itertools, pathlib, sys
from benchlab.recording import Recorder
from tests.support.sessions import add_frames, make_header
recorder = Recorder.start(pathlib.Path(sys.argv[1]), make_header(), lambda stored: print(stored, flush=True))
add_frames(recorder, itertools.count())
"""


def assert_first_frames(path, at_least):
    session = open_session(path)
    assert len(session.images) >= at_least
    assert list(session.columns["frame_id"]) == list(range(len(session.images)))
    for index, image in enumerate(session.images):
        np.testing.assert_array_equal(image, make_image(index))
    return session


def crash(recorder, complete=False):
    """End a recorder as a kill just before sealing would."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recorder_module, "seal_journal", lambda path: None)
        return recorder.seal(complete).with_suffix(".journal")


@pytest.fixture(scope="module")
def ten_groups(tmp_path_factory):
    """A journal with a group for each frame, and where each group ends."""
    recorder = Recorder.start(tmp_path_factory.mktemp("journal"), make_header())
    path = recorder.path.with_suffix(".journal")
    ends = [path.stat().st_size]
    for index in range(10):
        add_frames(recorder, [index])
        recorder.flush()
        ends.append(path.stat().st_size)
    return crash(recorder).read_bytes(), ends


def place(folder, content):
    path = folder / "S01" / "hyperbolic_run-01.journal"
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)
    return path


def test_a_killed_process_loses_no_stored_frame(tmp_path, benchlab_cli):
    study = Study.create(tmp_path / "Études 1")
    command = [sys.executable, "-c", ENDLESS_RECORDING, study.sessions_dir]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=Path(__file__).parents[2]) as process:
        try:
            stored = next(count for count in map(int, process.stdout) if count >= 3)
            assert recover(study.sessions_dir) == []
        finally:
            process.kill()
        stored = max([stored, *map(int, process.stdout)])

    assert "incomplete" in benchlab_cli("recover", study.folder).stdout
    assert not assert_first_frames(study.sessions_dir / "S01" / "hyperbolic_run-01.h5", stored).complete
    assert not list(study.sessions_dir.glob("*/*.journal"))


def test_only_what_was_synced_is_reported_as_stored(tmp_path, monkeypatch):
    """A power cut keeps only the bytes that a finished fsync covered."""
    synced, reports, fsync = [0], [], os.fsync

    def noting(descriptor):
        size = os.fstat(descriptor).st_size
        fsync(descriptor)
        synced.append(size)

    recorder = Recorder.start(tmp_path, make_header(), lambda stored: reports.append((stored, synced[-1])))
    monkeypatch.setattr(os, "fsync", noting)
    for index in range(0, 60, 3):
        add_frames(recorder, range(index, index + 3))
        if index % 2:
            recorder.flush()
    content = crash(recorder).read_bytes()

    assert reports[-1][0] == 60
    for stored, size in reports:
        assert (
            sum("row" in entry for entry, _ in JournalReader(place(tmp_path, content[:size])).entries())
            >= stored
        )


@given(st.data())
def test_a_journal_cut_anywhere_gives_every_whole_group(tmp_path_factory, ten_groups, data):
    content, ends = ten_groups
    cut = data.draw(st.integers(ends[0], len(content)))
    folder = tmp_path_factory.mktemp("cut")
    place(folder, content[:cut])

    (entry,) = recover(folder)

    assert entry.frames == sum(end <= cut for end in ends[1:])
    assert assert_first_frames(entry.path, entry.frames).events == []


@given(st.data(), st.binary(min_size=1, max_size=300))
def test_damage_costs_only_the_groups_that_it_touches(tmp_path_factory, ten_groups, data, noise):
    content, ends = ten_groups
    start = data.draw(st.integers(ends[0], len(content) - len(noise)))
    damaged = content[:start] + noise + content[start + len(noise) :]
    intact = [i for i in range(10) if damaged[ends[i] : ends[i + 1]] == content[ends[i] : ends[i + 1]]]
    folder = tmp_path_factory.mktemp("damaged")
    place(folder, damaged)

    session = open_session(recover(folder)[0].path)

    assert list(session.columns["frame_id"]) == intact
    np.testing.assert_array_equal(session.images, [make_image(index) for index in intact])
    if len(intact) < 10:
        assert [event["kind"] for event in session.events] == ["journal_damaged"]
        assert next(folder.glob("S01/*.damaged-*")).read_bytes() == damaged


@given(st.binary(max_size=200))
def test_a_journal_without_its_opening_is_named_and_kept(tmp_path_factory, ten_groups, noise):
    content, ends = ten_groups
    folder = tmp_path_factory.mktemp("noise")
    path = place(folder, noise + content[ends[0] :])
    assert f"{path} is damaged" in recover(folder)[0].problem
    assert path.exists()


JSON = st.recursive(st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3), st.lists)


@given(
    entry=st.dictionaries(st.sampled_from(["row", "shape", "dtype", "event", "discard", "complete"]), JSON)
)
def test_nonsense_under_a_good_checksum_is_sealed_or_named_and_kept(tmp_path_factory, ten_groups, entry):
    content, ends = ten_groups
    text = json.dumps(entry).encode() + b"\n"
    path = place(tmp_path_factory.mktemp("nonsense"), content[: ends[1]] + journal._head(text, b"") + text)
    (outcome,) = recover(path.parent.parent)
    assert (
        (outcome.frames == 1) if outcome.problem is None else (path.name in outcome.problem and path.exists())
    )


def test_a_newer_journal_is_refused_as_such(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder_module, "FORMAT_VERSION", 2)
    path = crash(Recorder.start(tmp_path, make_header()))
    assert "from a newer benchlab" in recover(tmp_path)[0].problem
    assert path.exists()


def test_a_crash_at_any_step_of_sealing_neither_loses_nor_doubles_frames(tmp_path):
    path = record(tmp_path, frames=4, complete=False)
    recorder = Recorder.resume(path)
    add_frames(recorder, range(4, 9))
    journal_path = crash(recorder, complete=True)
    content = journal_path.read_bytes()
    half_written = path.with_name(f".{path.name}.0123abcd.tmp")
    half_written.write_bytes(b"\x89HDF")

    for _ in ("before the rename", "after the rename"):
        journal_path.write_bytes(content)
        (entry,) = recover(tmp_path)
        assert (entry.frames, entry.complete) == (9, True)
        assert_first_frames(path, 9)
        assert not half_written.exists() and not journal_path.exists()


@pytest.mark.parametrize("room", [0, 700, 3_000, 9_000, 15_000, 21_000])
def test_a_full_disk_loses_no_stored_frame(tmp_path, monkeypatch, room):
    write = os.write

    def filling(descriptor, content):
        nonlocal room
        if not room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        written = write(descriptor, content[:room])
        room -= written
        return written

    recorder = Recorder.start(tmp_path, make_header())
    with monkeypatch.context() as patch, pytest.raises(RunError, match="No space left"), recorder:
        patch.setattr(os, "write", filling)
        for index in range(16):
            add_frames(recorder, [index])
            recorder.flush()
        recorder.seal(True)

    assert not list(tmp_path.glob("S01/*.h5")) + list(tmp_path.glob("S01/*.tmp"))
    assert_first_frames(recover(tmp_path)[0].path, recorder.stored)


def test_a_failed_sync_is_never_reported_as_stored(tmp_path, monkeypatch):
    def failing(descriptor):
        raise OSError(errno.EIO, "Input/output error")

    recorder = Recorder.start(tmp_path, make_header())
    with monkeypatch.context() as patch, pytest.raises(RunError, match="Input/output error"), recorder:
        patch.setattr(os, "fsync", failing)
        add_frames(recorder, [0])
        recorder.flush()
    assert recorder.stored == 0


def test_capture_waits_for_a_slow_disk_instead_of_dropping_frames(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "BACKLOG_BYTES", 1000)
    monkeypatch.setattr(journal, "_GROUP_BYTES", 500)
    assert_first_frames(record(tmp_path, frames=100), 100)
