"""The supernet: one set of weights, of which every subnet uses a corner."""

from functools import lru_cache

import torch
from torch import Tensor, nn

from benchlab.codesign.architecture import DECODER_CHOICES, STAGE_CHOICES, Architecture, Stage
from benchlab.codesign.network import EyeNet, Outputs
from benchlab.errors import InputError


class Supernet(nn.Module):
    """Holds the largest form of each layer. A subnet takes the first channels and each kernel's centre."""

    def __init__(self) -> None:
        super().__init__()
        self.weights = nn.ParameterDict(
            {
                _key(name): weight
                for kind in ("fused", "inverted")
                for name, weight in EyeNet(_largest(kind)).named_parameters()
            }
        )

    def forward(self, image: Tensor, architecture: Architecture) -> Outputs:
        """Run one subnet. Gradients reach the shared weights."""
        return torch.func.functional_call(_skeleton(architecture), self._cut(architecture), image)

    def extract(self, architecture: Architecture) -> EyeNet:
        """A subnet as a plain network with its own copy of the weights, and the same outputs."""
        network = EyeNet(architecture).to(next(self.parameters()).device)
        network.load_state_dict(self._cut(architecture))
        return network

    def _cut(self, architecture: Architecture) -> dict[str, Tensor]:
        parts = {}
        for name, wanted in _skeleton(architecture).named_parameters():
            whole = self.weights.get(_key(name))
            if whole is None or any(
                size > most for size, most in zip(wanted.shape, whole.shape, strict=True)
            ):
                raise InputError(f"The network {architecture} is larger than the supernet, at {name}.")
            starts = [
                0,
                0,
                *((most - size) // 2 for most, size in zip(whole.shape[2:], wanted.shape[2:], strict=True)),
            ]
            parts[name] = whole[
                tuple(slice(at, at + size) for at, size in zip(starts, wanted.shape, strict=False))
            ]
        return parts


def _key(name: str) -> str:
    return name.replace(".", "/")  # a ParameterDict's keys may hold no dot


def _skeleton(architecture: Architecture) -> EyeNet:
    """The subnet's layers, without weights."""
    with torch.device("meta"):
        return EyeNet(architecture)


@lru_cache
def _largest(kind: str) -> Architecture:
    """The largest subnet whose blocks are of this kind wherever they can be."""
    stages = []
    for choices in STAGE_CHOICES:
        block = max(choices.blocks, key=lambda block: (block.kind == kind, block.kernel, block.expansion))
        stages.append(Stage(width=max(choices.widths), blocks=(block,) * max(choices.depths)))
    return Architecture.model_validate({"stages": stages, "decoder": [*map(max, DECODER_CHOICES)]})
