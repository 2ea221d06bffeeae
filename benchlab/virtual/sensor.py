"""A lens and sensor as the virtual rig has them: from a scene to raw pixels, under a camera's settings."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from benchlab.errors import InputError
from benchlab.measures import Ellipse
from benchlab.optics import Imager, read_out
from benchlab.rendering import SCENE_PITCH_UM, SCENE_VIEW, Scene, render
from benchlab.study.lens import LensProfile
from benchlab.study.rig import DEFAULT_EXPOSURE_MS, CameraSettings, Rig, Roi

_MOST_SHARED_SCENES = 1024  # 400 MB


class _Rendered(NamedTuple):
    radiance: torch.Tensor
    depth_mm: torch.Tensor
    pupil: Ellipse | None


_shared: ContextVar[dict[Scene, _Rendered] | None] = ContextVar("shared scenes", default=None)


@contextmanager
def sharing_scenes() -> Iterator[None]:
    """Within this block, a scene that several lenses see is rendered only once."""
    token = _shared.set({})
    try:
        yield
    finally:
        _shared.reset(token)


class VirtualSensor:
    """`settings` are those that it holds: the rig's for this lens by default, with every gap filled in."""

    def __init__(self, rig: Rig, lens: LensProfile, settings: CameraSettings | None = None) -> None:
        settings = settings or rig.camera_settings(lens.name)
        self._geometry = rig.sensor_geometry(lens, settings)
        height, width = (round(side * lens.pitch_um / self._geometry.pitch_um) for side in lens.shape_px)
        self.shape_px = (height, width)
        self._roi = roi = settings.roi or Roi(width=width, height=height)
        if roi.x + roi.width > width or roi.y + roi.height > height:
            raise InputError(f"The camera's roi ({roi}) must lie within its {width}×{height} pixels.")
        exposure_ms, gain_db = settings.exposure_ms or DEFAULT_EXPOSURE_MS, settings.gain_db or 0.0
        self.settings = settings.replace(roi=roi, exposure_ms=exposure_ms, gain_db=gain_db)

        flaws = rig.virtual
        # Measuring a virtual lens does not change it: it stays the design with the rig's flaws.
        fitted = lens if lens.measured_for_real else lens.as_designed()
        self.imager = Imager(
            fitted.replace(pitch_um=self._geometry.pitch_um),
            flaws.diameter_error_nm,
            flaws.seed,
            wavelength_shift_nm=flaws.wavelength_shift_nm,
            spacing_error_um=flaws.spacing_error_um,
        ).requires_grad_(False)
        gain = 10 ** (gain_db / 20)
        self._level = rig.virtual.brightness * exposure_ms / DEFAULT_EXPOSURE_MS * gain
        sensor = self.imager.sensor
        bits = settings.full_scale.bit_length()
        self._sensor = replace(sensor, full_scale_e=sensor.full_scale_e / gain, bits=bits)

    def capture(self, scene: Scene, noise_seed: int) -> tuple[NDArray[Any], Ellipse | None]:
        """The raw frame, and the true pupil in its pixels, or None if the eye is closed."""
        radiance, depth_mm, pupil = _render_once(scene)
        signal = self.imager.expose(radiance.float(), depth_mm.float(), SCENE_PITCH_UM, self.shape_px)
        return self.read(signal[0], noise_seed), pupil and self._in_frame(pupil)

    def read(self, signal: torch.Tensor, noise_seed: int) -> NDArray[Any]:
        """The raw frame of a clean signal (`shape_px`), where 1 fills a pixel at the default exposure."""
        shares = read_out(signal * self._level, self._sensor, torch.Generator().manual_seed(noise_seed))
        pixels = np.rint(shares.numpy() * self._sensor.levels)
        pixels = pixels[:: -1 if self._geometry.flip_y else 1, :: -1 if self._geometry.flip_x else 1]
        roi = self._roi
        pixels = pixels[roi.y : roi.y + roi.height, roi.x : roi.x + roi.width]
        return np.ascontiguousarray(pixels, np.uint8 if self._sensor.bits == 8 else np.uint16)

    def _in_frame(self, pupil: Ellipse) -> Ellipse:
        scale = float(self.imager.scene_scale(SCENE_PITCH_UM))
        sign_x, sign_y = (-1 if flip else 1 for flip in (self._geometry.flip_x, self._geometry.flip_y))
        height, width = self.shape_px
        return Ellipse(
            (width - 1) / 2 + sign_x * scale * (pupil.cx - (SCENE_VIEW.width - 1) / 2) - self._roi.x,
            (height - 1) / 2 + sign_y * scale * (pupil.cy - (SCENE_VIEW.height - 1) / 2) - self._roi.y,
            scale * pupil.major,
            scale * pupil.minor,
            sign_x * sign_y * pupil.angle_deg % 180,
        )


def _render_once(scene: Scene) -> _Rendered:
    shared = _shared.get()
    if shared is not None and scene in shared:
        return shared[scene]
    image = render(scene)
    radiance, depth_mm = (torch.from_numpy(array)[None].half() for array in (image.radiance, image.depth_mm))
    rendered = _Rendered(radiance, depth_mm, image.pupil if image.is_open else None)
    if shared is not None and len(shared) < _MOST_SHARED_SCENES:
        shared[scene] = rendered
    return rendered
