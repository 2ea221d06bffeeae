"""Escape is Stop, whichever field, list or menu has the keyboard."""

from PyQt6.QtCore import QEvent, QObject, Qt, pyqtSignal
from PyQt6.QtGui import QKeyEvent
from PyQt6.QtWidgets import QApplication, QWidget

from benchlab.devices.qt_start import start_qt


class EscapeWatch(QObject):
    """Follows the keyboard from widget to widget.

    Qt's shortcuts are off while a list or menu is open, and a filter on the whole application would have
    every event wait for Python.
    """

    pressed = pyqtSignal()

    def __init__(self, window: QWidget) -> None:
        super().__init__(window)
        window.installEventFilter(self)
        start_qt().focusChanged.connect(self._follow)

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        assert event
        if event.type() == QEvent.Type.FocusOut:
            self._follow(None, QApplication.activePopupWidget())  # a menu takes the keys but not the focus
        elif (
            isinstance(event, QKeyEvent)
            and event.type() == QEvent.Type.KeyPress
            and event.key() == Qt.Key.Key_Escape
        ):
            self.pressed.emit()
            return QApplication.activePopupWidget() is None  # an open list should close as well
        return False

    def _follow(self, _: QWidget | None, focused: QWidget | None) -> None:
        if focused:
            focused.installEventFilter(self)
