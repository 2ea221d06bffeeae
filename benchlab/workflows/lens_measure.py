"""Measuring a fabricated lens before a point source: X shows its magnification, and Z its PSFs."""

import math
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from benchlab.acquisition import Motion, Operator, Question, connect, direction_check_passed
from benchlab.acquisition.capture import GRAB_TIMEOUT_S
from benchlab.errors import InputError, RunError
from benchlab.evaluation import lens_figures
from benchlab.evaluation.style import save_figure
from benchlab.optics import DepthLayers, Imager
from benchlab.optics.arrays import PsfStack
from benchlab.optics.layers import KERNEL_RADIUS
from benchlab.optics.spots import (
    Exposure,
    SpotError,
    cut_spot,
    find_spot,
    fit_perspective,
    merge,
    spot_travel_px,
)
from benchlab.progress import Progress, silent
from benchlab.study import LensProfile, State, Study, write_record
from benchlab.study.rig import DEFAULT_EXPOSURE_MS, VIRTUAL
from benchlab.study.seating import beyond_travel
from benchlab.virtual.camera import VirtualCamera

_EXPOSURE_FACTORS = (1 / 64, 1 / 16, 1 / 4, 1, 4, 16)  # a spot's peak varies a thousandfold through focus
_LEAST_REACH_MM = 5.0  # either side of the eye: its slip, and the relief of the face
_CROSSING_MM = 2.0  # either side, if the frame is wide enough
_CROSSINGS = 6
_MOST_DISCREPANCY = 0.25  # of a measured distance from the stated one; more is a mistake in the rig file
_VIRTUAL_BINNING = 3  # a virtual camera with no pixel_pitch_um is this much finer than its model's pixels


@dataclass(frozen=True)
class Sweep:
    """How to measure. The distances are from where the stages stand at the start.

    Attributes
    ----------
    distance_mm
        From the lens to the source; by default the rig's distance to the eye.
    gap_mm
        From the hardware to the source. Real stages need it.
    steps
        Distances over the range of the scenes, even in defocus. Those out of reach are left out.
    frames
        For each exposure at each distance.
    """

    distance_mm: float | None = None
    gap_mm: float | None = None
    steps: int = 25
    frames: int = 4


@dataclass(frozen=True)
class Measured:
    """The profile as it now is, a copy of it as it was, and the figure beside the design.

    `distance_mm` is how far from the lens the source turned out to be.
    """

    lens: LensProfile
    stack: PsfStack
    distance_mm: float
    earlier_path: Path
    figure_path: Path


def measure_lens(
    study: Study, lens_name: str, sweep: Sweep, operator: Operator, progress: Progress = silent
) -> Measured:
    """Measure the mounted lens and put the result in its profile, which then needs `benchlab train`."""
    lens, rig = study.lens(lens_name), study.rig
    _check(study, sweep)
    if rig.camera.pixel_pitch_um is None:
        pitch_um = lens.pitch_um / _VIRTUAL_BINNING
        study = replace(study, rig=rig.replace(camera=rig.camera.replace(pixel_pitch_um=pitch_um)))
    with connect(study, None, lens.name, operator, parts=("stages", "camera")) as bench:
        motion = Motion(study.rig, bench)
        motion.seating = motion.seating_here(sweep.gap_mm or rig.safety.gap_mm or 0.0)
        stack, perspective = _Stepper(motion, lens, sweep, operator).run(progress)
    return _save(lens, study.lens_paths[lens.name], stack, perspective, simulated=rig.simulated)


def _check(study: Study, sweep: Sweep) -> None:
    rig = study.rig
    if rig.camera.driver != VIRTUAL and rig.stages.z.driver == VIRTUAL:
        raise InputError(f"{study.rig_path}: a virtual Z stage cannot carry a real camera through focus.")
    if sweep.gap_mm is None and rig.safety.gap_mm is None:
        raise InputError("Measure the least gap from the hardware to the source, and give it with --gap MM.")
    if sweep.gap_mm and sweep.gap_mm > (sweep.distance_mm or rig.camera.eye_distance_mm):
        raise InputError("--gap cannot be more than the distance from the lens to the source. Measure both.")
    if rig.moves_hardware and not direction_check_passed(study):
        raise InputError(
            f"Z may run either way until the direction check has passed for {study.rig_path} as it is now. "
            "With the chair empty, run `benchlab doctor STUDY --move`."
        )


class _Perspective(NamedTuple):
    sensor_mm: float | None
    source_mm: float


class _Stepper:
    def __init__(self, motion: Motion, lens: LensProfile, sweep: Sweep, operator: Operator) -> None:
        self._motion, self._rig, self._camera = motion, motion.rig, motion.bench.camera
        self._sweep, self._operator = sweep, operator
        self._distance_mm = sweep.distance_mm or self._rig.camera.eye_distance_mm
        self._settings = self._camera.configure(self._rig.camera_settings(lens.name))
        self._geometry = self._rig.sensor_geometry(lens, self._settings)
        self._design = Imager(lens.as_designed()).requires_grad_(False)
        self._side_px = (
            2 * math.ceil(KERNEL_RADIUS * self._design.kernel_pitch_um / self._geometry.pitch_um) + 1
        )
        self._dark: list[Exposure] = []

    def run(self, progress: Progress) -> tuple[PsfStack, _Perspective]:
        states = self._reachable_states()
        crossings = self._reachable_crossings(states)
        question = Question("chair-empty", "X and Z will step about before the source. Is the chair empty?")
        if self._rig.moves_hardware and not self._operator.ask(question):
            raise InputError("Nothing has moved. Try again once the chair is empty.")
        self._set_source(lit=False)
        self._dark = self._expose()
        self._set_source(lit=True)
        with _spot_errors_as(InputError, "Nothing has moved"):
            find_spot(self._image(), self._side_px)
        perspective = self._perspective(crossings, progress)
        psfs, depths_mm = list[Tensor](), list[float]()
        for state in states:
            progress("Measuring the PSFs", len(psfs), len(states))
            with self._at(state) as (_, z_mm):
                depths_mm.append(perspective.source_mm + z_mm)
                like = self._design.psfs(depths_mm[-1:], self._geometry.pitch_um, self._side_px)[0]
                psfs.append(cut_spot(self._image(), like))
        progress("Measuring the PSFs", len(psfs), len(states))
        self._motion.back_away()
        return PsfStack(torch.stack(psfs), torch.tensor(depths_mm), self._geometry.pitch_um), perspective

    def _perspective(self, crossings: list[list[State]], progress: Progress) -> _Perspective:
        if not crossings:
            return _Perspective(None, self._distance_mm)
        z_mm, gains = list[float](), list[float]()
        for run_up, left, right in crossings:
            progress("Measuring the magnification", len(gains), len(crossings))
            self._motion.move_to_state(run_up)  # so that X comes to both ends from one side of its backlash
            with self._at(left) as left_mm:
                before = find_spot(self._image(), self._side_px)
            with self._at(right) as right_mm:
                travel_px = spot_travel_px(before, find_spot(self._image(), self._side_px))
            z_mm.append(left_mm[1])
            gains.append(travel_px * self._geometry.pitch_um / 1000 / (right_mm[0] - left_mm[0]))
        progress("Measuring the magnification", len(gains), len(crossings))
        found_mm = fit_perspective(z_mm, gains)
        stated_mm = self._design.sensor_distance_mm, self._distance_mm
        if not np.allclose(found_mm, stated_mm, rtol=_MOST_DISCREPANCY):
            self._motion.back_away()
            raise RunError(
                "The spot moved as if the sensor were {:.3g} mm from the lens and the source {:.3g} mm, not "
                "{:g} and {:g}. Check --distance, the rig's camera.pixel_pitch_um and the profile's "
                "sensor_distance_mm. The profile is unchanged.".format(*found_mm, *stated_mm)
            )
        return _Perspective(round(found_mm[0], 4), found_mm[1])

    @contextmanager
    def _at(self, state: State) -> Iterator[tuple[float, float]]:
        """Go to a state, give X and Z as read back, and check afterwards that the stages stayed there."""
        self._motion.move_to_state(state)
        offset_mm = self._motion.confirm_state(state)
        with _spot_errors_as(RunError, f"At {self._distance_mm + offset_mm[1]:.1f} mm"):
            yield offset_mm
        self._motion.confirm_state(state)

    def _can_reach(self, state: State) -> bool:
        rig, seating = self._rig, self._motion.seating
        assert seating is not None
        x_mm, z_mm = position_mm = seating.position_mm(rig, state)
        return not (
            beyond_travel(rig, "x", x_mm)
            or beyond_travel(rig, "z", z_mm)
            or seating.too_near(rig, position_mm)
        )

    def _reachable_crossings(self, states: list[State]) -> list[list[State]]:
        """At a few distances from far to near: a run-up, and two places on either side of the source."""
        if self._rig.stages.x.driver == VIRTUAL != self._rig.camera.driver:
            return []
        lens = self._design.profile
        spare_mm = (lens.shape_px[1] * lens.pitch_um - self._side_px * self._geometry.pitch_um) / 2000
        reach_mm = np.clip(spare_mm / 2 * DepthLayers().near_mm / lens.sensor_distance_mm, 0.3, _CROSSING_MM)
        for middle in (0, 1, -1):  # X may stand near an end of its travel
            places_mm = [round(float((middle + side) * reach_mm), 3) for side in (-1, -0.8, 1)]
            crossings = [[state.replace(x_mm=x_mm) for x_mm in places_mm] for state in reversed(states)]
            crossings = [crossing for crossing in crossings if all(map(self._can_reach, crossing))]
            if crossings and crossings[0][0].z_mm - crossings[-1][0].z_mm >= _LEAST_REACH_MM:
                return [crossings[i] for i in _spread(len(crossings), _CROSSINGS)]
        raise InputError(
            f"From here, stages.x.travel_mm and safety.min_clearance_mm do not let X cross "
            f"{2 * reach_mm:.1f} mm. Jog X to the middle of its travel, and place the source again."
        )

    def _reachable_states(self) -> list[State]:
        """From near to far, so that backlash is the same at each."""
        layers, rig = DepthLayers(), self._rig
        depths_mm = 1 / np.linspace(1 / layers.near_mm, 1 / layers.far_mm, self._sweep.steps)
        states = [State(name="point", z_mm=round(depth_mm - self._distance_mm, 3)) for depth_mm in depths_mm]
        states = list(filter(self._can_reach, states))
        from_eye_mm = [self._distance_mm + state.z_mm - rig.camera.eye_distance_mm for state in states]
        if min(from_eye_mm, default=0) > -_LEAST_REACH_MM or max(from_eye_mm) < _LEAST_REACH_MM:
            raise InputError(
                f"From here, stages.z.travel_mm and safety.min_clearance_mm do not let the lens come "
                f"{_LEAST_REACH_MM:g} mm either side of {rig.camera.eye_distance_mm:g} mm from the source. "
                "Jog Z to the middle of its travel, and place the source again."
            )
        return states

    def _set_source(self, lit: bool) -> None:
        if isinstance(self._camera, VirtualCamera):
            self._camera.face_point_source(self._distance_mm, lit)
            return
        request = (
            f"Is a point source {self._distance_mm:g} mm before the lens, and now switched on?"
            if lit
            else "Dark frames come first. Is the point source switched off or covered?"
        )
        if not self._operator.confirm(request):
            raise InputError("Nothing has moved. Try again once the source is ready.")

    def _image(self) -> np.ndarray:
        """The source's light, upright."""
        flips = self._geometry.flip_y, self._geometry.flip_x
        return np.flip(merge(self._expose(), self._dark), tuple(np.flatnonzero(flips).tolist()))

    def _expose(self) -> list[Exposure]:
        exposures, usual_ms = [], self._settings.exposure_ms or DEFAULT_EXPOSURE_MS
        for factor in _EXPOSURE_FACTORS:
            try:
                held = self._camera.configure(self._settings.replace(exposure_ms=usual_ms * factor))
            except InputError:  # beyond this camera's range, which holds the usual exposure at least
                continue
            exposure_ms = held.exposure_ms or usual_ms * factor
            self._camera.discard_stale()
            frames = np.stack([self._camera.grab(GRAB_TIMEOUT_S).image for _ in range(self._sweep.frames)])
            scale = np.float32(1 / held.full_scale)
            exposures.append(Exposure(exposure_ms, frames.mean(0, np.float32) * scale, frames.max(0) * scale))
        return exposures


@contextmanager
def _spot_errors_as(kind: type[Exception], opening: str) -> Iterator[None]:
    try:
        yield
    except SpotError as error:
        raise kind(f"{opening}: {error}") from None


def _spread(count: int, most: int) -> list[int]:
    """The first and the last of some places, and others evenly between."""
    return np.unique(np.linspace(0, count - 1, most).round().astype(int)).tolist()


def _save(
    lens: LensProfile, path: Path, stack: PsfStack, perspective: _Perspective, simulated: bool
) -> Measured:
    """Earlier measurements keep their files, since sessions and models name them."""
    stems = (path.with_name(f"{path.stem}-psfs-{number}") for number in count(1))
    stem = next(stem for stem in stems if not Path(f"{stem}.npz").exists())
    earlier_path = Path(shutil.copyfile(path, f"{stem}-before.yaml"))
    optics = lens.optics.replace(psf_stack=stack.write(Path(f"{stem}.npz"), simulated, perspective.sensor_mm))
    measured = lens.replace(optics=optics)
    write_record(path, measured)
    shown = _spread(len(stack.depths_mm), len(lens_figures.DEPTHS_MM))
    figure = lens_figures.psfs([lens.as_designed(), measured], stack.depths_mm[shown].tolist())
    return Measured(measured, stack, perspective.source_mm, earlier_path, save_figure(figure, stem)[-1])
