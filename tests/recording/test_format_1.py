"""The files in format-1/ were written by benchlab 0.1.0. Every later release must open them as they are."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from benchlab import open_session
from benchlab.recording import Labels, recover


@pytest.fixture
def sessions_dir(tmp_path):
    shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "S01")
    return tmp_path


def assert_as_recorded(session):
    np.testing.assert_array_equal(session.images, np.arange(8 * 12 * 16, dtype=np.uint16).reshape(8, 12, 16))
    table = session.table
    assert table["phase"].tolist() == ["calibration"] * 4 + ["test"] * 2 + ["discarded"] * 2
    assert table.loc[5, ["time_s", "state", "target_az_deg", "true_az_deg"]].tolist() == [
        0.5,
        "neutral",
        2,
        5.25,
    ]
    assert np.isnan(table.loc[3, "true_az_deg"])
    assert (session.subject, session.lens, session.eye, session.simulated) == (
        "S01",
        "hyperbolic",
        "right",
        True,
    )
    assert (session.states["près"].z_mm, session.rig.camera.tilt_deg) == (-1.5, 25)
    assert (session.protocol.name, session.lens_profile.optics.wavelength_nm) == ("small", 850)
    assert [(event["kind"], event["text"]) for event in session.events] == [("note", "très bien")]


def test_a_session_and_its_labels_open(sessions_dir):
    session = open_session(sessions_dir / "S01" / "hyperbolic_run-01.h5")
    assert_as_recorded(session)
    assert session.complete
    assert [label.ellipse for label in Labels.open(session)] == [None, (8, 6, 5, 4, 30)]


def test_a_journal_that_a_crash_left_is_sealed(sessions_dir):
    (entry,) = recover(sessions_dir)
    assert (entry.run, entry.complete, entry.problem) == (2, False, None)
    assert_as_recorded(open_session(entry.path))
