"""A camera frame with ellipses over it, in the frame's own pixels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PyQt6.QtCore import QPointF, QRectF, QSize, Qt
from PyQt6.QtGui import QColor, QPainter

from benchlab.gui import theme
from benchlab.measures import ellipse_outline


class ImageView(pg.GraphicsView):
    """Pixels count from the centre of the top-left one, x right and y down, as in the files."""

    def __init__(self, empty_text: str = "") -> None:
        super().__init__(background="#101216")
        self.empty_text = empty_text
        self.setMinimumSize(192, 128)
        self.setAntialiasing(True)
        self.box = pg.ViewBox(lockAspect=True, invertY=True, enableMenu=False, defaultPadding=0)
        self.setCentralItem(self.box)
        self._picture = pg.ImageItem(axisOrder="row-major")
        self._picture.setPos(-0.5, -0.5)
        self.box.addItem(self._picture)
        self._curves: dict[str, pg.PlotCurveItem] = {}
        self._shape: tuple[int, ...] = ()

    def sizeHint(self) -> QSize:
        return self.minimumSize()  # it takes spare room, and never makes its page scroll

    def show_image(self, image: NDArray[Any] | None, white: float = 255) -> None:
        """Show an (H, W) frame with `white` as its brightest level, or nothing."""
        if image is None:
            self._picture.clear()
            for curve in self._curves.values():
                curve.clear()
            self._shape = ()
            self.viewport().update()
            return
        self._picture.setImage(image, levels=(0, max(white, 1)))
        if image.shape != self._shape:
            self._shape = image.shape
            self.fit()

    def fit(self) -> None:
        self.box.enableAutoRange()

    def show_ellipse(self, colour: str, ellipse: Sequence[float] | None) -> None:
        """Draw the one ellipse of this colour. None or NaN hides it."""
        if ellipse is None or not np.isfinite(ellipse).all():
            self._curve(colour).clear()
            return
        self._curve(colour).setData(*ellipse_outline(ellipse).T)

    def show_guide(self, centre_px: tuple[float, float] | None, radius_px: float = 0) -> None:
        """Draw a cross that is open in the middle, where the pupil belongs."""
        curve = self._curve(theme.GUIDE, width=1)
        if centre_px is None:
            curve.clear()
            return
        arms = np.array([(side * r, 0) for side in (-1, 1) for r in (1, 4)]) * radius_px
        curve.setData(*(np.vstack([arms, arms[:, ::-1]]) + centre_px).T, connect="pairs")

    def pixel_at(self, position: QPointF) -> NDArray[np.float64]:
        """The frame's (x, y) under a position in this widget."""
        point = self.box.mapSceneToView(self.viewportTransform().inverted()[0].map(position))
        return np.array([point.x(), point.y()])

    def position_of(self, pixel: Sequence[float] | NDArray[np.float64]) -> QPointF:
        """Where in this widget the frame's (x, y) is drawn."""
        return self.viewportTransform().map(self.box.mapViewToScene(QPointF(*pixel)))

    def _curve(self, colour: str, width: float = 2) -> pg.PlotCurveItem:
        if colour not in self._curves:
            self._curves[colour] = pg.PlotCurveItem(pen=pg.mkPen(colour, width=width), antialias=True)
            self.box.addItem(self._curves[colour], ignoreBounds=True)
        return self._curves[colour]

    def drawForeground(self, painter: QPainter, area: QRectF) -> None:
        if not self._shape:
            painter.setPen(QColor(theme.DARK.muted))
            painter.drawText(self.sceneRect(), Qt.AlignmentFlag.AlignCenter, self.empty_text)
