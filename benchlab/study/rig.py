"""The rig file: which instruments make the bench, their limits, and where they stand."""

import hashlib
import json
import math
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    BeforeValidator,
    Field,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    StringConstraints,
    ValidationInfo,
    field_validator,
    model_validator,
)

from benchlab.study.lens import LensProfile
from benchlab.study.record import Record

VIRTUAL = "virtual"
DEFAULT_EXPOSURE_MS = 5.0
_SERIAL_STAGES = ("kdc101", "esp300", "zaber")

PixelFormat = Literal["Mono8", "Mono10", "Mono12", "Mono16"]
DriverName = Annotated[str, StringConstraints(to_lower=True)]
SerialNumber = Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)]
# A YAML reader may hand over text, which pydantic converts for an int but not for a Literal.
Sign = Annotated[
    Literal[1, -1], BeforeValidator(lambda value: {"1": 1, "+1": 1, "-1": -1}.get(str(value), value))
]


class Roi(Record):
    """The part of the sensor that is read, in pixels after binning."""

    x: NonNegativeInt = 0
    y: NonNegativeInt = 0
    width: PositiveInt
    height: PositiveInt


class CameraSettings(Record):
    """What is written to the camera. An exposure or gain of None leaves the camera's own."""

    exposure_ms: PositiveFloat | None = DEFAULT_EXPOSURE_MS
    gain_db: float | None = 0.0
    roi: Roi | None = None
    """None is the whole sensor."""
    binning: int = Field(default=1, ge=1, le=16)
    flip_x: bool = False
    flip_y: bool = False
    pixel_format: PixelFormat = "Mono8"
    trigger: Literal["software", "continuous"] = "software"
    centre_px: tuple[float, float] | None = None
    """Where the lens's axis meets a frame taken with these settings. None is the frame's middle."""

    @property
    def full_scale(self) -> int:
        """The value of a saturated pixel."""
        return 2 ** int(self.pixel_format.removeprefix("Mono")) - 1


class CameraConfig(Record):
    driver: DriverName = VIRTUAL
    cti: str | None = None
    """The full path of the vendor's GenTL producer."""
    serial: SerialNumber | None = None
    pixel_pitch_um: PositiveFloat | None = None
    """Before binning. None gives a virtual camera the pitch and shape of each lens's profile."""
    tilt_deg: float = Field(default=25.0, ge=-60, le=60)
    eye_distance_mm: PositiveFloat = 30.0
    frame_rate_hz: float = Field(default=30.0, gt=0, le=10_000)
    mirrored_x: bool = False
    """As mounted, with no flip set, the subject's right shows on the image's right."""
    mirrored_y: bool = False
    """As mounted, with no flip set, the brow shows at the bottom."""
    settings: CameraSettings = Field(default_factory=CameraSettings)
    lenses: dict[str, CameraSettings] = Field(default_factory=dict)
    """Settings by lens. What a lens leaves out comes from `settings`."""
    options: dict[str, JsonValue] = Field(default_factory=dict)
    """For a lab's own driver."""

    @field_validator("lenses", mode="before")
    @classmethod
    def _inherit_settings(cls, lenses: Any, info: ValidationInfo) -> Any:
        if not isinstance(lenses, dict):
            return lenses
        shared = dict(info.data.get("settings", {}))
        return {name: shared | own if isinstance(own, dict) else own for name, own in lenses.items()}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.driver != VIRTUAL and self.pixel_pitch_um is None:
            raise ValueError("a real camera needs pixel_pitch_um, from its data sheet")
        if self.driver == "genicam" and not (self.cti and self.serial):
            raise ValueError("a genicam camera needs cti (the vendor's .cti file) and serial (on its label)")
        return self


class StageConfig(Record):
    """One axis. Positions are in the controller's own coordinates, after homing."""

    driver: DriverName = VIRTUAL
    serial: SerialNumber | None = None
    port: str | None = None
    """Where to look if no USB port carries `serial` or `usb_serial`."""
    usb_serial: SerialNumber | None = None
    """The serial number of the USB port or adapter, where it is not the stage's own."""
    baud: PositiveInt | None = None
    axis: int = Field(default=1, ge=1, le=9)
    """The axis of a controller that has several."""
    counts_per_mm: PositiveFloat | None = None
    direction: Sign = 1
    """+1 if a rising position is +X (the subject's right) or +Z (away from the eye)."""
    travel_mm: tuple[float, float]
    speed_mm_s: PositiveFloat = 1.5
    max_speed_mm_s: PositiveFloat = 2.0
    tolerance_mm: float = Field(default=0.005, ge=0.0002, le=0.1)
    park_mm: float
    neutral_mm: float | None = None
    """Virtual stages only: on a real bench, neutral is set for each subject and lens."""
    settle_s: float = Field(default=0.2, ge=0, le=60)
    home_timeout_s: PositiveFloat = 120.0
    options: dict[str, JsonValue] = Field(default_factory=dict)
    """For a lab's own driver, and `home_mode` for an ESP300."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        low_mm, high_mm = self.travel_mm
        if low_mm >= high_mm:
            raise ValueError(f"travel_mm is [{low_mm:g}, {high_mm:g}]: give the lower end first")
        for name, position_mm in (("park_mm", self.park_mm), ("neutral_mm", self.neutral_mm)):
            if position_mm is not None and not low_mm <= position_mm <= high_mm:
                raise ValueError(
                    f"{name} is {position_mm:g}: keep it within travel_mm, {low_mm:g} to {high_mm:g}"
                )
        if self.speed_mm_s > self.max_speed_mm_s:
            raise ValueError(
                f"speed_mm_s is {self.speed_mm_s:g}: keep it to max_speed_mm_s, {self.max_speed_mm_s:g}"
            )
        if self.driver == VIRTUAL and self.neutral_mm is None:
            raise ValueError("a virtual stage needs neutral_mm, the position where it faces the eye")
        if self.driver != VIRTUAL and self.neutral_mm is not None:
            raise ValueError("remove neutral_mm: on a real stage, `benchlab stage STUDY set-neutral` sets it")
        if self.driver in _SERIAL_STAGES and self.serial is None:
            raise ValueError(f"a {self.driver} stage needs serial, the number on its label")
        if self.driver == "zaber" and self.counts_per_mm is None:
            raise ValueError("a zaber stage needs counts_per_mm: 1000 over its microstep size in µm")
        if self.counts_per_mm is not None and self.tolerance_mm * self.counts_per_mm < 2:
            raise ValueError(f"tolerance_mm must span two counts, so at least {2 / self.counts_per_mm:.4g}")
        return self


class Stages(Record):
    x: StageConfig
    z: StageConfig

    @model_validator(mode="after")
    def _check(self) -> Self:
        x, z = ((s.driver, s.serial, s.axis) for s in (self.x, self.z))
        if x == z and self.x.serial is not None:
            raise ValueError(f"x and z both name serial {self.x.serial}: give each its own stage")
        return self


class DisplayConfig(Record):
    """A flat screen, square to the subject's straight ahead. x is right and y up from its middle."""

    driver: DriverName = VIRTUAL
    monitor: NonNegativeInt = 0
    size_mm: tuple[PositiveFloat, PositiveFloat] = (531.0, 299.0)
    distance_mm: PositiveFloat = 600.0
    right_eye_mm: tuple[float, float] = (0.0, 0.0)
    """The point of the screen straight ahead of a tracked right eye."""
    left_eye_mm: tuple[float, float] = (0.0, 0.0)
    options: dict[str, JsonValue] = Field(default_factory=dict)

    def target_mm(self, target_deg: tuple[float, float], eye: str = "right") -> tuple[float, float]:
        """Where to draw a target that lies at this Fick azimuth and elevation from the tracked eye."""
        azimuth, elevation = map(math.radians, target_deg)
        x_mm, y_mm = self.left_eye_mm if eye == "left" else self.right_eye_mm
        return (
            x_mm + self.distance_mm * math.tan(azimuth),
            y_mm + self.distance_mm * math.tan(elevation) / math.cos(azimuth),
        )

    def shows(self, target_deg: tuple[float, float], eye: str = "right") -> bool:
        """Whether the target falls on the screen."""
        position_mm = self.target_mm(target_deg, eye)
        return all(abs(at) <= size / 2 for at, size in zip(position_mm, self.size_mm, strict=True))


class Source(Record):
    """The infrared light at the eye, and the limits that the lab has approved."""

    irradiance_mw_cm2: NonNegativeFloat | None = None
    approved_irradiance_mw_cm2: PositiveFloat | None = None
    approved_minutes: PositiveFloat | None = None

    @property
    def missing(self) -> list[str]:
        return [f"source.{name}" for name, value in self if value is None]

    @property
    def problem(self) -> str | None:
        """Why no person may face this source, with the mend."""
        measured, approved = self.irradiance_mw_cm2 or 0.0, self.approved_irradiance_mw_cm2 or 0.0
        if self.missing:
            return (
                f"a person needs {', '.join(self.missing)}. "
                "Measure the infrared light at the eye, and enter the limits that your lab has approved."
            )
        if measured > approved:
            return (
                f"source.irradiance_mw_cm2 is {measured:g}, above the approved {approved:g}. "
                "Dim the source and measure it again."
            )
        return None


class Safety(Record):
    min_clearance_mm: PositiveFloat = 5.0
    """The hardware never comes nearer to the face than this."""
    gap_mm: PositiveFloat | None = None
    """From hardware to face at neutral. With real stages the operator measures it instead."""


class VirtualConfig(Record):
    seed: NonNegativeInt = 0
    ambient: NonNegativeFloat = 0.1
    """Room light, in units of the lamp."""
    brightness: PositiveFloat = 1.0
    diameter_error_nm: NonNegativeFloat = 0.0
    spacing_error_um: float = 0.0
    """How much farther from the sensor the lens sits than designed."""
    wavelength_shift_nm: float = 0.0
    realtime: bool = False


class SensorGeometry(NamedTuple):
    """How to read a raw frame. Flipped as stated, it shows the subject's right on its left."""

    pitch_um: float
    full_scale: int
    flip_x: bool
    flip_y: bool
    centre_px: tuple[float, float] | None
    """The lens's axis in the raw frame's own pixels, or None for its middle."""


class Rig(Record):
    """A whole bench. The virtual bench and a real one differ only in this file."""

    name: str
    camera: CameraConfig = Field(default_factory=CameraConfig)
    stages: Stages
    display: DisplayConfig = Field(default_factory=DisplayConfig)
    source: Source = Field(default_factory=Source)
    safety: Safety = Field(default_factory=Safety)
    virtual: VirtualConfig = Field(default_factory=VirtualConfig)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.moves_hardware and self.safety.gap_mm is not None:
            raise ValueError(
                "remove safety.gap_mm: with real stages it is measured for each subject and lens"
            )
        return self

    @property
    def simulated(self) -> bool:
        """Whether images or positions are made up, so that a session measures nothing real."""
        return VIRTUAL in (self.camera.driver, self.stages.x.driver, self.stages.z.driver)

    @property
    def moves_hardware(self) -> bool:
        """Whether any stage is real, and so could reach a face."""
        return {self.stages.x.driver, self.stages.z.driver} != {VIRTUAL}

    @property
    def all_virtual(self) -> bool:
        return not self.moves_hardware and self.camera.driver == self.display.driver == VIRTUAL

    @property
    def fingerprint(self) -> str:
        """Changes with any value in the file, but not with its comments or layout."""
        text = json.dumps(self.model_dump(mode="json", exclude_defaults=True), sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def camera_settings(self, lens_name: str) -> CameraSettings:
        return self.camera.lenses.get(lens_name, self.camera.settings)

    def sensor_geometry(self, lens: LensProfile, settings: CameraSettings | None = None) -> SensorGeometry:
        """The geometry of frames taken with `settings`, by default this lens's own."""
        settings = settings or self.camera_settings(lens.name)
        return SensorGeometry(
            pitch_um=(self.camera.pixel_pitch_um or lens.pitch_um) * settings.binning,
            full_scale=settings.full_scale,
            flip_x=settings.flip_x != self.camera.mirrored_x,
            flip_y=settings.flip_y != self.camera.mirrored_y,
            centre_px=settings.centre_px,
        )
