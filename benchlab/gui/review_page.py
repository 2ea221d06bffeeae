"""The Review page: scrubbing through a session, and labelling its pupils."""

from collections.abc import Callable
from pathlib import Path

from PyQt6.QtCore import QSignalBlocker, Qt
from PyQt6.QtGui import QKeySequence, QShortcut, QShowEvent
from PyQt6.QtWidgets import QFormLayout, QLineEdit, QSlider, QSpinBox, QWidget

from benchlab.errors import InputError
from benchlab.gui import theme
from benchlab.gui.desk import Desk
from benchlab.gui.ellipse_editor import EllipseEditor
from benchlab.gui.widgets import (
    button,
    card,
    check_box,
    choices,
    column,
    label,
    panel,
    progress_bar,
    refill,
    row,
    say,
)
from benchlab.measures import Ellipse
from benchlab.recording import SessionEntry
from benchlab.workflows.labelling import Labelling

_HELP = {
    "Draw": "drag across the whole pupil",
    "Shape": "drag a handle, or Shift+arrows",
    "Move": "drag its inside, or arrows",
    "Turn": "Q and E",
    "Zoom": "the wheel",
}


class ReviewPage(QWidget):
    def __init__(self, desk: Desk) -> None:
        super().__init__()
        self.desk = desk
        self.labelling: Labelling | None = None
        self._entries: dict[str, SessionEntry] = {}
        self._opened: SessionEntry | None = None
        self._offered: list[int] = []
        self.editor = EllipseEditor("Recorded sessions show here")
        self.editor.edited.connect(self._mark)
        self._viewer, self._tools = self._build_viewer(), self._build_tools()
        self.setLayout(row((self._viewer, 1), self._tools))
        keys: dict[str, Callable[[], object]] = {
            "Space": lambda: self._offer(1),
            "Backspace": lambda: self._offer(-1),
            "PgDown": lambda: self.slider.setValue(self.slider.value() + 1),
            "PgUp": lambda: self.slider.setValue(self.slider.value() - 1),
            "C": lambda: self._mark(None),
            "Del": self._clear,
            "Ctrl+Z": self._undo,
        }
        for key, action in keys.items():
            shortcut = QShortcut(QKeySequence(key), self._viewer)
            shortcut.setContext(Qt.ShortcutContext.WidgetWithChildrenShortcut)
            shortcut.activated.connect(action)
        desk.changed.connect(self._list_sessions)

    def showEvent(self, event: QShowEvent | None) -> None:
        self._list_sessions()

    def _build_viewer(self) -> QWidget:
        self.session_box = choices()
        self.session_box.setMaximumWidth(420)
        self.session_box.activated.connect(self._open)
        tip = "A label made after seeing it is recorded as corrected, not drawn"
        self.prediction_box = check_box("Prediction (blue)", tip)
        self.prediction_box.toggled.connect(self._load_model)
        self.truth_box = check_box("Simulated truth (pink)")
        self.truth_box.toggled.connect(self._show_frame)
        self.truth_box.hide()
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setAccessibleName("Frame")
        self.slider.valueChanged.connect(self._show_frame)
        self.frame_text = label(role="muted", wrap=True)
        top = row(self.session_box, None, self.prediction_box, self.truth_box, button("Fit", self.editor.fit))
        return card("", top, (self.editor, 1), self.slider, self.frame_text)

    def _build_tools(self) -> QWidget:
        self.labeller_field = QLineEdit()
        self.labeller_field.setPlaceholderText("your name or initials")
        self.labeller_field.textChanged.connect(self._show_frame)
        self.labeller_field.returnPressed.connect(self.editor.setFocus)
        self.sample_box = QSpinBox()
        self.sample_box.setRange(1, 9999)
        self.sample_box.setValue(40)
        self.sample_box.valueChanged.connect(self._draw_sample)
        form = column(
            row(label("Labeller"), self.labeller_field),
            row(label("Frames in the sample"), None, self.sample_box),
        )
        self.count_text, self.label_text = label(wrap=True), label(wrap=True)
        self._progress = progress_bar()
        self._undo_button = button("Undo  (Ctrl+Z)", self._undo)
        self._adopt_button = button("Use prediction", self._adopt)
        steps = row(
            button("Previous", lambda: self._offer(-1)),
            button("Next  (Space)", lambda: self._offer(1), "primary"),
        )
        sample = card("Frames to label", form, self._progress, self.count_text, steps)
        marks = row(button("Eye closed  (C)", lambda: self._mark(None)), button("Clear  (Del)", self._clear))
        this = card("This frame", self.label_text, marks, row(self._undo_button, self._adopt_button))
        keys = QFormLayout()
        keys.setVerticalSpacing(2)
        for action, way in _HELP.items():
            keys.addRow(label(action), label(way, "muted"))
        return panel(column(sample, this, card("Mouse and keys", keys), None), 300)

    def _list_sessions(self) -> None:
        self._entries = {
            f"{e.subject} · {e.lens} · run {e.run}{'' if e.complete else ' (unfinished)'}": e
            for e in self.desk.schedule.sessions
            if e.frames or e.problem
        }
        refill(self.session_box, self._entries)
        self._viewer.setEnabled(bool(self._entries))
        self._tools.setEnabled(self.labelling is not None)
        if self.isVisible() and self._entries.get(self.session_box.currentText()) != self._opened:
            self._open()

    def _open(self) -> None:
        self._opened = entry = self._entries.get(self.session_box.currentText())
        self.labelling = None
        self.prediction_box.setChecked(False)
        self._show_frame()

        def read(path: Path) -> Labelling:
            labelling = Labelling(path)
            labelling.offered(1, 0)  # reads the table here, off the window's thread
            return labelling

        def show(labelling: Labelling) -> None:
            if entry is self._opened:
                with QSignalBlocker(self.slider):
                    self.slider.setRange(0, len(labelling.session.images) - 1)
                self.labelling = labelling
                self.truth_box.setVisible("true_cx" in labelling.session.columns)
                self._draw_sample()
                self.slider.setValue(self._offered[0] if self._offered else 0)

        if entry and entry.problem:
            self.desk.news.tell(entry.problem, "fault")
        elif entry:
            self.desk.tasks.run(lambda: read(entry.path), show)

    def _load_model(self, wanted: bool) -> None:
        """Off the window's thread, which must stay free for Stop."""
        if wanted and self.labelling:
            self.desk.tasks.run(self.labelling.load_model, lambda _: self._show_frame())
        else:
            self._show_frame()

    def _draw_sample(self) -> None:
        if self.labelling:
            self._offered = self.labelling.offered(self.sample_box.value(), self.desk.study.seed)
            self._show_frame()

    def _offer(self, step: int) -> None:
        """Go to the sample's next frame, or from outside it to the first that is not labelled."""
        if not (labelling := self.labelling) or not self._offered:
            return
        if (frame := self.slider.value()) in self._offered:
            frame = self._offered[(self._offered.index(frame) + step) % len(self._offered)]
        else:
            frame = next((each for each in self._offered if not labelling.label(each)), self._offered[0])
        self.slider.setValue(frame)
        self.editor.setFocus()

    def _change(self, change: Callable[[Labelling, int], object]) -> None:
        try:
            if self.labelling:
                change(self.labelling, self.slider.value())
        finally:
            self._show_frame()  # always what is saved, never an edit that was refused
            (self.editor if self.labeller_field.text().strip() else self.labeller_field).setFocus()

    def _mark(self, ellipse: Ellipse | None) -> None:
        self._change(lambda labelling, frame: labelling.mark(frame, ellipse))

    def _clear(self) -> None:
        self._change(Labelling.clear)

    def _undo(self) -> None:
        if self.labelling and self.labelling.can_undo:
            self._change(lambda labelling, _: self.slider.setValue(labelling.undo()))

    def _adopt(self) -> None:
        if self.labelling and (pupil := self.labelling.prediction(self.slider.value())):
            self._mark(pupil)
        else:
            raise InputError("The model finds no pupil in this frame. Draw it, or mark the eye as closed.")

    def _show_frame(self) -> None:
        self._tools.setEnabled(self.labelling is not None)
        if (labelling := self.labelling) is None:
            self.editor.show_image(None)
            self.editor.set_ellipse(None)
            self.frame_text.clear()
            return
        labelling.labeller = self.labeller_field.text()
        frame, session = self.slider.value(), labelling.session
        image, cell = session.images[frame], {name: values[frame] for name, values in session.columns.items()}
        self.editor.show_image(image, image.max())
        own = labelling.label(frame)
        self.editor.set_ellipse(own.ellipse if own else None)
        if own:
            say(
                self.label_text,
                "Saved: eye closed." if own.closed else f"Saved: pupil, {own.method}.",
                "good",
            )
        else:
            say(self.label_text, "Not labelled.", "muted")
        self.frame_text.setText(
            f"Frame {frame} of 0–{len(session.images) - 1} · {cell['time_s']:.1f} s · "
            f"{cell['phase']}, {cell['state']} · "
            f"stages X {cell['stage_x_mm']:+z.2f}, Z {cell['stage_z_mm']:+z.2f} mm · "
            f"target {cell['target_az_deg']:+z.1f}°, {cell['target_el_deg']:+z.1f}°"
            f"{' · simulated' * session.simulated}"
        )
        labelled = sum(labelling.label(each) is not None for each in self._offered)
        self._progress.setMaximum(max(len(self._offered), 1))
        self._progress.setValue(labelled)
        count = f"{labelled} of {len(self._offered)} labelled"
        if 0 < labelled == len(self._offered):
            say(self.count_text, f"{count}. Build the report for the IoU.", "good")
        else:
            say(self.count_text, f"{count}, across the states", "muted")
        self._undo_button.setEnabled(labelling.can_undo)
        predicting = self.prediction_box.isChecked() and labelling.has_model
        self._adopt_button.setEnabled(predicting)
        truth = [cell[f"true_{name}"] for name in Ellipse._fields if "true_cx" in cell]
        self.editor.show_ellipse(theme.TRUE, truth if truth and self.truth_box.isChecked() else None)
        self.editor.show_ellipse(theme.PREDICTED, labelling.prediction(frame) if predicting else None)
