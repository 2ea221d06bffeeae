"""Measuring a fabricated lens: the Z stage steps before a point source, and the profile gets the PSFs."""

import math
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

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
from benchlab.optics.spots import Exposure, SpotError, cut_spot, merge
from benchlab.progress import Progress, silent
from benchlab.study import LensProfile, State, Study, write_record
from benchlab.study.rig import DEFAULT_EXPOSURE_MS, VIRTUAL
from benchlab.study.seating import beyond_travel
from benchlab.virtual.camera import VirtualCamera

_EXPOSURE_FACTORS = (1 / 64, 1 / 16, 1 / 4, 1, 4, 16)  # a spot's peak varies a thousandfold through focus
_LEAST_REACH_MM = 5.0  # either side of the eye: its slip, and the relief of the face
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
    """The profile as it now is, a copy of it as it was, and the figure beside the design."""

    lens: LensProfile
    stack: PsfStack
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
        stack = _Stepper(motion, lens, sweep, operator).run(progress)
    return _save(lens, study.lens_paths[lens.name], stack, simulated=rig.simulated)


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


class _Stepper:
    def __init__(self, motion: Motion, lens: LensProfile, sweep: Sweep, operator: Operator) -> None:
        self._motion, self._rig, self._camera = motion, motion.rig, motion.bench.camera
        self._sweep, self._operator = sweep, operator
        self._distance_mm = sweep.distance_mm or self._rig.camera.eye_distance_mm
        self._settings = self._camera.configure(self._rig.camera_settings(lens.name))
        self._geometry = self._rig.sensor_geometry(lens, self._settings)
        self._design = Imager(lens.as_designed()).requires_grad_(False)

    def run(self, progress: Progress) -> PsfStack:
        states = self._reachable_states()
        question = Question("chair-empty", "Z will step toward the source and away. Is the chair empty?")
        if self._rig.moves_hardware and not self._operator.ask(question):
            raise InputError("Nothing has moved. Try again once the chair is empty.")
        self._set_source(lit=False)
        dark = self._expose()
        self._set_source(lit=True)
        with _spot_errors_as(InputError, "Nothing has moved"):
            self._psf(dark, self._distance_mm)
        psfs, depths_mm = list[Tensor](), list[float]()
        for state in states:
            progress("Measuring the lens", len(psfs), len(states))
            self._motion.move_to_state(state)
            depths_mm.append(self._distance_mm + self._motion.confirm_state(state)[1])
            with _spot_errors_as(RunError, f"At {depths_mm[-1]:.1f} mm"):
                psfs.append(self._psf(dark, depths_mm[-1]))
            self._motion.confirm_state(state)
        progress("Measuring the lens", len(psfs), len(states))
        self._motion.back_away()
        return PsfStack(torch.stack(psfs), torch.tensor(depths_mm), self._geometry.pitch_um)

    def _reachable_states(self) -> list[State]:
        """From near to far, so that backlash is the same at each."""
        layers, rig, seating = DepthLayers(), self._rig, self._motion.seating
        assert seating is not None
        states = []
        for depth_mm in 1 / np.linspace(1 / layers.near_mm, 1 / layers.far_mm, self._sweep.steps):
            state = State(name="point", z_mm=round(depth_mm - self._distance_mm, 3))
            position_mm = seating.position_mm(rig, state)
            if not (beyond_travel(rig, "z", position_mm[1]) or seating.too_near(rig, position_mm)):
                states.append(state)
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

    def _psf(self, dark: list[Exposure], depth_mm: float) -> Tensor:
        geometry = self._geometry
        image = merge(self._expose(), dark)[:: -1 if geometry.flip_y else 1, :: -1 if geometry.flip_x else 1]
        side = 2 * math.ceil(KERNEL_RADIUS * self._design.kernel_pitch_um / geometry.pitch_um) + 1
        return cut_spot(image, like=self._design.psfs([depth_mm], geometry.pitch_um, side)[0])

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


def _save(lens: LensProfile, path: Path, stack: PsfStack, simulated: bool) -> Measured:
    """Earlier measurements keep their files, since sessions and models name them."""
    stems = (path.with_name(f"{path.stem}-psfs-{number}") for number in count(1))
    stem = next(stem for stem in stems if not Path(f"{stem}.npz").exists())
    earlier_path = Path(shutil.copyfile(path, f"{stem}-before.yaml"))
    optics = lens.optics.replace(psf_stack=stack.write(Path(f"{stem}.npz"), simulated))
    measured = lens.replace(optics=optics)
    write_record(path, measured)
    shown = np.unique(
        np.linspace(0, len(stack.depths_mm) - 1, len(lens_figures.DEPTHS_MM)).round().astype(int)
    )
    figure = lens_figures.psfs([lens.as_designed(), measured], stack.depths_mm[shown].tolist())
    return Measured(measured, stack, earlier_path, save_figure(figure, stem)[-1])
