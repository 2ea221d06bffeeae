"""The doctor on real drivers, whose camera sees a flat target move as the emulated stages carry it."""

from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from benchlab.acquisition import Operator, direction_check_passed
from benchlab.errors import InputError
from benchlab.study import Study, write_record
from benchlab.workflows.doctor import examine
from tests.support.gentl_producer import Producer
from tests.support.kdc101_emulator import Kdc101Emulator
from tests.support.rigs import emulated_rig, study_on

FOCAL_PX = 3000 / 18


class Answering(Operator):
    def __init__(self, answer=True):
        self.answer, self.kinds = answer, []

    def ask(self, question):
        self.kinds.append(question.kind)
        return self.answer


def photograph(x_mm, z_mm):
    """A pinhole's view of ripples 30 mm away. The subject's right, +X, is on the image's left."""
    rows, columns = np.ogrid[-63.5:64, -95.5:96]
    mm_per_px = (30 + z_mm) / FOCAL_PX
    across_mm, down_mm = x_mm - columns * mm_per_px, rows * mm_per_px
    waves = np.random.default_rng(0).uniform(-2.5, 2.5, (12, 3))
    return 30000 + 2000 * sum(np.sin(a * across_mm + b * down_mm + phase) for a, b, phase in waves)


@pytest.fixture
def lab(tmp_path):
    """`lab.view(x_mm, z_mm)` is what the camera sees with the carriages this far from mid-travel."""
    with ExitStack() as running:
        x, z = (running.enter_context(Kdc101Emulator(serial, speedup=500)) for serial in (27000001, 27000002))
        producer = Producer(tmp_path, shape=(128, 192))
        rig = emulated_rig(x.stage_config(), z.stage_config(), camera=producer.camera_config())
        study = study_on(tmp_path / "s", rig)
        study = replace(study, lenses={"hyperbolic": study.lens("hyperbolic")})
        lab = SimpleNamespace(x=x, z=z, producer=producer, view=photograph, study=study)
        running.enter_context(
            producer.serving(lambda: lab.view(x.carriage.position_mm - 12.5, z.carriage.position_mm - 12.5))
        )
        yield lab


def having(verdict, findings):
    return {finding.topic: finding.text for finding in findings if finding.verdict == verdict}


def test_unasked_it_identifies_everything_and_moves_nothing(lab):
    findings = list(examine(lab.study))
    assert not having("failed", findings)
    assert "serial 27000002, firmware 2.2.11" in having("ok", findings)["Z stage"]
    assert {"Camera", "Exposure", "Lost frames", "Disk", "X limits"} <= having("ok", findings).keys()
    assert {"Direction check", "Infrared"} <= having("warning", findings).keys()
    assert [(e.carriage.moves_mm, e.carriage.homings, e.enabled) for e in (lab.x, lab.z)] == [
        ([], 0, False)
    ] * 2


def test_nothing_moves_unless_the_chair_is_empty(lab):
    with pytest.raises(InputError, match="Nothing has moved"):
        list(examine(lab.study, operator=Answering(False), move=True))
    assert lab.x.carriage.moves_mm == lab.z.carriage.moves_mm == []


def test_a_sound_bench_passes_until_its_rig_file_changes(lab):
    operator = Answering()
    passed = having("ok", examine(lab.study, operator=operator, move=True))
    assert operator.kinds == ["chair-empty", "device"]
    measured_mm = [float(passed[f"{axis} scale"].split("measured ")[1].split()[0]) for axis in "XZ"]
    assert measured_mm == pytest.approx([2, 3], rel=0.02)
    assert {"X repeatability", "Z repeatability"} <= passed.keys()
    assert direction_check_passed(lab.study)
    assert lab.z.carriage.position_mm == pytest.approx(24, abs=0.001)
    write_record(lab.study.rig_path, lab.study.rig.replace(name="rebuilt"))
    assert not direction_check_passed(Study.open(lab.study.folder))


@pytest.mark.parametrize(
    "view, expected",
    [
        (
            lambda x, z: photograph(-x, -z),
            {"X direction": "subject's left", "Z direction": "TOWARD the face"},
        ),
        (lambda x, z: photograph(z, x), {"X direction": "along Z. Swap", "Z direction": "along X. Swap"}),
        (lambda x, z: photograph(x / 2, 0), {"X scale": "counts_per_mm", "Z direction": "hardly changed"}),
        (
            lambda x, z, rng=np.random.default_rng(0): rng.uniform(0, 5000, (128, 192)),  # noqa: B008
            {"X direction": "nothing to follow", "Z direction": "nothing to follow"},
        ),
    ],
    ids=["reversed", "swapped", "wrong scale", "no target"],
)
def test_a_bench_that_moves_wrongly_fails_with_its_mend(lab, view, expected):
    lab.view = view
    failed = having("failed", examine(lab.study, operator=Answering(), move=True))
    assert failed.keys() == expected.keys()
    assert all(words in failed[topic] for topic, words in expected.items()), failed
    assert not direction_check_passed(lab.study)


def test_backlash_that_the_encoder_cannot_see_shows_in_the_image(lab):
    def lagging(x_mm, z_mm):
        *_, before_mm, last_mm = [0, 0, *lab.x.carriage.moves_mm]
        return photograph(x_mm - 0.1 * np.sign(last_mm - before_mm), z_mm)

    lab.view = lagging
    warned = having("warning", examine(lab.study, operator=Answering(), move=True))
    assert "backlash" in warned["X repeatability"]
    assert "Z repeatability" not in warned


@pytest.mark.parametrize("level, mend", [(65535, "Lower exposure_ms"), (0, "lens cap")])
def test_bad_exposure_and_lost_frames_are_told(lab, level, mend):
    lab.view, lab.producer["incomplete_next"] = lambda x, z: level, 2
    warned = having("warning", examine(lab.study))
    assert mend in warned["Exposure"]
    assert "2 incomplete" in warned["Lost frames"]


def test_the_command_names_every_fault_and_exits_with_1(lab, benchlab_cli):
    lab.x.fail("unplug")
    lab.producer["busy"] = 1
    lines = benchlab_cli("doctor", lab.study.folder, "--move", status=1).stdout.splitlines()
    failed = [line for line in lines if line.startswith("failed")]
    assert [line.split(":")[0].split(None, 1)[1] for line in failed] == [
        "X stage",
        "Camera",
        "Direction check",
    ]
    assert "Load VCP" in failed[0]
    assert "vendor's viewer" in failed[1]
    assert any(line.startswith("ok      Z stage") for line in lines)
    assert lab.z.carriage.moves_mm == []


def test_the_virtual_bench_passes_with_no_operator(tmp_path):
    study = Study.create(tmp_path)
    findings = list(examine(study, move=True))
    assert all(finding.verdict == "ok" for finding in findings), findings
    assert direction_check_passed(study)
