"""Messages and questions, shown in the window. A modal dialog would put Stop out of reach."""

from collections.abc import Callable, Mapping
from functools import partial

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QFrame, QPushButton

from benchlab.gui.widgets import button, label, row, set_role

Answers = Mapping[str, Callable[[], object] | None]
"""The text of each button, and what it does after closing the banner."""


class Banner(QFrame):
    """One message with its buttons. `role` is info, success, caution or fault."""

    def __init__(self) -> None:
        super().__init__()
        self.text = label(wrap=True)
        self.text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.buttons: dict[str, QPushButton] = {}
        self._row = row((self.text, 1))
        self._row.setContentsMargins(14, 7, 8, 7)
        self.setLayout(self._row)
        self.hide()

    def tell(self, text: str, role: str = "info", answers: Answers | None = None) -> None:
        for old in self.buttons.values():
            old.hide()
            old.deleteLater()
        self.buttons = {
            name: button(name, partial(self._choose, action), "primary" if action and index == 0 else "")
            for index, (name, action) in enumerate((answers or {"Dismiss": None}).items())
        }
        for new in self.buttons.values():
            self._row.addWidget(new)
        self.text.setText(text)
        set_role(self, role)
        self.show()

    def _choose(self, action: Callable[[], object] | None) -> None:
        self.hide()
        if action:
            action()
