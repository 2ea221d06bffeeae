"""Simulated sweeps of what no protocol varies: ambient light, and slip along the nose."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from benchlab.errors import InputError
from benchlab.evaluation.cache import code_key, key_of, lens_key, read_cached, write_cached
from benchlab.evaluation.outcomes import DATA_LOSS, METHODS
from benchlab.evaluation.panels import lens_legend, letter_panels, plot_means, start_at_zero
from benchlab.evaluation.results import Results
from benchlab.evaluation.style import PAGE_IN, lens_styles, new_figure, paper_style
from benchlab.measures import angle_between_deg
from benchlab.recording import open_session
from benchlab.study import LensProfile, Rig, Targets

if TYPE_CHECKING:
    from benchlab.rendering import Scene

MOST_SUBJECTS = 8
AMBIENT_LEVELS = (0.1, 0.3, 1.0, 3.0, 10.0)  # in units of the lamp
NOSE_SLIPS_MM = (0.0, 1.0, 2.0, 3.0)
CALIBRATION_TARGETS = Targets(columns=5, rows=3, azimuth_deg=17, elevation_deg=12).directions_deg
TEST_TARGETS = Targets(columns=2, rows=2, azimuth_deg=10, elevation_deg=7).directions_deg
_CODE = ("evaluation/sweeps.py", "tracking", "measures", "study", "virtual", "rendering", "optics")


@dataclass(frozen=True)
class SweepJob:
    """One of the study's virtual subjects, before the rig that recorded them."""

    subject: str
    eye: Literal["left", "right"]
    rig: Rig
    lenses: tuple[LensProfile, ...]
    cache_dir: Path

    def place(self, lens: LensProfile) -> tuple[Path, str]:
        key = key_of(self.subject, self.eye, self.rig, lens_key(lens), code_key(*_CODE))
        return self.cache_dir / self.subject / f"{lens.name}.sweep", key

    def lenses_due(self) -> list[LensProfile]:
        return [lens for lens in self.lenses if read_cached(*self.place(lens)) is None]


def sweep_jobs(results: Results) -> list[SweepJob]:
    """A job for each of the first few pooled subjects that a virtual camera saw."""
    virtual = results.pooled_sessions.query("rendered")
    jobs = []
    for subject in virtual["subject"].unique()[:MOST_SUBJECTS]:
        own = [results.jobs[name] for name in virtual.loc[virtual["subject"] == subject, "session"]]
        header = open_session(own[0].path).header
        lenses = tuple(job.lens for job in own)
        jobs.append(SweepJob(subject, header.eye, header.rig, lenses, results.study.cache_dir))
    return jobs


def run_sweep(job: SweepJob) -> list[dict[str, Any]]:
    """Each lens's mean error against true gaze, and its data loss, in each condition."""
    if due := job.lenses_due():
        from benchlab.virtual.sensor import sharing_scenes  # loads torch

        with sharing_scenes():
            for lens in due:
                write_cached(*job.place(lens), _sweep_lens(job, lens))
    return [row for lens in job.lenses for row in read_cached(*job.place(lens))]


def _sweep_lens(job: SweepJob, lens: LensProfile) -> list[dict[str, Any]]:
    from benchlab.evaluation.predictions import unseen_model
    from benchlab.rendering import nose_slip_mm
    from benchlab.tracking import CalibrationError, Estimate, Tracker
    from benchlab.virtual.sensor import VirtualSensor
    from benchlab.virtual.subject import Fixation, VirtualSubject

    subject, sensor = VirtualSubject(job.rig, job.subject, job.eye), VirtualSensor(job.rig, lens)
    tracker = Tracker.for_bench(job.rig, unseen_model(lens, job.subject), job.eye, sensor.settings)

    def scenes(
        targets_deg: Sequence[tuple[float, float]], start_s: float, nose_mm: float = 0.0
    ) -> list["Scene"]:
        """Open eyes only: among so few frames, one blink would swamp the data loss."""
        slip_mm = nose_slip_mm(nose_mm, job.rig.camera.tilt_deg)
        fixations = (Fixation(target, start_s + place) for place, target in enumerate(targets_deg))
        return [replace(subject.scene(f.onset_s + 0.8, f, slip_mm), closure=0.0) for f in fixations]

    calibration = [
        sensor.capture(scene, seed)[0] for seed, scene in enumerate(scenes(CALIBRATION_TARGETS, 0.0))
    ]
    with suppress(CalibrationError):  # which shows as total data loss
        tracker.calibrate(calibration, CALIBRATION_TARGETS)
    # Every condition repeats the same moments, so that only the swept quantity differs.
    conditions = {("nose_mm", mm): scenes(TEST_TARGETS, 60.0, mm) for mm in NOSE_SLIPS_MM}
    conditions |= {
        ("ambient", level): [_lit(scene, level) for scene in conditions["nose_mm", 0.0]]
        for level in AMBIENT_LEVELS
    }
    rows = []
    for (sweep, level), shown in conditions.items():
        row = {"subject": job.subject, "lens": lens.name, "sweep": sweep, "level": level}
        tracker.forget()
        observations = [tracker.observe(sensor.capture(scene, 100 + i)[0]) for i, scene in enumerate(shown)]
        for method in METHODS:
            estimates = [
                tracker.estimate(o, method) if tracker.calibrated else Estimate(False) for o in observations
            ]
            errors_deg = pd.Series(
                angle_between_deg([e.gaze_deg for e in estimates], [s.gaze_deg for s in shown])
            )
            row |= {f"{method}_error_deg": errors_deg.mean(), f"{method}_data_loss": errors_deg.isna().mean()}
        rows.append(row)
    return rows


def _lit(scene: "Scene", ambient: float) -> "Scene":
    """The scene under this much ambient light, with the exposure changed to keep the same total."""
    light = scene.lighting
    lamp = sum(light.lamp_levels)
    exposure = (lamp + light.ambient) / (lamp * (1 + ambient))
    levels = tuple(level * exposure for level in light.lamp_levels)
    return replace(scene, lighting=replace(light, lamp_levels=levels, ambient=ambient * lamp * exposure))


def sweep_table(results: Results) -> pd.DataFrame:
    """A row for each subject, lens, sweep and level. What is not cached is simulated here."""
    jobs = sweep_jobs(results)
    if not jobs:
        raise InputError("The sweeps need a pooled session from the virtual bench, and this study has none.")
    return pd.DataFrame([row for job in jobs for row in run_sweep(job)])


@paper_style()
def sweeps(results: Results, methods: Sequence[str] = METHODS) -> Figure:
    """Error against true gaze, and data loss, against ambient light and against slip along the nose."""
    table, styles = sweep_table(results), lens_styles(results.pooled_lenses)
    figure = new_figure(PAGE_IN, 0.55 + 1.7 * len(methods), simulated=True)
    grid = figure.subplots(len(methods), 4, squeeze=False)
    ambient, nose = (table[table["sweep"] == sweep] for sweep in ("ambient", "nose_mm"))
    ambient_ticks = (np.log10(AMBIENT_LEVELS), [f"{level:g}" for level in AMBIENT_LEVELS[:-1]] + ["10\nsun"])
    panels = (
        (ambient.assign(level=np.log10(ambient["level"])), "Ambient light / lamp", ambient_ticks),
        (nose, "Slip along the nose (mm)", (NOSE_SLIPS_MM,)),
    )
    for row, method in zip(grid, methods, strict=True):
        for (error, loss), (values, label, ticks) in zip(row.reshape(2, 2), panels, strict=True):
            plot_means(error, values, "level", f"{method}_error_deg", styles)
            error.set(ylabel="Error against true gaze (°)")
            plot_means(loss, values.assign(loss=100 * values[f"{method}_data_loss"]), "level", "loss", styles)
            loss.set(ylabel=DATA_LOSS.label, ylim=(-4, 104))
            for axes in (error, loss):
                axes.set(xlabel=label, title=f"{method} method")
                axes.set_xticks(*ticks)
    start_at_zero(grid[:, ::2].flat)
    letter_panels(grid.flat)
    lens_legend(figure, styles)
    return figure
