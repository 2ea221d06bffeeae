"""Labelling by mouse and keys, judged by what is saved."""

import numpy as np
import pytest
from PyQt6.QtCore import Qt
from PyQt6.QtTest import QTest

from benchlab.gui.image_view import ImageView
from benchlab.recording import Labels, open_session
from tests.support.sessions import record

Key = Qt.Key


@pytest.fixture
def path(study):
    return record(study.sessions_dir, shape=study.lens("hyperbolic").shape_px)


@pytest.fixture
def page(app, study, path):
    app.open(study.folder)
    review = app.page("Review")
    app.settle()
    return review


def drag(view, start_px, end_px):
    start, end = (view.position_of(pixel).toPoint() for pixel in (start_px, end_px))
    QTest.mousePress(view.viewport(), Qt.MouseButton.LeftButton, pos=start)
    QTest.mouseMove(view.viewport(), end)
    QTest.mouseRelease(view.viewport(), Qt.MouseButton.LeftButton, pos=end)


def test_a_pupil_is_drawn_corrected_and_undone(app, page, path):
    recorded, frame, editor = path.read_bytes(), page.slider.value(), page.editor

    def saved():
        return Labels.open(path).get(frame, "A")

    drag(editor, (40, 50), (80, 50))
    assert "name first" in app.news and editor.ellipse is None and not len(Labels.open(path))
    app.type(page.labeller_field, "A")
    drag(editor, (40, 50), (80, 50))
    assert saved().ellipse[:4] == pytest.approx((60, 50, 40, 40), abs=0.3) and saved().method == "drawn"
    drag(editor, (60, 70), (60, 90))
    assert saved().ellipse == pytest.approx((60, 60, 60, 40, 90), abs=0.5)
    drag(editor, (60, 60), (100, 65))
    assert saved().ellipse[:2] == pytest.approx((100, 65), abs=0.6)
    moved = saved().ellipse
    drag(editor, (10, 10), (10, 10))
    assert saved().ellipse == moved

    QTest.keyClick(editor, Key.Key_Right)
    QTest.keyClick(editor, Key.Key_Up, Qt.KeyboardModifier.ShiftModifier)
    QTest.keyClick(editor, Key.Key_E)
    assert np.subtract(saved().ellipse, moved) == pytest.approx([0.25, 0, 0.25, 0, 3])
    QTest.keyClick(editor, Key.Key_C)
    assert saved().closed
    QTest.keyClick(editor, Key.Key_Delete)
    assert saved() is None
    QTest.keyClick(editor, Key.Key_Space)
    assert page.slider.value() != frame
    for _ in range(5):
        QTest.keyClick(editor, Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    assert saved().ellipse == moved and page.slider.value() == frame
    assert path.read_bytes() == recorded


def test_the_sample_spans_the_states_and_labellers_do_not_see_each_other(app, page, path):
    page.sample_box.setValue(3)
    app.type(page.labeller_field, "A")
    for _ in range(3):
        app.click("Eye closed")
        app.click("Next")
    frames = [label.frame for label in Labels.open(path)]
    assert set(open_session(path).table["state"][frames]) == {"neutral", "près", "right"}
    assert page.count_text.text().startswith("3 of 3")
    app.type(page.labeller_field, "B")
    assert page.count_text.text().startswith("0 of 3") and page.label_text.text() == "Not labelled."


def test_a_label_made_after_seeing_the_prediction_says_so(app, page, path):
    assert not page.prediction_box.isChecked() and not app.button("Use prediction")
    app.type(page.labeller_field, "A")
    page.prediction_box.click()
    app.wait(lambda: app.button("Use prediction"))
    page.prediction_box.click()
    drag(page.editor, (40, 50), (80, 50))
    app.click("Next")
    drag(page.editor, (40, 50), (80, 50))
    methods = {label.frame: label.method for label in Labels.open(path)}
    assert methods.pop(page.slider.value()) == "drawn" and list(methods.values()) == ["corrected"]


def test_a_frame_is_shown_upright_and_clicks_agree_with_its_pixels(qtbot):
    image = np.zeros((480, 640), np.uint8)
    image[20:30, 600:620] = 255
    view = ImageView()
    qtbot.addWidget(view)
    view.resize(900, 500)
    view.show_image(image)
    with qtbot.waitExposed(view):
        view.show()
    shot = view.grab().toImage()
    green = np.frombuffer(shot.constBits().asstring(shot.sizeInBytes()), np.uint8).reshape(500, 900, 4)[
        ..., 1
    ]
    rows, columns = np.nonzero(green > 200)
    assert rows.mean() < 50 and columns.mean() > 700 and np.ptp(columns) > np.ptp(rows)
    position = view.position_of((609.5, 24.5))
    assert (position.x(), position.y()) == pytest.approx((columns.mean() + 0.5, rows.mean() + 0.5), abs=0.6)
    assert view.pixel_at(position) == pytest.approx((609.5, 24.5))
