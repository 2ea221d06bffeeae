"""The one style of every figure: journal widths, editable text, and colours safe for colour-blind readers."""

import io
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure

COLUMN_IN = 89 / 25.4
PAGE_IN = 183 / 25.4
FORMATS = ("pdf", "svg", "png")
INK, GREY, FAINT = "#1a1a1a", "#6b6b6b", "#d9d9d9"
PREDICTED, TRUE = "#ff2a00", "#00e0a0"  # a red and a green that also differ in lightness and blueness

_SETTINGS: dict[Any, Any] = {
    "font.family": "DejaVu Sans",  # ships with Matplotlib, so figures are alike on every machine
    "font.size": 7,
    "axes.titlesize": 7,
    "axes.labelsize": 7,
    "xtick.labelsize": 6,
    "ytick.labelsize": 6,
    "legend.fontsize": 6.5,
    "figure.titlesize": 7,
    "figure.labelsize": 7,
    "text.parse_math": False,  # users' names stay text, whatever dollar signs they hold
    "text.color": INK,
    "axes.edgecolor": INK,
    "axes.linewidth": 0.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlepad": 4,
    "axes.labelpad": 2.5,
    "xtick.major.width": 0.5,
    "ytick.major.width": 0.5,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "xtick.major.pad": 2,
    "ytick.major.pad": 2,
    "lines.linewidth": 1.0,
    "lines.markersize": 3.5,
    "lines.markeredgewidth": 0.5,
    "legend.frameon": False,
    "legend.handletextpad": 0.4,
    "legend.columnspacing": 1.4,
    "image.cmap": "gray",
    "image.interpolation": "none",
    "savefig.dpi": 300,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "benchlab",
}
_DRAWING = threading.RLock()  # Matplotlib's settings are global, and a Dask worker may have many threads
_UNDATED: dict[str, dict[str, None]] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}


class LensStyle(NamedTuple):
    color: str
    marker: str


# Okabe and Ito's palette. Markers differ too, for print in grey.
_SHIPPED = {
    "codesigned": LensStyle("#E69F00", "o"),
    "hyperbolic": LensStyle("#0072B2", "s"),
    "double-helix": LensStyle("#009E73", "D"),
    "defocused": LensStyle("#CC79A7", "^"),
}
_SPARE_COLORS = ("#56B4E9", "#000000", "#882255", "#999933", "#777777")
_SPARE_MARKERS = ("v", "P", "X", "<", ">", "p")


def lens_styles(lenses: Iterable[str]) -> dict[str, LensStyle]:
    """A colour and marker for each lens. The shipped lenses always have the same; others take the spares."""
    spares = map(LensStyle, cycle(_SPARE_COLORS), cycle(_SPARE_MARKERS))
    return {lens: _SHIPPED.get(lens) or next(spares) for lens in lenses}


@contextmanager
def paper_style() -> Iterator[None]:
    """Draw inside this block, or use `@paper_style()` on a function that draws."""
    with _DRAWING, matplotlib.rc_context(_SETTINGS):
        yield


def new_figure(width_in: float, height_in: float, *, simulated: bool) -> Figure:
    """An empty figure with constrained layout, marked in its top right corner if it is simulated."""
    figure = Figure((width_in, height_in), layout="constrained")
    if simulated:
        figure.text(0.997, 1 - 0.02 / height_in, "simulated", ha="right", va="top", size=6, color=GREY)
        figure.set_layout_engine("constrained", rect=(0, 0, 1, 1 - 0.1 / height_in))
    return figure


@paper_style()
def figure_files(figure: Figure, formats: Iterable[str] = FORMATS) -> dict[str, bytes]:
    """The figure's file in each format. It is laid out once, since that is most of the cost."""
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)
    files = {}
    for suffix in formats:
        buffer = io.BytesIO()
        figure.savefig(buffer, format=suffix, metadata=_UNDATED[suffix])
        files[suffix] = buffer.getvalue()
    return files


def save_figure(figure: Figure, stem: str | Path) -> list[Path]:
    """Write `stem`.pdf, .svg and .png, and return their paths."""
    Path(stem).parent.mkdir(parents=True, exist_ok=True)
    files = {Path(f"{stem}.{suffix}"): data for suffix, data in figure_files(figure).items()}
    for path, data in files.items():
        path.write_bytes(data)
    return list(files)
