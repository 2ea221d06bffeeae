import json
import shutil
import subprocess
import sys
from collections import Counter
from datetime import date

import pytest

from benchlab import InputError, Study
from benchlab.study import Subject, study_lock
from benchlab.study.summary import summarise

DAY = date(2025, 6, 1)


@pytest.fixture
def study(tmp_path):
    return Study.create(tmp_path / "Études 1")


def edit(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), encoding="utf-8")


def test_init_makes_a_study_that_check_describes(tmp_path, benchlab_cli):
    folder = tmp_path / "Études 1"
    benchlab_cli("init", folder)

    summary = json.loads(benchlab_cli("check", folder, "--json").stdout)
    assert [subject["id"] for subject in summary["subjects"]] == ["S01", "S02", "S03"]
    assert sorted((state["x_mm"], state["z_mm"]) for state in summary["states"]) == [
        (-2, 0),
        (0, -3),
        (0, -1.5),
        (0, 0),
        (0, 1.5),
        (0, 3),
        (2, 0),
    ]
    assert summary["frames"] == 2 * (25 + 8 * 12)
    text = benchlab_cli("check", folder).stdout
    assert "(simulated)" in text and " min " in text and "neutral-end" in text


def test_check_exits_with_2_and_names_the_mend(study, benchlab_cli):
    edit(study.folder / "study.yaml", "seed:", "sead:")
    error = benchlab_cli("check", study.folder, status=2).stderr
    assert "study.yaml, line 9: sead: unknown key. Did you mean 'seed'?" in error


def test_check_loads_no_numerical_library(study):
    command = [sys.executable, "-X", "importtime", "-m", "benchlab", "check", study.folder]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "pydantic" in loaded
    assert not loaded & {"numpy", "pandas", "h5py", "torch"}


def test_creating_never_overwrites_and_writes_nothing_when_refused(study, tmp_path):
    with pytest.raises(InputError, match="not an empty folder"):
        Study.create(study.folder)
    with pytest.raises(InputError, match="Did you mean 'seven-states'"):
        Study.create(tmp_path / "new", protocol="seven-state")
    assert not (tmp_path / "new").exists()


def test_the_seed_reaches_the_virtual_subjects(tmp_path):
    study = Study.create(tmp_path, seed=41)
    assert study.seed == study.rig.virtual.seed == 41


def test_a_study_can_be_moved_and_may_name_files_bare_or_as_on_windows(study, tmp_path):
    moved = shutil.move(study.folder, tmp_path / "moved")
    (moved / "study.yaml").write_text(
        "rig: instruments\\virtual.yaml\nprotocol: seven-states\nlenses: [defocused]"
    )
    opened = Study.open(moved)
    assert (opened.rig, opened.protocol, list(opened.lenses)) == (study.rig, study.protocol, ["defocused"])
    assert opened.lens("defocused").folder.is_relative_to(moved)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("virtual.yaml", "virtal.yaml", "Did you mean 'instruments/virtual.yaml'"),
        ("seven-states.yaml", "grid.py", "runs no code"),
        ("defocused.yaml", "hyperbolic.yaml", "already lists a lens named 'hyperbolic'"),
        ("# exclusions:", "exclusions: [{subject: s02, reason: x}]", "Did you mean 'S02'"),
        ("against: hyperbolic", "against: defocus", "Did you mean 'defocused'"),
    ],
)
def test_a_name_that_leads_nowhere_is_refused(study, old, new, message):
    edit(study.folder / "study.yaml", old, new)
    with pytest.raises(InputError, match=message):
        Study.open(study.folder)


def test_two_rosters_are_refused(study):
    (study.folder / "subjects.csv").write_text("id,eye\n")
    with pytest.raises(InputError, match="exactly one"):
        Study.open(study.folder)


def test_each_lens_takes_each_place_equally_often(tmp_path):
    study = Study.create(tmp_path, [Subject(id=f"{number:03}", eye="left") for number in range(8)])
    places = Counter(pair for subject in study.subjects for pair in enumerate(study.lens_order(subject.id)))
    assert (len(places), set(places.values())) == (16, {2})


def test_editing_a_yaml_roster_keeps_its_comments(study):
    study.roster.path.write_text(
        "# Spring\nsubjects:\n# first\n- id: 007  # tall\n  eye: left\n- {id: 8, eye: R}  # late"
    )

    study = study.set_consent("007", DAY).add_subject(Subject(id="010", eye="left", notes="a: b\n#c"))

    assert [(subject.id, subject.consent) for subject in study.subjects] == [
        ("007", DAY),
        ("8", None),
        ("010", None),
    ]
    assert study.subject("010").notes == "a: b\n#c"
    text = study.roster.path.read_text()
    assert all(kept in text for kept in ("# Spring", "# first", "# tall", "- {id: 8, eye: R}  # late"))


@pytest.mark.parametrize(
    "text",
    [
        "subjects: [{id: A, eye: left}, {id: B, eye: left}]",
        "subjects:\n- &a {id: A, eye: left}\n- {<<: *a, id: B}",
    ],
)
def test_editing_entries_that_share_a_line_or_alias_changes_only_the_one(study, text):
    study.roster.path.write_text(text)
    assert [subject.consent for subject in study.set_consent("A", DAY).subjects] == [DAY, None]


def test_editing_a_csv_roster_keeps_its_form_and_writes_no_formula(study):
    study.roster.path.unlink()
    path = study.folder / "subjects.csv"
    path.write_text("Spring\nID;Eye;Age\n007;L;31,5\n008;R;31,5\n")

    study = study.set_consent("007", DAY).add_subject(Subject(id="9", eye="left", notes="=1+1"))

    assert (study.subject("007").consent, study.subject("007").age, study.subject("9").notes) == (
        DAY,
        31.5,
        "=1+1",
    )
    assert path.read_text(encoding="utf-8-sig").splitlines() == [
        "Spring",
        "ID;Eye;Age;consent;notes",
        "007;left;31,5;2025-06-01",
        "008;R;31,5",
        "9;left;;;'=1+1",
    ]


def test_an_id_that_differs_only_by_case_is_not_added(study):
    with pytest.raises(InputError, match="taken"):
        study.add_subject(Subject(id="s01", eye="left"))


def test_only_one_benchlab_holds_a_study(study):
    with (
        study_lock(study.folder),
        pytest.raises(InputError, match="Another benchlab"),
        study_lock(study.folder),
    ):
        pass
    with study_lock(study.folder):
        pass


def test_a_labs_own_columns_are_named_by_check_and_kept_by_edits(study):
    study.roster.path.unlink()
    path = study.folder / "Subjects.CSV"
    path.write_text("id,Booked,eye\n007,Monday,left\n")
    study = Study.open(study.folder).set_consent("007", DAY).add_subject(Subject(id="8", eye="left"))
    assert path.read_text(encoding="utf-8-sig").split() == [
        "id,Booked,eye,consent",
        "007,Monday,left,2025-06-01",
        "8,,left,",
    ]
    assert "These columns of Subjects.CSV are not read: Booked." in summarise(study)["warnings"]


def test_check_refuses_a_protocol_that_would_reach_the_face(study):
    edit(study.protocol_path, "z_mm: -3}", "z_mm: -30}")
    with pytest.raises(InputError, match="z-3"):
        summarise(Study.open(study.folder))
