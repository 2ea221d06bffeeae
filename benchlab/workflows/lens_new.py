"""A profile for a lab's own lens, from its focal length and f-number or from its phase map."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from pydantic import ValidationError

from benchlab.errors import InputError
from benchlab.optics import Imager
from benchlab.optics.arrays import write_arrays
from benchlab.optics.design import Design, unit
from benchlab.optics.imager import SCENE_DISTANCE_MM
from benchlab.optics.phase_files import read_phase_file
from benchlab.optics.sampling import centred
from benchlab.study import LensProfile, write_record
from benchlab.study.lens import Optics

RADIANS_IN = {"rad": 1.0, "deg": math.pi / 180, "waves": 2 * math.pi}

_LEAST_LIGHT = 0.5  # of a point at the eye, within a kernel
_LEAST_SMOOTHNESS = 0.4


@dataclass(frozen=True)
class PhaseMap:
    """A square table of phase delays that spans the aperture, as seen from the sensor with the brow on top.

    Attributes
    ----------
    pitch_um
        The distance between its samples.
    code_only
        Whether it leaves out the phase of the plain lens, which is then added.
    """

    path: Path
    pitch_um: float
    unit: str = "rad"
    code_only: bool = False


def new_lens(
    path: Path,
    *,
    focal_length_mm: float | None = None,
    f_number: float | None = None,
    sensor_distance_mm: float | None = None,
    eye_distance_mm: float = 30.0,
    phase_map: PhaseMap | None = None,
    pitch_um: float | None = None,
    **source: float,
) -> LensProfile:
    """Write a profile, named after its file, that `benchlab train` can give a model.

    Give the focal length or the sensor's distance, and the lens is focused on the eye; both fix the focus.
    `source` may hold `wavelength_nm` and `bandwidth_nm`. The default pitch keeps the shipped field of view.
    """
    map_path = path.with_name(f"{path.stem}-phase.npz")
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"{path}: name the new profile's .yaml file.")
    for taken in (path, map_path):
        if taken.exists():
            raise InputError(f"{taken} exists already. Choose another name for the lens.")
    if (phase_map is None) == (f_number is None) or (f_number and not focal_length_mm):
        raise InputError("Give either --focal-length-mm and --f-number, or --phase-map and --map-pitch-um.")
    distance_mm, focus_mm = _conjugates(focal_length_mm, sensor_distance_mm, eye_distance_mm)
    values = read_phase_file(phase_map.path) if phase_map else np.empty(0)
    width_mm = (
        len(values) * phase_map.pitch_um / 1000 if phase_map else (focal_length_mm or 0) / (f_number or 1)
    )
    with _naming_fields():
        geometry: dict[str, Any] = {"sensor_distance_mm": distance_mm, "focus_mm": focus_mm, **source}
        lens = LensProfile(
            name=path.stem,
            model=f"{path.stem}.onnx",
            optics=Optics(aperture_mm=round(width_mm, 9), **geometry),
        )
        lens = lens.replace(pitch_um=pitch_um or round(lens.pitch_um * distance_mm / SCENE_DISTANCE_MM, 3))
    if phase_map is None:
        lens = lens.replace(description=f"A plain lens of {focal_length_mm:g} mm at f/{f_number:g}.")
        _check_light(lens, eye_distance_mm, "Check the focal length and the sensor's distance.")
    else:
        phase_rad = _whole_phase(values, phase_map, lens)
        lens = lens.replace(description=f"From the phase map {phase_map.path.name}.")
        with TemporaryDirectory() as trial:
            _check_light(_with_map(lens, phase_rad, Path(trial, "trial.npz")), eye_distance_mm, _MAP_ADVICE)
        lens = _with_map(lens, phase_rad, map_path)
    write_record(path, lens)
    return lens.at(path.parent)


_MAP_ADVICE = (
    "Check --map-pitch-um, --unit, the wavelength and the sensor's distance. The phase is a delay, which "
    "falls outward in a converging lens. If the map leaves out the focusing phase, add --code-only."
)


def _conjugates(focal_mm: float | None, sensor_mm: float | None, eye_mm: float) -> tuple[float, float]:
    """The sensor's distance and the distance in focus, by the thin lens equation."""
    if sensor_mm is not None:
        # A sensor at the focal length sees infinity, for which a kilometre will do.
        return sensor_mm, eye_mm if focal_mm is None else round(1 / (1 / focal_mm - 1 / sensor_mm or 1e-6), 6)
    if focal_mm is None:
        raise InputError("A phase map needs --sensor-distance-mm or --focal-length-mm.")
    if focal_mm >= eye_mm:
        raise InputError(f"A focal length of {focal_mm:g} mm cannot focus on an eye at {eye_mm:g} mm.")
    return round(1 / (1 / focal_mm - 1 / eye_mm), 6), eye_mm


@contextmanager
def _naming_fields() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(
            f"The lens's {first['loc'][0]} would be {first['input']!r}. {first['msg']}."
        ) from None


def _whole_phase(values: np.ndarray, phase_map: PhaseMap, lens: LensProfile) -> np.ndarray:
    """The wrapped phase in the design's frame, which is half a turn from the lens's."""
    design, side = Design(lens), len(values)
    axis_mm = centred(side, lens.optics.aperture_mm / side)
    whole_rad, agreement = np.empty((side, side), np.float32), 0j
    for row, (numbers, y_mm) in enumerate(zip(values[::-1, ::-1], axis_mm, strict=True)):
        carrier_rad = design.carrier_rad(axis_mm, y_mm)
        code_rad = torch.from_numpy(numbers.astype(float)) * RADIANS_IN[phase_map.unit]
        code_rad = (code_rad if phase_map.code_only else code_rad - carrier_rad).nan_to_num(0, 0, 0)
        whole_rad[row] = (code_rad + carrier_rad).remainder(2 * math.pi).numpy()
        agreement += complex(unit(code_rad.diff())[torch.hypot(axis_mm, y_mm)[1:] < design.radius_mm].sum())
    # A coarse map with the wrong focusing phase aliases, and would seem to keep its light.
    if abs(agreement) < _LEAST_SMOOTHNESS * math.pi / 4 * side**2:
        raise InputError(
            f"{phase_map.path}: apart from the plain lens's, this phase changes too fast from sample to "
            f"sample. {_MAP_ADVICE}"
        )
    return whole_rad


def _with_map(lens: LensProfile, phase_rad: np.ndarray, path: Path) -> LensProfile:
    optics = lens.optics.replace(phase_map=write_arrays(path, phase_rad=phase_rad))
    return lens.replace(optics=optics).at(path.parent)


def _check_light(lens: LensProfile, eye_distance_mm: float, advice: str) -> None:
    if (share := Imager(lens).light_kept([eye_distance_mm])) < _LEAST_LIGHT:
        raise InputError(
            f"This lens would form no image of an eye at {eye_distance_mm:g} mm: only {share:.0%} of a "
            f"point's light lands near its place. {advice}"
        )
