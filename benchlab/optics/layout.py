"""The pillars of a whole lens, as a GDSII file for a foundry. Only one tile is ever in memory."""

import math
import shutil
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import torch

from benchlab.errors import InputError, RunError, import_extra
from benchlab.files import replacing
from benchlab.optics.design import Design
from benchlab.optics.pillars import DESIGN_WAVELENGTH_NM, LARGEST_NM, LATTICE_NM, SMALLEST_NM, pillar_table
from benchlab.progress import Progress, silent
from benchlab.study.lens import LensProfile

PILLAR_LAYER, MARK_LAYER = 1, 2
TOP_CELL = "LENS"

_TILE_SIDE = 384  # pillars
_VERTICES = 32
_BYTES_PER_PILLAR = 28  # one structure reference
_MARK_UM = 40.0


def export_layout(lens: LensProfile, path: Path, progress: Progress = silent) -> int:
    """Write the design's pillars, and return their number.

    The layout is in µm, as seen from the sensor, which the pillars face. A triangle on `MARK_LAYER` lies
    outside the aperture and points up, toward the brow.
    """
    gdstk = import_extra("gdstk", "fab")
    _check(lens, path)
    design = Design(lens).requires_grad_(False)
    top, count = gdstk.Cell(TOP_CELL), 0
    foot_um = 1000 * design.radius_mm + _MARK_UM
    mark_um = [(-_MARK_UM / 2, foot_um), (_MARK_UM / 2, foot_um), (0, foot_um + _MARK_UM)]
    top.add(gdstk.Polygon(mark_um, MARK_LAYER))
    with replacing(path) as temporary:
        writer = gdstk.GdsWriter(temporary, "benchlab", unit=1e-6, precision=1e-9)
        try:
            for diameter_nm in range(SMALLEST_NM, LARGEST_NM + 1):
                outline = gdstk.Polygon(_outline_um(diameter_nm), PILLAR_LAYER)
                writer.write(gdstk.Cell(f"D{diameter_nm:03}").add(outline))
            for number, (centres_um, diameters_nm) in enumerate(_tiles(design, progress)):
                tile = gdstk.Cell(f"TILE{number}")
                for diameter_nm in np.unique(diameters_nm):
                    alike_um = centres_um[diameters_nm == diameter_nm]
                    pillars = gdstk.Reference(f"D{diameter_nm:03}", alike_um[0])
                    if len(alike_um) > 1:
                        pillars.repetition = gdstk.Repetition(offsets=alike_um[1:] - alike_um[0])
                    tile.add(pillars)
                writer.write(tile)
                top.add(gdstk.Reference(tile.name))
                count += len(diameters_nm)
            writer.write(top)
        finally:
            writer.close()
        if temporary.stat().st_size < count * _BYTES_PER_PILLAR:  # gdstk does not report a failed write
            raise RunError(f"{path} could not be written in full. Check the disk's free space.")
    return count


def _check(lens: LensProfile, path: Path) -> None:
    if lens.optics.wavelength_nm != DESIGN_WAVELENGTH_NM:
        raise InputError(
            f"Lens '{lens.name}' is for {lens.optics.wavelength_nm:g} nm, but the pillars are known only for "
            f"{DESIGN_WAVELENGTH_NM} nm."
        )
    if path.suffix.lower() != ".gds" or path.exists():
        raise InputError(f"{path}: the layout is GDSII. Name a .gds file that does not exist yet.")
    needed = _BYTES_PER_PILLAR * math.pi / 4 * (1e6 * lens.optics.aperture_mm / LATTICE_NM) ** 2
    free = shutil.disk_usage(next(folder for folder in path.absolute().parents if folder.is_dir())).free
    if free < 1.05 * needed:
        raise InputError(f"{path} needs {needed / 1e6:,.0f} MB, and its disk has {free / 1e6:,.0f} MB free.")


def _tiles(design: Design, progress: Progress) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The centres (N, 2) in µm and the diameters (N,) in nm of the pillars, one square tile at a time."""
    reach = math.floor(1e6 * design.radius_mm / LATTICE_NM)
    strips_mm = (torch.arange(-reach, reach + 1, dtype=torch.float64) * LATTICE_NM / 1e6).split(_TILE_SIDE)
    for done, (down_mm, across_mm) in enumerate(product(strips_mm, repeat=2), start=1):
        x_mm, y_mm = across_mm[None], down_mm[:, None]
        inside = torch.hypot(x_mm, y_mm) <= design.radius_mm
        if inside.any():
            diameters_nm = pillar_table().diameters_for(design.phase_rad(x_mm, y_mm))
            # Half a turn from the design's frame, and then y is up.
            centres_um = 1000 * torch.stack(torch.broadcast_tensors(-x_mm, y_mm), dim=-1)
            yield centres_um[inside].numpy(), diameters_nm[inside].numpy()
        progress("Placing pillars", done, len(strips_mm) ** 2)


def _outline_um(diameter_nm: int) -> np.ndarray:
    """A regular polygon with the area of the circle."""
    step_rad = 2 * math.pi / _VERTICES
    radius_um = diameter_nm / 2000 * math.sqrt(step_rad / math.sin(step_rad))
    angles_rad = (np.arange(_VERTICES) + 0.5) * step_rad
    return radius_um * np.stack([np.cos(angles_rad), np.sin(angles_rad)], axis=1)
