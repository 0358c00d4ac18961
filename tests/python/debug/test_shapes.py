"""What the import infers, as `inspect` shows it and `--emit refined` writes it."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from debug_models import aten, check_with_torch_mlir, parse, save
from onnx_checks import assert_same, floats, onnx_runtime

import tenon

HEADS = """f (float[batch, past, 8] old, float[batch, seq, 8] new) => (float[?, ?, ?, ?] heads)
    <int64[1] two = {2}, int64[1] rest = {-1}, float[batch, ?, ?] both, float[batch, 5, 8] up> {
    [append] both = Concat<axis = 1>(old, new)
    [lift] up = Relu(both)
    front = Shape<end = 2>(up)
    width = Shape<start = 2>(up)
    half = Div(width, two)
    target = Concat<axis = 0>(front, rest, half)
    [split] heads = Reshape(up, target) }"""


def test_why_traces_each_dim_to_its_makers(command):
    lines = command("inspect", save(parse(HEADS)), "--why", "heads").stdout.splitlines()
    assert lines[:5] == [
        "'heads' is f32 [batch, past + seq, 2, 4], from Reshape node 'split'",
        "  axis 0: batch is axis 0 of input 'old', through 3 nodes",
        "  axis 1: past + seq is axis 1 of Concat node 'append', through 2 nodes",
        "    where past is axis 1 of input 'old'",
        "    where seq is axis 1 of input 'new'",
    ]
    assert "  axis 3: 4 is a value of Div node with output 'half', through 2 nodes" in lines
    assert "no value 'head'" in command("inspect", "model.onnx", "--why", "head", status=2).stderr


def test_why_answers_for_a_model_that_fails_later(command):
    save(parse(HEADS.replace("Reshape(up", "acme.Split(up")))
    assert "[batch, past + seq, 8]" in command("inspect", "model.onnx", "--why", "up").stdout


def test_why_knows_the_names_in_text(command):
    assert "'%4' is f32 [input0.0, 12]" in command("inspect", aten(), "--why", "%4").stdout
    assert "4 is a value of aten.floordiv.int" in command("inspect", aten(), "--why", "6").stdout


def test_inspect_lists_declarations_that_are_vague_or_wrong(command):
    summary = json.loads(command("inspect", save(parse(HEADS)), "--json").stdout)
    faults = {each["value"]: each["fault"] for each in summary["declarations"]}
    assert faults == {"both": "is_vaguer", "up": "contradicts", "heads": "is_vaguer"}
    assert "f32 [?, ?]  is  f32 [input0.0, 12]" in command("inspect", aten()).stdout


def refine(command, model):
    command("compile", save(model), "--emit", "refined", "-o", "refined.onnx")
    onnx.checker.check_model("refined.onnx", full_check=True)
    return onnx.load("refined.onnx")


def test_refined_declares_shapes_and_folds_constant_sizes(command):
    model = parse(HEADS)
    model.metadata_props.add(key="classes", value="cat, dog")
    refined = refine(command, model)
    assert [node.op_type for node in refined.graph.node] == [
        "Concat",
        "Relu",
        "Shape",
        "Concat",
        "Reshape",
    ]
    dims = refined.graph.output[0].type.tensor_type.shape.dim
    assert [dim.dim_param or dim.dim_value for dim in dims] == ["batch", "past + seq", 2, 4]
    assert refined.metadata_props == model.metadata_props
    for batch, past, seq in [(1, 0, 1), (3, 4, 2)]:
        inputs = {"old": floats(batch, past, 8), "new": floats(batch, seq, 8)}
        [want] = onnx_runtime(parse(HEADS.replace(", float[batch, 5, 8] up", ""))).run(None, inputs)
        assert_same(onnx_runtime(refined).run(None, inputs), [want])


@pytest.mark.parametrize(
    "graph",
    [
        """f (float[n] x) => (float[n] y, float[n] x, float s) <int64 three = {3}, bool go = {1}> {
           y = Loop(three, go, x) <body = b (int64 i, bool c, float[n] v) => (bool c, float[n] w)
               { w = Add(v, x) }>
           s = ReduceSum<keepdims = 0>(y) }""",
        """f (float[n] x) => (float[n] y) { a = acme.Twice<k = 2.0>(x)  y = acme.Twice<k = 3.0>(a) }
           <domain: "acme", opset_import: ["": 18]>
           Twice <k> (v) => (w) { a = Constant<value_float: float = @k>()  w = Mul(v, a) }""",
        """f (float[n] x) => (float[?] y) <float top = {0.5}> {
           low = Clip(x, , top)  both = SequenceConstruct(x, low)
           y = ConcatFromSequence<axis = 0>(both) }""",
    ],
    ids=["loop", "functions", "sequence"],
)
def test_refined_onnx_means_what_the_original_did(command, graph):
    model, x = parse(graph), floats(5)
    want = tenon.compile(model).run([x])
    assert_same(onnx_runtime(refine(command, model)).run(None, {"x": x}), want)


def test_refined_packs_weights_of_less_than_a_byte(command):
    weight = np.array([-8, 7, 1, -2, 3] * 20, ml_dtypes.int4)
    model = parse("f (float s) => (float[100] y) { y = DequantizeLinear(w, s) }", w=weight)
    model.opset_import[0].version, model.ir_version = 21, 10
    [written] = refine(command, model).graph.initializer
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(written), weight)


def test_refined_text_is_text_that_torch_mlir_reads(command):
    command("compile", aten(), "--emit", "refined", "-o", "refined.mlir")
    ops = check_with_torch_mlir("refined.mlir")
    assert ops.count("torch.aten.size.int") == 1
    assert "torch.aten.floordiv.int" not in ops
    assert "[?,?]" not in Path("refined.mlir").read_text()
    x = floats(3, 24)
    assert_same(tenon.compile("refined.mlir")(x), tenon.compile("model.mlir")(x))
