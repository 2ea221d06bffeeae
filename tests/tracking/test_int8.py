from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from benchlab import Tracker
from benchlab.measures import ellipse_iou
from benchlab.study import shipped_lens
from benchlab.tracking.int8 import measure_ranges, quantised
from benchlab.tracking.model import info_of, open_runtime


def test_a_model_with_ranges_runs_in_8_bits_and_sees_what_its_float_graph_does(frames, tmp_path):
    lens = shipped_lens("codesigned")
    graph, images = onnx.load(lens.model_path), [*frames.calibration.images, *frames.test.images]
    measured, trackers = measure_ranges(graph, [image / 255 for image in images[::2]]), []
    for name, ranges in (("float", {}), ("int8", measured)):
        info_of(graph, lens.model_path).replace(ranges=ranges).stamp(graph)
        onnx.save(graph, path := tmp_path / f"{name}.onnx")
        trackers.append(Tracker.for_lens(lens.replace(model=str(path))))
    pairs = [[tracker.observe(image) for tracker in trackers] for image in images[1::2]]
    pairs = [(exact, rounded) for exact, rounded in pairs if exact.pupil and rounded.pupil]
    assert len(pairs) > 30
    assert np.mean([ellipse_iou(exact.pupil, rounded.pupil) for exact, rounded in pairs]) > 0.99
    spread = np.std([np.subtract(exact.anchor, rounded.anchor) for exact, rounded in pairs], axis=0)
    assert (spread > 1e-3).all()
    assert (spread < (0.15, 0.15, 0.06)).all()  # px, px, mm
    assert trackers[0].mmacs == trackers[1].mmacs


@pytest.mark.parametrize("weight", [1.0, -1.0, 1e-20])
def test_the_largest_sums_and_the_smallest_weights_do_not_overflow(weight):
    constants = {
        "spread": np.ones((32, 1, 1, 1)),
        "stored": np.full((8, 32, 3, 3), weight),
        "bias": np.full(8, 20.0),
        "head": np.full((1, 8, 1, 1), 1 / 8),
    }
    nodes = [
        helper.make_node("Identity", ["stored"], ["weights"]),
        helper.make_node("Conv", ["image", "spread"], ["wide"]),
        helper.make_node("Conv", ["wide", "weights", "bias"], ["sums"]),
        helper.make_node("Conv", ["sums", "head"], ["mean"]),
    ]
    image, mean = (helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, None) for n in ("image", "mean"))
    weights = [numpy_helper.from_array(value.astype(np.float32), name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "sums", [image], [mean], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    exact = 20 + 32 * 9 * weight
    runtime = open_runtime(quantised(model, {"wide": (0, 1), "sums": (-abs(exact), abs(exact))}), Path())
    assert runtime.run(None, {"image": np.ones((1, 1, 8, 8), np.float32)})[0] == pytest.approx(
        exact, rel=0.01
    )
