"""Live plots that follow the theme."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PyQt6.QtCore import QEvent, QSize, Qt

from benchlab.gui import theme

_TRACE_SAMPLES = 250
_HISTOGRAM_BINS = 64


class _Plot(pg.PlotWidget):
    _drawn_in: theme.Colours | None = None

    def __init__(self) -> None:
        super().__init__(enableMenu=False)
        self.setMouseEnabled(False, False)
        self.hideButtons()
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)

    def restyle(self, colours: theme.Colours) -> None:
        self._drawn_in = colours
        self.setBackground(colours.card)
        for side in ("left", "bottom"):
            axis = self.getPlotItem().getAxis(side)
            axis.enableAutoSIPrefix(False)
            axis.setPen(colours.border)
            axis.setTextPen(colours.muted)

    def sizeHint(self) -> QSize:
        return self.minimumSize()  # it takes spare room, and never makes its page scroll

    def changeEvent(self, event: QEvent) -> None:
        if self._drawn_in not in (None, theme.colours()):
            self.restyle(theme.colours())
        super().changeEvent(event)


class Histogram(_Plot):
    """How a frame's pixels spread from black to full scale."""

    def __init__(self) -> None:
        super().__init__()
        self.hideAxis("left")
        self.setFixedHeight(84)
        self.setXRange(0, 100, padding=0.08)
        self.getAxis("bottom").setTicks([[(0, "0"), (50, "50%"), (100, "full")]])
        self._bars = self.plot(stepMode="center", fillLevel=0, pen=None)
        self.restyle(theme.colours())

    def restyle(self, colours: theme.Colours) -> None:
        super().restyle(colours)
        self._bars.setFillBrush(colours.accent)

    def show_image(self, image: NDArray[Any] | None, full_scale: int = 255) -> None:
        self._bars.setVisible(image is not None)
        if image is None:
            return
        step = max(image.shape[0] // 256, 1)
        counts, edges = np.histogram(image[::step, ::step], _HISTOGRAM_BINS, (0, full_scale + 1))
        self._bars.setData(100 * edges / edges[-1], np.sqrt(counts))  # the root keeps a thin tail visible


class Trace(_Plot):
    """Two axes through time: what was asked for as lines, and what the tracker says as dots."""

    def __init__(
        self, unit: str, least_extent: float, axes: tuple[str, str], sources: tuple[str, str], span_s: float
    ) -> None:
        super().__init__()
        self.setMinimumHeight(110)
        self.setLabel("left", unit)
        self.getAxis("left").setWidth(46)
        self._least_extent, self.span_s = least_extent, span_s
        self._axes, self._sources = axes, sources
        self.samples: deque[tuple[float, ...]] = deque()
        self._lines = [pg.PlotCurveItem() for _ in axes]
        self._dots = [pg.ScatterPlotItem(size=5, pen=None, symbol=symbol) for symbol in "os"]
        for item in (*self._lines, *self._dots):
            self.addItem(item)
        self.restyle(theme.colours())
        self.redraw()

    def restyle(self, colours: theme.Colours) -> None:
        super().restyle(colours)
        key = []
        for name, mark, line, dots, colour in zip(
            self._axes, "●■", self._lines, self._dots, (colours.accent, colours.warning), strict=True
        ):
            line.setPen(colour)
            dots.setBrush(colour)
            key.append(f'<span style="color: {colour}">{mark} {name}</span>')
        key.append("lines: {}, dots: {}".format(*self._sources))
        self.setTitle(" &nbsp;&nbsp; ".join(key), color=colours.muted, size="9pt")
        self.setLabel("bottom", "time (s)")

    def add(self, time_s: float, asked: Sequence[float], predicted: Sequence[float]) -> None:
        if not self.samples or time_s >= self.samples[-1][0] + self.span_s / _TRACE_SAMPLES:
            self.samples.append((time_s, *asked, *predicted))
        while self.samples[0][0] < time_s - self.span_s:
            self.samples.popleft()

    def redraw(self) -> None:
        samples = np.array(self.samples).reshape(-1, 5)
        times_s = samples[:, 0]
        steps_s = np.r_[times_s[:1], (times_s[1:] + times_s[:-1]) / 2, times_s[-1:]]
        for axis, (line, dots) in enumerate(zip(self._lines, self._dots, strict=True)):
            line.setData(steps_s, samples[:, 1 + axis], stepMode="center" if len(samples) else None)
            known = np.isfinite(samples[:, 3 + axis])
            dots.setData(times_s[known], samples[known, 3 + axis])
        extent = max(self._least_extent, 1.2 * np.nanmax(np.abs(samples[:, 1:3]), initial=0))
        start_s = max(times_s[-1] - self.span_s, 0) if len(samples) else 0
        self.setRange(xRange=(start_s, start_s + self.span_s), yRange=(-extent, extent), padding=0.02)
