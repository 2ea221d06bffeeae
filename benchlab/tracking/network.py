"""A lens's model: checked against its contract, and run on one frame."""

import math
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import onnx

from benchlab.errors import InputError
from benchlab.measures import Ellipse
from benchlab.study.lens import LensProfile
from benchlab.tracking.frames import Image
from benchlab.tracking.int8 import quantised
from benchlab.tracking.model import ModelInfo, info_of, load_graph, open_runtime
from benchlab.tracking.pupil_map import ellipse_from_map

CELL_PX = 8
"""The side of a cell of the coarse maps."""
_PUPIL_MM = (1.0, 11.0)  # as seen through the cornea
_MIN_CRISPNESS = 0.6
_MOST_NOISE_SHARE = 0.9
_MEND = "See the model contract in docs/tracking.md."


class Observation(NamedTuple):
    """What the network saw in one frame, in the model's pixels.

    Attributes
    ----------
    image
        (H, W), from 0 to 1.
    pupil
        None where the eye is closed or lost.
    anchor
        Column, row and distance in mm of where the pupil's centre would be if the eye looked straight ahead.
    depth_mm, skin
        (H/8, W/8): the surface's distance minus the anchor's, and the share of each cell that is skin.
    """

    image: Image
    pupil: Ellipse | None
    anchor: tuple[float, float, float]
    depth_mm: Image
    skin: Image


class Network:
    """The model that a lens profile names."""

    def __init__(self, lens: LensProfile) -> None:
        self.path = lens.model_path
        graph = load_graph(self.path)
        self.info = info_of(graph, self.path)
        _check_made_for(self.info, lens, self.path)
        _check_tensors(graph, lens, self.path)
        self._runtime = open_runtime(quantised(graph, self.info.ranges), self.path)
        self._focal_px = lens.focal_px
        self._check_run(lens)

    def _check_run(self, lens: LensProfile) -> None:
        """A graph may declare shapes that it does not give, or fail only once it runs."""
        wanted = _output_shapes(lens)
        try:
            outputs = self._runtime.run(list(wanted), {"image": np.zeros((1, 1, *lens.shape_px), np.float32)})
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise InputError(f"{self.path}: the model fails when it runs ({error}). {_MEND}") from error
        for (name, shape), output in zip(wanted.items(), outputs, strict=True):
            if list(output.shape) != shape:
                raise InputError(
                    f"{self.path}: output {name!r} has the shape {list(output.shape)}, not {shape}. {_MEND}"
                )

    def observe(self, image: Image) -> Observation:
        """Run the model on a frame from `crop_and_bin`."""
        shares, anchor, visible, depth_mm, skin = self._runtime.run(
            ("pupil", "anchor", "visible", "depth", "skin"), {"image": image[None, None]}
        )
        column, row, distance_mm = anchor[0].tolist()
        pupil = None
        if visible.item() > 0.5 and math.isfinite(column + row + distance_mm) and _has_structure(image):
            pupil, crispness = ellipse_from_map(shares[0, 0])
            if pupil and not (
                crispness >= _MIN_CRISPNESS
                and _PUPIL_MM[0] <= pupil.major * distance_mm / self._focal_px <= _PUPIL_MM[1]
            ):
                pupil = None
        return Observation(image, pupil, (column, row, distance_mm), depth_mm[0, 0], skin[0, 0])


def _has_structure(image: Image) -> bool:
    """Whether pixels are more like those below them than distant ones, unlike in a blank frame or noise."""
    (height, width), flat = image.shape, image.ravel()
    near, far = (
        cv2.norm(flat[apart:], flat[:-apart], cv2.NORM_L2SQR) / (len(flat) - apart)
        for apart in (width, height // 2 * width + width // 2)
    )
    return near < _MOST_NOISE_SHARE * far


def _check_made_for(info: ModelInfo, lens: LensProfile, path: Path) -> None:
    if info.optics_fingerprint != lens.fingerprint:
        mismatch = (
            f"lens '{info.lens}' with optics {info.optics_fingerprint}, "
            f"but lens '{lens.name}' has optics {lens.fingerprint}"
        )
    elif not math.isclose(info.pitch_um, lens.pitch_um, rel_tol=1e-4):
        mismatch = f"a pitch of {info.pitch_um:g} µm, but lens '{lens.name}' has pitch_um {lens.pitch_um:g}"
    elif info.shape_px != lens.shape_px:
        mismatch = (
            f"the shape {list(info.shape_px)}, but lens '{lens.name}' has shape_px {list(lens.shape_px)}"
        )
    else:
        return
    raise InputError(
        f"{path}: this model is for {mismatch}. "
        "Name this lens's own model, or make one with `benchlab train`."
    )


def _output_shapes(lens: LensProfile) -> dict[str, list[int]]:
    height, width = lens.shape_px
    coarse = [1, 1, height // CELL_PX, width // CELL_PX]
    fine = [1, 1, height // 2, width // 2]
    return {"pupil": fine, "anchor": [1, 3], "visible": [1, 1], "depth": coarse, "skin": coarse}


def _check_tensors(graph: onnx.ModelProto, lens: LensProfile, path: Path) -> None:
    wanted = {("input", "image"): [1, 1, *lens.shape_px]}
    wanted |= {("output", name): shape for name, shape in _output_shapes(lens).items()}
    weights = {tensor.name for tensor in graph.graph.initializer}
    found = {("input", value.name): value for value in graph.graph.input if value.name not in weights}
    found |= {("output", value.name): value for value in graph.graph.output}
    for side, name in found.keys() - wanted.keys():
        if side == "input":
            raise InputError(f"{path}: the model's only input must be 'image', but it has {name!r}. {_MEND}")
    for (side, name), shape in wanted.items():
        if (side, name) not in found:
            raise InputError(f"{path}: the model has no {side} {name!r}. {_MEND}")
        tensor = found[side, name].type.tensor_type
        actual = [dimension.dim_value or dimension.dim_param for dimension in tensor.shape.dim]
        if actual != shape or tensor.elem_type != onnx.TensorProto.FLOAT:
            kind = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type or onnx.TensorProto.FLOAT))
            raise InputError(
                f"{path}: {side} {name!r} is {kind} of shape {actual}, "
                f"but lens '{lens.name}' needs float32 of shape {shape}. {_MEND}"
            )
