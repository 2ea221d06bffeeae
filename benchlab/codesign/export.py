"""Networks to ONNX files, and back again for fine-tuning."""

import io
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn
from torch.onnx import register_custom_op_symbolic  # type: ignore[attr-defined]

from benchlab import __version__
from benchlab.codesign.architecture import Architecture
from benchlab.codesign.network import PATCH_PX, EyeNet, Outputs
from benchlab.errors import InputError
from benchlab.files import replacing
from benchlab.study.lens import LensProfile
from benchlab.tracking.int8 import measure_ranges
from benchlab.tracking.model import ModelInfo, load_graph

_ARCHITECTURE_KEY = "benchlab.architecture"
_OPSET = 17


class _Published(nn.Module):
    """The network as the tracker meets it: with probabilities, not logits."""

    def __init__(self, network: EyeNet) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        pupil, anchor, visible, depth, skin = self.network(image)
        return pupil.sigmoid(), anchor, visible.sigmoid(), depth, skin.sigmoid()


def _space_to_depth(graph: Any, image: Any, _: Any) -> Any:
    """The same as `pixel_unshuffle` for one channel, and far quicker than its usual export."""
    return graph.op("SpaceToDepth", image, blocksize_i=PATCH_PX)


def to_onnx(network: EyeNet, shape_px: tuple[int, int]) -> onnx.ModelProto:
    """The float graph for one image of this many rows and columns."""
    plain = EyeNet(network.architecture)
    plain.load_state_dict(network.state_dict())
    register_custom_op_symbolic("aten::pixel_unshuffle", _space_to_depth, _OPSET)
    file = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter keeps the weights' names and needs no further package. It warns that it is
        # the older of two, that shapes become constants, and that images are normalised one by one.
        warnings.simplefilter("ignore", DeprecationWarning)
        warnings.simplefilter("ignore", torch.jit.TracerWarning)  # type: ignore[attr-defined]
        warnings.filterwarnings("ignore", ".*instance_norm")
        torch.onnx.export(
            _Published(plain).eval(),
            (torch.zeros(1, 1, *shape_px),),
            file,  # type: ignore[arg-type]
            input_names=["image"],
            output_names=Outputs._fields,
            opset_version=_OPSET,
            dynamo=False,
        )
    graph = onnx.load_model_from_string(file.getvalue())
    onnx.helper.set_model_props(graph, {_ARCHITECTURE_KEY: network.architecture.model_dump_json()})
    return graph


def save_lens_model(
    network: EyeNet,
    lens: LensProfile,
    path: Path,
    images: Tensor,
    recipe: dict[str, Any],
    trained_on: Iterable[str] = (),
) -> None:
    """Write a lens's model, whole or not at all, with what it is for and how it was made.

    `images` (B, H, W) are typical frames. They set the ranges within which the tracker runs it in 8 bits.
    """
    graph = to_onnx(network, lens.shape_px)
    ModelInfo(
        lens=lens.name,
        optics_fingerprint=lens.fingerprint,
        pitch_um=lens.pitch_um,
        shape_px=lens.shape_px,
        trained_on=tuple(sorted(set(trained_on))),
        recipe={**recipe, "architecture": str(network.architecture), "benchlab": __version__},
        ranges=measure_ranges(graph, images.cpu().numpy()),
    ).stamp(graph)
    with replacing(path) as temporary:
        temporary.write_bytes(graph.SerializeToString())


def load_network(path: Path) -> EyeNet:
    """The network of a graph that `to_onnx` made."""
    model = load_graph(path)
    arrays = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type == "Identity" and node.input[0] in arrays:  # equal weights are stored once
            arrays[node.output[0]] = arrays[node.input[0]]
    try:
        described = {entry.key: entry.value for entry in model.metadata_props}[_ARCHITECTURE_KEY]
        with torch.device("meta"):
            network = EyeNet(Architecture.model_validate_json(described))
        weights = {name: torch.tensor(arrays[f"network.{name}"]) for name in network.state_dict()}
        network.load_state_dict(weights, assign=True)
    except (KeyError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{path}: this model was not made by `benchlab train`, so training cannot start from it. "
            "Name another with --start, such as --start codesigned."
        ) from error
    return network
