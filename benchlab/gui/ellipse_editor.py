"""Drawing and correcting one ellipse on a frame, by mouse and keys."""

import math

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PyQt6.QtCore import Qt, pyqtSignal
from PyQt6.QtGui import QKeyEvent, QMouseEvent

from benchlab.gui import theme
from benchlab.gui.image_view import ImageView
from benchlab.measures import Ellipse

_GRIP_PX = 10  # on the screen
_LEAST_AXIS_PX = 1.0
_NUDGE_PX, _TURN_DEG = 0.25, 3.0
_ARROWS: dict[int, tuple[int, int]] = {
    Qt.Key.Key_Left: (-1, 0),
    Qt.Key.Key_Right: (1, 0),
    Qt.Key.Key_Up: (0, -1),
    Qt.Key.Key_Down: (0, 1),
}
_TURNS: dict[int, float] = {Qt.Key.Key_Q: -_TURN_DEG, Qt.Key.Key_E: _TURN_DEG}


class EllipseEditor(ImageView):
    """Drag across the pupil to draw; drag a handle to stretch and turn, or the inside to move."""

    edited = pyqtSignal(object)
    """The new `Ellipse`, once a drag or a key press has changed it."""

    def __init__(self, empty_text: str = "") -> None:
        super().__init__(empty_text)
        self.ellipse: Ellipse | None = None
        self._grips = pg.ScatterPlotItem(size=8, brush=theme.LABELLED, pen=pg.mkPen("#101216"))
        self.box.addItem(self._grips, ignoreBounds=True)
        self._drag: tuple[int | str, NDArray[np.float64], Ellipse | None] | None = None
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setCursor(Qt.CursorShape.CrossCursor)

    def set_ellipse(self, ellipse: Ellipse | None) -> None:
        self.ellipse = ellipse
        self.show_ellipse(theme.LABELLED, ellipse)
        self._grips.setData(pos=np.empty((0, 2)) if ellipse is None else _axis_ends(ellipse))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() != Qt.MouseButton.LeftButton or not self._shape:
            super().mousePressEvent(event)
            return
        pixel = self.pixel_at(event.position())
        held: int | str = "new"
        if self.ellipse is not None:
            reach = [
                (self.position_of(end) - event.position()).manhattanLength()
                for end in _axis_ends(self.ellipse)
            ]
            if min(reach) <= _GRIP_PX:
                held = int(np.argmin(reach))
            elif _contains(self.ellipse, pixel):
                held = "inside"
        self._drag = held, pixel, self.ellipse

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._drag is None:
            super().mouseMoveEvent(event)
            return
        held, start, before = self._drag
        pixel = self.pixel_at(event.position())
        if before is None or held == "new":
            # A stray click must not replace a label with a dot.
            if (self.position_of(start) - event.position()).manhattanLength() > _GRIP_PX:
                self.set_ellipse(_across(start, pixel, None))
        elif isinstance(held, int):
            opposite = _axis_ends(before)[(held + 2) % 4]
            self.set_ellipse(_across(opposite, pixel, before.major if held % 2 else before.minor))
        else:
            cx, cy = pixel - start + before[:2]
            self.set_ellipse(before._replace(cx=float(cx), cy=float(cy)))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if self._drag is None:
            super().mouseReleaseEvent(event)
            return
        before, self._drag = self._drag[2], None
        if self.ellipse is not None and self.ellipse != before:
            self._commit(self.ellipse)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if self.ellipse is None or event.key() not in _ARROWS | _TURNS:
            event.ignore()
            return
        cx, cy, major, minor, angle_deg = self.ellipse
        dx, dy = (_NUDGE_PX * step for step in _ARROWS.get(event.key(), (0, 0)))
        if event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            lying = abs(math.cos(math.radians(angle_deg))) > math.sqrt(0.5)
            major, minor = (major + dx, minor - dy) if lying else (major - dy, minor + dx)
        else:
            cx, cy = cx + dx, cy + dy
        self._commit(Ellipse(cx, cy, major, minor, angle_deg + _TURNS.get(event.key(), 0)))

    def _commit(self, ellipse: Ellipse) -> None:
        cx, cy, first, second, angle_deg = ellipse
        minor, major = sorted((max(first, _LEAST_AXIS_PX), max(second, _LEAST_AXIS_PX)))
        self.set_ellipse(Ellipse(cx, cy, major, minor, (angle_deg + (90 if second > first else 0)) % 180))
        self.edited.emit(self.ellipse)


def _axes(ellipse: Ellipse) -> NDArray[np.float64]:
    cos, sin = math.cos(math.radians(ellipse.angle_deg)), math.sin(math.radians(ellipse.angle_deg))
    return np.array([[cos, sin], [-sin, cos]]) * [[ellipse.major / 2], [ellipse.minor / 2]]


def _axis_ends(ellipse: Ellipse) -> NDArray[np.float64]:
    return np.vstack([_axes(ellipse), -_axes(ellipse)]) + ellipse[:2]


def _contains(ellipse: Ellipse, pixel: NDArray[np.float64]) -> bool:
    return bool(np.linalg.norm(np.linalg.solve(_axes(ellipse).T, pixel - ellipse[:2])) < 1)


def _across(start: NDArray[np.float64], end: NDArray[np.float64], width_px: float | None) -> Ellipse:
    """The ellipse with one axis from `start` to `end`: a circle, unless it is given a width."""
    (cx, cy), (dx, dy) = ((start + end) / 2).tolist(), (end - start).tolist()
    length_px = math.hypot(dx, dy)
    return Ellipse(cx, cy, length_px, width_px or length_px, math.degrees(math.atan2(dy, dx)))
