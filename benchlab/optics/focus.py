"""How far a measured lens is out of focus."""

import numpy as np
import torch
from scipy.optimize import minimize_scalar

from benchlab.optics.imager import Imager
from benchlab.optics.layers import KERNEL_RADIUS
from benchlab.study.lens import LensProfile

_SHARES_TRIED = np.linspace(-0.1, 0.1, 9)  # of the sensor's distance


@torch.no_grad()
def focus_error_um(lens: LensProfile) -> float:
    """The error of spacing that best explains a measured lens's blur, whatever really caused it.

    Bringing the sensor this much nearer would restore the design's focus.
    """
    measured, design = Imager(lens), lens.as_designed()
    assert measured.stack is not None
    depths_mm = np.quantile(measured.stack.depths_mm.numpy(), [0.1, 0.5, 0.9]).tolist()
    grid = (depths_mm, 2 * measured.kernel_pitch_um, KERNEL_RADIUS + 1)

    def shares(imager: Imager) -> torch.Tensor:
        psfs = imager.psfs(*grid)
        return psfs / psfs.sum((1, 2), keepdim=True)

    seen = shares(measured)

    def misplaced(error_um: float) -> float:
        return (shares(Imager(design, spacing_error_um=error_um)) - seen).abs().sum().item()

    tried_um = 1000 * design.sensor_distance_mm * _SHARES_TRIED
    rough_um, step_um = min(tried_um, key=misplaced), tried_um[1] - tried_um[0]
    bounds = rough_um - step_um, rough_um + step_um
    return float(minimize_scalar(misplaced, bounds=bounds, options={"xatol": 1}).x)
