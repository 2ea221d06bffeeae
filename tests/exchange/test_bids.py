import gzip
import json
import os
import shutil
import subprocess
import sysconfig

import numpy as np
import pandas as pd
import pytest

from benchlab import InputError, Protocol, State, Study, Tracker, open_session
from benchlab.acquisition import record_session
from benchlab.evaluation.bids import export_bids
from benchlab.study import Subject, Targets
from benchlab.study.exports import read_exports
from tests.support.sessions import record

RUN = "sub-S01v2/beh/sub-S01v2_task-slippage_acq-doublehelix_run-1"


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("Études")
    common = {"consent": "2025-01-15", "notes": "PRIVATE"}
    subjects = [
        Subject(id="S-01", eye="left", age=93, sex="Female", correction="=glasses\t-2", **common),
        Subject(id="S01", eye="right", role="pilot", **common),
    ]
    study = Study.create(folder / "study", subjects)
    Protocol(
        name="short",
        states=[State(name="far", z_mm=2)],
        neutral_at_end=False,
        calibration=Targets(columns=4, rows=3),
        targets=Targets(columns=2, rows=1),
    ).save(study.protocol_path)
    study = Study.open(study.folder)
    session = open_session(record_session(study, "S-01", "double-helix"))
    record_session(study, "S01", "hyperbolic")
    record(study.sessions_dir, "S01", "defocused", complete=False)
    return study, session, folder / "out", export_bids(study, folder / "out")


def test_the_official_validator_finds_no_error(exported):
    validator = shutil.which("bids-validator-deno", path=sysconfig.get_path("scripts"))
    offline = os.environ | {"DENO_NO_UPDATE_CHECK": "1"}
    result = subprocess.run(
        [validator, exported[2], "--format", "json"], capture_output=True, env=offline, check=False
    )
    report = json.loads(result.stdout[result.stdout.index(b"{") :])
    assert [issue for issue in report["issues"]["issues"] if issue["severity"] == "error"] == []
    assert result.returncode == 0
    assert sorted(report["summary"]["subjects"]) == ["S01", "S01v2"]


def test_samples_are_regular_and_are_the_trackers_own(exported):
    _, session, out, _ = exported
    sidecar = json.loads((out / f"{RUN}_recording-eye1_physio.json").read_text())
    samples = pd.read_csv(out / f"{RUN}_recording-eye1_physio.tsv.gz", sep="\t", names=sidecar["Columns"])
    calibration, test = (session.table[session.table["phase"] == phase] for phase in ("calibration", "test"))
    tracker = Tracker.for_session(session)
    tracker.calibrate(
        session.images[calibration.index], calibration[["target_az_deg", "target_el_deg"]].to_numpy()
    )
    gaze_deg = [tracker.track(image).gaze_deg for image in session.images.each(test.index)]

    # The validator passes a file that lacks these.
    assert (sidecar["PhysioType"], sidecar["RecordedEye"]) == ("eyetrack", "left")
    assert sidecar["x_coordinate"]["Units"] == sidecar["y_coordinate"]["Units"] == "deg"
    period_s = 1 / sidecar["SamplingFrequency"]
    np.testing.assert_allclose(np.diff(samples["timestamp"]), period_s, atol=2e-6)
    taken = samples.dropna(subset="frame_time").tail(len(test))
    np.testing.assert_allclose(taken["timestamp"], test["time_s"], atol=period_s)
    np.testing.assert_allclose(taken[["x_coordinate", "y_coordinate"]], gaze_deg, atol=1e-4)
    assert np.isfinite(gaze_deg).any()
    events = pd.read_csv(out / f"{RUN}_events.tsv", sep="\t")
    assert list(events["state"][-4:]) == ["neutral", "neutral", "far", "far"]
    np.testing.assert_allclose(events["onset"], session.table["target_onset_s"].unique())


def test_nothing_private_leaves_and_the_export_is_noted(exported):
    study, _, out, result = exported
    for path in out.rglob("*.*"):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        assert path.suffix in (".gz", ".tsv", ".json")
        assert not any(private in content for private in (b"PRIVATE", b"2025-01", os.fsencode(study.folder)))
    assert (out / "participants.tsv").read_text().splitlines()[1:] == [
        "sub-S01\tn/a\tn/a\tpilot\tn/a",
        "sub-S01v2\t89\tF\tparticipant\t'=glasses -2",
    ]
    assert "simulated" in json.loads((out / "dataset_description.json").read_text())["Name"]
    assert len(result.left_out) == 1 and "defocused_run-01" in result.left_out[0]
    assert [(export.path, export.subjects) for export in read_exports(study.folder)] == [
        (str(out), ("S-01", "S01"))
    ]


def test_an_export_never_overwrites(exported):
    with pytest.raises(InputError, match="not an empty folder"):
        export_bids(exported[0], exported[2])
