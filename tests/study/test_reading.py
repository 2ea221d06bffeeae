from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchlab import InputError, Protocol, Study
from benchlab.study import Rig, Subject, default_rig, read_record, write_record
from benchlab.study.roster import Roster
from benchlab.study.table import read_table

CLEAN = (
    Subject(id="007", consent=date(2025, 3, 14), eye="right", age=31.5, notes="no"),
    Subject(id="010", eye="left", role="pilot", share_images=True, notes="Zoë; 1,5"),
)
YAML = """\
subjects:
  - {id: 007, consent: 2025-03-14, eye: right, age: 31.5, notes: no}
  - id: 010
    eye: left
    role: pilot
    share_images: yes
    notes: Zoë; 1,5
"""
CSV = """\
id,consent,eye,role,share_images,age,notes
007,2025-03-14,right,,,31.5,no
010,,left,pilot,yes,,"Zoë; 1,5"
"""


def read(tmp_path, text, record_type=Protocol):
    (tmp_path / "file.yaml").write_text(text, encoding="utf-8")
    return read_record(tmp_path / "file.yaml", record_type)


def roster(tmp_path, suffix, content):
    (tmp_path / f"subjects.{suffix}").write_bytes(content if isinstance(content, bytes) else content.encode())
    return Roster.open(tmp_path).subjects


@pytest.mark.parametrize(
    ("suffix", "content"),
    [
        ("yaml", YAML),
        ("yaml", "\ufeff---\n" + YAML.replace("\n", "\r\n") + "...\n"),
        ("yaml", YAML.encode("utf-16")),
        ("yaml", YAML.replace("share_images: yes", "Share Images: TRUE").replace("left", "Left")),
        ("yaml", YAML.replace("role: pilot", "<<: {role: pilot, eye: right}\n    consent:")),
        ("csv", CSV),
        ("csv", "\ufeffOur roster\r\n\r\n" + CSV.replace("\n", "\r\n\r\n") + ",,,,,,\r\n"),
        (
            "csv",
            CSV.replace(",", ", ").replace("1, 5", "1,5").replace("left", "L").replace("010, ,", "010, N/A,"),
        ),
        ("csv", CSV.replace(",", "\t").replace("1\t5", "1,5").replace("2025-03-14", "3/14/2025")),
        (
            "csv",
            "sep=;\nID;Consent;Eye;Role;Share images;Age;Notes;\n"
            '007;14.03.2025;RIGHT;;;31,5;no;\n010;;left;Pilot;Y;;"Zoë; 1,5"',
        ),
    ],
)
def test_a_roster_reads_the_same_however_it_was_saved(tmp_path, suffix, content):
    assert roster(tmp_path, suffix, content) == CLEAN


@pytest.mark.parametrize("typed", ["010", "008", "1e3", "1.50", "0x1F", "no", "2025-01-01", "1_000", "NA"])
def test_an_id_stays_as_typed(tmp_path, typed):
    assert roster(tmp_path, "yaml", f"subjects:\n- id: {typed}\n  eye: left")[0].id == typed
    (tmp_path / "ids.csv").write_text(f"id,eye\n{typed},left")
    assert read_table(tmp_path / "ids.csv", Subject).records(Subject)[0].id == typed


@pytest.mark.parametrize(
    "typed", ["2025/03/04", "4.3.2025", "4 March 2025", "Mar 4, 2025", "2025-03-04 09:30", "20250304"]
)
def test_dates_in_usual_spellings(typed):
    assert Subject(id="A", eye="left", consent=typed).consent == date(2025, 3, 4)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("id: A, eye: left, consent: 03/04/2025", "ambiguous: it could be 2025-03-04 or 2025-04-03"),
        ("id: A, eye: left, consent: yes", "not a whole date"),
        ("id: A, eye: left, consent: March 2025", "not a whole date"),
        ("id: A, eye: left, consent: 45730", "not a whole date"),
        ("id: A, eye: left, consent: 2025-02-30", "not a whole date"),
        ("id: A, eye: left, consent: " + "1" * 61, "too long for a date"),
        ("id: A, eye: both", "should be 'left' or 'right', not 'both'"),
        ("id: A", r"subjects\[2\].eye: is missing"),
        ("id: A, eye: left, share_imgs: no", "unknown key. Did you mean 'share_images'"),
        ("id: A, eye: left, eye: right", "'eye' is repeated"),
        ("id: A, eye: left, Eye: right", "'Eye' is repeated"),
        ("id: s01, eye: left", "repeated from line 2"),
        ("id: ../A, eye: left", "cannot be a path"),
        ("id: 'a\\b', eye: left", "cannot be a path"),
        ("id: '..', eye: left", "cannot start or end"),
        ("id: nul, eye: left", "device's name"),
    ],
)
def test_a_wrong_entry_is_named_with_its_line(tmp_path, entry, message):
    with pytest.raises(InputError, match=f"subjects.yaml, line 3: .*{message}"):
        roster(tmp_path, "yaml", f"subjects:\n- {{id: S01, eye: left}}\n- {{{entry}}}")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,eye,concent\n", "line 1: unknown column 'concent'. Did you mean 'consent'"),
        ("id,eye,Share\n", "line 1: unknown column 'Share'. Did you mean 'share_images'"),
        ('id,eye,age\nA,left,"1,031.5"\n', "line 2: age: '1,031.5' is not a number"),
        ("id,eye,Eye\n", "line 1: the column 'eye' is repeated"),
        ("A,left\n", "no header row"),
        ('id,eye,notes\nA,left,"open\nB,left,\n', "line 2: not valid CSV"),
        ('id,eye,notes\nA,left,"two\nlines"\nB,up,\n', "line 4: eye"),
        ("id,eye,age\nA,left,31,5\n", "line 2: '5' is under no heading"),
        ("id,eye\nZoë,left".encode("cp1252"), "Save it again as 'CSV UTF-8'"),
    ],
)
def test_a_wrong_csv_is_named_with_its_line(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        roster(tmp_path, "csv", content)


@pytest.mark.parametrize(
    ("typed", "value"), [("1e-3", 0.001), ("010", 10), ("+.5", 0.5), ("−2", -2), ("'1.5'", 1.5)]
)
def test_numbers_mean_what_they_say(tmp_path, typed, value):
    assert read(tmp_path, f"name: p\nstates: [{{name: 1, x_mm: {typed}}}]").states[1].x_mm == value


@pytest.mark.parametrize(
    "typed", ["1,5", "1_5", "2 mm", "yes", "true", ".nan", "inf", "1e999", "1:30", "0x10", ""]
)
def test_what_is_no_number_is_refused_by_key(tmp_path, typed):
    with pytest.raises(InputError, match=r"line 4: states\[1\].x_mm"):
        read(tmp_path, f"name: p\nstates:\n- name: a\n  x_mm: {typed}")


def test_a_decimal_comma_within_braces_is_explained(tmp_path):
    with pytest.raises(InputError, match="write it with a point"):
        read(tmp_path, "name: p\nstates: [{name: a, x_mm: 1,5}]")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param("a: " + "[" * 100_000, "nest", id="deep"),
        pytest.param(
            "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(20)),
            "more than 100,000 values",
            id="aliases",
        ),
        pytest.param(
            "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(99)),
            "nested",
            id="chain",
        ),
        pytest.param("#" * 3_000_000, "limit of 2 MB", id="large"),
        ("a: &a [*a]", "not defined above"),
        ("name: !!python/object/apply:os.getcwd []", "tag .* is not allowed"),
        ("name: a\n---\nname: b", "line 3: a second document"),
        ("name: a\nstates:\n\t- name: b", "line 3: not valid YAML.*not tabs"),
        ("just text", "should be lines of 'key: value'"),
        ("", "name: is missing"),
    ],
)
def test_yaml_beyond_the_limits_or_the_grammar_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@given(
    st.text(max_size=30) | st.sampled_from(["null", "~", "010", "1e3", "yes", "- a", "a: b", "a #b", "<<"])
)
def test_any_text_survives_writing_and_reading(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "subject.yaml"
    subject = Subject(id="1", eye="left", notes=text, sex=text, age=1e-7)
    write_record(path, subject)
    assert read_record(path, Subject) == subject


def test_a_drivers_own_options_keep_their_types(tmp_path):
    rig = default_rig()
    options = {"text": "12", "exponent": "1e3", "count": 12, "on": True, "list": [0.5, None]}
    rig = rig.replace(camera=rig.camera.replace(options=options))
    write_record(tmp_path / "rig.yaml", rig)
    assert read_record(tmp_path / "rig.yaml", Rig) == rig


@given(st.integers(0, 150), st.integers(0, 9), st.text("{}[]&*!|>'\"%@`:-?,# \t\n\x00a1", max_size=6))
def test_a_mangled_roster_is_read_or_refused_but_never_crashes(tmp_path_factory, start, length, noise):
    folder = tmp_path_factory.mktemp("mangled")
    try:
        assert len(roster(folder, "yaml", YAML[:start] + noise + YAML[start + length :])) <= 2
    except InputError as error:
        assert str(folder / "subjects.yaml") in str(error)


def test_a_folder_that_is_no_study_says_how_to_make_one(tmp_path):
    with pytest.raises(InputError, match="benchlab init"):
        Study.open(tmp_path)
