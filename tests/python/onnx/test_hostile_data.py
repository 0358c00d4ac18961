"""Any value of an index or a size gives a result or a clear error, and names stay text.

`make sanitize` runs this with guard pages.
"""

import contextlib

import numpy as np
import onnx
import pytest
from onnx_checks import Input, assert_same, float32, floats, int64, model_of, node_model

import tenon

EXTREMES = (-(2**63), -(2**40), -7, -1, 0, 7, 2**31, 2**40, 2**63 - 1)
REALS = (-np.inf, -1e30, -3, 0, 1e10, 1e30, np.inf, np.nan)
MATRIX, IMAGE = floats(3, 4), floats(1, 2, 4, 4)

# Valid operands. Every vector of integers is then made extreme, and every operand of `reals`.
NODES = [
    ("Gather", [MATRIX, int64([0, 1])], {}),
    ("GatherElements", [MATRIX, int64([[0, 1]])], {}),
    ("GatherND", [MATRIX, int64([[0, 1]])], {}),
    ("ScatterElements", [MATRIX, int64([[0, 1]]), floats(1, 2)], {}),
    ("ScatterND", [MATRIX, int64([[0, 1]]), floats(1)], {}),
    ("Slice", [MATRIX, int64([0]), int64([2]), int64([1]), int64([1])], {}),
    ("Pad", [MATRIX, int64([1, 1, 1, 1])], {}),
    ("Pad", [MATRIX, int64([1, 1, 1, 1])], {"mode": "reflect"}),
    ("Pad", [MATRIX, int64([1, 1, 1, 1])], {"mode": "wrap"}),
    ("Reshape", [MATRIX, int64([4, 3])], {}),
    ("Expand", [MATRIX, int64([2, 3, 4])], {}),
    ("Tile", [MATRIX, int64([2, 1])], {}),
    ("Split", [MATRIX, int64([1, 2])], {"outputs": 2}),
    ("TopK", [MATRIX, int64([2])], {"outputs": 2}),
    ("Range", [int64(0), int64(5), int64(1)], {}),
    ("OneHot", [int64([0, 1]), int64(3), float32([0, 1])], {}),
    ("Trilu", [MATRIX, int64(0)], {}),
    ("ReverseSequence", [MATRIX, int64([1, 2, 3, 3])], {}),
    ("NegativeLogLikelihoodLoss", [MATRIX, int64([0, 1, 2])], {}),
    ("CenterCropPad", [MATRIX, int64([2, 6])], {}),
    ("Col2Im", [floats(1, 4, 4), int64([3, 3]), int64([2, 2])], {}),
    ("MaxUnpool", [floats(1, 1, 2), int64([[[0, 2]]])], {"kernel_shape": [2], "strides": [2]}),
    ("Resize", [IMAGE, None, None, int64([1, 2, 5, 5])], {"mode": "linear"}),
    ("Resize", [IMAGE, None, float32([1, 1, 2, 2])], {"reals": 2}),
    ("GridSample", [IMAGE, floats(1, 2, 2, 2)], {"reals": 1, "padding_mode": "reflection"}),
    ("RoiAlign", [IMAGE, float32([[0, 0, 2, 2]]), int64([0])], {"reals": 1, "sampling_ratio": 2}),
    ("DFT", [floats(1, 4, 1), int64(4)], {}),
]


def extremes_of(array, is_real):
    for value in REALS if is_real else EXTREMES if array.dtype == np.int64 else ():
        for position in (0, -1, slice(None)):
            changed = array.copy()
            changed.reshape(-1)[position] = value
            yield changed


@pytest.mark.parametrize(("op", "operands", "settings"), NODES, ids=[node[0] for node in NODES])
def test_extreme_indices_and_sizes(op, operands, settings):
    def declared(position, array):
        is_data = position == 0 and array.dtype == np.float32
        dims = [f"d{axis}" for axis in range(array.ndim)] if is_data else array.shape
        return Input(*dims, dtype=array.dtype)

    arguments = [None if x is None else declared(at, x) for at, x in enumerate(operands)]
    attributes = {name: value for name, value in settings.items() if name != "reals"}
    model = tenon.compile(
        node_model(op, arguments, **attributes), disable="share-memory", threads=1
    )
    valid = {f"x{position}": x for position, x in enumerate(operands) if x is not None}
    before = model.run(valid)
    for name, array in valid.items():
        for changed in extremes_of(array, name == f"x{settings.get('reals')}"):
            with contextlib.suppress(tenon.RunError), tenon.Limits(memory=1e6):
                model.run(valid | {name: changed})
    assert_same(model.run(valid), before, 0, 0)


@pytest.mark.parametrize("op", ["Pad", "Reshape"])
def test_an_overflow_names_its_node(op):
    graph = f"(float[n] x, int64[2] s) => (y) {{ [culprit] y = {op}(x, s) }}"
    with pytest.raises(tenon.RunError, match="'culprit': a size does not fit"):
        tenon.compile(model_of(graph))(floats(3), int64([2**63 - 1] * 2))


def test_unpooling_refuses_a_negative_index():
    operands = [Input(1, 1, 2), Input(1, 1, 2, dtype=np.int64)]
    model = tenon.compile(node_model("MaxUnpool", operands, kernel_shape=[2], strides=[2]))
    with pytest.raises(tenon.RunError, match="an index is negative"):
        model(floats(1, 1, 2), int64([[[0, -1]]]))


def test_a_null_byte_in_an_option_is_refused():
    with pytest.raises(tenon.OptionError, match="null byte"):
        tenon.compile(model_of("(float[n] x) => (y) { y = Neg(x) }"), shape={"a\0b": [1]})


def test_names_stay_text(command, tmp_path):
    name = '../up"; $(touch made) `touch made` {0} {} %n \\00\n@tenon_entry'
    model = model_of("(float[n] x, int64[2] i) => (y) { y = Gather(x, i) }")
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = name
    model.graph.output[0].name = model.graph.node[0].output[0] = model.graph.node[0].name = name
    (folder := tmp_path / "inner").mkdir()
    onnx.save(model, folder / "model.onnx")
    np.savez(folder / "in.npz", x=float32([5, 6]), i=int64([1, 0]))
    command("compile", "inner/model.onnx", "--dump-ir", "inner/ir", "-o", "inner/model.tenon")
    command("run", "inner/model.tenon", "--input", "inner/in.npz", "--output", "inner/out.npz")
    assert_same(list(np.load(folder / "out.npz").values()), [float32([6, 5])])
    assert [path.name for path in tmp_path.iterdir()] == ["inner"]
    assert not list(folder.rglob('*up"*')) + list(folder.rglob("made"))
    with pytest.raises(tenon.RunError) as raised:
        tenon.load(folder / "model.tenon").run([float32([5]), int64([0, 1])])
    assert f"Gather node '{name}': index 1" in str(raised.value)
