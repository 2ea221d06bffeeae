import pytest
import torch
from torch import nn

from benchlab.codesign import loop
from benchlab.codesign.optimiser import Muon
from benchlab.errors import RunError


def train(steps, checkpoint=None, stop_at=None):
    """Teaches a small network to subtract a row from the next, with a gain that learns beside it."""
    with loop.seeded(0):
        network = nn.Sequential(nn.Conv2d(16, 24, 3, padding=1), nn.Conv2d(24, 1, 1))
    gain, losses = nn.Parameter(torch.ones(())), []

    def loss_at(step):
        if step == stop_at:
            raise KeyboardInterrupt
        maps = torch.randn(2, 16, 6, 6, generator=torch.Generator().manual_seed(step))
        losses.append((gain * network(maps)[:, 0, 1:] - maps[:, 0].diff(dim=1)).square().mean())
        return losses[-1]

    loop.fit(network, loss_at, steps, 0.05, also=[torch.optim.Adam([gain], 0.01)], checkpoint=checkpoint)
    return [*network.parameters(), gain], losses


def test_it_learns():
    _, losses = train(80)
    assert losses[-1] < 0.05 * losses[0]


def test_a_stopped_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_CHECKPOINT_EVERY_S", -1)
    with pytest.raises(KeyboardInterrupt):
        train(8, tmp_path / "state", stop_at=5)
    resumed, losses = train(8, tmp_path / "state")
    assert len(losses) == 3
    torch.testing.assert_close(resumed, train(8)[0], rtol=0, atol=0)


def test_divergence_is_an_error():
    network = nn.Conv2d(16, 16, 1)
    with pytest.raises(RunError, match="diverged at step 1"):
        loop.fit(network, lambda step: network.weight.sum() * float("nan"), 3)


@pytest.mark.parametrize("shape", [(16, 16, 3, 3), (64, 16, 1, 1)])
def test_muon_steps_along_the_orthogonal_factor_of_the_gradient(shape):
    weight = nn.Parameter(torch.zeros(shape))
    weight.grad = (
        torch.randn(shape, generator=torch.Generator().manual_seed(0))
        * torch.linspace(0.2, 2, 16)[:, None, None]
    )
    Muon([weight], 1.0).step()
    left, _, right = torch.linalg.svd(weight.grad.flatten(1), full_matrices=False)
    assert torch.cosine_similarity(-weight.flatten(), (left @ right).flatten(), dim=0) > 0.97
