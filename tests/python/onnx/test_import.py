"""Options, and what the importer says of a model that it cannot take."""

import numpy as np
import pytest
from onnx_checks import Input, assert_same, floats, int64, model_of, node_model

import tenon

JOIN = model_of(
    """(float[?, 2] past, float[?, 2] new, float[?] mask) => (float[?] y) {
  all = Concat<axis = 0>(past, new)
  sums = ReduceSum<keepdims = 0>(all, last)
  y = Mul(sums, mask)
}""",
    last=int64([1]),
)


def shapes(ports):
    return [port.shape for port in ports]


def test_dims_without_names_get_readable_ones():
    assert shapes(tenon.compile(JOIN).inputs) == [("past.0", 2), ("new.0", 2), ("mask.0",)]


def test_an_expression_in_a_shape_is_required():
    model = tenon.compile(JOIN, shape={"past": "p,2", "n*": "s,?", "mask": "p+s"})
    assert shapes(model.outputs) == [("p + s",)]
    assert model.run([floats(2, 2), floats(1, 2), floats(3)])[0].shape == (3,)
    with pytest.raises(tenon.Error, match=r"mask=p\+s"):
        model.run([floats(2, 2), floats(1, 2), floats(1)])


def test_a_dim_that_inputs_share_stays_shared():
    model = model_of("(float[n] a, float[n] b) => (float[n] y) { y = Add(a, b) }")
    assert shapes(tenon.compile(model, shape={"a": [3]}).inputs) == [(3,), (3,)]


def test_an_assumption_is_checked():
    model = tenon.compile(JOIN, shape={"new": "s,2"}, assume="s<=2")
    with pytest.raises(tenon.Error, match="s<=2"):
        model.run([floats(0, 2), floats(3, 2), floats(3)])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"shape": {"pest": "p,2"}}, "no input 'pest'"),
        ({"shape": {"past": "p"}}, "has 2 dims"),
        ({"shape": {"past": "-1,2"}}, "not a size"),
        ({"shape": {"mask": "p+s"}}, "no input has a dim 'p'"),
        ({"assume": "length<=3"}, "no input has a dim 'length'"),
        ({"outputs": "total"}, "no value 'total'"),
    ],
)
def test_names_a_mistake_in_an_option(options, words):
    with pytest.raises(tenon.OptionError, match=words):
        tenon.compile(JOIN, **options)


def test_lists_every_unsupported_op_but_needs_none_after_the_chosen_outputs():
    model = model_of("""(float[n] x) => (float[n] y) {
      h = Neg(x)  [first] a = local.Odd(h)  b = local.Odd(a)  [last] y = Stranger(b) }""")
    with pytest.raises(tenon.CompileError) as refusal:
        tenon.compile(model)
    assert "local.Odd: Odd node 'first' and 1 more" in str(refusal.value)
    assert "Stranger node 'last'" in str(refusal.value)
    x = floats(3)
    assert_same(tenon.compile(model, outputs="h").run([x]), [-x])


def test_a_stale_shape_gives_a_warning_and_is_ignored():
    with pytest.warns(tenon.CompileWarning, match=r"\[5\]"):
        model = tenon.compile(model_of("(float[3] x) => (float[5] y) { y = Neg(x) }"))
    assert shapes(model.outputs) == [(3,)]


IMAGE = Input(1, 2, 5, 5)


@pytest.mark.parametrize(
    ("op", "arguments", "attributes", "words"),
    [
        ("MatMul", [Input("n", 6), floats(7, 3)], {}, r"f32\[n, 6\], f32\[7, 3\]"),
        ("Add", [IMAGE], {}, "input 1 is missing"),
        ("Add", [IMAGE, np.int64(1)], {}, "differ in type"),
        ("Softmax", [IMAGE], {"axis": 4}, "axis 4"),
        ("Softmax", [IMAGE], {"axis": 1.5}, "'axis' must be an integer"),
        ("Transpose", [IMAGE], {"perm": [0, 1, 1, 2]}, "twice"),
        ("Reshape", [IMAGE, int64([-1, -1])], {}, "more than one -1"),
        ("Reshape", [IMAGE, int64([7, -1])], {}, "cannot reshape"),
        ("Conv", [IMAGE, floats(2, 2, 3, 3)], {"strides": [0, 1]}, "'strides'"),
        ("Conv", [IMAGE, floats(2, 2, 3, 3)], {"pads": [1]}, "'pads' has 1 entries"),
        ("Conv", [IMAGE, floats(2, 3, 3, 3)], {}, "channels"),
        ("MaxPool", [IMAGE], {}, "'kernel_shape' is missing"),
        ("Pad", [IMAGE, int64([0] * 8)], {"mode": "mirror"}, "'mirror', and must be one of"),
        ("Slice", [IMAGE, int64([0]), int64([1]), int64([0]), int64([0])], {}, "step of 0"),
        ("Einsum", [IMAGE], {"equation": "ij->i"}, "does not fit"),
        ("Cast", [IMAGE], {"to": 8}, "strings"),
        ("LSTM", [Input(3, 1, 2), floats(1, 8, 3), floats(1, 8, 2)], {}, "expected the shape"),
        ("RNN", [Input(3, 1, 2), floats(1, 2, 2)], {"hidden_size": 2}, "input 2 is missing"),
        ("GRU", [Input(3, 1, 2), floats(1, 6, 2), None], {"hidden_size": 2}, "input 2 is missing"),
        ("QuantizeLinear", [IMAGE], {}, "input 1 is missing"),
    ],
)
def test_an_invalid_node_is_named_with_its_fault(op, arguments, attributes, words):
    with pytest.raises(tenon.CompileError, match=rf"{op} node 'n'.*{words}"):
        tenon.compile(node_model(op, arguments, **attributes))
