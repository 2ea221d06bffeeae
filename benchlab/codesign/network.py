"""The eye network: a MobileNetV3 backbone with pupil, displacement and depth heads.

It has no batch normalisation. Muon trains it well without, a step is quicker, and a subnet cut from the
supernet needs no statistics of its own.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchlab.codesign.architecture import Architecture, Block

STRIDE = 16
"""An image's height and width must be multiples of this."""
PATCH_PX = 4
"""The first layer reads squares of this side as channels."""

_SQUEEZED = 32  # channels inside squeeze and excitation
_NOMINAL_DISTANCE_MM = 30.0
# Units of the raw outputs, so that each is near one.
_VOTE_PX, _DISTANCE_MM, _DEPTH_MM, _COORDINATE_PX = 16.0, 3.0, 3.0, 64.0


class Outputs(NamedTuple):
    """What the network says of a batch of B images, H by W. `pupil`, `visible` and `skin` are logits."""

    pupil: Tensor  # (B, 1, H/2, W/2)
    anchor: Tensor  # (B, 3): u px, v px, distance mm
    visible: Tensor  # (B, 1)
    depth: Tensor  # (B, 1, H/8, W/8): surface distance minus the anchor's, mm
    skin: Tensor  # (B, 1, H/8, W/8)


class EyeNet(nn.Module):
    """A plain network of the given architecture. It takes (B, 1, H, W) images from 0 to 1."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        fine, middle, coarse = (stage.width for stage in architecture.stages)
        fine_decoder, decoder = architecture.decoder
        self.entries = nn.ModuleList(
            [_conv(16, fine, 3), _conv(fine, middle, 3, 2), _conv(middle, coarse, 3, 2)]
        )
        self.stages = nn.ModuleList(
            nn.Sequential(*(_Residual(stage.width, block) for block in stage.blocks))
            for stage in architecture.stages
        )
        self.position = _conv(2, coarse, gain=0.3)
        self.context = nn.Sequential(_conv(coarse, coarse), nn.ReLU(), _conv(coarse, decoder, gain=0.3))
        self.from_coarse, self.from_middle = (
            _conv(coarse, decoder, gain=0.7),
            _conv(middle, decoder, gain=0.7),
        )
        self.decoder = _conv(decoder, decoder, 3)
        self.from_decoder = _conv(decoder, fine_decoder, gain=0.7)
        self.from_fine = _conv(fine, fine_decoder, gain=0.7)
        self.fine_decoder = _conv(fine_decoder, fine_decoder, 3)
        self.pupil_head = _conv(fine_decoder, 4, gain=0.1, bias=-3.0)
        self.cell_head = _conv(decoder, 7, gain=0.05)

    def forward(self, image: Tensor) -> Outputs:
        # The root evens out shot noise and spreads the dark tones in which the pupil's edge lies.
        standard = functional.instance_norm((image + 0.002).sqrt())
        patches = functional.pixel_unshuffle(standard, PATCH_PX).contiguous(memory_format=torch.channels_last)
        fine = self.stages[0](self.entries[0](patches).relu_())
        middle = self.stages[1](self.entries[1](fine).relu_())
        coarse = self.entries[2](middle)
        # Parallax between skin and anchor depends on where in the field they lie.
        centres_px = cell_centres_px(coarse, STRIDE)
        position = (centres_px - centres_px.mean((2, 3), keepdim=True)) / _COORDINATE_PX
        coarse = self.stages[2]((coarse + self.position(position)).relu_())

        top = self.from_coarse(coarse) + self.context(coarse.mean((2, 3), keepdim=True))
        cells = self.decoder((self.from_middle(middle) + _double(top)).relu_()).relu_()
        detail = self.fine_decoder((self.from_fine(fine) + _double(self.from_decoder(cells))).relu_()).relu_()
        pupil = functional.pixel_shuffle(self.pupil_head(detail).float(), 2)
        with torch.autocast(image.device.type, enabled=False):  # half precision cannot hold 0.1 px in 100
            weight, votes, depth, skin = self.cell_head(cells.float()).split([1, 4, 1, 1], dim=1)
            anchor, visible = _count_votes(weight, votes)
        return Outputs(pupil, anchor, visible, depth * _DEPTH_MM, skin)


def mmacs_of(architecture: Architecture, shape_px: tuple[int, int]) -> float:
    """What `count_mmacs` would find in the exported graph. The search asks this of many thousand subnets."""
    fine, middle, coarse = (stage.width for stage in architecture.stages)
    fine_decoder, decoder = architecture.decoder
    by_cell = [  # at each stage's resolution, outside its blocks
        9 * 16 * fine + fine_decoder * (fine + 9 * fine_decoder + 4),
        9 * fine * middle + decoder * (middle + 9 * decoder + fine_decoder + 7),
        9 * middle * coarse + coarse * (2 + decoder),
    ]
    total = coarse * (coarse + decoder)
    for stage, macs, stride in zip(architecture.stages, by_cell, (4, 8, STRIDE), strict=True):
        for block in stage.blocks:
            wide, taps = stage.width * block.expansion, block.kernel**2
            if block.kind == "fused":
                macs += wide * stage.width * (taps + 1)
            else:
                macs += wide * (2 * stage.width + taps)
                total += 2 * wide * _SQUEEZED
        total += macs * (shape_px[0] // stride) * (shape_px[1] // stride)
    return total / 1e6


def cell_centres_px(maps: Tensor, stride: int) -> Tensor:
    """(1, 2, h, w): x and y in the image of the centre of each cell of (B, C, h, w) maps."""
    rows, columns = (torch.arange(int(size), device=maps.device) for size in maps.shape[2:])
    return torch.stack(torch.meshgrid(columns, rows, indexing="xy"))[None] * stride + (stride - 1) / 2


def _count_votes(weight: Tensor, votes: Tensor) -> tuple[Tensor, Tensor]:
    """Each cell says where the anchor lies from itself, so the answer moves with the image."""
    share = weight.flatten(2).softmax(dim=2)
    offset_px, distance, visible = (share * votes.flatten(2)).sum(2).split([2, 1, 1], dim=1)
    centre_px = (share * cell_centres_px(votes, 8).flatten(2)).sum(2)
    distance_mm = _NOMINAL_DISTANCE_MM + distance * _DISTANCE_MM
    return torch.cat([centre_px + offset_px * _VOTE_PX, distance_mm], dim=1), visible


class _Residual(nn.Module):
    """MobileNetV3's inverted residual with squeeze and excitation, or its fused form."""

    def __init__(self, width: int, block: Block) -> None:
        super().__init__()
        wide = width * block.expansion
        self.kind = block.kind
        if block.kind == "fused":
            layers = [_conv(width, wide, block.kernel), nn.ReLU(inplace=True), _conv(wide, width, gain=0.2)]
        else:
            layers = [
                _conv(width, wide),
                nn.ReLU(inplace=True),
                _conv(wide, wide, block.kernel, groups=wide),
                nn.ReLU(inplace=True),
                _Excite(wide),
                _conv(wide, width, gain=0.4),
            ]
        # The kinds have different names, so that the supernet keeps weights for each.
        self.branch = nn.ModuleDict({block.kind: nn.Sequential(*layers)})

    def forward(self, features: Tensor) -> Tensor:
        return features + self.branch[self.kind](features)


class _Excite(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(
            _conv(width, _SQUEEZED), nn.ReLU(), _conv(_SQUEEZED, width), nn.Hardsigmoid()
        )

    def forward(self, features: Tensor) -> Tensor:
        return features * self.gate(features.mean((2, 3), keepdim=True))


def _conv(
    inputs: int,
    outputs: int,
    kernel: int = 1,
    stride: int = 1,
    *,
    groups: int = 1,
    gain: float = 1.0,
    bias: float = 0.0,
) -> nn.Conv2d:
    """A convolution with He initialisation, scaled by `gain`."""
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups)
    if not conv.weight.is_meta:
        nn.init.normal_(conv.weight, std=gain * (2 / conv.weight[0].numel()) ** 0.5)
        assert conv.bias is not None
        nn.init.constant_(conv.bias, bias)
    return conv


def _double(maps: Tensor) -> Tensor:
    return functional.interpolate(maps, scale_factor=2.0, mode="nearest")
