"""Telling from one image of an eye which lens is fitted.

A scene's power spectrum falls smoothly with frequency, and a lens multiplies it by its squared transfer
function. Each lens is scored by how well that product, plus white noise, explains the image's spectrum
(Whittle's likelihood), with the scene's level and slope, the noise and the eye's distance left free.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.signal.windows import tukey

from benchlab.optics import Imager
from benchlab.study import LensProfile
from benchlab.study.rig import SensorGeometry
from benchlab.tracking import crop_and_bin

Array = NDArray[np.float64]

LEAD_NEEDED = 0.02
"""How much better another lens must fit, in log likelihood per frequency. A face alone sways it by 0.01."""

_DEPTH_OFFSETS_MM = np.arange(-6.0, 7.0, 1.5)
_DEPTHS_IN_VIEW = 5  # neighbouring offsets: the eye and the skin round it span about 6 mm
_SAMPLES_PER_PIXEL = 3
_PSF_SAMPLES = 97
_LOWEST_FREQUENCY = 0.03  # cycles a pixel; below it the spectrum shows the face's shape


def other_lens_seen(
    image: NDArray[Any],
    sensor: SensorGeometry,
    fitted: LensProfile,
    lenses: Sequence[LensProfile],
    eye_distance_mm: float,
) -> str | None:
    """The name of a lens that explains a raw frame clearly better than `fitted` does, if there is one."""
    scores = LensJudge(fitted, lenses, eye_distance_mm).scores(crop_and_bin(image, sensor, fitted))
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] - scores[fitted.name] > LEAD_NEEDED else None


class LensJudge:
    """Scores lenses on images that have the pitch and shape of `fitted`."""

    def __init__(self, fitted: LensProfile, lenses: Sequence[LensProfile], eye_distance_mm: float) -> None:
        height, width = fitted.shape_px
        self._window = np.outer(tukey(height, 0.5), tukey(width, 0.5))
        self._down, self._across = np.fft.fftfreq(height), np.fft.rfftfreq(width)
        frequency = np.hypot(self._down[:, None], self._across)
        self._used = frequency > _LOWEST_FREQUENCY
        log_frequency = np.log(frequency[self._used] / 0.2)
        self._scene_terms = np.stack([np.ones_like(log_frequency), log_frequency])
        depths_mm = np.maximum(eye_distance_mm + _DEPTH_OFFSETS_MM, 1.0)
        self._gains = {lens.name: self._power_gains(lens, fitted.pitch_um, depths_mm) for lens in lenses}

    def scores(self, image: NDArray[Any]) -> dict[str, float]:
        """Each lens's log likelihood per frequency."""
        power = abs(np.fft.rfft2((image - image.mean()) * self._window))[self._used] ** 2 + 1e-12
        power /= np.median(power)
        return {name: max(self._fit(power, gain) for gain in gains) for name, gains in self._gains.items()}

    def _power_gains(self, lens: LensProfile, pitch_um: float, depths_mm: Array) -> list[Array]:
        """The squared transfer function, pixel included, with the eye nearer, as stated, and further."""
        with torch.no_grad():
            psfs = Imager(lens).psfs(depths_mm.tolist(), pitch_um / _SAMPLES_PER_PIXEL, _PSF_SAMPLES).numpy()
        places_px = np.arange(_PSF_SAMPLES) / _SAMPLES_PER_PIXEL
        down, across = (
            np.sinc(cycles)[:, None] * np.exp(-2j * np.pi * np.outer(cycles, places_px))
            for cycles in (self._down, self._across)
        )
        gains = abs(down @ (psfs / psfs.sum((1, 2), keepdims=True)) @ across.T)[:, self._used] ** 2
        return [gains[start : start + _DEPTHS_IN_VIEW].mean(0) for start in (0, 2, 4)]

    def _fit(self, power: Array, gain: Array) -> float:
        def cost(parameters: Array) -> tuple[float, Array]:
            signal, noise = gain * np.exp(parameters[:-1] @ self._scene_terms), np.exp(parameters[-1])
            expected = signal + noise
            slope = (1 - power / expected) / expected / power.size
            gradient = np.append(self._scene_terms @ (slope * signal), slope.sum() * noise)
            return float(np.mean(np.log(expected) + power / expected)), gradient

        bounds = [(-20, 20), (-6, 0), (-20, 20)]
        return -float(minimize(cost, [2.0, -3.0, 0.0], jac=True, method="L-BFGS-B", bounds=bounds).fun)
