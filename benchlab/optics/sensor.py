"""From the light on each pixel to the numbers that a camera gives."""

from dataclasses import dataclass

import torch
from torch import Tensor

from benchlab.study.lens import Sensor


@dataclass(frozen=True)
class SensorModel:
    """A sensor at one pitch. Lower `full_scale_e` for less light, made up for by gain."""

    full_scale_e: Tensor
    read_noise_e: float
    black_level: float
    bits: int

    @classmethod
    def at_pitch(cls, sensor: Sensor, pitch_um: Tensor) -> "SensorModel":
        return cls(
            sensor.electrons_per_um2 * pitch_um**2, sensor.read_noise_e, sensor.black_level, sensor.bits
        )

    @property
    def levels(self) -> int:
        """The largest number that a pixel can read."""
        return 2**self.bits - 1

    def analogue_variance(self, signal: Tensor) -> Tensor:
        """Of shot and read noise, in full scales squared."""
        return signal.clamp(min=0) / self.full_scale_e + (self.read_noise_e / self.full_scale_e) ** 2

    def variance(self, signal: Tensor) -> Tensor:
        """Of all the noise that `read_out` adds, rounding included."""
        return self.analogue_variance(signal) + 1 / (12 * self.levels**2)


def read_out(signal: Tensor, sensor: SensorModel, generator: torch.Generator | None = None) -> Tensor:
    """Add shot noise, read noise and the black level to a clean signal, then clip and quantise it.

    Both the signal and the result are shares of full scale; times `sensor.levels`, the result is whole.
    Shot noise is drawn as a Gaussian, which lets gradients reach the pitch. They pass through the rounding.
    """
    device = signal.device if generator is None else generator.device
    noise = torch.randn(signal.shape, generator=generator, device=device).to(signal.device)
    spread = (sensor.analogue_variance(signal) + 1e-20).sqrt()
    analogue = (signal + sensor.black_level + noise * spread).clamp(0, 1)
    digital = (analogue.detach() * sensor.levels).round() / sensor.levels
    return digital + (analogue - analogue.detach()) if analogue.requires_grad else digital
