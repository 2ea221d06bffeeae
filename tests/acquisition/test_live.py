"""A run with the tracker looking on: the calibration's verdict, the lens check and Lab Streaming Layer."""

import json
import math
import threading
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pylsl
import pytest

from benchlab import open_session
from benchlab.acquisition import events
from benchlab.devices import SystemClock
from benchlab.errors import InputError
from benchlab.measures import Ellipse
from benchlab.study import default_rig, shipped_lens
from benchlab.tracking import Estimate, Tracker
from benchlab.virtual.sensor import VirtualSensor
from benchlab.virtual.subject import Fixation, VirtualSubject
from benchlab.workflows import lens_check
from benchlab.workflows.lens_check import other_lens_seen
from benchlab.workflows.live import Calibrated, LiveRun, Tracked, record_live
from benchlab.workflows.lsl import LslStreams
from tests.support import benches
from tests.support.benches import LENS, Answers, moves
from tests.support.short_study import short_study


@pytest.fixture
def outlets(monkeypatch):
    """Each outlet by type. The descriptions are pylsl's own, but no socket is opened."""
    opened = {}

    def outlet(info):
        samples = []
        opened[info.type()] = SimpleNamespace(xml=info.as_xml(), width=info.channel_count(), samples=samples)
        return SimpleNamespace(push_sample=lambda *sample: samples.append(sample))

    monkeypatch.setattr(pylsl, "StreamOutlet", outlet)
    return opened


def heard(log, kind):
    return [event for event in log if isinstance(event, kind)]


def test_gaze_and_markers_are_published_and_name_no_subject(tmp_path, outlets):
    study, log, tracked = short_study(tmp_path), [], threading.Semaphore(0)

    def listen(event):
        log.append(event)
        if isinstance(event, Tracked):
            tracked.release()
        elif isinstance(event, events.FrameTaken):
            assert tracked.acquire(timeout=60)  # so that no frame is skipped

    session = open_session(record_live(study, "S01", "hyperbolic", listener=listen, lsl=True))
    (verdict,) = heard(log, Calibrated)
    assert "(simulated)" in verdict.text and verdict.quality.targets == 9
    gaze = [sample for sample, _ in outlets["Gaze"].samples]
    assert len(gaze) == len(session.images) and {len(sample) for sample in gaze} == {outlets["Gaze"].width}
    assert all(math.isnan(sample[0]) and not sample[-1] for sample in gaze[:9])
    targets_deg = session.table[["target_az_deg", "target_el_deg"]].to_numpy()
    misses_deg = sorted(math.dist(s[3:5], t) for s, t in zip(gaze, targets_deg, strict=True) if s[-1])
    assert len(misses_deg) >= 8 and misses_deg[len(misses_deg) // 2] < 4
    markers = [json.loads(sample[0]) for (sample,) in outlets["Markers"].samples]
    states = [marker["name"] for marker in markers if marker["event"] == "state"]
    assert states == ["calibration", "neutral", "right", "away"] and markers[-1] == {"event": "complete"}
    shown = [[m["azimuth_deg"], m["elevation_deg"]] for m in markers if m["event"] == "target"]
    assert shown == targets_deg.tolist()
    assert "S01" not in repr(outlets)


def test_a_sample_is_a_direction_stamped_with_its_frames_arrival(outlets):
    clock = SystemClock()
    with LslStreams(default_rig(), "left", clock) as streams:
        before_s = pylsl.local_clock()
        streams.push(clock.now_s() - 100, Estimate(True, Ellipse(5, 6, 20, 18, 0), (1, 2, 3), (30, 60)))
    ((sample, stamp_s),) = outlets["Gaze"].samples
    assert sample == pytest.approx([0.25, 0.866, 0.433, 30, 60, 1, 2, 3, 5, 6, 20, 1], abs=1e-3)
    assert stamp_s == pytest.approx(before_s - 100, abs=10)
    assert outlets["Gaze"].xml.count("<eye>left</eye>") == 12


def live_run(lab, operator=None):
    log = []
    return log, LiveRun(lab.study, "S01", LENS, lab.bench, operator or Answers(), log.append)


def test_a_broken_tracker_cannot_end_a_recording_and_nothing_is_published_unasked(lab, monkeypatch, outlets):
    monkeypatch.setattr(Tracker, "for_bench", lambda *arguments: 1 / 0)
    log, live = live_run(lab)
    assert open_session(live.run()).complete and not outlets
    assert ["without live tracking" in notice.text for notice in heard(log, events.Notice)] == [True]


def test_an_unusable_calibration_is_told_and_may_be_repeated(lab):
    capped = np.zeros(lab.study.lens(LENS).shape_px, np.uint16)
    lab.bench.camera.tamper = lambda number, frame: replace(frame, image=capped)
    log, live = live_run(lab, Answers(repeat_calibration=[True, False]))
    session = open_session(live.run())
    assert [(verdict.poor, verdict.quality) for verdict in heard(log, Calibrated)] == [(True, None)] * 2
    assert list(session.columns["phase"]).count("discarded") == 15


@pytest.mark.parametrize("stop", [True, False])
def test_another_lens_in_view_is_warned_of_before_recording(lab, monkeypatch, stop):
    monkeypatch.setattr(lens_check, "other_lens_seen", lambda *arguments: "defocused")
    lab.study = benches.make_ready(benches.with_rig(lab.study, camera={"driver": "lab", "pixel_pitch_um": 5}))
    log, live = live_run(lab, Answers(check_lens=stop))
    if stop:
        with pytest.raises(InputError, match="Fit the hyperbolic lens"):
            live.run()
        assert moves(lab.bench)[-2:] == [("z", 24), ("x", 20)]
        assert not list(lab.study.sessions_dir.glob("*/*_run-*"))
    else:
        assert any("like the defocused lens" in e.get("text", "") for e in open_session(live.run()).events)
    assert "like the defocused lens" in heard(log, events.Notice)[0].text


def test_the_image_tells_which_lens_is_fitted():
    plain, rig = shipped_lens("hyperbolic"), default_rig()
    split = plain.replace(name="split", optics=plain.optics.replace(split_um=(27, 0)))
    lenses = [plain, split]
    scene = VirtualSubject(rig, "S01").scene(1.0, Fixation((0.0, 0.0), 0.0), (0, 0, 0))
    for fitted, other in (lenses, lenses[::-1]):
        image = VirtualSensor(rig, fitted).capture(scene, 0)[0]
        seen = [
            other_lens_seen(image, rig.sensor_geometry(named), named, lenses, 30) for named in (fitted, other)
        ]
        assert seen == [None, fitted.name]


def test_a_blank_image_accuses_no_lens():
    lenses, rig = [shipped_lens("hyperbolic"), shipped_lens("double-helix")], default_rig()
    noise = np.random.default_rng(0).integers(0, 4, (128, 192), np.uint8)
    for image in (noise, 0 * noise):
        assert other_lens_seen(image, rig.sensor_geometry(lenses[0]), lenses[0], lenses, 30) is None
