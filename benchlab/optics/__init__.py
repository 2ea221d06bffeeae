"""From pillars to phase, point spread functions and noisy sensor images, all differentiable."""

from benchlab.optics.imager import Imager
from benchlab.optics.layers import DepthLayers, SceneSpectra
from benchlab.optics.sensor import SensorModel, read_out

__all__ = ["DepthLayers", "Imager", "SceneSpectra", "SensorModel", "read_out"]
