"""Point spread functions by torchoptics: the Rayleigh–Sommerfeld integral over an even grid on the lens."""

import math

import torch
from torchoptics import Field

from benchlab.optics.sampling import centred, spreading


class DirectPsfs:
    """`psfs` matches `Imager.psfs`. The lens and the sensor are both sampled every `spacing_um`."""

    def __init__(self, optics, depths_mm, pitch_um, size, spacing_um, dtype=torch.complex128):
        self.optics, self.spacing_mm = optics, spacing_um / 1000
        axis_mm = centred(math.ceil(optics.aperture_mm / self.spacing_mm) + 2, self.spacing_mm)
        self.x_mm, self.y_mm = axis_mm[None], axis_mm[:, None]
        radius_mm = torch.hypot(self.x_mm, self.y_mm)
        depths_mm = torch.tensor([*depths_mm, optics.focus_mm, optics.sensor_distance_mm]).double()[
            :, None, None
        ]
        paths_mm = torch.hypot(radius_mm, depths_mm) - depths_mm
        phase_rad = 2e6 * math.pi / optics.wavelength_nm * (paths_mm[:-2] - paths_mm[-2] - paths_mm[-1])
        power = ((optics.aperture_mm / 2 - radius_mm) / self.spacing_mm + 0.5).clamp(0, 1)
        self.behind_plain_lens = ((power / power.sum()).sqrt() * torch.exp(1j * phase_rad)).to(dtype)
        self.side = math.ceil((size + 2) * pitch_um / spacing_um)
        self.shares = spreading(centred(self.side, spacing_um), size, pitch_um)

    def psfs(self, code_rad):
        """With this phase, at `x_mm` and `y_mm`, on top of the plain lens's."""
        behind = self.behind_plain_lens * torch.exp(1j * code_rad)
        field = Field(behind, wavelength=self.optics.wavelength_nm / 1e6, spacing=self.spacing_mm)
        on_sensor = field.propagate(
            self.side, self.optics.sensor_distance_mm, self.spacing_mm, None, propagation_method="DIM"
        )
        return self.shares @ on_sensor.intensity().float() @ self.shares.T
