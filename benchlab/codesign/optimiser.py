"""Muon for the hidden convolutions, and AdamW for everything else."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from benchlab.compute import has_fast_bfloat16

_ADAM_SHARE = 0.2  # of Muon's learning rate
_WEIGHT_DECAY = 0.03
_MOMENTUM = 0.92
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # the quintic of Jordan et al., "Muon" (2024)


class Muon(torch.optim.Optimizer):
    """Nesterov momentum whose update is made orthogonal.

    `torch.optim.Muon` takes no convolution kernels, and always works in bfloat16.
    """

    def __init__(self, weights: Iterable[Tensor], learning_rate: float) -> None:
        super().__init__(weights, {"lr": learning_rate})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                if not self.state[weight]:
                    self.state[weight]["momentum"] = torch.zeros_like(weight)
                momentum = self.state[weight]["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
                update = weight.grad.lerp(momentum, _MOMENTUM).permute(0, 2, 3, 1)  # the order in memory
                matrix = _orthogonalise(update.flatten(1))
                size = group["lr"] * max(1, matrix.shape[0] / matrix.shape[1]) ** 0.5
                weight.mul_(1 - group["lr"] * _WEIGHT_DECAY)
                weight.sub_(matrix.reshape(update.shape).permute(0, 3, 1, 2), alpha=size)


def make_optimisers(network: nn.Module, learning_rate: float) -> list[torch.optim.Optimizer]:
    """The optimisers that between them train every weight of a network or of the supernet."""
    hidden: list[Tensor] = []
    others: list[Tensor] = []
    for weight in network.parameters():
        # Heads, depthwise kernels and the position input are too narrow to gain from orthogonal updates.
        (hidden if weight.ndim == 4 and min(weight.shape[:2]) >= 16 else others).append(weight)
    adam = torch.optim.AdamW(others, learning_rate * _ADAM_SHARE, (0.9, 0.98), weight_decay=0.0, fused=True)
    return [Muon(hidden, learning_rate), adam]


def _orthogonalise(matrix: Tensor) -> Tensor:
    tall = matrix.shape[0] > matrix.shape[1]
    wide = (matrix.T if tall else matrix) / (matrix.norm() + 1e-12)
    wide = wide.to(torch.bfloat16 if has_fast_bfloat16(matrix.device) else torch.float32)
    linear, cubic, quintic = _NEWTON_SCHULZ
    for _ in range(5):
        gram = wide @ wide.T
        wide = torch.addmm(wide, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), wide, beta=linear)
    return (wide.T if tall else wide).float()
