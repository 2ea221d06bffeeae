"""Angles, ellipses and errors, as pure functions. NaN in gives NaN out."""

from benchlab.measures.angles import angle_between_deg, camera_axes, fick_to_vector, vector_to_fick
from benchlab.measures.ellipses import Ellipse, ellipse_from_moments, ellipse_iou, ellipse_outline

__all__ = [
    "Ellipse",
    "angle_between_deg",
    "camera_axes",
    "ellipse_from_moments",
    "ellipse_iou",
    "ellipse_outline",
    "fick_to_vector",
    "vector_to_fick",
]
