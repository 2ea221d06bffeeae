"""ONNX files: loading them safely, what they say of themselves, and what they cost."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import onnx
import onnxruntime
from google.protobuf.message import DecodeError, Message  # type: ignore[import-untyped,unused-ignore]
from pydantic import FiniteFloat, JsonValue, PositiveFloat, PositiveInt, ValidationError

from benchlab.errors import InputError
from benchlab.study.record import Record

METADATA_KEY = "benchlab"
MAX_MODEL_BYTES = 256 * 2**20
_EXPORT_AGAIN = "Export it again, as the model contract in docs/tracking.md describes."


class ModelInfo(Record):
    """What a lens's model was made for. It is stored as JSON in the ONNX metadata, under `benchlab`."""

    format_version: Literal[1] = 1
    lens: str
    optics_fingerprint: str
    pitch_um: PositiveFloat
    shape_px: tuple[PositiveInt, PositiveInt]
    trained_on: tuple[str, ...] = ()
    """The recorded subjects whose frames it has seen."""
    recipe: dict[str, JsonValue] = {}  # noqa: RUF012 (pydantic copies defaults)
    ranges: dict[str, tuple[FiniteFloat, FiniteFloat]] = {}  # noqa: RUF012
    """Of inner tensors, from `int8.measure_ranges`. With these, the tracker runs an 8-bit copy."""

    def stamp(self, graph: onnx.ModelProto) -> None:
        """Write this into a graph's metadata, keeping its other entries."""
        entries = {entry.key: entry.value for entry in graph.metadata_props}
        onnx.helper.set_model_props(graph, {**entries, METADATA_KEY: self.model_dump_json()})


def load_graph(path: Path) -> onnx.ModelProto:
    """Read a model that is plain arithmetic: it can run no code, read no other file and hold no loop."""
    if not path.is_file():
        raise InputError(f"{path}: there is no such model. Name another, or make it with `benchlab train`.")
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise InputError(f"{path}: a model may be at most {MAX_MODEL_BYTES // 2**20} MB. Use a smaller one.")
    try:
        graph = onnx.load_model_from_string(path.read_bytes())
    except DecodeError as error:
        raise InputError(f"{path}: this is not an ONNX model, or it is cut short. {_EXPORT_AGAIN}") from error
    if not graph.graph.node:
        raise InputError(f"{path}: this holds no ONNX graph. {_EXPORT_AGAIN}")
    for part in _parts(graph):
        if isinstance(part, onnx.TensorProto) and part.data_location == onnx.TensorProto.EXTERNAL:
            raise InputError(f"{path}: tensor {part.name!r} is kept in another file. Save the model as one.")
        if isinstance(part, onnx.NodeProto) and (
            part.domain not in ("", "ai.onnx") or any(a.HasField("g") or a.graphs for a in part.attribute)
        ):
            raise InputError(
                f"{path}: operator {part.op_type!r} is not allowed: a model may use only standard ONNX "
                f"operators, with no loops or branches. {_EXPORT_AGAIN}"
            )
    return graph


def open_runtime(graph: onnx.ModelProto, path: Path) -> onnxruntime.InferenceSession:
    """Compile a graph from `load_graph` for one core. `path` names it in errors."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1  # batch work has a process for each core
    options.log_severity_level = 4
    options.add_session_config_entry("session.load_model_format", "ONNX")
    try:
        return onnxruntime.InferenceSession(graph.SerializeToString(), options, ["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise InputError(f"{path}: ONNX Runtime cannot load this model ({error}). {_EXPORT_AGAIN}") from error


def read_model_info(path: Path) -> ModelInfo:
    """What the model at `path` was made for."""
    return info_of(load_graph(path), path)


def info_of(graph: onnx.ModelProto, path: Path) -> ModelInfo:
    """What a loaded graph was made for. `path` names it in errors."""
    entries = {entry.key: entry.value for entry in graph.metadata_props}
    if METADATA_KEY not in entries:
        raise InputError(f"{path}: no {METADATA_KEY!r} metadata says which lens it is for. {_EXPORT_AGAIN}")
    try:
        return ModelInfo.model_validate_json(entries[METADATA_KEY])
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, (METADATA_KEY, *first["loc"])))
        raise InputError(f"{path}: metadata {field}: {first['msg']}. {_EXPORT_AGAIN}") from error


def count_mmacs(path: Path) -> float:
    """Millions of multiply-accumulates in a graph's convolutions and matrix products, for one frame."""
    graph = onnx.shape_inference.infer_shapes(load_graph(path), data_prop=True).graph
    shapes = {tensor.name: list(tensor.dims) for tensor in graph.initializer}
    for value in (*graph.input, *graph.value_info, *graph.output):
        shapes[value.name] = [dimension.dim_value for dimension in value.type.tensor_type.shape.dim]

    def shape(name: str) -> list[int]:
        if not shapes.get(name) or 0 in shapes[name]:
            raise InputError(f"{path}: tensor {name!r} has no fixed shape. {_EXPORT_AGAIN}")
        return shapes[name]

    total = 0
    for node in graph.node:
        if node.op_type == "Conv":
            total += math.prod(shape(node.output[0])) * math.prod(shape(node.input[1])[1:])
        elif node.op_type == "ConvTranspose":
            total += math.prod(shape(node.input[0])) * math.prod(shape(node.input[1])[1:])
        elif node.op_type == "MatMul":
            total += math.prod(shape(node.output[0])) * shape(node.input[0])[-1]
        elif node.op_type == "Gemm":
            total += math.prod(shape(node.input[0])) * shape(node.output[0])[-1]
    return total / 1e6


def _parts(message: Any) -> Iterator[Any]:
    """A protobuf message and every message inside it."""
    yield message
    for field, value in message.ListFields():
        if field.message_type is not None:
            for child in [value] if isinstance(value, Message) else value:
                yield from _parts(child)
