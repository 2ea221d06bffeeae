"""The protocol's states, where they lie in the X–Z plane."""

from collections.abc import Sequence

from PyQt6.QtCore import QLineF, QPointF, QRectF, Qt
from PyQt6.QtGui import QColor, QPainter, QPaintEvent, QPen
from PyQt6.QtWidgets import QWidget

from benchlab.gui import theme
from benchlab.study.protocol import State

_MOST_NAMED = 9


class StateMap(QWidget):
    """Done states are filled, the present one is ringed, and those to come are hollow."""

    def __init__(self) -> None:
        super().__init__()
        self.setMinimumSize(220, 170)
        self.setAccessibleName("Map of the states")
        self.states: Sequence[State] = ()
        self.done: set[str] = set()
        self.present: State | None = None

    def show_states(self, states: Sequence[State], done: set[str], present: State | None) -> None:
        self.states, self.done, self.present = states, done, present
        self.update()

    def paintEvent(self, event: QPaintEvent | None) -> None:
        colours, align = theme.colours(), Qt.AlignmentFlag
        whole = QRectF(self.rect())
        area = whole.adjusted(44, 30, -44, -30)
        reach_x = max((abs(state.x_mm) for state in self.states), default=0) or 1
        reach_z = max((abs(state.z_mm) for state in self.states), default=0) or 1
        places: dict[tuple[float, float], list[State]] = {}
        for state in self.states:
            places.setdefault((state.x_mm, state.z_mm), []).append(state)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            middle = area.center()
            painter.setPen(QColor(colours.border))
            painter.drawLine(QLineF(area.left(), middle.y(), area.right(), middle.y()))
            painter.drawLine(QLineF(middle.x(), area.top(), middle.x(), area.bottom()))
            painter.setPen(QColor(colours.muted))
            painter.drawText(whole, align.AlignTop | align.AlignLeft, "States (mm)")
            painter.drawText(whole, align.AlignTop | align.AlignHCenter, "toward the eye")
            painter.drawText(whole, align.AlignBottom | align.AlignHCenter, "away from it")
            for (x_mm, z_mm), states in places.items():
                at = middle + QPointF(x_mm / reach_x * area.width(), z_mm / reach_z * area.height()) / 2
                present = self.present in states
                done = any(state.name in self.done for state in states)
                colour = QColor(colours.accent if present else colours.good if done else colours.muted)
                if present:
                    painter.setPen(QPen(colour, 1))
                    painter.setBrush(QColor(colours.accent_wash))
                    painter.drawEllipse(at, 10, 10)
                painter.setPen(QPen(colour, 1.5))
                painter.setBrush(colour if present or done else QColor(colours.card))
                painter.drawEllipse(at, 5, 5)
                if len(places) <= _MOST_NAMED:
                    _name_place(painter, at, x_mm, z_mm)


def _name_place(painter: QPainter, at: QPointF, x_mm: float, z_mm: float) -> None:
    name = " ".join(f"{axis} {mm:+.3g}" for axis, mm in (("X", x_mm), ("Z", z_mm)) if mm).replace("-", "−")
    if x_mm:
        painter.drawText(QRectF(at.x() - 44, at.y() + 10, 88, 20), Qt.AlignmentFlag.AlignCenter, name)
    else:
        painter.drawText(QRectF(at.x() + 14, at.y() - 10, 88, 20), Qt.AlignmentFlag.AlignVCenter, name)
