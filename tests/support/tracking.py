"""Frames of a virtual subject with their truth, and an exact map of a pupil."""

from functools import cache
from types import SimpleNamespace

import numpy as np

from benchlab.study import default_rig, shipped_lens
from benchlab.virtual.sensor import VirtualSensor
from benchlab.virtual.subject import Fixation, VirtualSubject

SLIPS_MM = ((2, 0, 0), (0, 0, 3), (-2, 1, -1.5), (0, -1, -3))


def grid_deg(columns, rows, azimuth_deg, elevation_deg):
    azimuths, elevations = (np.linspace(-d, d, n) for d, n in ((azimuth_deg, columns), (elevation_deg, rows)))
    return np.array([(azimuth, elevation) for elevation in elevations for azimuth in azimuths])


@cache
def virtual_frames(lens="codesigned", eye="right", seed=7):
    """25 calibration frames, then 12 at each of four slips, a second apart. `scenes` can be captured anew."""
    rig = default_rig()
    rig = rig.replace(virtual=rig.virtual.replace(seed=seed))
    subject, sensor = VirtualSubject(rig, "tracked", eye), VirtualSensor(rig, shipped_lens(lens))
    rng, mirror = np.random.default_rng(seed), np.array([1 if eye == "right" else -1, 1, 1])

    def record(moments, start_s):
        times_s = start_s + np.arange(len(moments)) + 0.8
        targets_deg, slips_mm = (np.array(a) * mirror[: len(a[0])] for a in zip(*moments, strict=True))
        scenes = [
            subject.scene(time_s, Fixation(tuple(target_deg), time_s - 0.8), tuple(slip_mm))
            for time_s, target_deg, slip_mm in zip(times_s.tolist(), targets_deg, slips_mm, strict=True)
        ]
        images, pupils = zip(*map(sensor.capture, scenes, range(start_s, 10**6)), strict=False)
        return SimpleNamespace(
            scenes=scenes,
            images=np.array(images),
            targets_deg=targets_deg,
            pupils=np.array([pupil or [np.nan] * 5 for pupil in pupils]),
            gaze_deg=np.array([scene.gaze_deg for scene in scenes]),
            slips_mm=np.array([scene.slip_mm for scene in scenes]),
        )

    calibration = record([(target, (0, 0, 0)) for target in rng.permutation(grid_deg(5, 5, 17, 12))], 0)
    test = record([(t, slip) for slip in SLIPS_MM for t in rng.permutation(grid_deg(4, 3, 15, 10))], 27)
    test.slips_mm -= calibration.slips_mm.mean(axis=0)
    return SimpleNamespace(calibration=calibration, test=test, sensor=sensor)


def cell_shares(ellipse, shape_px, cell_px=2, samples=8):
    """The share of each cell that lies inside an ellipse, by counting points."""
    rows, columns = ((np.arange(side * samples) + 0.5) / samples - 0.5 for side in shape_px)
    turned = (columns - ellipse.cx + 1j * (rows[:, None] - ellipse.cy)) * np.exp(
        -1j * np.radians(ellipse.angle_deg)
    )
    inside = (turned.real / ellipse.major) ** 2 + (turned.imag / ellipse.minor) ** 2 < 0.25
    side = cell_px * samples
    return inside.reshape(len(rows) // side, side, -1, side).mean(axis=(1, 3), dtype=np.float32)
