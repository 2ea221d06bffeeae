"""Models written by hand from docs/tracking.md, as a lab with its own training code would."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from benchlab import Tracker
from benchlab.errors import InputError
from benchlab.measures import Ellipse
from benchlab.study import shipped_lens
from tests.support.tracking import cell_shares

LENS = shipped_lens("hyperbolic")
HEIGHT, WIDTH = LENS.shape_px
PUPIL = Ellipse(80, 50, 26, 20, 30)
RAMP = np.tile(np.arange(WIDTH) % 256, (HEIGHT, 1)).astype(np.uint8)


def declared(name, shape):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def own_model(visible=1.0, anchor=(80, 50, 30), **metadata):
    """It always sees `PUPIL`. Its one convolution takes 64 multiplications for each 64 pixels."""
    constants = {
        "pupil": cell_shares(PUPIL, LENS.shape_px)[None, None],
        "anchor": [anchor],
        "visible": [[visible]],
        "skin": np.ones((1, 1, HEIGHT // 8, WIDTH // 8)),
    }
    weights = {f"{name}_value": value for name, value in constants.items()} | {"w": np.zeros((1, 1, 8, 8))}
    graph = helper.make_graph(
        [
            helper.make_node("Conv", ["image", "w"], ["depth"], strides=[8, 8]),
            *(helper.make_node("Identity", [f"{name}_value"], [name]) for name in constants),
        ],
        "own",
        [declared("image", [1, 1, HEIGHT, WIDTH])],
        [
            declared(name, np.shape(value))
            for name, value in (constants | {"depth": constants["skin"]}).items()
        ],
        [numpy_helper.from_array(np.array(value, np.float32), name) for name, value in weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    made_for = {
        "lens": LENS.name,
        "optics_fingerprint": LENS.fingerprint,
        "pitch_um": LENS.pitch_um,
        "shape_px": LENS.shape_px,
    }
    helper.set_model_props(model, {"benchlab": json.dumps(made_for | metadata)})
    return model


@pytest.fixture
def load(tmp_path):
    def tracker_of(model):
        path = tmp_path / "own.onnx"
        path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
        return Tracker.for_lens(LENS.replace(model=str(path)))

    return tracker_of


def test_any_model_that_meets_the_contract_is_used(load):
    tracker = load(own_model(trained_on=["S07"]))
    assert tracker.find_pupil(RAMP) == pytest.approx(PUPIL, abs=0.3)
    assert tracker.mmacs == pytest.approx(HEIGHT * WIDTH / 1e6)
    assert (tracker.model_path.name, tracker.model_info.trained_on) == ("own.onnx", ("S07",))


@pytest.mark.parametrize("says", [{"visible": 0.4}, {"anchor": (np.nan, 0, 30)}, {"anchor": (80, 50, -30)}])
def test_a_closed_eye_or_nonsense_gives_no_pupil(load, says):
    assert load(own_model(**says)).find_pupil(RAMP) is None


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [
        ({"lens": "other", "optics_fingerprint": "0" * 16}, "for lens 'other'.*but lens 'hyperbolic'"),
        ({"pitch_um": 5}, "pitch of 5 µm, but lens 'hyperbolic' has pitch_um"),
        ({"shape_px": [64, 48]}, r"shape \[64, 48\], but lens 'hyperbolic' has shape_px"),
        ({"pitch_um": "fine"}, r"benchlab\.pitch_um"),
        ({"format_version": 2}, r"benchlab\.format_version"),
    ],
)
def test_a_model_for_something_else_is_refused_by_name(load, metadata, cause):
    with pytest.raises(InputError, match=rf"own\.onnx.*{cause}"):
        load(own_model(**metadata))


def test_another_shipped_lenss_model_is_refused():
    with pytest.raises(InputError, match=r"'double-helix'.*'hyperbolic'"):
        Tracker.for_lens(LENS.replace(model="double-helix"))


def with_any_batch(model):
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"


def with_weights_in_another_file(model):
    onnx.external_data_helper.set_external_data(model.graph.initializer[-1], "weights.bin")


def with_a_constant_in_another_file(model):
    tensor = numpy_helper.from_array(np.zeros(1, np.float32), "hidden")
    onnx.external_data_helper.set_external_data(tensor, "weights.bin")
    model.graph.node.append(helper.make_node("Constant", [], ["hidden"], value=tensor))


def with_a_loop(model):
    body = helper.make_graph([], "body", [], [])
    model.graph.node.append(helper.make_node("Loop", ["", ""], ["never"], body=body))


def with_python(model):
    model.graph.node.append(helper.make_node("PyOp", ["image"], ["out"], domain="ai.onnx.contrib"))


def with_an_unknown_operator(model):
    model.graph.node[0].op_type = "Convolve"


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda model: model.ClearField("metadata_props"), "no 'benchlab' metadata"),
        (lambda model: model.graph.output.pop(), "no output 'depth'"),
        (lambda model: model.graph.input.append(declared("state", [1])), "only input must be 'image'"),
        (with_any_batch, r"input 'image' is float32 of shape \['batch'"),
        (with_weights_in_another_file, "'w' is kept in another file"),
        (with_a_constant_in_another_file, "'hidden' is kept in another file"),
        (with_a_loop, "'Loop' is not allowed"),
        (with_python, "'PyOp' is not allowed"),
        (with_an_unknown_operator, "cannot load"),
    ],
)
def test_a_model_that_breaks_the_contract_is_refused(load, tmp_path, spoil, cause):
    (tmp_path / "weights.bin").write_bytes(bytes(256))
    model = own_model()
    spoil(model)
    with pytest.raises(InputError, match=cause):
        load(model)


@pytest.mark.parametrize("shape", [[1, 1, 1, 3], [1, 5]])
def test_a_model_whose_outputs_belie_their_declared_shape_is_refused(load, shape):
    model = own_model()
    model.graph.initializer.append(numpy_helper.from_array(np.array(shape), "shape"))
    model.graph.node[2].CopyFrom(helper.make_node("Reshape", ["anchor_value", "shape"], ["anchor"]))
    with pytest.raises(InputError, match=r"own\.onnx"):
        load(model)


@pytest.mark.parametrize("content", [b"", b"version https://git-lfs", own_model().SerializeToString()[:999]])
def test_a_file_that_is_no_model_is_refused(load, content):
    with pytest.raises(InputError, match="ONNX"):
        load(content)


def test_a_missing_model_is_named(tmp_path):
    with pytest.raises(InputError, match=r"gone\.onnx"):
        Tracker.for_lens(LENS.replace(model=str(tmp_path / "gone.onnx")))
