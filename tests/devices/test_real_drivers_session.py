"""A whole session through the real drivers, by the commands that an operator types.

harvesters reads the test producer, and two emulated KDC101s sit on serial ports. The producer serves a
rendered left eye, which looks at the target on the Qt display, from wherever the carriages truly are.
"""

import json
import os
from datetime import date
from types import SimpleNamespace

import numpy as np
import pytest

from benchlab import open_session
from benchlab.study import Protocol, State, Subject, Targets
from benchlab.virtual.sensor import VirtualSensor
from benchlab.virtual.subject import Fixation, VirtualSubject
from tests.support import watched_display
from tests.support.gentl_producer import SERIAL, Producer
from tests.support.kdc101_emulator import Kdc101Emulator
from tests.support.rigs import emulated_rig, study_on

LENS = "hyperbolic"
FACING_MM = 12.5
PROTOCOL = Protocol(
    name="short",
    states=(State(name="neutral"), State(name="x+2", x_mm=2), State(name="z-3", z_mm=-3)),
    calibration=Targets(columns=4, rows=3, azimuth_deg=17, elevation_deg=11),
    targets=Targets(points_deg=((-10, 5), (0, -8), (12, 2))),
    frames_per_target=1,
    landing_s=0.3,
    neutral_at_end=False,
)


class Sitter:
    """What is before the camera. Each view is rendered once, so the images do not depend on timing."""

    def __init__(self, study, x, z, target_file):
        self._carriages, self._target_file = (x.carriage, z.carriage), target_file
        self._subject = VirtualSubject(study.rig, "P01", "left")
        self._sensor = VirtualSensor(study.rig, study.lens(LENS))
        self.views = {}
        self.look()  # compiles the renderer before the camera has a deadline

    def look(self):
        x_mm, z_mm = (round(carriage.position_mm - FACING_MM, 2) for carriage in self._carriages)
        target_deg = json.loads(self._target_file.read_text())
        view = (-x_mm, z_mm, target_deg and tuple(target_deg))  # the X stage is mounted backwards
        if view not in self.views:
            time_s = 0.6 * len(self.views) if target_deg else 0.0
            scene = self._subject.scene(time_s, Fixation(view[2], time_s - 0.5), (view[0], 0.0, view[1]))
            self.views[view] = self._sensor.capture(scene, len(self.views))[0]
        return self.views[view] << 4


@pytest.fixture
def lab(tmp_path, monkeypatch, pytestconfig):
    watched_display.install(tmp_path)
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}{os.pathsep}{pytestconfig.rootpath}")
    target_file = tmp_path / "target.json"
    target_file.write_text("null")
    producer = Producer(tmp_path, shape=(256, 384))
    with (
        Kdc101Emulator(27000001, 3.0, homed=False, speedup=50) as x,
        Kdc101Emulator(27000002, 3.0, homed=False, speedup=50) as z,
    ):
        camera = {"pixel_pitch_um": 9, "frame_rate_hz": 30, "mirrored_y": True}
        rig = emulated_rig(
            x.stage_config(direction=-1, park_mm=FACING_MM),
            z.stage_config(),
            camera=producer.camera_config(**camera, settings={"pixel_format": "Mono12"}),
            display={"driver": "watched", "options": {"file": str(target_file)}},
            source={"irradiance_mw_cm2": 0.5, "approved_irradiance_mw_cm2": 1, "approved_minutes": 30},
        )
        subject = Subject(id="P01", consent=date(2025, 1, 1), eye="left")
        study = study_on(tmp_path / "Étude 1", rig, [subject])
        PROTOCOL.save(study.protocol_path)
        sitter = Sitter(study, x, z, target_file)
        with producer.serving(sitter.look):
            yield SimpleNamespace(folder=study.folder, x=x, z=z, sitter=sitter)


def test_a_session_is_recorded_and_reported(lab, benchlab_cli):
    who = ("--subject", "P01", "--lens", LENS)
    benchlab_cli("stage", lab.folder, "home", input="y\n")
    benchlab_cli("stage", lab.folder, "jog", "--z", FACING_MM - 24, "--chair-empty")
    benchlab_cli("stage", lab.folder, "set-neutral", *who, "--gap", 15)
    assert "direction check" in benchlab_cli("run", lab.folder, *who, status=2).stderr
    benchlab_cli("doctor", lab.folder, "--lens", LENS, "--move", input="y\ny\n")
    assert "stored 21 frames" in benchlab_cli("run", lab.folder, *who, input="y\n").stdout
    benchlab_cli("report", lab.folder, "--no-simulations", "--workers", 1)

    session = open_session(lab.folder / "sessions" / "P01" / f"{LENS}_run-01.h5")
    assert session.complete
    assert not session.simulated
    assert [session.devices[name]["serial"] for name in ("x", "z", "camera")] == [
        "27000001",
        "27000002",
        SERIAL,
    ]
    assert session.camera_settings.pixel_format == "Mono12"
    for image, row in zip(session.images, session.table.itertuples(), strict=True):
        state = session.states[row.state]
        assert (row.stage_x_mm, row.stage_z_mm) == pytest.approx((state.x_mm, state.z_mm), abs=0.001)
        target_deg = min(
            (view[2] for view in lab.sitter.views if view[2]),
            key=lambda target, row=row: np.hypot(
                target[0] - row.target_az_deg, target[1] - row.target_el_deg
            ),
        )
        assert np.array_equal(image, lab.sitter.views[state.x_mm, state.z_mm, target_deg])
    assert lab.z.carriage.position_mm == pytest.approx(24, abs=0.001)
    assert min(lab.z.carriage.moves_mm) == pytest.approx(FACING_MM - 3, abs=0.001)

    summary = json.loads((lab.folder / "reports" / "summary.json").read_text(encoding="utf-8"))
    scores = summary["lenses"][LENS]
    assert summary["simulated"] is False
    assert scores["iou"] is None
    assert scores["data_loss"] < 0.25
    assert scores["slip_mae_mm"] < 0.5
    assert scores["gaze_error_deg"]["all"] < 2
