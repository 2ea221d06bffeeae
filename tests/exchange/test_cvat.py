import re
import zipfile
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchlab import InputError, Study, open_session
from benchlab.measures import ellipse_outline
from benchlab.recording import Label, Labels, Recorder
from benchlab.recording.cvat import read_cvat, write_cvat
from benchlab.workflows.label_exchange import export_cvat, import_cvat
from tests.support.sessions import add_frames, make_header, make_image, record

FROM_CVAT = """<?xml version="1.0" encoding="utf-8"?>
<annotations><version>1.1</version><meta/>
  <image id="0" name="images/S01_hyperbolic_run-01_frame-000005.png" width="16" height="12">
    <ellipse label="pupil" source="manual" occluded="0" cx="8.50" cy="6.50" rx="2.00" ry="3.00" z_order="0"/>
  </image>
  <image id="1" name="S01_hyperbolic_run-01_frame-000006.png" width="16" height="12">
    <tag label="Closed" source="manual"><attribute name="labeller">B</attribute></tag>
  </image>
  <image id="2" name="S02_hyperbolic_run-01_frame-000007.png" width="16" height="12">
    <tag label="closed"/>
  </image>
</annotations>"""


@pytest.fixture
def path(tmp_path):
    return record(Study.create(tmp_path / "Études").sessions_dir)


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    return open_session(record(tmp_path_factory.mktemp("cvat")))


def test_labels_go_out_and_come_back_unchanged(path, tmp_path, benchlab_cli):
    labels = Labels.open(path)
    labels.set(5, "Zoë <&>", (8.123, 6.4, 5.5, 4.25, 170.5), "corrected")
    labels.set(5, "B", (8, 6, 5, 5, 0))
    labels.set(9, "B", None)
    benchlab_cli("labels", "export", path, tmp_path / "out", "--sample", 3)
    labels.path.unlink()

    assert "3 added" in benchlab_cli("labels", "import", path, tmp_path / "out" / "annotations.xml").stdout

    assert list(Labels.open(path)) == list(labels)
    png = (tmp_path / "out" / "images" / "S01_hyperbolic_run-01_frame-000005.png").read_bytes()
    np.testing.assert_array_equal(
        cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_UNCHANGED), make_image(5)
    )


@given(st.tuples(*[st.floats(0.1, 999)] * 4, st.floats(-360, 360)))
def test_cvat_draws_the_same_outline(session, ellipse):
    label, out = Label.of(0, "A", ellipse), session.path.with_name("out.xml")
    write_cvat(out, session, [], [label])
    shape = ElementTree.parse(out).find("image/ellipse")
    cx, cy, rx, ry, rotation = (float(shape.get(key)) for key in ("cx", "cy", "rx", "ry", "rotation"))

    x, y = np.asarray(ellipse_outline(label.ellipse, 12)).T + 0.5
    local = ((x - cx) + 1j * (y - cy)) * np.exp(-1j * np.radians(rotation))  # clockwise as displayed
    np.testing.assert_allclose((local.real / rx) ** 2 + (local.imag / ry) ** 2, 1, atol=1e-5)
    assert 0 <= rotation <= 360


def test_cvats_rounding_does_not_alter_a_label(path, tmp_path):
    labels = Labels.open(path)
    labels.set(5, "A", (8.12345, 6.45678, 5.55555, 4.24999, 179.999))
    labels.set(6, "A", (8, 6, 5, 4, 0))
    export_cvat(path, tmp_path / "out")
    xml = tmp_path / "out" / "annotations.xml"
    text = re.sub(r'"(\d+\.\d{3,})"', lambda number: f'"{float(number[1]):.2f}"', xml.read_text())
    xml.write_text(text.replace('cx="8.5"', 'cx="9.5"'))

    assert import_cvat(path, xml) == (0, 1, 1)
    assert Labels.open(path).get(5, "A") == labels.get(5, "A")
    assert Labels.open(path).get(6, "A").cx == 9


def test_a_zip_as_cvat_writes_it(path, tmp_path):
    with zipfile.ZipFile(tmp_path / "task.zip", "w") as archive:
        archive.writestr("annotations.xml", FROM_CVAT)
    import_cvat(path, tmp_path / "task.zip", labeller="A")
    assert list(Labels.open(path)) == [
        Label.of(5, "A", (8, 6, 6, 4, 90), "imported"),
        Label.of(6, "B", None, "imported"),
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('width="16"', 'width="32"', "size differs"),
        ('"pupil"', '"pupl"', "Did you mean 'pupil'"),
        ("<ellipse", "<box", "ellipse tool"),
        ('rx="2.00"', 'rx="2,00"', "a number is missing or wrong"),
        ('rx="2.00"', 'rx="nan"', "not valid"),
        ("000006", "000099", "no frame 99"),
        ("S01_", "S03_", "no image named like"),
        ("<annotations>", '<!DOCTYPE a [<!ENTITY b "c">]><annotations>', "DOCTYPE"),
        pytest.param("<meta/>", "<a>" * 10_000, "nested 16 deep", id="deep"),
    ],
)
def test_a_wrong_export_changes_no_label(session, tmp_path, old, new, message):
    (tmp_path / "in.xml").write_text(FROM_CVAT.replace(old, new))
    with pytest.raises(InputError, match=message):
        import_cvat(session.path, tmp_path / "in.xml", "A")
    assert len(Labels.open(session)) == 0


@given(st.integers(0, len(FROM_CVAT)), st.integers(0, 9), st.text('<>&"/=.-e9 \x00', max_size=5))
def test_mangled_xml_is_read_or_refused_but_never_crashes(session, start, length, noise):
    source = session.path.with_name("mangled.xml")
    source.write_text(FROM_CVAT[:start] + noise + FROM_CVAT[start + length :])
    try:
        assert len(read_cvat(source, session, "A")) <= 2
    except InputError as error:
        assert str(source) in str(error)


@pytest.mark.parametrize("shared", [False, True])
def test_a_real_eye_leaves_only_if_the_roster_allows(tmp_path, shared):
    study = Study.create(tmp_path / "study")
    study.roster.path.write_text(f"subjects: [{{id: S01, eye: right, share_images: {shared}}}]")
    rig = study.rig.replace(
        camera=study.rig.camera.replace(driver="genicam", cti="a", serial="1", pixel_pitch_um=3)
    )
    with Recorder.start(study.sessions_dir, make_header().replace(rig=rig)) as recorder:
        add_frames(recorder, range(8))

    export_cvat(recorder.path, tmp_path / "out", sample=2)

    assert len(list((tmp_path / "out").rglob("*.png"))) == 2 * shared
