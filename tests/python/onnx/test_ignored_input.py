"""What a file says is followed or refused, unless it cannot change the meaning."""

import numpy as np
import onnx
import pytest
from onnx_checks import Input, check, floats, int64, integers, model_of, node_model

import tenon

IMAGE, FILTER = Input(1, 1, 4, 4), floats(1, 1, 3, 3)
CODES = [Input(2, 32), integers(0, 256, 4, 1, 16, dtype=np.uint8), floats(4)]
NIBBLES = [Input(2, 32), integers(0, 256, 64, dtype=np.uint8), floats(4)]
SIZES = {"K": 32, "N": 4, "block_size": 32}
HEADS = [*[Input(1, 1, 8)] * 3, None, None, np.int32([0]), np.int32(1)]
TENSORS = [onnx.numpy_helper.from_array(floats(1))]


@pytest.mark.parametrize(
    ("op", "arguments", "attributes", "message"),
    [
        ("Conv", [IMAGE, FILTER], {"stride": [2, 2]}, "'stride'.*nearest name is 'strides'"),
        ("Conv", [IMAGE, FILTER], {"auto_pad": "VALID", "pads": [1] * 4}, "'pads'.*'auto_pad'"),
        ("Softmax", [IMAGE], {"axes": 0}, "'axes'"),
        ("Softmax", [IMAGE], {"axis": TENSORS}, "'axis'"),
        ("Add", [IMAGE, floats(4)], {"broadcast": 1, "axis": 2}, "'axis'.*opset 21"),
        ("TopK", [IMAGE, int64([1])], {"k": 2}, "'k'"),
        ("Dropout", [IMAGE, None, np.True_], {"ratio": 0.1}, "'ratio'"),
        ("Resize", [IMAGE, np.float32([1, 1, 2, 2])], {"opset": 10, "antialias": 1}, "antialias"),
        ("Relu", [IMAGE, IMAGE], {}, "input 1"),
        ("Squeeze", [IMAGE, int64([0])], {"axes": [1]}, "input 1"),
        ("com.microsoft.MatMulNBits", CODES, {**SIZES, "weight_prepacked": 1}, "weight_prepacked"),
        ("com.microsoft.MatMulBnb4", NIBBLES, {**SIZES, "quant_type": 2}, "quant_type"),
        (
            "com.microsoft.GroupQueryAttention",
            HEADS,
            {"num_heads": 1, "kv_num_heads": 1, "k_quant_type": "PER_TENSOR"},
            "k_quant_type",
        ),
    ],
)
def test_what_a_rule_does_not_follow_is_refused_by_name(op, arguments, attributes, message):
    with pytest.raises(tenon.CompileError, match=f"node 'n'.*{message}"):
        tenon.compile(node_model(op, arguments, **attributes))


@pytest.mark.parametrize(
    ("op", "arguments", "attributes"),
    [
        ("Relu", [IMAGE], {"__tool": 1}),
        ("Pad", [IMAGE], {"opset": 10, "mode": "edge", "pads": [0, 0, 1, 1] * 2, "value": 3.0}),
        ("Dropout", [IMAGE, np.float32(0.5)], {"seed": 1}),
        ("TopK", [IMAGE, int64([1])], {"sorted": 0, "outputs": 2}),
        ("MeanVarianceNormalization", [IMAGE], {"opset": 8, "normalize_variance": 0}),
    ],
)
def test_rare_attributes_mean_what_they_do_in_onnx_runtime(op, arguments, attributes):
    check(node_model(op, arguments, **attributes), floats(1, 1, 4, 4))


def test_a_norm_computes_in_its_stash_type():
    x = np.float32([[2**24, 2**24 + 2]])
    model = node_model("LayerNormalization", [Input(1, 2), np.float32([1, 1])], stash_type=11)
    np.testing.assert_allclose(tenon.compile(model)(x), [[-1, 1]], 1e-4)


def test_an_unknown_attribute_of_a_branch_is_refused():
    text = """(bool c, float[2] x) => (y) {
      y = If<negate = 1, then_branch = a () => (p) { p = Neg(x) },
             else_branch = b () => (q) { q = Abs(x) }>(c)
    }"""
    with pytest.raises(tenon.CompileError, match="'negate'"):
        tenon.compile(model_of(text))


def test_a_function_has_its_own_attributes_and_opset():
    text = """(float[2, 3, 4] x) => (y) { y = local.Soft<%s = 1>(x) }
    <domain: "local", opset_import: ["": 11]>
    Soft<along>(x) => (y) { y = Softmax<axis: int = @along>(x) }"""
    with pytest.raises(tenon.CompileError, match="'alone', which its function does not take"):
        tenon.compile(model_of(text % "alone"))
    x = floats(2, 3, 4)
    want = np.exp(x) / np.exp(x).sum((1, 2), keepdims=True)
    np.testing.assert_allclose(tenon.compile(model_of(text % "along"))(x), want, 1e-5)


def test_a_wrong_declared_type_is_refused_for_an_output():
    for declared in ("float16[2]", "seq(float[2])"):
        with pytest.raises(tenon.CompileError, match=r"Neg node.*declares 'y' as"):
            tenon.compile(model_of(f"(float[2] x) => ({declared} y) {{ y = Neg(x) }}"))
    inner = model_of("(float[2] x) => (float[2] y) <int32[2] z> { z = Neg(x) y = Abs(z) }")
    with pytest.warns(tenon.CompileWarning, match="declares 'z' as i32"):
        assert tenon.compile(inner)(np.float32([0.5, -1])).tolist() == [0.5, 1]


def test_a_file_that_names_only_other_domains_gets_the_newest_opset():
    model = node_model("Softmax", [Input(2, 3, 4)])
    del model.opset_import[0]
    check(model, floats(2, 3, 4))
