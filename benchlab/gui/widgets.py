"""Small building blocks. Every label shows plain text, so that users' words are never read as HTML."""

import re
from collections.abc import Callable, Iterable, Sequence

from PyQt6.QtCore import QSignalBlocker, Qt
from PyQt6.QtGui import QColor
from PyQt6.QtWidgets import (
    QAbstractItemView,
    QBoxLayout,
    QCheckBox,
    QComboBox,
    QFrame,
    QHBoxLayout,
    QHeaderView,
    QLabel,
    QLayout,
    QLineEdit,
    QProgressBar,
    QPushButton,
    QTableWidget,
    QTableWidgetItem,
    QVBoxLayout,
    QWidget,
)

from benchlab.errors import InputError

Part = QWidget | QLayout | tuple[QWidget | QLayout, int] | None
"""A widget or a layout, perhaps with its share of spare room. None is empty room."""


def label(text: str = "", role: str = "", wrap: bool = False) -> QLabel:
    widget = QLabel()
    widget.setTextFormat(Qt.TextFormat.PlainText)
    widget.setText(text)
    widget.setProperty("role", role)
    widget.setWordWrap(wrap)
    if wrap:
        widget.setMinimumWidth(1)  # or one long word could push Stop off the screen
    return widget


def button(text: str, action: Callable[[], object], role: str = "", tip: str = "") -> QPushButton:
    widget = QPushButton(text.replace("&", "&&"))
    widget.setProperty("role", role)
    widget.setToolTip(tip)
    widget.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # a click leaves the keyboard where it was
    widget.clicked.connect(lambda: action())
    return widget


def check_box(text: str, tip: str = "") -> QCheckBox:
    widget = QCheckBox(text)
    widget.setToolTip(tip)
    widget.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    return widget


def set_role(widget: QWidget, role: str) -> None:
    """Restyle a widget by its role in the style sheet."""
    if widget.property("role") != role and (style := widget.style()):
        widget.setProperty("role", role)
        style.unpolish(widget)
        style.polish(widget)


def say(widget: QLabel, text: str, role: str = "") -> None:
    widget.setText(text)
    set_role(widget, role)


def row(*parts: Part) -> QBoxLayout:
    return _fill(QHBoxLayout(), parts)


def column(*parts: Part) -> QBoxLayout:
    return _fill(QVBoxLayout(), parts)


def _fill(layout: QBoxLayout, parts: Sequence[Part]) -> QBoxLayout:
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(8)
    for part in parts:
        item, stretch = part if isinstance(part, tuple) else (part, 0)
        if item is None:
            layout.addStretch(1)
        elif isinstance(item, QLayout):
            layout.addLayout(item, stretch)
        else:
            layout.addWidget(item, stretch)
    return layout


def panel(layout: QLayout, width: int | None = None) -> QWidget:
    widget = QWidget()
    widget.setLayout(layout)
    if width:
        widget.setFixedWidth(width)
    return widget


def card(title: str, *parts: Part) -> QFrame:
    frame = QFrame()
    frame.setProperty("role", "card")
    layout = column(*([label(title, "heading")] if title else []), *parts)
    layout.setContentsMargins(14, 12, 14, 12)
    frame.setLayout(layout)
    return frame


def choices(items: Iterable[str] = ()) -> QComboBox:
    box = QComboBox()
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
    box.setMaximumWidth(260)
    box.addItems(items)
    return box


def refill(box: QComboBox, items: Iterable[str], current: str | None = None) -> None:
    """Replace a box's items without a signal, keeping the choice if it is still there."""
    current = box.currentText() if current is None else current
    with QSignalBlocker(box):
        box.clear()
        box.addItems(items)
        box.setCurrentIndex(max(box.findText(current), 0))


def progress_bar() -> QProgressBar:
    bar = QProgressBar()
    bar.setTextVisible(False)
    bar.setValue(0)
    return bar


def cell(text: str, colour: str | None = None) -> QTableWidgetItem:
    item = QTableWidgetItem(text)
    item.setTextAlignment(Qt.AlignmentFlag.AlignCenter)
    if colour:
        item.setForeground(QColor(colour))
    return item


def table() -> QTableWidget:
    """A read-only table whose columns share its width."""
    widget = QTableWidget()
    widget.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
    widget.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
    widget.setWordWrap(False)
    across, down = widget.horizontalHeader(), widget.verticalHeader()
    assert across is not None and down is not None
    across.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
    across.setMinimumSectionSize(84)
    across.setHighlightSections(False)
    down.setDefaultSectionSize(34)
    down.hide()
    return widget


class NumberField(QLineEdit):
    """A number with a point or a comma, in any locale.

    A spin box would drop the keys it dislikes, and so read `1,5` as 15.
    """

    def __init__(self, name: str, value: float | None = None) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setFixedWidth(68)
        self.setAlignment(Qt.AlignmentFlag.AlignRight)
        self.set_value(value)

    def set_value(self, value: float | None) -> None:
        self.setText("" if value is None else f"{value:g}")

    def value(self) -> float:
        name, text = self.accessibleName(), self.text().strip()
        if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", text):
            readings = f"{text.replace(',', '.')} or {text.replace(',', '')}"
            raise InputError(f"{name}: '{text}' could mean {readings}. Type one of those.")
        if not re.fullmatch(r"[+-]?(\d{1,9}([.,]\d*)?|[.,]\d+)", text):
            found = f"'{text}' is not a number" if text else "nothing is entered"
            raise InputError(f"{name}: {found}. Type one such as 1.5.")
        return float(text.replace(",", "."))
