import random

import numpy as np
import onnx
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchlab.codesign import architecture as subnets
from benchlab.codesign.architecture import Stage
from benchlab.codesign.export import load_network, save_lens_model
from benchlab.codesign.loop import seeded
from benchlab.codesign.network import Outputs, mmacs_of
from benchlab.codesign.supernet import Supernet
from benchlab.errors import InputError
from benchlab.study import shipped_lens
from benchlab.study.starter import SHIPPED_LENSES
from benchlab.tracking import Tracker
from benchlab.tracking.model import count_mmacs, load_graph, open_runtime, read_model_info


@pytest.fixture(scope="module")
def supernet():
    with seeded(0):
        return Supernet()


def image(*shape_px):
    return torch.rand(2, 1, *shape_px, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("seed", range(6))
def test_a_subnet_is_the_same_inside_and_outside_the_supernet(supernet, seed):
    rng = random.Random(seed)
    architecture = subnets.mutate(subnets.cross(subnets.draw(rng), subnets.draw(rng), rng), rng)
    shape_px = (16 * rng.randint(2, 5), 16 * rng.randint(2, 5))
    network = supernet.extract(architecture)
    plain = network(image(*shape_px))
    with FlopCounterMode(display=False) as counter:
        network(image(*shape_px)[:1])
    torch.testing.assert_close(plain, supernet(image(*shape_px), architecture))
    assert plain.pupil.shape == (2, 1, shape_px[0] // 2, shape_px[1] // 2)
    assert mmacs_of(architecture, shape_px) == pytest.approx(counter.get_total_flops() / 2e6)


def test_a_subnet_trains_only_its_own_corner_of_the_shared_weights():
    supernet = Supernet()
    sum(output.sum() for output in supernet(image(32, 32), subnets.SMALLEST)).backward()
    depthwise = supernet.weights["stages/2/0/branch/inverted/2/weight"].grad
    assert depthwise[:128, :, 2:5, 2:5].abs().sum() > 0
    depthwise[:128, :, 2:5, 2:5] = 0
    assert not depthwise.any()
    assert supernet.weights["stages/2/0/branch/fused/0/weight"].grad is None


def test_no_subnet_is_smaller_than_the_smallest():
    rng = random.Random(0)
    costs = [mmacs_of(subnets.draw(rng), (128, 192)) for _ in range(2000)]
    assert mmacs_of(subnets.SMALLEST, (128, 192)) <= min(costs)


def test_a_network_beyond_the_supernet_is_refused(supernet):
    wide = subnets.SMALLEST.replace(stages=(Stage(width=128), *subnets.SMALLEST.stages[1:]))
    with pytest.raises(InputError, match="larger than the supernet"):
        supernet.extract(wide)


def test_an_exported_model_meets_the_contract_and_loads_again(supernet, tmp_path):
    network, path = supernet.extract(subnets.SMALLEST), tmp_path / "modèle 1.onnx"
    lens = shipped_lens("hyperbolic").replace(model=str(path), pitch_um=36, shape_px=(64, 96))
    save_lens_model(network, lens, path, torch.rand(4, *lens.shape_px), {"seed": 5}, ["S02", "S01"])

    tracker = Tracker.for_lens(lens)
    assert (tracker.model_info.trained_on, tracker.model_info.recipe["seed"]) == (("S01", "S02"), 5)
    assert tracker.mmacs == pytest.approx(mmacs_of(subnets.SMALLEST, lens.shape_px))
    frame = image(64, 96)[:1]
    found = open_runtime(load_graph(path), path).run(Outputs._fields, {"image": frame.numpy()})
    with torch.no_grad():
        pupil, anchor, visible, depth, skin = expected = network(frame)
        torch.testing.assert_close(load_network(path)(frame), expected)
    for theirs, ours in zip(
        found, (pupil.sigmoid(), anchor, visible.sigmoid(), depth, skin.sigmoid()), strict=True
    ):
        np.testing.assert_allclose(theirs, ours, atol=1e-3)


def test_training_cannot_start_from_a_foreign_graph(tmp_path):
    graph = load_graph(shipped_lens("hyperbolic").model_path)
    del graph.graph.initializer[0]
    onnx.save(graph, tmp_path / "other.onnx")
    with pytest.raises(InputError, match="not made by `benchlab train`"):
        load_network(tmp_path / "other.onnx")


def test_the_shipped_models_are_small_and_had_the_same_training():
    efforts = []
    for lens in map(shipped_lens, SHIPPED_LENSES):
        info, network = read_model_info(lens.model_path), load_network(lens.model_path)
        assert (info.optics_fingerprint, info.trained_on) == (lens.fingerprint, ())
        assert sum(weight.numel() for weight in network.parameters()) <= 1_000_000
        assert count_mmacs(lens.model_path) <= 60
        shared, own = info.recipe["stages"]
        assert (shared["lenses"], own.pop("lenses")) == (list(SHIPPED_LENSES), [lens.name])
        efforts.append((network.architecture, info.pitch_um, info.shape_px, shared, own))
    assert all(effort == efforts[0] for effort in efforts)
