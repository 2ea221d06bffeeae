"""What training and the search minimise.

Calibration removes whatever error is constant for a subject. So most of the weight lies on how each
frame's error differs from the mean error of its subject's frames.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from benchlab.codesign.augment import Targets
from benchlab.codesign.network import Outputs, cell_centres_px
from benchlab.rendering import OPEN_SHARE
from benchlab.tracking.geometry import PUPIL_RADIUS_MM

SLIP_DEG_PER_MM = 2.0
"""The gaze error that counts as much as a millimetre of slip error."""

_DEG_PER_MM = math.degrees(1 / PUPIL_RADIUS_MM)
_RIM_PX = 5.0  # the pupil's moments are taken this far beyond its true edge


class Errors(NamedTuple):
    """Means over a batch's open eyes. Gaze, slip and Z are those left after an ideal offset calibration."""

    gaze_deg: Tensor
    slip_mm: Tensor  # in the X-Z plane
    z_mm: Tensor
    pupil_iou: Tensor
    loss: Tensor


def measure(outputs: Outputs, targets: Targets) -> Errors:
    """Compare what the network said with the truth."""
    # A pupil that is mostly hidden counts for little, and a closed eye for nothing.
    open_eye = (2 * targets.visible_share / OPEN_SHARE - 1).clamp(0, 1)
    closed_eye = (targets.visible_share < 0.02).float()

    def mean(values: Tensor, weight: Tensor = open_eye) -> Tensor:
        return (values * weight).sum() / weight.sum().clamp_min(1e-3)

    def varying(errors: Tensor) -> Tensor:
        """Each error less the mean of the subject's other frames, scaled to the spread of one frame's."""
        errors, weight = errors.unflatten(0, (-1, targets.group)), open_eye.view(-1, targets.group, 1)
        count = weight.sum(1, keepdim=True)
        deviation = errors - (errors * weight).sum(1, keepdim=True) / count.clamp_min(1e-3)
        return (deviation * (count / (count - 1).clamp_min(1)).sqrt()).flatten(0, 1)

    inside = (0.5 - targets.pupil_edge_px / 2).clamp(0, 1)
    found = outputs.pupil.sigmoid()
    moments = _moments(found * (targets.pupil_edge_px < _RIM_PX))
    true_moments = torch.where(targets.labelled[:, None] > 0, _moments(inside), moments)
    missed = functional.binary_cross_entropy_with_logits(
        outputs.pupil, inside * (1 - closed_eye)[:, None, None, None], reduction="none"
    ).sum((1, 2, 3))
    true_size_px = true_moments[:, 2:4].sum(1, keepdim=True).sqrt().detach() + 1
    pupil_loss = (
        0.01 * mean(missed, (open_eye + 0.2 * closed_eye) * targets.labelled)
        + 0.3 * mean(_length(moments[:, :2] - true_moments[:, :2]))
        + 0.3 * mean(_length((moments[:, 2:] - true_moments[:, 2:]) / true_size_px))
    )

    def gaze_deg(pupil_px: Tensor, anchor: Tensor) -> Tensor:
        """The spherical-eye solver, made linear."""
        return (pupil_px - anchor[:, :2]) * anchor[:, 2:] / targets.focal_px * _DEG_PER_MM

    gaze = gaze_deg(moments[:, :2], outputs.anchor) - gaze_deg(true_moments[:, :2], targets.anchor)
    error = outputs.anchor - targets.anchor
    error_mm = torch.cat([error[:, :2] * targets.anchor[:, 2:] / targets.focal_px, error[:, 2:]], dim=1)
    slip_mm = varying(error_mm)
    gaze_error_deg, slip_error_mm = mean(_length(varying(gaze))), mean(_length(slip_mm[:, ::2]))
    absolute_loss = 0.7 * mean(_length(error_mm[:, :2])) + 0.2 * mean(_length(error_mm[:, 2:]))

    depth_mm, skin = targets.surface.split(1, dim=1)
    visible = (0.5 + (targets.visible_share - OPEN_SHARE) / 0.2).clamp(0, 1)
    other_loss = (
        0.5 * functional.smooth_l1_loss(outputs.depth, depth_mm, beta=0.2)
        + 2.0 * functional.binary_cross_entropy_with_logits(outputs.skin, skin)
        + 0.5 * functional.binary_cross_entropy_with_logits(outputs.visible[:, 0], visible)
    )
    overlap = torch.minimum(found, inside).sum((1, 2, 3)) / torch.maximum(found, inside).sum((1, 2, 3))
    loss = gaze_error_deg + SLIP_DEG_PER_MM * slip_error_mm + absolute_loss + pupil_loss + other_loss
    return Errors(gaze_error_deg, slip_error_mm, mean(slip_mm[:, 2].abs()), mean(overlap.detach()), loss)


def _length(vectors: Tensor) -> Tensor:
    return (vectors.square().sum(1) + 1e-5).sqrt()


def _moments(shares: Tensor) -> Tensor:
    """(B, 5): the centroids of (B, 1, h/2, w/2) maps and their variances xx, yy and xy, in image pixels."""
    centres_px = cell_centres_px(shares, 2).flatten(2)[0]
    middle_px = centres_px.mean(1)
    x, y = centres_px - middle_px[:, None]
    sums = shares.flatten(1) @ torch.stack([torch.ones_like(x), x, y, x * x, y * y, x * y], dim=1)
    x, y, xx, yy, xy = (sums[:, 1:] / (sums[:, :1] + 1e-3)).unbind(1)
    return torch.stack([x + middle_px[0], y + middle_px[1], xx - x * x, yy - y * y, xy - x * y], dim=1)
