"""Layouts, read back."""

import math
import shutil

import gdstk
import numpy as np
import psutil
import pytest
import torch

from benchlab.optics.layout import export_layout
from benchlab.optics.pillars import pillar_table
from benchlab.study import write_record
from tests.support.lenses import files_in, lens_of


def pillars_in(path):
    """Centres in µm, and diameters in nm from the area of each pillar's polygon."""
    library = gdstk.read_gds(path)
    assert library.unit == pytest.approx(1e-6)
    top = library["LENS"]
    areas_um2 = {cell.name: cell.polygons[0].area() for cell in library.cells if cell.name.startswith("D")}
    pillars = [pillar for tile in top.references for pillar in tile.cell.references]
    diameters_nm = [2000 * math.sqrt(areas_um2[pillar.cell_name] / math.pi) for pillar in pillars]
    return np.array([pillar.origin for pillar in pillars]), np.array(diameters_nm), top


def test_the_pillars_fill_the_aperture_and_focus_where_the_design_says(tmp_path, lens_command):
    # Equal rows that rise to the right are a tilt, which moves the upright image to the right.
    shift_um, distance_um, wavenumber = 6.0, 225.0, 2 * math.pi / 0.85
    ramp_rad = [wavenumber * shift_um / distance_um * 150 * column for column in range(4)]
    grid_rad = [[across + ramp_rad[row] / 2 for across in ramp_rad] for row in range(4)]
    lens = lens_of(aperture_mm=0.15, sensor_distance_mm=0.225, focus_mm=2.25, phase_grid_rad=grid_rad)
    write_record(tmp_path / "small.yaml", lens)
    printed = lens_command("export", tmp_path / "small.yaml", tmp_path / "small.gds")

    centres_um, diameters_nm, top = pillars_in(tmp_path / "small.gds")
    assert f"{len(centres_um):,} pillars" in printed
    assert len(top.references) > 1
    sites = centres_um / 0.35
    assert abs(sites - sites.round()).max() < 1e-6
    assert (
        len(np.unique(sites.round(), axis=0))
        == len(sites)
        == pytest.approx(math.pi * (75 / 0.35) ** 2, rel=1e-3)
    )
    assert np.hypot(*centres_um.T).max() <= 75
    assert 79.5 < diameters_nm.min() < diameters_nm.max() < 260.5
    assert top.polygons[0].bounding_box()[0][1] > 75

    made = pillar_table().transmission(torch.from_numpy(diameters_nm)).numpy()

    def strehl(x_um, y_um):
        from_source_um = np.sqrt((centres_um**2).sum(1) + 2250**2)
        to_sensor_um = np.sqrt(((centres_um - (x_um, y_um)) ** 2).sum(1) + distance_um**2)
        return abs(np.mean(made * np.exp(1j * wavenumber * (from_source_um + to_sensor_um)))) ** 2

    # The sensor's own image is upside down: right and down in the upright one are left and up.
    assert max(strehl(-scale * shift_um, scale * shift_um / 2) for scale in (1, 1.02, 1.04)) > 0.7
    assert max(strehl(x * shift_um, y * shift_um / 2) for x, y in ((1, 1), (1, -1), (-1, -1), (0, 0))) < 0.01


def test_memory_does_not_grow_with_the_lens(tmp_path):
    in_use = []
    count = export_layout(
        lens_of(aperture_mm=0.6),
        tmp_path / "a.gds",
        lambda *_: in_use.append(psutil.Process().memory_info().rss),
    )
    assert count > 2_300_000
    # Keeping just the positions of the last two thirds would take more.
    assert max(in_use) - in_use[len(in_use) // 3] < 10 * count


def test_a_layout_that_cannot_be_right_is_refused(tmp_path, lens_command, monkeypatch):
    write_record(tmp_path / "red.yaml", lens_of(wavelength_nm=940))
    (tmp_path / "taken.gds").write_text("a foundry's own")
    before = files_in(tmp_path)
    assert "940 nm" in lens_command("export", tmp_path / "red.yaml", tmp_path / "a.gds", status=2)
    assert "does not exist yet" in lens_command("export", "hyperbolic", tmp_path / "taken.gds", status=2)
    assert ".gds" in lens_command("export", "hyperbolic", tmp_path / "a.oas", status=2)
    assert "codesigned" in lens_command("export", "hyperbolc", tmp_path / "a.gds", status=2)
    usage = shutil.disk_usage(tmp_path)._replace(free=10**8)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert "100 MB free" in lens_command("export", "hyperbolic", tmp_path / "a.gds", status=2)
    assert files_in(tmp_path) == before
