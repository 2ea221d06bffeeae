"""Small studies, and a bench whose camera writes the stages' true positions into each image."""

import shutil
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from benchlab.acquisition import Operator, Seating, record_direction_check, save_seating
from benchlab.devices import Bench, Frame, SimulatedCamera
from benchlab.study import (
    Analysis,
    Protocol,
    Rig,
    State,
    Study,
    Targets,
    default_rig,
    shipped_lens,
    starter_dir,
)
from benchlab.study.rig import Roi
from benchlab.study.roster import Roster
from benchlab.virtual.clock import VirtualClock
from benchlab.virtual.display import VirtualDisplay
from benchlab.virtual.stage import VirtualStage

LENS = "hyperbolic"
NEUTRAL_MM = (12.5, 10.0)
APPROVED_LIGHT = {"irradiance_mw_cm2": 0.5, "approved_irradiance_mw_cm2": 1, "approved_minutes": 30}
TINY = Protocol(
    name="tiny",
    states=[State(name="right", x_mm=2), State(name="near", z_mm=-3)],
    calibration=Targets(points_deg=[(0, 0), (-15, -10), (-15, 10), (15, -10), (15, 10)]),
    targets=Targets(points_deg=[(5, 0)]),
    frames_per_target=3,
    landing_s=0.3,
)
_lens = cache(shipped_lens)


def tiny_study(folder, rig=None, protocol=TINY):
    """A study whose only files are its roster and what a run writes."""
    folder = Path(folder)
    folder.mkdir(exist_ok=True)
    shutil.copyfile(starter_dir() / "subjects.example.yaml", folder / "subjects.yaml")
    return Study(
        folder=folder,
        roster=Roster.open(folder),
        rig=rig or default_rig(),
        rig_path=folder / "rig.yaml",
        protocol=protocol,
        protocol_path=folder / "protocol.yaml",
        lenses={name: _lens(name) for name in (LENS, "defocused")},
        lens_paths={},
        seed=0,
        analysis=Analysis(),
    )


def real_rig(**parts):
    """A rig that counts as real. `telltale_bench` stands virtual stages in for its own."""
    stage = {"driver": "kdc101", "travel_mm": [0, 25]}
    stages = {"x": stage | {"serial": "1", "park_mm": 20}, "z": stage | {"serial": "2", "park_mm": 24}}
    return Rig.model_validate({"name": "real", "stages": stages, "source": APPROVED_LIGHT} | parts)


def make_ready(study, gap_mm=8.0, subject="S01", lens=LENS):
    """Do what a real rig needs before a session."""
    record_direction_check(study, True)
    save_seating(study, subject, lens, Seating.at(study.rig, NEUTRAL_MM, gap_mm))
    return study


def with_rig(study, **parts):
    return replace(study, rig=study.rig.replace(**parts))


class Answers(Operator):
    """Says yes unless told otherwise, by kind with underscores, and remembers what it was asked."""

    def __init__(self, **answers):
        self.answers = {"repeat_calibration": False, "check_lens": False} | answers
        self.asked = []

    def ask(self, question):
        self.asked.append(question.kind)
        answer = self.answers.get(question.kind.replace("-", "_"), True)
        return answer.pop(0) if isinstance(answer, list) else answer


def telltale_image(number, x_mm, z_mm, moving):
    image = np.full((4, 8), 30_000, np.uint16)
    image[1, :4] = number, round(1000 * x_mm), round(1000 * z_mm), moving
    return image


def read_telltale(image):
    number, x_um, z_um, moving = image[1, :4].tolist()
    return number, x_um / 1000, z_um / 1000, bool(moving)


def mislabelled_frames(session):
    """The counting frames whose pixels show the stages anywhere but at rest in the frame's state."""
    columns, wrong = session.columns, []
    for row, image in enumerate(session.images):
        _, x_mm, z_mm, moving = read_telltale(image)
        state = session.states[columns["state"][row]]
        true_mm = np.subtract((x_mm, z_mm), NEUTRAL_MM)
        stored_mm = columns["stage_x_mm"][row], columns["stage_z_mm"][row]
        agree = np.allclose([(state.x_mm, state.z_mm), stored_mm], true_mm, atol=0.006, rtol=0)
        if columns["phase"][row] != "discarded" and (moving or not agree):
            wrong.append(row)
    return wrong


class LoggedStage(VirtualStage):
    def __init__(self, axis, config, clock, log):
        super().__init__(config, clock)
        self.axis, self.log = axis, log
        self.homed, self.stalled = True, False

    def start_home(self):
        self.log.append((self.axis, "home"))
        self.homed = True
        super().start_move(0, 2)

    def start_move(self, position_mm, speed_mm_s):
        self.log.append((self.axis, position_mm))
        if not self.stalled:
            super().start_move(position_mm, speed_mm_s)

    def stop(self):
        self.log.append((self.axis, "stop"))
        super().stop()

    def status(self):
        status = super().status()
        return replace(status, homed=self.homed, moving=status.moving or (self.stalled and bool(self.log)))

    def push(self, by_mm):
        """As a hand on the knob would."""
        self._from_mm = self._to_mm = self.true_position_mm() + by_mm


class TelltaleCamera(SimulatedCamera):
    """`tamper(number, frame)` may change a frame, or raise."""

    def __init__(self, x, z, clock):
        self.x, self.z, self.clock = x, z, clock
        self.count = 0
        self.tamper = lambda number, frame: frame
        self.displacements = []

    def configure(self, settings):
        return settings.replace(roi=Roi(width=8, height=4), pixel_format="Mono16")

    def displace(self, y_mm, tilt_deg):
        self.displacements.append((y_mm, tilt_deg))

    def discard_stale(self):
        pass

    def grab(self, timeout_s):
        self.clock.sleep(1 / 30)
        self.count += 1
        x, z = self.x.status(), self.z.status()
        image = telltale_image(self.count, x.position_mm, z.position_mm, x.moving or z.moving)
        return self.tamper(self.count, Frame(image, self.clock.now_s(), self.count))

    def describe(self):
        return {"driver": "telltale"}

    def close(self):
        pass


def telltale_bench(rig, clock=None):
    """`bench.log` lists every command that the stages were given."""
    clock, log = clock or VirtualClock(), []
    x, z = (LoggedStage(axis, config, clock, log) for axis, config in rig.stages)
    bench = Bench(x, z, TelltaleCamera(x, z, clock), VirtualDisplay(clock), clock)
    bench.log = log
    return bench


def moves(bench):
    return [entry for entry in bench.log if entry[1] != "stop"]
