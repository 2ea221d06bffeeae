import pickle
import shutil
import threading

import h5py
import numpy as np
import pytest

from benchlab import InputError, RunError, open_session
from benchlab.recording import Labels, Recorder, list_sessions, recover
from tests.support.sessions import STATES, add_frames, make_header, make_image, make_row, record


def pixels(indices, **image):
    return np.stack([make_image(index, **image) for index in indices])


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_plain_h5py_reads_what_was_recorded(tmp_path, dtype):
    path = record(tmp_path / "Études 1", "007", dtype=dtype)

    assert path == tmp_path / "Études 1" / "007" / "hyperbolic_run-01.h5"
    with h5py.File(path) as file:
        assert dict(file.attrs) == {
            "format_version": 1,
            "subject": "007",
            "lens": "hyperbolic",
            "run": 1,
            "simulated": True,
            "complete": True,
        }
        np.testing.assert_array_equal(file["frames/image"][:], pixels(range(16), dtype=dtype), strict=True)
        np.testing.assert_array_equal(file["frames/time_s"][:], np.arange(16) / 10)
        assert list(file["frames/phase"].asstr()[3:5]) == ["calibration", "test"]
        assert file["frames/state"].asstr()[8] == "près"
        assert file["frames/stage_mm"][8].tolist() == [0, -1.5]
        assert file["frames/target_deg"][8].tolist() == [4, -1]
        assert np.isnan(file["truth/gaze_deg"][3]).all()
        assert file["truth/pupil"][0].tolist() == [8, 6, 5, 4, 30]
        assert file["truth/slip_mm"].shape == (16, 3)


def test_a_session_gives_back_its_header_events_and_table(tmp_path):
    header = make_header()
    with Recorder.start(tmp_path, header) as recorder:
        recorder.add_frame(make_image(0), make_row(0, truth=False))
        recorder.add_event("note", text="<b>é\n", level=np.float32(0.5), at_mm=np.array([1, 2]))
        session = open_session(recorder.seal(True))

    assert (session.rig, session.protocol, session.devices) == (header.rig, header.protocol, header.devices)
    assert session.lens_profile.fingerprint == header.lens_profile.fingerprint
    assert list(session.states.values()) == list(STATES)
    (event,) = session.events
    assert event | {"wall_time": ""} == {
        "kind": "note",
        "frame": 1,
        "text": "<b>é\n",
        "level": 0.5,
        "at_mm": [1, 2],
        "wall_time": "",
    }
    assert session.table.loc[0, "phase"] == "calibration"
    assert not any(name.startswith("true_") for name in session.table)


@pytest.mark.parametrize(
    "key",
    [
        3,
        -1,
        np.int64(2),
        slice(None),
        slice(9, 2, -2),
        [5, 1, 1, 2],
        [],
        np.arange(16) % 3 == 0,
        (2, 3, 4),
        (slice(2), 0),
        (..., 1),
    ],
)
def test_images_index_like_an_array(tmp_path, key):
    session = open_session(record(tmp_path))
    np.testing.assert_array_equal(session.images[key], pixels(range(16))[key], strict=True)
    with session:
        np.testing.assert_array_equal(session.images[key], pixels(range(16))[key], strict=True)


def test_a_session_keeps_no_file_open_and_can_go_to_another_process(tmp_path):
    with open_session(record(tmp_path)) as session:
        assert len(list(session.images)) == 16
    with h5py.File(session.path, "r+"):  # refused if a reader still had it open
        pass
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(session)).images, pixels(range(16)))
    with pytest.raises(IndexError):
        session.images[16]


def test_a_frame_is_copied_before_the_camera_reuses_its_buffer(tmp_path):
    buffer = np.zeros((12, 32), np.uint8)
    with Recorder.start(tmp_path, make_header()) as recorder:
        for index in range(50):
            buffer[:, ::2] = make_image(index)
            recorder.add_frame(buffer[:, ::2], make_row(index))
    np.testing.assert_array_equal(open_session(recorder.path).images, pixels(range(50)))


def test_resuming_replaces_a_session_by_a_superset(tmp_path):
    path = record(tmp_path, frames=7, complete=False)
    before, counts = path.read_bytes(), []
    with Recorder.resume(path, counts.append) as recorder:
        recorder.discard([3])
        add_frames(recorder, range(6, 10))
        recorder.flush()
        assert path.read_bytes() == before
        assert counts[-1] == recorder.stored == 11
        recorder.seal(True)

    session = open_session(path)
    np.testing.assert_array_equal(session.images, pixels([*range(7), *range(6, 10)]))
    assert list(session.table["phase"][5:9]) == ["test", "discarded", "test", "test"]
    assert [entry[1:] for entry in list_sessions(tmp_path)] == [
        ("S01", "hyperbolic", 1, True, None, 11, True)
    ]


def test_a_session_with_no_frames_keeps_its_events_and_resumes(tmp_path):
    with pytest.raises(KeyboardInterrupt), Recorder.start(tmp_path, make_header()) as recorder:
        recorder.add_event("fault")
        raise KeyboardInterrupt
    with Recorder.resume(recorder.path) as recorder:
        assert recorder.earlier.table.empty
        add_frames(recorder, range(2))
    session = open_session(recorder.path)
    assert (session.complete, len(session.images), session.events[0]["kind"]) == (False, 2, "fault")


def test_a_complete_session_never_changes_even_while_a_viewer_has_it_open(tmp_path):
    path = record(tmp_path)
    before = path.read_bytes()
    with pytest.raises(InputError, match="never changes"):
        Recorder.resume(path)
    with h5py.File(path):
        assert record(tmp_path, frames=2).name == "hyperbolic_run-02.h5"
    assert path.read_bytes() == before


def test_a_new_run_does_not_inherit_the_labels_of_a_deleted_one(tmp_path):
    path = record(tmp_path)
    Labels.open(path).set(0, "A", None)
    path.unlink()
    assert len(Labels.open(record(tmp_path))) == 0


def test_a_live_journal_is_neither_shared_nor_recovered(tmp_path):
    with Recorder.start(tmp_path, make_header()) as recorder:
        add_frames(recorder, range(2))
        with pytest.raises(InputError, match="Another benchlab is recording S01"):
            Recorder.start(tmp_path, make_header())
        assert recover(tmp_path) == []
        add_frames(recorder, range(2, 4))
    assert len(open_session(recorder.path).images) == 4


def test_capture_does_not_wait_for_the_disk_or_a_listener(tmp_path):
    free = threading.Event()
    with Recorder.start(tmp_path, make_header(), lambda stored: free.wait(60)) as recorder:
        add_frames(recorder, range(300))
        free.set()
    assert len(open_session(recorder.path).images) == recorder.stored == 300


@pytest.mark.parametrize(
    "image",
    [
        np.zeros((12, 17), np.uint8),
        np.zeros((12, 16), np.uint16),
        np.zeros((12, 16)),
        np.zeros((1, 9000), np.uint8),
    ],
)
def test_a_frame_that_does_not_fit_is_refused_and_the_rest_kept(tmp_path, image):
    with pytest.raises(RunError), Recorder.start(tmp_path, make_header()) as recorder:
        add_frames(recorder, range(3))
        recorder.add_frame(image, make_row(3))
    assert len(open_session(recorder.path).images) == 3


def test_bad_files_are_named_and_the_others_still_listed(tmp_path):
    good, cut, newer = (record(tmp_path, subject) for subject in "ABC")
    cut.write_bytes(cut.read_bytes()[:-100])
    with h5py.File(newer, "r+") as file:
        file.attrs["format_version"] = 2
    shutil.copytree(good.parent, tmp_path / "D")
    shutil.copy(good, tmp_path / "D" / "hyperbolic_run-01 - Copy.h5")

    problems = [entry.problem for entry in list_sessions(tmp_path)]

    assert problems[0] is None
    assert f"{cut} is damaged" in problems[1]
    assert "from a newer benchlab" in problems[2]
    assert "was recorded for A" in problems[3]
    assert "is not named" in problems[4]


def test_a_flipped_bit_never_reads_as_other_data(tmp_path):
    path = record(tmp_path)
    content, expected = path.read_bytes(), open_session(path)
    table, refused = expected.table, 0
    for position in np.random.default_rng(0).choice(len(content), 120):
        damaged = bytearray(content)
        damaged[position] ^= 0x10
        path.write_bytes(damaged)
        try:
            session = open_session(path)
            assert session.table.equals(table)
            assert session.header == expected.header
            np.testing.assert_array_equal(session.images, pixels(range(16)))
        except InputError as error:
            assert str(path) in str(error)
            refused += 1
    assert refused > 30


@pytest.mark.parametrize("shape", [(10**9, 12, 16), (16, 10**5, 10**5), (10**6, 12, 16)])
def test_images_that_are_only_claimed_are_refused_unread(tmp_path, shape):
    path = record(tmp_path)
    with h5py.File(path, "r+") as file:
        del file["frames/image"]
        file.create_dataset("frames/image", shape, np.uint8, chunks=(1, 12, 16))
    with pytest.raises(InputError, match=r"limits|missing"):
        open_session(path)


def test_a_session_cannot_show_another_files_images(tmp_path):
    path, other = record(tmp_path, "A"), record(tmp_path, "B")
    with h5py.File(path, "r+") as file:
        del file["frames/image"]
        file["frames/image"] = h5py.ExternalLink(str(other), "frames/image")
    with pytest.raises(InputError, match="no /frames/image"):
        open_session(path)
