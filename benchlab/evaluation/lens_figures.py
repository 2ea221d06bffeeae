"""Figures of lenses on their own, before any network. They need no study, and are always simulated.

The optics and the renderer are imported on use, so that reading `CAPTIONS` stays quick.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Circle

from benchlab.evaluation.style import GREY, INK, PAGE_IN, lens_styles, new_figure, paper_style
from benchlab.study import LensProfile

if TYPE_CHECKING:
    from benchlab.evaluation.separability import Separability
    from benchlab.optics import Imager

DEPTHS_MM = (24.0, 27.0, 30.0, 33.0, 36.0, 42.0)
EYES = 6

CAPTIONS = {
    "ambiguity": (
        "Simulated. A slip of 1 mm, and the rotation of the eye that puts the pupil's centre in the same "
        "place (+), through the first lens. Below, the difference between the two images through each lens, "
        "in standard deviations of a pixel's noise. d is its length over all pixels."
    ),
    "psfs": (
        "Simulated, unless a row is marked as measured. Left, each lens's phase as seen from the sensor, "
        "less that of a plain lens focused at 30 mm. Right, the image of a point at each distance, scaled to "
        "its own peak, with the square root of intensity as brightness."
    ),
    "separability": (
        f"Simulated, on {EYES} rendered eyes and before any network. Left, the Cramér–Rao bound on axial "
        "slip for each eye. The other panels are means with 95% bootstrap intervals, and more is better: "
        "1 mm over that bound, and the noise-weighted distance between a 1 mm slip and the rotation that "
        "mimics it."
    ),
}

_PSF_PITCH_UM, _PSF_SIDE = 2.0, 97
_PHASE_SIDE, _PLAIN_FOCUS_MM = 256, 30.0
_SCALE_BAR_UM = 50
_MOST_DIFFERENCE = 12  # standard deviations


@paper_style()
def psfs(lenses: Sequence[LensProfile], depths_mm: Sequence[float] = DEPTHS_MM) -> Figure:
    """A row for each lens: its phase, then its point spread function at each depth."""
    columns = 1 + len(depths_mm)
    simulated = not any(lens.measured_for_real for lens in lenses)
    figure = new_figure(PAGE_IN, 0.75 + PAGE_IN / (columns + 0.45) * len(lenses), simulated=simulated)
    grid = figure.subplots(len(lenses), columns, squeeze=False)
    for (first, *rest), imager in zip(grid, _imagers(lenses), strict=True):
        phase = _draw_phase(first, imager)
        first.set_ylabel(_label(imager.profile, lenses))
        # Sensors further from their lens show the same blur larger.
        pitch_um = _PSF_PITCH_UM * imager.profile.sensor_distance_mm / 3
        for axes, psf in zip(rest, imager.psfs(depths_mm, pitch_um, _PSF_SIDE).numpy(), strict=True):
            light = _draw(axes, np.sqrt(psf.clip(0) / max(psf.max(), 1e-12)), cmap="magma", vmin=0, vmax=1)
        rest[0].plot([4, 4 + _SCALE_BAR_UM / pitch_um], [_PSF_SIDE - 5] * 2, color="white", scalex=False)
        rest[0].text(4, _PSF_SIDE - 8, f"{_SCALE_BAR_UM} µm", color="white", size=5.5)
    for axes, title in zip(
        grid[0], ["Designed phase", *(f"{depth:.3g} mm" for depth in depths_mm)], strict=True
    ):
        axes.set_title(title)
    bar = figure.colorbar(phase, grid[-1, 0].inset_axes((0.1, -0.14, 0.8, 0.07)), orientation="horizontal")
    bar.set_ticks([-np.pi, 0, np.pi], labels=["−π", "0", "π"])
    bar = figure.colorbar(light, grid[-1, -1].inset_axes((0.1, -0.14, 0.8, 0.07)), orientation="horizontal")
    bar.set_ticks([0, 0.5, 1], labels=["0", "0.25", "peak"])
    return figure


@paper_style()
def ambiguity(lenses: Sequence[LensProfile], seed: int = 0) -> Figure:
    """A slip and the rotation that mimics it, and the difference of their images through each lens."""
    from benchlab.evaluation.separability import SLIP_MM, difference_in_noise, probes

    imagers, probe = _imagers(lenses), next(probes(1, seed))
    twins = [probe.twins(imager) for imager in imagers]
    columns = 4
    rows_each = -(-len(lenses) // columns)
    figure = new_figure(PAGE_IN, 1.42 * (1 + 2 * rows_each), simulated=True)
    grid = figure.subplots(1 + 2 * rows_each, columns)
    for axes in grid.flat:
        axes.set_axis_off()
    brightest = float(twins[0].quantile(0.995))
    for way, kind in enumerate(("Lateral", "Axial")):
        turn_deg, pupil_px = probe.mimicry(way, imagers[0])
        titles = (f"{kind} slip of {SLIP_MM:g} mm", f"Rotation of {turn_deg:.1f}°")
        for axes, image, title in zip(grid[0, 2 * way :], twins[0][way], titles, strict=False):
            _draw(axes, image.numpy(), vmin=0, vmax=brightest)
            axes.plot(*pupil_px, "+", color="white", markersize=4)
            axes.set_title(title)
        panels = grid[1 + way * rows_each :].flat
        for axes, imager, pairs in zip(panels, imagers, twins, strict=False):
            difference = difference_in_noise(imager, *pairs[way]).numpy()
            shown = _draw(axes, difference, cmap="RdBu_r", vmin=-_MOST_DIFFERENCE, vmax=_MOST_DIFFERENCE)
            axes.set_title(f"{_label(imager.profile, lenses, ' ')}, d = {np.linalg.norm(difference):.0f}")
        grid[1 + way * rows_each, 0].set_ylabel(f"{kind} slip − rotation")
    figure.colorbar(shown, ax=grid[1:], label="Difference (noise SD)", extend="both", aspect=35, pad=0.01)
    return figure


@paper_style()
def separability(lenses: Sequence[LensProfile], scores: "Sequence[Separability] | None" = None) -> Figure:
    """Both measures of separability. Without `scores`, the lenses are scored on a few eyes."""
    from benchlab.evaluation import separability as scoring

    scores = scores or scoring.separability(_imagers(lenses), EYES)
    labels = [_label(lens, lenses, " ") for lens in lenses]
    styles = lens_styles(lens.name for lens in lenses)
    marks = [styles[lens.name] for lens in lenses]
    figure = new_figure(PAGE_IN, max(1.9, 0.9 + 0.2 * len(lenses)), simulated=True)
    bound, *panels = figure.subplots(1, 4, width_ratios=(1.5, 1, 1, 1))
    for (color, marker), score in zip(marks, scores, strict=True):
        bound.plot(score.z_mm, 1000 * score.sigma_z_mm, marker, color=color, markersize=3)
    bound.set(xlabel="Axial slip (mm)", ylabel="Cramér–Rao bound on Z (µm)", ylim=(0, None))
    for axes, (measure, title) in zip(panels, scoring.MEASURES.items(), strict=True):
        for row, ((color, marker), score) in enumerate(zip(marks, scores, strict=True)):
            value, low, high = scoring.interval(measure, score)
            axes.plot([low, high], [row, row], color=INK, linewidth=0.7)
            axes.plot(value, row, marker, color=color, markersize=4.5)
        axes.set(xlabel=title, ylim=(len(lenses) - 0.5, -0.5), xlim=(0, 1.05 * axes.get_xlim()[1]))
        axes.set_yticks(range(len(lenses)), labels if axes is panels[0] else [""] * len(lenses))
    return figure


def _imagers(lenses: Sequence[LensProfile]) -> "list[Imager]":
    from benchlab.optics import Imager

    return [Imager(lens).requires_grad_(False) for lens in lenses]


def _label(lens: LensProfile, lenses: Sequence[LensProfile], gap: str = "\n") -> str:
    """A lens's name, and where its point spread functions come from if any lens in the figure is measured."""
    if not any(other.measured for other in lenses):
        return lens.name
    return f"{lens.name}{gap}({lens.origin})"


def _draw(axes: Axes, image: np.ndarray, vmin: float, vmax: float, cmap: str = "gray") -> AxesImage:
    axes.set_axis_on()
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)
    return axes.imshow(image, cmap=cmap, vmin=vmin, vmax=vmax)


def _draw_phase(axes: Axes, imager: "Imager") -> AxesImage:
    from benchlab.optics.design import Design
    from benchlab.optics.sampling import centred

    design, lens = imager.design, imager.profile
    plain = Design(lens.replace(optics=lens.optics.replace(focus_mm=_PLAIN_FOCUS_MM, phase_map=None)))
    x_mm = -centred(_PHASE_SIDE, lens.optics.aperture_mm / _PHASE_SIDE)[None]  # as seen from the sensor
    phase_rad = (design.phase_rad(x_mm, x_mm.T) - plain.carrier_rad(x_mm, x_mm.T)).numpy()
    shown = _draw(axes, np.angle(np.exp(1j * phase_rad)), cmap="twilight_shifted", vmin=-np.pi, vmax=np.pi)
    rim = Circle(((_PHASE_SIDE - 1) / 2,) * 2, _PHASE_SIDE / 2 - 2, fill=False, color=GREY, linewidth=0.4)
    shown.set_clip_path(axes.add_patch(rim))
    return shown
