"""An 8-bit copy of a float graph, which is quicker on a CPU.

A model carries the ranges of its inner tensors, and the copy is made from those whenever it is opened. So
there is one file, and the copy cannot go stale.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import helper, numpy_helper

from benchlab.tracking.model import open_runtime

_LEVELS = 255
# Without VNNI, x86 adds pairs of products in 16 bits. With 7-bit weights that sum cannot saturate.
_MOST_WEIGHT, _MOST_BIAS = 64, 2**30
_UNCLIPPED_SHARE = 0.8  # of frames: clipping a rare peak costs less than coarser steps would


def measure_ranges(graph: onnx.ModelProto, images: Iterable[ArrayLike]) -> dict[str, tuple[float, float]]:
    """`ModelInfo.ranges` for a float graph, from some dozens of typical frames (H, W), from 0 to 1.

    The heads stay in float, for their precision, and so do convolutions of a constant or a single cell.
    """
    feeding: set[str] = set()
    names: set[str] = set()
    outputs = _activated_outputs(graph)
    for node in reversed(graph.graph.node):
        inner = not feeding.isdisjoint(node.output)
        if inner or node.op_type == "Conv":
            feeding.update(node.input)
        if inner and node.op_type == "Conv":
            names |= {node.input[0], outputs[node.output[0]]}
    if not names:
        return {}
    probed = onnx.ModelProto()
    probed.CopyFrom(graph)
    ordered = sorted(names)
    probed.graph.output.extend(map(helper.make_empty_tensor_value_info, ordered))
    runtime, extremes = open_runtime(probed, Path(graph.graph.name)), []
    for image in images:
        tensors = runtime.run(ordered, {"image": np.asarray(image, np.float32)[None, None]})
        extremes.append([(-tensor.min(), tensor.max()) for tensor in tensors])
    reaches = np.quantile(extremes, _UNCLIPPED_SHARE, axis=0).tolist()
    varies = np.ptp(extremes, axis=0).any(axis=1)
    return {
        name: (-below, above)
        for name, (below, above), tensor, varying in zip(ordered, reaches, tensors, varies, strict=True)
        if varying and tensor.shape[2:] != (1, 1)
    }


def quantised(graph: onnx.ModelProto, ranges: Mapping[str, tuple[float, float]]) -> onnx.ModelProto:
    """A copy that rounds these tensors, and the weights of convolutions between them.

    It is in ONNX's QDQ form, which ONNX Runtime fuses into integer kernels.
    """
    copy = onnx.ModelProto()
    copy.CopyFrom(graph)
    weights = {tensor.name: tensor for tensor in graph.graph.initializer}
    outputs, nodes = _activated_outputs(graph), []
    for node in graph.graph.node:
        if node.op_type == "Identity" and node.input[0] in weights:  # Exporters store equal weights once.
            weights[node.output[0]] = weights[node.input[0]]
    steps: dict[str, float] = {}

    def constants(name: str, *arrays: NDArray[np.generic]) -> list[str]:
        tensors = [numpy_helper.from_array(array, f"{name}/{i}") for i, array in enumerate(arrays)]
        copy.graph.initializer.extend(tensors)
        return [tensor.name for tensor in tensors]

    for node in copy.graph.node:
        if (
            node.op_type == "Conv"
            and node.input[0] in steps
            and outputs[node.output[0]] in ranges
            and all(name in weights for name in node.input[1:])
        ):
            kernels, *biases = (numpy_helper.to_array(weights[name]) for name in node.input[1:])
            scales = abs(kernels).reshape(len(kernels), -1).max(axis=1) / _MOST_WEIGHT + 1e-12
            input_step = steps[node.input[0]]
            for bias in biases:  # That of a channel with next to no weights must still fit.
                scales = np.maximum(scales, abs(bias) / input_step / _MOST_BIAS)
            parts = [(kernels, scales, np.int8), *((bias, scales * input_step, np.int32) for bias in biases)]
            for place, (values, scale, kind) in enumerate(parts, 1):
                name = node.input[place] = f"{node.output[0]}/weights{place}"
                levels = np.rint(values.T / scale).T.astype(kind)
                inputs = constants(name, levels, scale.astype(np.float32), np.zeros(len(scale), kind))
                nodes.append(helper.make_node("DequantizeLinear", inputs, [name], axis=0))
        nodes.append(node)
        if (name := node.output[0]) in ranges:
            least, most = min(ranges[name][0], 0), max(ranges[name][1], 1e-3)
            step = steps[name] = (most - least) / _LEVELS
            grid = constants(
                f"{name}/int8", np.array(step, np.float32), np.array(round(-least / step), np.uint8)
            )
            node.output[0] = f"{name}/float"
            nodes.append(helper.make_node("QuantizeLinear", [node.output[0], *grid], [f"{name}/int8"]))
            nodes.append(helper.make_node("DequantizeLinear", [f"{name}/int8", *grid], [name]))
    del copy.graph.node[:]
    copy.graph.node.extend(nodes)
    return copy


def _activated_outputs(graph: onnx.ModelProto) -> dict[str, str]:
    """For each node's output, that of the ReLU after it, or else itself. Rounding does a ReLU's work."""
    outputs = {node.output[0]: node.output[0] for node in graph.graph.node}
    return outputs | {node.input[0]: node.output[0] for node in graph.graph.node if node.op_type == "Relu"}
