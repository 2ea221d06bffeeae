"""Whack-a-mole's field, drawn in millimetres of the subject's screen, and the camera inset."""

import math

import numpy as np
from PyQt6.QtCore import QPointF, QRectF, QSizeF, Qt, pyqtSignal
from PyQt6.QtGui import (
    QCloseEvent,
    QColor,
    QImage,
    QKeyEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QPolygonF,
)
from PyQt6.QtWidgets import QWidget

from benchlab.devices.qt_display import TARGET_DIAMETER_DEG
from benchlab.devices.qt_window import BACKGROUND, INK, draw_target, paint_in_mm
from benchlab.gui import theme
from benchlab.study.rig import DisplayConfig
from benchlab.workflows.game import SLIP, GameCalibrating, GameFrame
from benchlab.workflows.game_rules import HOLES_DEG, Direction

_HIT_SHOWN_S = 0.35
_MOLE_RADIUS_DEG = 1.9
_INSET_PX = 400  # a larger frame is thinned to about this width
_SHADE = QColor(0, 0, 0, 190)
_INSET_SHARE = 0.2  # of the screen's width


class GameView(QWidget):
    """The subject's screen, at any size. As a window of its own, Escape or closing asks to stop."""

    stop_requested = pyqtSignal()

    def __init__(self) -> None:
        super().__init__()
        self.setWindowTitle("benchlab: whack-a-mole")
        self.setMinimumSize(320, 200)
        self.display, self.eye, self.simulated = DisplayConfig(), "right", False
        self.shown: GameCalibrating | GameFrame | None = None
        self._gaze_deg: Direction = (0.0, 0.0)

    def present(self, shown: GameCalibrating | GameFrame | None) -> None:
        self.shown = shown
        if isinstance(shown, GameFrame) and shown.estimate.valid:
            self._gaze_deg = shown.estimate.gaze_deg
        self.update()

    def keyPressEvent(self, event: QKeyEvent | None) -> None:
        if event and event.key() == Qt.Key.Key_Escape:
            self.stop_requested.emit()

    def closeEvent(self, event: QCloseEvent | None) -> None:
        if event and event.spontaneous():
            self.stop_requested.emit()

    def paintEvent(self, event: QPaintEvent | None) -> None:
        whole, shown = QRectF(self.rect()), self.shown
        area = QRectF(whole)
        if not self.isWindow():
            area.setSize(
                QSizeF(*self.display.size_mm).scaled(whole.size(), Qt.AspectRatioMode.KeepAspectRatio)
            )
            area.moveCenter(whole.center())
        with QPainter(self) as painter:
            painter.fillRect(whole, BACKGROUND)  # as in calibration, so that the pupil keeps its size
            painter.save()
            paint_in_mm(painter, area, self.display.size_mm)
            if isinstance(shown, GameCalibrating):
                draw_target(painter, self._place(shown.target_deg), self._size_mm(TARGET_DIAMETER_DEG))
            else:
                self._draw_field(painter, shown)
            painter.restore()
            painter.setRenderHints(
                QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform
            )
            if shown:
                self._draw_inset(painter, whole, shown)
            if isinstance(shown, GameFrame):
                font = painter.font()
                font.setPixelSize(max(round(area.height() / 18), 14))
                painter.setFont(font)
                painter.setPen(INK)
                text = f"Score {shown.score.hits.total()}{' (simulated)' * self.simulated}"
                painter.drawText(whole.adjusted(18, 12, 0, 0), Qt.AlignmentFlag.AlignTop, text)

    def _place(self, direction_deg: Direction) -> QPointF:
        x_mm, y_mm = self.display.target_mm(direction_deg, self.eye)
        return QPointF(x_mm, -y_mm)

    def _size_mm(self, angle_deg: float) -> float:
        return self.display.distance_mm * math.tan(math.radians(angle_deg))

    def _enter(self, painter: QPainter, direction_deg: Direction) -> None:
        """Until `restore`, put the origin in this direction, with a mole's radius as the unit."""
        painter.save()
        painter.translate(self._place(direction_deg))
        painter.scale(*[self._size_mm(_MOLE_RADIUS_DEG)] * 2)
        painter.setPen(Qt.PenStyle.NoPen)

    def _draw_field(self, painter: QPainter, frame: GameFrame | None) -> None:
        last = frame.last if frame else None
        struck = (
            last.hole_deg
            if frame and last and last.hit and frame.time_s < last.down_s + _HIT_SHOWN_S
            else None
        )
        for hole_deg in HOLES_DEG:
            self._enter(painter, hole_deg)
            for colour, grown in (("#4a4238", 0.14), ("#191613", 0)):
                painter.setBrush(QColor(colour))
                painter.drawEllipse(QPointF(0, 0.8), 1.25 + grown, 0.42 + grown)
            if frame and hole_deg in (frame.hole_deg, struck):
                _draw_mole(painter, hole_deg == struck, frame.dwell)
            painter.restore()
        if frame:
            self._enter(painter, self._gaze_deg)
            painter.setOpacity(1 if frame.estimate.valid else 0.35)
            _draw_mallet(painter, struck is not None)
            painter.restore()

    def _draw_inset(self, painter: QPainter, whole: QRectF, shown: GameCalibrating | GameFrame) -> None:
        step = max(shown.image.shape[1] // _INSET_PX, 1)
        pixels = shown.image[::step, ::step]
        grey = (pixels * (255 / max(pixels.max(), 1))).astype(np.uint8)
        height, width = grey.shape
        inset = QRectF(QPointF(), QSizeF(1, height / width) * _INSET_SHARE * whole.width())
        inset.moveBottomRight(whole.bottomRight() - QPointF(12, 12))
        painter.drawImage(
            inset, QImage(grey.tobytes(), width, height, width, QImage.Format.Format_Grayscale8)
        )
        period = shown.period if isinstance(shown, GameFrame) else "before"
        caption = {"before": "Camera", "during": "Camera moving", "after": "Camera moved"}[period]
        painter.setPen(INK if period == "before" else QColor(theme.LABELLED))
        painter.drawText(inset.topLeft() - QPointF(0, 6), caption)
        if period != "before":
            _draw_arrows(painter, inset)


def _draw_arrows(painter: QPainter, inset: QRectF) -> None:
    """The stages' move, along two edges of the inset, which are darkened so that it shows on bright skin."""
    band = painter.fontMetrics().height() + 6
    painter.fillRect(inset.adjusted(0, inset.height() - band, 0, 0), _SHADE)
    painter.fillRect(inset.adjusted(0, 0, band - inset.width(), -band), _SHADE)
    corner = inset.bottomLeft() + QPointF(band, -band) / 2
    painter.setPen(QPen(QColor(theme.LABELLED), 2.5))
    for name, way, length in (
        (f"X {SLIP.x_mm:+g} mm", QPointF(1, 0), 0.35 * inset.width()),
        (f"Z {SLIP.z_mm:+g} mm", QPointF(0, -1), inset.height() - band),
    ):
        tip, side = corner + way * length, QPointF(way.y(), way.x()) * 5
        painter.drawLine(corner, tip)
        painter.drawPolyline(QPolygonF([tip - way * 8 + side, tip, tip - way * 8 - side]))
        place = QRectF(
            tip + QPointF(band, -band) / 2, QSizeF(painter.fontMetrics().size(0, name).width() + 8, band)
        )
        painter.fillRect(place, _SHADE)
        painter.drawText(place, Qt.AlignmentFlag.AlignCenter, name)


def _draw_mole(painter: QPainter, struck: bool, dwell: float) -> None:
    top = 0.1 if struck else -0.95
    painter.setBrush(QColor("#a9794f"))
    painter.drawRoundedRect(QRectF(-0.8, top, 1.6, 1.05 - top), 0.8, 0.7)
    painter.setBrush(QColor("#191613"))
    for side in (-1, 1):
        painter.drawEllipse(
            QPointF(0.3 * side, top + (0.35 if struck else 0.65)), 0.1, 0.03 if struck else 0.12
        )
    painter.setBrush(QColor("#f2b8b0"))
    painter.drawEllipse(QPointF(0, 0.7 if struck else 0), 0.19, 0.14)
    painter.setPen(QPen(QColor(theme.DARK.good if struck else theme.LABELLED), 0.1))
    painter.drawArc(QRectF(-1.5, -1.5, 3, 3), 90 * 16, -round(360 * 16 * (1 if struck else dwell)))


def _draw_mallet(painter: QPainter, striking: bool) -> None:
    """A ring at the gaze, and a mallet that is raised clear of the mole until it strikes there."""
    painter.setPen(QPen(QColor(theme.PREDICTED), 0.07))
    painter.drawEllipse(QPointF(), 0.3, 0.3)
    painter.setPen(Qt.PenStyle.NoPen)
    if not striking:
        grip = QPointF(1.9, -0.53)
        painter.translate(grip)
        painter.rotate(24)
        painter.translate(-grip)
    painter.setBrush(QColor("#d9c29a"))
    painter.drawRoundedRect(QRectF(0, -0.62, 1.9, 0.18), 0.08, 0.08)
    painter.setBrush(QColor(theme.PREDICTED))
    painter.drawRoundedRect(QRectF(-0.28, -1.05, 0.56, 1.05), 0.12, 0.12)
