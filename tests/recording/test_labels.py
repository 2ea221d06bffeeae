import csv
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchlab import InputError, open_session
from benchlab.recording import Labels, frames_to_label
from tests.support.sessions import record

HEADER = "frame,labeller,method,closed,cx,cy,major,minor,angle_deg\n"


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    return open_session(record(tmp_path_factory.mktemp("Études")))


@pytest.fixture
def labels(session):
    labels = Labels.open(session.path)
    yield labels
    labels.path.unlink(missing_ok=True)


def test_labels_are_saved_at_once_and_leave_the_session_alone(session, labels):
    before, empty = session.path.read_bytes(), labels.fingerprint
    labels.set(5, "A", (8.125, 6, 3, 5, 120), method="corrected")
    labels.set(3, "A", None)

    closed, drawn = Labels.open(session.path)
    assert (closed.frame, closed.closed, closed.ellipse) == (3, True, None)
    assert (drawn.ellipse, drawn.method) == ((8.125, 6, 5, 3, 30), "corrected")
    assert labels.fingerprint == Labels.open(session).fingerprint != empty
    assert session.path.read_bytes() == before


def test_two_open_windows_keep_each_others_labels(session, labels):
    other = Labels.open(session)
    labels.set(1, "A", None)
    other.set(1, "B", None)
    labels.set(2, "A", None)
    other.remove(1, "A")
    assert [(label.frame, label.labeller) for label in Labels.open(session)] == [(1, "B"), (2, "A")]


@pytest.mark.parametrize("name", ["=1+1", "@A", "-x", "'=x", "007", "n/a", '# a;"b",c'])
def test_a_labellers_name_stays_text(session, labels, name):
    labels.set(0, name, None)
    assert Labels.open(session).labellers == [name]
    with labels.path.open(encoding="utf-8-sig", newline="") as file:
        assert next(csv.DictReader(file))["labeller"][0] not in "=+-@"


@pytest.mark.parametrize(
    "label",
    [
        (16, "A", None),
        (-1, "A", None),
        (0, " ", None),
        (0, "A", (1, 1, 0, 0, 0)),
        (0, "A", (float("nan"), 1, 2, 1, 0)),
    ],
)
def test_a_bad_label_is_refused_unsaved(labels, label):
    with pytest.raises(InputError):
        labels.set(*label)
    assert not labels.path.exists()


def test_a_file_saved_with_decimal_commas_reads_the_same(session, labels):
    labels.path.write_text(
        "My labels\n\n" + HEADER.upper().replace(",", ";") + "2;A;Drawn;FALSE;8,5;6;5,25;4;30\n;;;\n"
    )
    assert Labels.open(session).get(2, "A").ellipse == (8.5, 6, 5.25, 4, 30)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("99,A,drawn,yes\n", "line 2: there is no frame 99"),
        ("1,A,drawn,no,8,6,5\n", "line 2: give all of"),
        ("1,A,drawn,no,8,5,6,5,4,30\n", "line 2: '30' is under no heading"),
        ("1,A,drawn,yes\n1,A,drawn,no,8,6,5,4,30\n", "line 3: A labels this frame twice"),
    ],
)
def test_a_wrong_file_is_named_and_never_overwritten(labels, rows, message):
    labels.path.write_text(HEADER + rows)
    with pytest.raises(InputError, match=message):
        labels.set(0, "B", None)
    assert labels.path.read_text() == HEADER + rows


@given(
    st.integers(0, 110),
    st.integers(0, 10),
    st.binary(max_size=8) | st.text(',;"\n\r.-e9', max_size=8).map(str.encode),
)
def test_a_mangled_file_is_read_or_refused_but_never_crashes(session, start, length, noise):
    content = (HEADER + "1,A,drawn,no,8,6,5,4,30\n2,B,drawn,yes,,,,,\n").encode()
    path = session.path.with_suffix(".labels.csv")
    path.write_bytes(content[:start] + noise + content[start + length :])
    try:
        assert all(label.frame < 16 and (label.closed or label.minor > 0) for label in Labels.open(session))
    except InputError as error:
        assert str(path) in str(error)
    finally:
        path.unlink()


def test_the_sample_is_seeded_and_spread_over_states_and_fixations(session):
    sample = frames_to_label(session, 6, seed=1)
    rows = session.table.loc[sample]
    assert Counter(rows["state"]) == {"neutral": 2, "près": 2, "right": 2}
    assert rows["fixation"].is_unique
    assert frames_to_label(session, 99, seed=1)[:6] == sample != frames_to_label(session, 6, seed=2)
    assert sorted(frames_to_label(session, 99)) == list(range(4, 16))


def test_an_accent_typed_two_ways_is_one_labeller(labels):
    labels.set(0, "Zo\u00eb", None)
    labels.set(0, "Zoe\u0308", (8, 6, 5, 4, 0))
    assert (labels.labellers, labels.get(0, "Zoe\u0308").closed) == (["Zoë"], False)


def test_a_column_that_someone_added_outlasts_the_next_label(session, labels):
    labels.path.write_text("Remarks,frame,labeller,closed\nblurred,3,A,yes\n")
    Labels.open(session).set(1, "A", None)
    rows = list(csv.DictReader(labels.path.read_text(encoding="utf-8-sig").splitlines()))
    assert [(row["frame"], row["Remarks"] or "") for row in rows] == [("1", ""), ("3", "blurred")]
