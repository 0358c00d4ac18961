"""Models past a limit are refused with its name, and those just inside it work."""

import numpy as np
import onnx
import pytest
from onnx_checks import Input, assert_same, check, float32, floats, int64, model_of, node_model

import tenon


def assert_refused(model, words):
    with pytest.raises(tenon.CompileError, match=words):
        tenon.compile(model)


def symbols(rank):
    return Input(*(f"d{axis}" for axis in range(rank)))


def test_rank():
    shape = [2, *[1] * 22, 3]
    check(node_model("Transpose", [symbols(24)]), floats(*shape))
    assert_refused(node_model("Relu", [symbols(65)]), "input 'x0': the rank 65 is above the limit")
    assert_refused(node_model("Unsqueeze", [Input("n"), int64(range(64))]), "'n'.*rank 65 is above")
    assert_refused(node_model("Reshape", [Input("n"), Input(900, dtype=np.int64)]), "rank 900")
    assert_refused(node_model("Expand", [Input("n"), Input(10**9, dtype=np.int64)]), "limit of")


def test_nodes_are_counted_before_functions_are_written_out():
    header = '<domain: "local", opset_import: ["": 21, "local": 1]>'
    functions = [
        f"{header} F{n} (x) => (y) {{ h = local.F{n + 1}(x) y = local.F{n + 1}(h) }}"
        for n in range(50)
    ]
    text = "(float[n] x) => (y) { y = local.F0(x) }" + "".join(functions)
    assert_refused(model_of(f"{text} {header} F50 (x) => (y) {{ y = Relu(x) }}"), "1048576 nodes")


def nested_branches(depth):
    model = model_of("(float[n] x, bool c) => (y0) { }")
    graph = model.graph
    for level in range(depth):
        node = graph.node.add(op_type="If", input=["c"], output=[f"y{level}"])
        for name in ("else_branch", "then_branch"):
            graph = node.attribute.add(name=name, type=onnx.AttributeProto.GRAPH).g
            graph.output.add(name="x" if name == "else_branch" else f"y{level + 1}")
    graph.node.add(op_type="Neg", input=["x"], output=[f"y{depth}"])
    return model


def test_nesting():
    model, x = tenon.compile(nested_branches(64)), floats(3)
    assert_same(model.run([x, np.array(True)]), [-x])
    assert_refused(nested_branches(65), "nested more than 64 deep")


def test_terms_of_a_size():
    def padded(rank):
        dims = ", ".join(f"d{axis}" for axis in range(rank))
        text = f"(float[{dims}] x) => (y) {{ h = Pad(x, pads) y = Flatten<axis = 0>(h) }}"
        return model_of(text, pads=int64([1] * 2 * rank))

    check(padded(6), floats(1, 2, 1, 3, 1, 2))
    assert_refused(padded(30), "Pad|Flatten.*limit of 4096 terms")


def test_a_sparse_constant():
    model = model_of("() => (y) { y = Relu(w) }")
    values, indices = map(onnx.numpy_helper.from_array, (float32([1]), int64([0])))
    values.name = "w"
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [2**32]))
    assert_refused(model, "initializer 'w'.*limit of 2147483648 elements")


def test_constants_that_double_are_not_folded(tmp_path):
    def doubled(times):
        body = " ".join(f"v{n + 1} = Concat<axis = 0>(v{n}, v{n})" for n in range(times))
        return model_of(f"() => (v{times}) {{ {body} }}", v0=floats(5000))

    check(doubled(3), [])
    tenon.compile(doubled(25)).save(tmp_path / "model.tenon")
    assert (tmp_path / "model.tenon").stat().st_size < 2**20


def test_a_concatenation_of_a_thousand_parts():
    parts = ", ".join(["x", "z", "h"] * 333)
    text = f"""(float[b, n] x, float[b, 2] z) => (float[b, ?] y) {{
      h = Neg(x)  y = Concat<axis = 1>({parts}) }}"""
    check(model_of(text), [floats(2, 3), floats(2, 2)], [floats(1, 0), floats(1, 2)])


def test_a_long_chain_of_kernels():
    body = " ".join(f"x{n + 1} = MatMul(x{n}, w)" for n in range(1501))
    model = model_of(f"(float[b, 2] x0) => (x1501) {{ {body} }}", w=float32([[0, 1], [1, 0]]))
    x = floats(3, 2)
    assert_same(tenon.compile(model).run([x]), [x[:, ::-1]])
