"""A lit pinhole before the virtual camera, for measuring its lens."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, pad

from benchlab.optics import Imager
from benchlab.optics.layers import KERNEL_RADIUS
from benchlab.optics.sampling import centred, spreading

_OFF_AXIS_MM = (0.37, -0.22)  # nobody places a source exactly
_SAMPLES_PER_PIXEL = 3
_FULL_PIXELS = 40.0  # its light at `distance_mm` and the default exposure


class PointSource:
    """It stands `distance_mm` before a camera whose stages are at the offsets `from_mm` (X, Z)."""

    def __init__(self, distance_mm: float, from_mm: tuple[float, float], lit: bool) -> None:
        self._distance_mm, self._from_mm, self._lit = distance_mm, from_mm, lit
        self._seen: dict[tuple[object, ...], Tensor] = {}

    def signal(self, imager: Imager, shape_px: tuple[int, int], offset_mm: tuple[float, float]) -> Tensor:
        """The clean image from these offsets of the stages."""
        if not self._lit:
            return torch.zeros(shape_px)
        view = (imager.profile.pitch_um, shape_px, offset_mm)
        if view not in self._seen:
            self._seen = {view: self._image(imager, shape_px, offset_mm)}
        return self._seen[view]

    def _image(self, imager: Imager, shape_px: tuple[int, int], offset_mm: tuple[float, float]) -> Tensor:
        depth_mm = self._distance_mm + offset_mm[1] - self._from_mm[1]
        sample_um = imager.profile.pitch_um / _SAMPLES_PER_PIXEL
        reach = round(1.2 * KERNEL_RADIUS * imager.kernel_pitch_um / sample_um)
        psf = imager.psfs([depth_mm], sample_um, 2 * reach + 1)
        right_mm, down_mm = _OFF_AXIS_MM[0] + offset_mm[0] - self._from_mm[0], _OFF_AXIS_MM[1]
        margins, nudges = [], []
        for pixels, aside_mm in zip(shape_px[::-1], (right_mm, down_mm), strict=True):
            spare = pixels * _SAMPLES_PER_PIXEL - psf.shape[-1]
            shift = aside_mm / depth_mm * 1000 * imager.sensor_distance_mm / sample_um
            before = spare // 2 + round(shift)
            margins += [before, spare - before]
            nudges.append(spreading(centred(psf.shape[-1]) + shift - round(shift), psf.shape[-1], 1))
        psf = (nudges[1] @ psf @ nudges[0].T).clamp(min=0)
        shares = avg_pool2d(pad(psf, margins), _SAMPLES_PER_PIXEL, divisor_override=1)[0]
        return shares * _FULL_PIXELS * (self._distance_mm / depth_mm) ** 2
