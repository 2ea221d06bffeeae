"""The subnets of the elastic MobileNetV3, as values: what can be chosen, and how to draw a choice."""

import random
from typing import Literal

from pydantic import Field

from benchlab.study.record import Record


class Block(Record):
    """A residual block. `fused` widens with one full convolution; `inverted` with a depthwise one."""

    kind: Literal["fused", "inverted"] = "fused"
    kernel: Literal[3, 5, 7] = 3
    expansion: int = Field(1, ge=1)


class Stage(Record):
    """The blocks at one resolution, and their number of channels."""

    width: int = Field(ge=8)
    blocks: tuple[Block, ...] = ()


class Architecture(Record):
    """Stages at 1/4, 1/8 and 1/16 of the image's size, and the decoder's channels at 1/4 and 1/8."""

    stages: tuple[Stage, Stage, Stage]
    decoder: tuple[int, int] = (16, 48)

    def __str__(self) -> str:
        def name(block: Block) -> str:
            return f"{block.kind[0]}{block.kernel}x{block.expansion}"

        stages = (" ".join([str(stage.width), *map(name, stage.blocks)]) for stage in self.stages)
        return " | ".join([*stages, "{} {}".format(*self.decoder)])


class StageChoices(Record):
    """What one stage may be."""

    widths: tuple[int, ...]
    depths: tuple[int, ...]
    blocks: tuple[Block, ...]


_FUSED = (Block(), Block(expansion=2))
_INVERTED = tuple(Block(kind="inverted", kernel=k, expansion=e) for k in (3, 5, 7) for e in (2, 3, 4))

# Widths are multiples of 16, which is what vector units and ONNX Runtime's blocked layout work in.
# Depthwise blocks are slow for their MACs on large maps, so only the last stage has them.
STAGE_CHOICES = (
    StageChoices(widths=(16, 32), depths=(0, 1), blocks=_FUSED[:1]),
    StageChoices(widths=(32, 48, 64), depths=(1, 2), blocks=_FUSED),
    StageChoices(widths=(64, 80, 96), depths=(2, 3, 4), blocks=_FUSED + _INVERTED),
)
DECODER_CHOICES = ((16, 32), (32, 48))

SMALLEST = Architecture(
    stages=(
        Stage(width=16),
        Stage(width=32, blocks=(Block(),)),
        Stage(width=64, blocks=(Block(kind="inverted", expansion=2),) * 2),
    ),
    decoder=(16, 32),
)


def draw(rng: random.Random) -> Architecture:
    """A random subnet."""
    stages = tuple(
        {
            "width": rng.choice(choices.widths),
            "blocks": [_draw_block(choices, rng) for _ in range(rng.choice(choices.depths))],
        }
        for choices in STAGE_CHOICES
    )
    return Architecture.model_validate({"stages": stages, "decoder": [*map(rng.choice, DECODER_CHOICES)]})


def cross(first: Architecture, second: Architecture, rng: random.Random, share: float = 0.5) -> Architecture:
    """`first`, with each of its choices taken from `second` with the probability `share`."""

    def pick(*pair: object) -> object:
        return pair[rng.random() < share]

    stages = []
    for ours, theirs in zip(first.stages, second.stages, strict=True):
        deciding = theirs if rng.random() < share else ours
        shared = [pick(*pair) for pair in zip(ours.blocks, theirs.blocks, strict=False)]
        blocks = [*shared, *deciding.blocks[len(shared) :]]
        stages.append({"width": pick(ours.width, theirs.width), "blocks": blocks})
    decoder = [pick(*pair) for pair in zip(first.decoder, second.decoder, strict=True)]
    return Architecture.model_validate({"stages": stages, "decoder": decoder})


def mutate(architecture: Architecture, rng: random.Random) -> Architecture:
    """A subnet with about a quarter of its choices drawn again."""
    return cross(architecture, draw(rng), rng, share=0.25)


def _draw_block(choices: StageChoices, rng: random.Random) -> Block:
    kind = rng.choice(choices.blocks[:1] + choices.blocks[-1:]).kind  # each kind is as likely as the other
    return rng.choice([block for block in choices.blocks if block.kind == kind])
