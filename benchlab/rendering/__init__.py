"""A parametric near-infrared face and eye, and the path tracer that draws it with exact labels."""

from benchlab.rendering.face import Eyeball, Face, Lids
from benchlab.rendering.image import OPEN_SHARE, SCENE_PITCH_UM, SCENE_VIEW, Render, render
from benchlab.rendering.scene import Expression, Lighting, Scene, View, nose_slip_mm
from benchlab.rendering.tracer import Part

__all__ = [
    "OPEN_SHARE",
    "SCENE_PITCH_UM",
    "SCENE_VIEW",
    "Expression",
    "Eyeball",
    "Face",
    "Lids",
    "Lighting",
    "Part",
    "Render",
    "Scene",
    "View",
    "nose_slip_mm",
    "render",
]
