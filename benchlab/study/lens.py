"""A lens profile: the optics, the sensor behind them, and the model that reads their images."""

import hashlib
import json
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from benchlab.errors import InputError
from benchlab.study.record import Record

LENS_FOLDER = Path("instruments", "lenses")
"""Where a study keeps its profiles and the files that they name."""

MODELS_DIR = Path(__file__).parents[1] / "models"
_GRID_SIDES = range(4, 33)


class ArrayFile(Record):
    """An .npz file, relative to the profile. Its checksum ties the optics' fingerprint to its content."""

    file: str = Field(min_length=1)
    sha256: str = Field(pattern="^[0-9a-f]{64}$")


class Measurement(ArrayFile):
    """Point spread functions from `benchlab lens measure`. They are `simulated` if the bench was virtual.

    `sensor_distance_mm` is what the magnification showed it to be. It replaces the design's.
    """

    simulated: bool = False
    sensor_distance_mm: float | None = Field(None, ge=0.01, le=100)


class Helix(Record):
    """Ring n of `zones` ends at the radius (n / zones) ** exponent, and is a vortex of charge 2n - 1."""

    zones: int = Field(ge=2, le=100)
    exponent: float = Field(0.5, ge=0.2, le=2)


class Optics(Record):
    """A hyperbolic metalens that images `focus_mm` onto the sensor, plus the phase terms that are given.

    Attributes
    ----------
    bandwidth_nm
        The source's full width at half maximum.
    focus_mm
        The distance that is sharp. A negative one lies beyond infinity.
    split_um
        How far the image of the aperture's right half moves (x, y). The left half's moves the other way.
    phase_grid_rad
        Rows of cubic B-spline coefficients that span the aperture, from the top.
    phase_map
        A lab's own design. It replaces every other phase term.
    psf_stack
        Measured point spread functions. They replace the simulated ones.
    """

    aperture_mm: float = Field(2.0, ge=0.01, le=10)
    sensor_distance_mm: float = Field(3.0, ge=0.01, le=100)
    wavelength_nm: float = Field(850.0, ge=400, le=1600)
    bandwidth_nm: float = Field(1.0, ge=0, le=100)
    focus_mm: float = 30.0
    split_um: tuple[float, float] | None = None
    helix: Helix | None = None
    phase_grid_rad: tuple[tuple[float, ...], ...] | None = None
    phase_map: ArrayFile | None = None
    psf_stack: Measurement | None = None

    @field_validator("focus_mm")
    @classmethod
    def _not_at_the_lens(cls, focus_mm: float) -> float:
        if abs(focus_mm) < 0.1:
            raise ValueError("give the distance from the lens to what is sharp, in mm, such as 30")
        return focus_mm

    @model_validator(mode="after")
    def _terms_agree(self) -> Self:
        grid = self.phase_grid_rad
        if grid is not None and (len(grid) not in _GRID_SIDES or any(len(row) != len(grid) for row in grid)):
            raise ValueError(f"phase_grid_rad must be square, of {_GRID_SIDES[0]} to {_GRID_SIDES[-1]} rows")
        if self.phase_map and (grid or self.helix or self.split_um):
            raise ValueError("phase_map is the whole design: remove split_um, helix and phase_grid_rad")
        return self


class Sensor(Record):
    """A small near-infrared sensor. A pixel's charge at full scale grows with its area.

    `black_level` is what darkness reads, as a share of full scale.
    """

    electrons_per_um2: float = Field(30.0, gt=0)
    read_noise_e: float = Field(12.0, ge=0)
    black_level: float = Field(0.008, ge=0, lt=0.5)
    bits: int = Field(8, ge=1, le=16)


_Side = Annotated[int, Field(ge=8, le=4096)]


class LensProfile(Record):
    """One lens of a study.

    Attributes
    ----------
    pitch_um, shape_px
        The pixels that the model reads: their pitch, and their rows and columns.
    model
        The name of a shipped model, or a path that ends in .onnx.
    folds
        Further models, each fine-tuned without some subjects, so that each has one that never saw them.
    folder
        Where relative paths start. It is never saved: whoever reads a profile sets it, with `at`.
    """

    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$", max_length=64)
    description: str = ""
    model: str = Field(min_length=1)
    folds: tuple[str, ...] = ()
    pitch_um: float = Field(18.0, ge=0.5, le=200)
    shape_px: tuple[_Side, _Side] = (128, 192)
    sensor: Sensor = Field(default_factory=Sensor)
    optics: Optics = Field(default_factory=Optics)
    folder: Path | None = Field(None, exclude=True, repr=False)

    def at(self, folder: Path) -> Self:
        """This profile, with its files looked for in `folder`."""
        return self.replace(folder=folder.absolute())

    @property
    def sensor_distance_mm(self) -> float:
        """As measured, or else as designed."""
        measured = self.optics.psf_stack
        return (measured and measured.sensor_distance_mm) or self.optics.sensor_distance_mm

    @property
    def focal_px(self) -> float:
        """The focal length of the pinhole camera that has this lens's perspective."""
        return 1000 * self.sensor_distance_mm / self.pitch_um

    @property
    def measured(self) -> bool:
        return self.optics.psf_stack is not None

    @property
    def measured_for_real(self) -> bool:
        """Whether a fabricated lens was measured, and not one on the virtual bench."""
        return self.optics.psf_stack is not None and not self.optics.psf_stack.simulated

    @property
    def origin(self) -> str:
        """Where its point spread functions come from, in words."""
        return "measured" if self.measured_for_real else "measured virtually" if self.measured else "designed"

    def as_designed(self) -> Self:
        """This profile without its measurement."""
        return self.replace(optics=self.optics.replace(psf_stack=None))

    @property
    def fingerprint(self) -> str:
        """Identifies the optics. Defaults and file names are left out, so that it outlasts both."""
        values = self.optics.model_dump(mode="json", exclude_defaults=True)
        if self.sensor_distance_mm != self.optics.sensor_distance_mm:
            values["measured_distance_mm"] = self.sensor_distance_mm
        for key in values.keys() & {"phase_map", "psf_stack"}:
            values[key] = values[key]["sha256"]
        return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]

    @property
    def model_path(self) -> Path:
        return self.model_paths[0]

    @property
    def model_paths(self) -> tuple[Path, ...]:
        """The model, then the folds."""
        return tuple(
            self._locate(model) if model.lower().endswith(".onnx") else MODELS_DIR / f"{model}.onnx"
            for model in (self.model, *self.folds)
        )

    def array_path(self, array: ArrayFile) -> Path:
        """The path of the phase map or PSF stack, once its content is seen to be unchanged."""
        path = self._locate(array.file)
        if not path.is_file():
            raise InputError(f"Lens '{self.name}' needs {path}, which is missing. Put it back.")
        if file_sha256(path) != array.sha256:
            raise InputError(
                f"{path} has changed since lens '{self.name}' was made from it. "
                "Put the old file back, or make the lens again with `benchlab lens new` or `lens measure`."
            )
        return path

    def _locate(self, name: str) -> Path:
        # A profile written on Windows must open anywhere.
        return (self.folder or Path()) / name.replace("\\", "/")


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
