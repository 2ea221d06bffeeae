"""The window that the subject looks at, drawn in millimetres."""

from PyQt6.QtCore import QLineF, QPointF, QRectF, Qt, pyqtSignal
from PyQt6.QtGui import QCloseEvent, QColor, QGuiApplication, QKeyEvent, QPainter, QPaintEvent, QPen, QScreen
from PyQt6.QtWidgets import QWidget

from benchlab.errors import InputError

BACKGROUND = QColor(48, 48, 48)
INK = QColor(235, 235, 235)
RULER_MM = 100


def choose_monitor(number: int) -> QScreen:
    """The monitor that a rig file names, where 0 is the main one."""
    screens = QGuiApplication.screens()
    if not number < len(screens):
        found = "; ".join(
            f"{index} is {screen.name() or 'unnamed'}, {screen.size().width()} × {screen.size().height()}"
            for index, screen in enumerate(screens)
        )
        raise InputError(
            f"The rig file's display.monitor is {number}, which is not connected. Monitors here: {found}."
        )
    return screens[number]


def fill_monitor(window: QWidget, screen: QScreen) -> None:
    """Show a window full screen, leaving the keyboard with the operator."""
    window.setAttribute(Qt.WidgetAttribute.WA_ShowWithoutActivating)
    window.setCursor(Qt.CursorShape.BlankCursor)
    window.setScreen(screen)
    window.setGeometry(screen.geometry())
    window.showFullScreen()


def paint_in_mm(painter: QPainter, area: QRectF, size_mm: tuple[float, float]) -> None:
    """Make the painter's unit 1 mm, from the centre of `area`, with y down.

    Qt's logical pixels always span the whole monitor, so this holds at any display scaling.
    """
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.translate(area.center())
    painter.scale(area.width() / size_mm[0], area.height() / size_mm[1])


def draw_target(painter: QPainter, centre: QPointF, diameter: float) -> None:
    """A disc cut by a cross, round a dot: it steadies fixation (Thaler et al. 2013)."""
    radius, dot = diameter / 2, diameter / 8
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(INK)
    painter.drawEllipse(centre, radius, radius)
    painter.fillRect(QRectF(centre.x() - diameter, centre.y() - dot, 2 * diameter, 2 * dot), BACKGROUND)
    painter.fillRect(QRectF(centre.x() - dot, centre.y() - diameter, 2 * dot, 2 * diameter), BACKGROUND)
    painter.drawEllipse(centre, dot, dot)


class SubjectWindow(QWidget):
    """Targets or a ruler on a monitor of known size. Positions are mm from its centre, x right and y up."""

    stop_requested = pyqtSignal()

    def __init__(self, size_mm: tuple[float, float], target_diameter_mm: float) -> None:
        super().__init__()
        self.setWindowTitle("benchlab: subject's display")
        self._size_mm = size_mm
        self._target_diameter_mm = target_diameter_mm
        self._targets_mm: list[tuple[float, float]] = []
        self._ruler = False

    def present(self, targets_mm: list[tuple[float, float]], ruler: bool = False) -> None:
        """Draw now, not at the event loop's next turn, so that the caller can time the onset."""
        self._targets_mm, self._ruler = targets_mm, ruler
        self.repaint()
        QGuiApplication.sync()

    def paintEvent(self, event: QPaintEvent | None) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), BACKGROUND)
            if self._ruler:
                painter.setPen(INK)
                caption = f"Each ruler should measure {RULER_MM} mm."
                painter.drawText(self.rect().adjusted(24, 24, 0, 0), Qt.AlignmentFlag.AlignTop, caption)
            paint_in_mm(painter, QRectF(self.rect()), self._size_mm)
            if self._ruler:
                self._draw_rulers(painter)
            for x_mm, y_mm in self._targets_mm:
                draw_target(painter, QPointF(x_mm, -y_mm), self._target_diameter_mm)

    def _draw_rulers(self, painter: QPainter) -> None:
        painter.setPen(QPen(INK, 0.3))
        half = RULER_MM // 2
        for _ in range(2):
            painter.drawLine(QLineF(-half, 0, half, 0))
            for mm in range(-half, half + 1, 5):
                length = 6 if abs(mm) == half else 3 if mm % 10 == 0 else 1.5
                painter.drawLine(QLineF(mm, -length, mm, length))
            painter.rotate(90)

    def keyPressEvent(self, event: QKeyEvent | None) -> None:
        if event and event.key() == Qt.Key.Key_Escape:
            self.stop_requested.emit()

    def closeEvent(self, event: QCloseEvent | None) -> None:
        # Only the operator's program closes this window: a run must not go on before an empty screen.
        if event and event.spontaneous():
            event.ignore()
            self.stop_requested.emit()
