"""What keeps a session from starting. Each refusal moves nothing and writes nothing."""

import time
from dataclasses import replace
from datetime import date, timedelta
from types import SimpleNamespace

import pytest

from benchlab.acquisition import (
    ExposureMeter,
    Operator,
    exposure,
    exposure_used_s,
    forget_seating,
    obstacles,
    record_direction_check,
)
from benchlab.errors import InputError, RunError
from benchlab.study import State, Subject, Targets
from benchlab.study.roster import Roster, write_roster
from tests.support.benches import APPROVED_LIGHT, LENS, TINY, Answers, make_ready, moves, with_rig


def roster(**fields):
    """Changes the file behind the open study's back, as a colleague might."""
    return lambda study: write_roster(study.roster.path, [Subject(id="S01", eye="right", **fields)])


def protocol(**fields):
    return lambda study: replace(study, protocol=TINY.replace(**fields))


def light(**fields):
    return lambda study: make_ready(with_rig(study, source=APPROVED_LIGHT | fields))


def z_stage(**fields):
    def change(study):
        return with_rig(study, stages=study.rig.stages.replace(z=study.rig.stages.z.replace(**fields)))

    return change


REFUSALS = {
    "consent of S01 is not recorded": roster(),
    "in the future": roster(consent=date.today() + timedelta(days=2)),
    "'deep' is refused: it could leave 4.50 mm": protocol(states=[State(name="deep", z_mm=-3.5)]),
    "'far' is refused: it takes the Z stage to 26": protocol(states=[State(name="far", z_mm=16)]),
    "too near to tell apart": protocol(states=[State(name="tiny", x_mm=0.005)]),
    "off the screen": protocol(targets=Targets(points_deg=[(40, 0)])),
    "for an artificial eye": protocol(artificial_eye=True),
    "'near' is refused": lambda study: make_ready(study, gap_mm=7.9),
    "gap to the face are not set": lambda study: forget_seating(study, "S01", LENS),
    "set neutral": z_stage(direction=-1),
    "no further from the face than neutral": lambda study: make_ready(z_stage(park_mm=9)(study)),
    "direction check has not passed": z_stage(speed_mm_s=1),
    "doctor STUDY --move": lambda study: record_direction_check(study, False),
    "needs source.irradiance_mw_cm2": light(irradiance_mw_cm2=None),
    "needs source.approved_minutes": light(approved_minutes=None),
    "above the approved 1": light(irradiance_mw_cm2=1.01),
    "source.approved_minutes in": light(approved_minutes=0.05),
}


@pytest.mark.parametrize("words", REFUSALS)
def test_an_unsafe_session_is_refused_by_name(lab, words):
    lab.study = REFUSALS[words](lab.study) or lab.study
    before = lab.files()
    with pytest.raises(InputError, match=words):
        lab.run()
    assert (lab.bench.log, lab.operator.asked, lab.files()) == ([], [], before)


def test_a_real_camera_cannot_slip_along_y(lab):
    study = with_rig(lab.study, camera={"driver": "lab", "pixel_pitch_um": 5})
    study = make_ready(replace(study, protocol=TINY.replace(states=[State(name="up", y_mm=1)])))
    (obstacle,) = obstacles(study, "S01", LENS)
    assert "only the virtual bench" in obstacle


def test_too_little_disk_space_is_refused(lab, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=20 << 20))
    before = lab.files()
    with pytest.raises(InputError, match=r"needs 50 MB of disk space.*has 20 MB"):
        lab.run()
    assert (lab.bench.log, lab.files()) == ([], before)


@pytest.mark.parametrize("operator", [Answers(seated=False), Operator()], ids=["no", "nobody"])
def test_the_camera_approaches_only_once_the_seating_is_confirmed(lab, operator):
    before = lab.files()
    with pytest.raises(InputError, match=r"Seat the subject|needs an operator"):
        lab.run(operator=operator)
    assert (lab.bench.log, lab.files()) == ([], before)


def test_stages_that_are_not_homed_are_homed_before_the_subject_sits_down(lab):
    lab.bench.x.homed = False
    with pytest.raises(InputError, match="Nothing has moved"):
        lab.run(operator=Answers(chair_empty=False))
    assert lab.bench.log == []
    assert lab.run().complete
    assert lab.operator.asked == ["chair-empty", "seated"]
    assert moves(lab.bench)[0] == ("z", "home")


def test_an_artificial_eye_needs_no_consent_light_limits_or_direction_check(lab):
    roster(role="phantom")(lab.study)
    lab.study = with_rig(lab.study, source={})
    lab.study = replace(lab.study, roster=Roster.open(lab.study.folder))
    assert lab.run().complete
    assert exposure_used_s(lab.study, "S01") == 0


def test_time_in_the_light_adds_up_over_sessions_until_the_limit_refuses_one(lab):
    lab.study = light(approved_minutes=2)(lab.study)
    sessions = lab.run(), lab.run()
    assert exposure_used_s(lab.study, "S01") == pytest.approx(lab.bench.clock.now_s(), abs=0.01)
    assert sessions[0].events[-1]["exposure_s"] == pytest.approx(lab.bench.clock.now_s() / 2, abs=0.5)
    with pytest.raises(InputError, match=r"S01 has had 1\.4 minutes .* needs 0\.7 more"):
        lab.run()
    assert exposure_used_s(lab.study, "S02") == 0


def test_a_session_that_overruns_the_limit_ends_there_and_keeps_its_frames(lab):
    def dawdle(number, frame):
        lab.bench.clock.sleep(1800 * (number == 6))
        return frame

    lab.bench.camera.tamper = dawdle
    with pytest.raises(RunError, match=r"30 minutes of infrared light are used up.*6 frames are safe"):
        lab.run()
    assert not lab.session().complete


def test_light_is_on_record_before_it_is_spent_even_while_nobody_checks(lab, monkeypatch):
    monkeypatch.setattr(exposure, "_BOOKING_S", 0.03)
    with ExposureMeter(lab.study, lab.study.subject("S01"), lab.bench.clock):
        assert exposure_used_s(lab.study, "S01") > 0
        lab.bench.clock.sleep(300)
        while exposure_used_s(lab.study, "S01") <= 300:  # what a killed process would leave
            time.sleep(0.01)
    assert exposure_used_s(lab.study, "S01") == 300
