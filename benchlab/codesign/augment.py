"""From clean labelled images to what the network trains on. Every lens gets the same treatment."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from benchlab.codesign.network import cell_centres_px
from benchlab.codesign.pupil_targets import edge_distance_px

_WARPED_SHARE = 0.75  # of subjects. The others keep the lens's exact blur, which resampling alters.
_HARSH_SHARE = 0.25  # of subjects, who get the glints, blur and tone curves of real cameras


class Batch(NamedTuple):
    """B clean images of h by w pixels, with labels in those pixels. Runs of `group` show one subject."""

    signal: Tensor  # (B, h, w): 1 fills a pixel
    pupil: Tensor  # (B, 5): the ellipse
    anchor: Tensor  # (B, 3): u px, v px, distance mm
    visible_share: Tensor  # (B,)
    labelled: Tensor  # (B,): 1 where `pupil` is known, and 0 where it is only an estimate
    surface: Tensor  # (B, 2, any, any): distance minus the anchor's in mm, and the share of skin
    focal_px: Tensor | float
    group: int


class Targets(NamedTuple):
    """What the network should say of a batch."""

    pupil_edge_px: Tensor  # (B, 1, h/2, w/2): signed distance from the pupil's edge, negative inside
    anchor: Tensor
    visible_share: Tensor
    labelled: Tensor
    surface: Tensor  # (B, 2, h/8, w/8)
    focal_px: Tensor | float
    group: int


class _Dice:
    """Uniform draws for each frame, or alike for all frames of a subject."""

    def __init__(self, batch: Batch, generator: torch.Generator) -> None:
        self.frames, self.group, self.generator = len(batch.signal), batch.group, generator

    def by_frame(self, low: float, high: float, *shape: int, frames: int | None = None) -> Tensor:
        size = (frames or self.frames, *shape)
        return low + (high - low) * torch.rand(size, generator=self.generator, device=self.generator.device)

    def by_subject(self, low: float, high: float, *shape: int) -> Tensor:
        return self.by_frame(low, high, *shape, frames=self.frames // self.group).repeat_interleave(
            self.group, 0
        )

    def frames_of(self, share: float) -> int:
        """The number of frames that make up about this share of the subjects."""
        return round(share * self.frames / self.group) * self.group


def targets_of(batch: Batch, source_offset_px: Tensor | None = None, anchor: Tensor | None = None) -> Targets:
    """A batch's targets, after its images were warped by (B, 2, h/8, w/8) offsets, if they were."""
    rows, columns = batch.signal.shape[1:]
    if source_offset_px is None:
        source_offset_px = batch.signal.new_zeros(len(batch.signal), 2, rows // 8, columns // 8)
    surface = _resample(batch.surface, _sources_px(source_offset_px, 8), (rows, columns), "bilinear")
    anchor = batch.anchor if anchor is None else anchor
    edge_px = edge_distance_px(batch.pupil, _sources_px(source_offset_px, 2))
    return Targets(edge_px, anchor, batch.visible_share, batch.labelled, surface, batch.focal_px, batch.group)


def vary_scene(batch: Batch, generator: torch.Generator) -> tuple[Tensor, Targets]:
    """New faces and light from old: the (B, h, w) clean signal, and its targets."""
    dice = _Dice(batch, generator)
    shape = (batch.signal.shape[1], batch.signal.shape[2])
    warped = dice.frames_of(_WARPED_SHARE)
    offset_px, anchor = _warp(batch, dice, warped)
    signal = batch.signal
    if warped:
        moved = _resample(signal[:warped, None], _sources_px(offset_px[:warped], 1), shape, "bicubic")
        signal = torch.cat([moved[:, 0], signal[warped:]])
    targets = targets_of(batch, offset_px, anchor)

    log_gain = dice.by_subject(-0.5, 0.3, 1, 1, 1) + dice.by_subject(-0.2, 0.2, 1, 3, 4)
    log_gain = log_gain + dice.by_frame(-0.08, 0.08, 1, 3, 4)
    signal = signal * functional.interpolate(log_gain.exp(), shape, mode="bilinear", align_corners=True)[:, 0]
    if harsh := dice.frames_of(_HARSH_SHARE):
        glints = _glints(batch, dice, harsh)
        signal = torch.cat(
            [_soften(signal[:harsh] + glints, dice.by_subject(0, 0.3, 1, 1)[:harsh]), signal[harsh:]]
        )
    return signal.clamp_min(0), targets


def vary_camera(image: Tensor, batch: Batch, generator: torch.Generator) -> Tensor:
    """Give the first subjects' (B, h, w) images another tone curve, black level and noise."""
    dice = _Dice(batch, generator)
    if not (harsh := dice.frames_of(_HARSH_SHARE)):
        return image
    gamma, black, noise = (dice.by_subject(*span, 1, 1)[:harsh] for span in ((0.5, 1.3), (0, 0.2), (0, 0.02)))
    grain = torch.randn(image[:harsh].shape, generator=generator, device=image.device)
    toned = black + (1 - black) * (image[:harsh] + 1e-3) ** gamma + noise * grain
    return torch.cat([toned.clamp(0, 1), image[harsh:]])


def _warp(batch: Batch, dice: _Dice, warped: int) -> tuple[Tensor, Tensor]:
    """Reshape each subject's face by a quadratic that is fixed to the head, and shift it.

    Returns where each cell of 8 pixels comes from, as an offset, and the moved anchor.
    """
    chosen = (torch.arange(dice.frames, device=batch.signal.device) < warped)[:, None]
    # Parallax tells of the place in the field, so frames of one subject must not be shifted far apart.
    shift_px = (dice.by_subject(-4, 4, 2) + dice.by_frame(-1, 1, 2)) * chosen
    anchor = batch.anchor + functional.pad(shift_px, (0, 1))
    cells_px = cell_centres_px(batch.signal[:, None, ::8, ::8], 8)
    px_per_cm = (10 * batch.focal_px / anchor[:, 2])[:, None, None, None]
    x, y = ((cells_px - anchor[:, :2, None, None]) / px_per_cm).unbind(1)
    terms = torch.stack([x, y, x * x / 2, x * y / 2, y * y / 2], dim=1)
    strain = dice.by_subject(-0.04, 0.04, 2, 5) * chosen[:, None]
    return torch.einsum("bct,bthw->bchw", strain, terms) * px_per_cm - shift_px[:, :, None, None], anchor


def _sources_px(offset_px: Tensor, stride: int) -> Tensor:
    """(B, 2, h/stride, w/stride): where in the unwarped image each cell's centre lies."""
    offset_px = functional.interpolate(offset_px.contiguous(), scale_factor=8 / stride, mode="bilinear")
    return offset_px + cell_centres_px(offset_px, stride)


def _resample(maps: Tensor, sources_px: Tensor, shape_px: tuple[int, int], mode: str) -> Tensor:
    scale = sources_px.new_tensor([2 / shape_px[1], 2 / shape_px[0]])[:, None, None]
    grid = torch.addcmul(scale / 2 - 1, sources_px, scale).permute(0, 2, 3, 1)
    return functional.grid_sample(maps, grid, mode, "border", align_corners=False)


def _glints(batch: Batch, dice: _Dice, frames: int) -> Tensor:
    """Up to four bright spots on the cornea."""
    rows, columns = batch.signal.shape[1:]
    centres_px = (batch.pupil[:, None, :2].detach() + dice.by_frame(-20, 20, 4, 2))[:frames]
    sigma_px = dice.by_subject(0.6, 2, 1, 1)[:frames]
    peak = dice.by_subject(-1.5, 2, 4, 1)[:frames].clamp_min(0)
    x, y = (
        (-0.5 * ((torch.arange(size, device=peak.device) - centres_px[..., axis, None]) / sigma_px) ** 2)
        .clamp_min(-20)  # denormal numbers are slow
        .exp()
        for axis, size in enumerate((columns, rows))
    )
    return (y * peak).transpose(1, 2) @ x


def _soften(signal: Tensor, side_weight: Tensor) -> Tensor:
    """Blur each image with three taps each way."""
    padded = functional.pad(signal[:, None], (1, 1, 1, 1), "replicate")[:, 0]
    padded = padded[:, 1:-1].lerp((padded[:, :-2] + padded[:, 2:]) / 2, 2 * side_weight)
    return padded[..., 1:-1].lerp((padded[..., :-2] + padded[..., 2:]) / 2, 2 * side_weight)
