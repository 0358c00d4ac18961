"""Ranks that only a run decides."""

import numpy as np
import pytest
from onnx_checks import Input, assert_same, check, floats, int64, model_of, node_model

import tenon
from tenon.cli import main

ONE = int64([1])
LIST = Input("k", dtype=np.int64)


def squeezing(rest, **constants):
    """PyTorch's export of `x.squeeze(1)`, as `s`."""
    text = """(float[a, b, 4] x) => (float[?, ?] y) {
      shape = Shape(x)  size = Gather(shape, one)  c = Equal(size, one)
      [maybe] s = If(c) <then_branch = t () => (float[?, ?] r) { r = Squeeze(x, one) },
                         else_branch = e () => (float[?, ?, ?] r) { r = Identity(x) }>"""
    return model_of(text + rest + "}", one=ONE, **constants)


def test_branches_of_different_rank_meet_again():
    model = squeezing("h = Relu(s)  g = Neg(h)  y = Reshape(g, rows)", rows=int64([-1, 4]))
    check(model, floats(2, 1, 4), floats(2, 3, 4))


def test_a_branch_that_cannot_go_on_fails_only_when_taken():
    weights, x = floats(4, 2), floats(3, 1, 4)
    with pytest.warns(tenon.CompileWarning, match="If node 'maybe'"):
        model = tenon.compile(squeezing("y = Gemm(s, w)", w=weights))
    assert_same(model.run([x]), [x[:, 0] @ weights])
    with pytest.raises(tenon.Error, match=r"Gemm.*rank 2"):
        model.run([floats(3, 2, 4)])


def test_an_output_has_the_rank_of_the_branch_that_is_taken():
    model = check(squeezing("y = Relu(s)"), floats(2, 1, 4), floats(2, 3, 4), floats(0, 0, 4))
    assert [str(port) for port in model.outputs] == ["y: f32 [...]"]
    assert model.session()(floats(3, 1, 4)).shape == (3, 4)


def test_an_assumption_decides_a_rank():
    assert tenon.compile(squeezing("y = Relu(s)"), assume="b==1").outputs[0].shape == ("a", 4)


def test_squeeze_without_axes_drops_the_dims_that_turn_out_to_be_one():
    text = """(float[a, 1, b] x) => (float[] y, int64 count, float[] z) {
      y = Squeeze(x)  count = Size(y)  z = Neg(y) }"""
    model = check(model_of(text), *(floats(a, 1, b) for a in (0, 1, 2) for b in (1, 3)))
    assert [port.shape for port in model.outputs] == [("...",), (), ("...",)]


def test_what_is_squeezed_to_a_scalar_can_be_reduced():
    text = "(float[n] x) => (float y) { s = Squeeze(x)  y = ReduceSum<keepdims = 0>(s, last) }"
    check(model_of(text, last=-ONE), floats(1), floats(3))


def test_the_command_line_compares_an_output_of_varying_rank(tmp_path):
    x = floats(1, 3)
    tenon.compile(node_model("Squeeze", [Input("n", 3)])).save(tmp_path / "m.tenon")
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "y.npy", x[0])
    files = ["--input", f"x0={tmp_path}/x.npy", "--expect", f"y0={tmp_path}/y.npy"]
    assert main(["run", str(tmp_path / "m.tenon"), *files]) == 0


def test_many_squeezes_that_meet_again_stay_cheap():
    steps = [f"s{n} = Squeeze(x{n})  x{n + 1} = Add(s{n}, x0)" for n in range(24)]
    text = f"(float[a, 3] x0) => (float[a, 3] x24) {{ {' '.join(steps)} }}"
    model = check(model_of(text), floats(1, 3), floats(2, 3))
    assert model.outputs[0].shape == ("a", 3)


def test_many_outputs_of_varying_rank_stay_cheap():
    inputs = ", ".join(f"float[n{n}] x{n}" for n in range(20))
    outputs = ", ".join(f"float[] y{n}" for n in range(20))
    nodes = " ".join(f"s{n} = Squeeze(x{n})  y{n} = Neg(s{n})" for n in range(20))
    check(model_of(f"({inputs}) => ({outputs}) {{ {nodes} }}"), [floats(n % 3) for n in range(20)])


def test_a_loop_keeps_the_rank_of_what_it_carries():
    text = """(float[n] x) => (float[?] y) { y = Loop(two, "", x) <body =
      b (int64 i, bool c, float[?] before) => (bool go, float[?] after) {
        [drop] after = Squeeze(before)  go = Identity(c) }> }"""
    with pytest.warns(tenon.CompileWarning, match="Squeeze node 'drop'"):
        model = check(model_of(text, two=int64(2)), floats(3))
    with pytest.raises(tenon.Error, match="would change their rank"):
        model.run([floats(1)])


@pytest.mark.parametrize(
    ("op", "lists", "attributes"),
    [
        ("Reshape", [[-1], [3, 2], [1, 0, 0, 1, 2]], {}),
        ("Expand", [[], [1, 3], [2, 1, 5, 1]], {}),
        ("Tile", [[1, 2, 0]], {}),
        ("Squeeze", [[], [1]], {}),
        ("Pad", [[0, 1, 0, 2, 0, 1]], {}),
        ("ReduceSum", [[], [0], [-1, 0]], {"keepdims": 0}),
        ("ReduceMax", [[], [2], [0, 1, 2]], {"noop_with_empty_axes": 1}),
        ("GatherND", [[1], [1, 0], [0, 0, 2]], {}),
    ],
)
def test_lists_of_dynamic_length(op, lists, attributes):
    model = node_model(op, [Input(2, 1, 3), LIST], **attributes)
    check(model, *([floats(2, 1, 3), int64(entries)] for entries in lists))


def test_a_slice_of_a_dynamic_number_of_axes_keeps_its_rank():
    model = node_model("Slice", [Input("n", 4), LIST, LIST])
    runs = [[floats(3, 4), int64([1] * count), int64([-1] * count)] for count in (1, 2)]
    assert len(check(model, *runs).outputs[0].shape) == 2


def test_a_declared_rank_gives_the_length_of_a_shape():
    text = "(float[n] x, int64[k] shape) => (float[?, ?] y) { y = Reshape(x, shape) }"
    model = check(model_of(text), [floats(6), int64([-1, 2])])
    with pytest.raises(tenon.Error, match="3 sizes, and needs 2"):
        model.run([floats(6), int64([1, 2, 3])])


def many_squeezes(count, outputs, rest):
    inputs = ", ".join(f"float[a{n}, b{n}, 4] x{n}" for n in range(count))
    squeezes = " ".join(f"s{n} = Squeeze(x{n})" for n in range(count))
    return model_of(f"({inputs}) => ({outputs}) {{ {squeezes} {rest} }}", flat=int64([-1]))


def test_the_cases_of_separate_squeezes_do_not_multiply():
    steps = ["r{0} = Relu(s{0})", "t{0} = Neg(r{0})", "y{0} = Reshape(t{0}, flat)"]
    rest = " ".join(step.format(n) for step in steps for n in range(6))
    model = many_squeezes(6, "r0, r5, y", rest + " y = Concat<axis = 0>(y0, y1, y2, y3, y4, y5)")
    check(model, [floats(1 + n // 4, 1 + n % 3, 4) for n in range(6)])


def test_too_many_cases_name_their_nodes():
    model = many_squeezes(9, "y", f"y = Sum({', '.join(f's{n}' for n in range(9))})")
    with pytest.raises(tenon.CompileError, match=r"Squeeze node.*too many cases.*--shape"):
        tenon.compile(model)
