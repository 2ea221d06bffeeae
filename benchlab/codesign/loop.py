"""The training loop. It knows nothing of lenses or eyes: the caller gives it each step's loss."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from benchlab.codesign.network import Outputs
from benchlab.codesign.optimiser import make_optimisers
from benchlab.compute import has_fast_bfloat16
from benchlab.errors import RunError
from benchlab.files import replacing
from benchlab.progress import Progress, silent

_CHECKPOINT_EVERY_S = 30.0


def derive_seed(*keys: int) -> int:
    """An independent seed for each sequence of keys, such as a run's seed and a step."""
    return int(np.random.SeedSequence([len(keys), *keys]).generate_state(1)[0])


@contextmanager
def seeded(*keys: int) -> Iterator[None]:
    """Make new networks with seeded weights, and leave torch's global generator as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(*keys))
        yield


def infer(network: nn.Module, image: Tensor, *arguments: object) -> Outputs:
    """Run a network in the quickest precision of the image's device. The outputs are float32."""
    with torch.autocast(image.device.type, torch.bfloat16, enabled=has_fast_bfloat16(image.device)):
        return network(image, *arguments)


def fit(
    network: nn.Module,
    loss_at: Callable[[int], Tensor],
    steps: int,
    learning_rate: float = 0.01,
    *,
    also: Sequence[torch.optim.Optimizer] = (),
    checkpoint: Path | None = None,
    task: str = "Training",
    progress: Progress = silent,
) -> None:
    """Train a network in place. Every rate warms up briefly, then falls in a straight line to zero.

    Parameters
    ----------
    loss_at
        The loss of a step's batch. If it depends on the step alone, a resumed run equals an unbroken one.
    also
        Optimisers of whatever learns beside the network, such as a lens.
    checkpoint
        Where to keep the state every half minute and at the end. Training resumes from it if it is there.
    """
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimisers = [*make_optimisers(network, learning_rate), *also]
    peaks = [(group, group["lr"]) for optimiser in optimisers for group in optimiser.param_groups]
    first = _restore(checkpoint, optimisers) if checkpoint and checkpoint.exists() else 0
    progress(task, first, steps)
    saved_s = time.monotonic()
    for step in range(first, steps):
        for group, peak in peaks:
            group["lr"] = peak * min((step + 1) / min(50, 1 + steps / 10), 1 - step / steps)
        loss = loss_at(step)
        if not loss.isfinite():
            raise RunError(f"Training diverged at step {step + 1}. Lower the learning rate.")
        loss.backward()
        for optimiser in optimisers:
            optimiser.step()
            optimiser.zero_grad()
        if checkpoint and (step + 1 == steps or time.monotonic() - saved_s > _CHECKPOINT_EVERY_S):
            _save(checkpoint, optimisers, step + 1)
            saved_s = time.monotonic()
        progress(task, step + 1, steps)


def _weights(optimiser: torch.optim.Optimizer) -> list[Tensor]:
    return [weight for group in optimiser.param_groups for weight in group["params"]]


def _save(path: Path, optimisers: list[torch.optim.Optimizer], done: int) -> None:
    tensors = {"done": torch.tensor(done)}
    for which, optimiser in enumerate(optimisers):
        for index, weight in enumerate(_weights(optimiser)):
            for name, value in {"weight": weight, **optimiser.state.get(weight, {})}.items():
                tensors[f"{which}/{index}/{name}"] = value.detach().contiguous()
    with replacing(path) as temporary:
        save_file(tensors, temporary)


@torch.no_grad()
def _restore(path: Path, optimisers: list[torch.optim.Optimizer]) -> int:
    tensors = load_file(path)
    done = int(tensors.pop("done"))
    weights = [_weights(optimiser) for optimiser in optimisers]
    for key, value in tensors.items():
        which, index, name = key.split("/")
        weight = weights[int(which)][int(index)]
        if name == "weight":
            weight.copy_(value)
        else:  # fused AdamW needs its state laid out in memory as the weight is
            like = torch.empty_like(weight) if value.ndim else torch.empty_like(value, device=weight.device)
            optimisers[int(which)].state[weight][name] = like.copy_(value)
    return done
