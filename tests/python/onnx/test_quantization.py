from itertools import starmap

import ml_dtypes
import numpy as np
import pytest
from onnx.helper import make_attribute
from onnx_checks import Input, check, float32, floats, int64, integers, node_model, specification

BYTES = np.uint8


def codes(*shape, dtype=BYTES):
    return integers(0, 100, *shape, dtype=dtype)


def scales(*shape):
    return np.float32(abs(floats(*shape)) / 50 + 0.01)


def test_quantising_rounds_ties_to_even_and_saturates():
    model = node_model("QuantizeLinear", [Input("n"), float32(0.5), np.int8(1)])
    check(model, float32([]), float32([0.25, 0.75, -0.25, -1.25, 1e9, -1e9]))


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, ml_dtypes.int4])
def test_blocks(dtype):
    parameters = [scales(3, 3) * 20, integers(0, 4, 3, 3).astype(dtype)]
    attributes = {"axis": 1, "block_size": 4}
    quantize = node_model("QuantizeLinear", [Input(3, "n"), *parameters], **attributes)
    check(quantize, floats(3, 9), floats(3, 12), reference=specification)
    arguments = [Input(3, "n", dtype=dtype), *parameters]
    dequantize = node_model("DequantizeLinear", arguments, **attributes)
    check(dequantize, integers(0, 7, 3, 10).astype(dtype), reference=specification)


def test_dynamic_quantisation():
    check(node_model("DynamicQuantizeLinear", [Input("n")], 3), floats(50), abs(floats(1)))


def test_integer_products_are_exact():
    weights = integers(-128, 128, 1000, 5, dtype=np.int8)
    arguments = [Input("n", 1000, dtype=BYTES), weights, BYTES(255), codes(5, dtype=np.int8)]
    check(node_model("MatMulInteger", arguments), codes(3, 1000), reference=specification)


def test_quantised_convolutions():
    image, weights = Input("n", 2, "h", "w", dtype=BYTES), codes(3, 2, 3, 3)
    runs = [codes(1, 2, 1, 1), codes(2, 2, 6, 5)]
    check(node_model("ConvInteger", [image, weights, BYTES(9), BYTES(40)], pads=[1] * 4), *runs)
    arguments = [image, scales(), BYTES(9), weights, scales(3), np.full(3, 40, BYTES)]
    arguments += [float32(0.37), BYTES(100), codes(3, dtype=np.int32)]
    check(node_model("QLinearConv", arguments, pads=[1] * 4), *runs)


@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize("bits", [4, 8])
def test_weights_of_few_bits(bits, has_zero_points):
    arguments = [Input("b", "n", 40), codes(6, 3, 2 * bits), scales(18)]
    if has_zero_points:
        arguments.append(codes(6 * -(-3 * bits // 8)))
    model = node_model("com.microsoft.MatMulNBits", arguments, K=40, N=6, bits=bits, block_size=16)
    check(model, floats(1, 1, 40), floats(2, 5, 40), atol=1e-4)


def test_fused_quantised_ops():
    arguments = [Input("n", 8), codes(8, 3), scales(3), codes(3), floats(3)]
    check(node_model("com.microsoft.DynamicQuantizeMatMul", arguments), floats(4, 8))
    arguments = [Input("n", 8, dtype=BYTES), codes(8, 3), scales(1), scales(3), codes(1), codes(3)]
    check(node_model("com.microsoft.MatMulIntegerToFloat", arguments), codes(4, 8))
    operand = [Input("n", dtype=BYTES), scales(), BYTES(7)]
    for op in ("QLinearAdd", "QLinearMul"):
        model = node_model(f"com.microsoft.{op}", [*operand, *operand, scales(), BYTES(3)])
        check(model, [codes(20), codes(20)])


def test_quantised_lstm():
    arguments = [Input("t", "b", 3), codes(1, 3, 16), codes(1, 4, 16), floats(1, 32), *[None] * 4]
    arguments += [scales(1), codes(1), scales(1), codes(1)]
    model = node_model("com.microsoft.DynamicQuantizeLSTM", arguments, 3, hidden_size=4)
    check(model, floats(1, 1, 3), floats(4, 2, 3))


@pytest.mark.parametrize("grouping", [{"bits": 2}, {"bits": 5}, {"radix": 3, "group_size": 7}])
def test_packing(grouping):
    pack = node_model("Pack", [Input(2, "n", dtype=BYTES)], opset=29, **grouping)
    x = integers(0, 3, 2, 23, dtype=BYTES)
    [words] = check(pack, x, reference=specification).run([x])
    unpack = node_model("Unpack", [Input(2, "n", dtype=BYTES), int64(23)], opset=29, **grouping)
    check(unpack, words, reference=specification)


@pytest.mark.parametrize(
    ("name", "elements", "size"),
    [
        ("q4_0", 32, 18),
        ("q4_1", 32, 20),
        ("q5_0", 32, 22),
        ("q5_1", 32, 24),
        ("q8_0", 32, 34),
        ("q8_1", 32, 36),
        ("iq4_nl", 32, 18),
        ("mxfp4", 32, 17),
        ("q2_k", 256, 84),
        ("q4_k", 256, 144),
        ("q6_k", 256, 210),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_gguf_blocks(name, elements, size):
    attributes = {"format": f"gguf:{name}", "shape": [3, 2 * elements]}
    model = node_model("DequantizePacked", [Input("n", dtype=BYTES)], opset=29, **attributes)
    check(model, integers(0, 256, 6 * size, dtype=BYTES), reference=specification, atol=0)


def quantized(*dims):
    return [Input(*dims, dtype=BYTES), scales(), BYTES(37)]


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("Sigmoid", {}),
        ("LeakyRelu", {"alpha": 0.3}),
        ("Softmax", {"axis": 2, "opset": 13}),
        ("Softmax", {"axis": 2, "opset": 11}),
        ("GlobalAveragePool", {"channels_last": 0}),
        ("GlobalAveragePool", {"channels_last": 1}),
        ("AveragePool", {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "strides": [2, 1]}),
    ],
)
def test_quantised_forms_of_standard_ops(op, attributes):
    arguments = [*quantized("n", 3, 4, 5), float32(1 / 256), BYTES(20)]
    model = node_model(f"com.microsoft.QLinear{op}", arguments)
    model.graph.node[0].attribute.extend(starmap(make_attribute, attributes.items()))
    check(model, codes(2, 3, 4, 5))


def test_quantised_joins_and_choices():
    result = [scales(), BYTES(3)]
    arguments = [*result, *quantized("n", 2), *quantized("m", 2)]
    check(node_model("com.microsoft.QLinearConcat", arguments, axis=0), [codes(3, 2), codes(1, 2)])
    arguments = [Input("n", dtype=bool), *quantized("n"), *quantized("n"), *result]
    check(node_model("com.microsoft.QLinearWhere", arguments), [floats(9) > 0, *codes(2, 9)])


@pytest.mark.parametrize("result", [[], [float32(0.171), BYTES(90)]], ids=["real", "quantised"])
def test_quantised_gemm(result):
    arguments = [*quantized("n", 8), codes(3, 8), scales(3), codes(3), codes(3, dtype=np.int32)]
    check(node_model("com.microsoft.QGemm", arguments + result, transB=1, alpha=0.5), codes(4, 8))


def test_quantised_attention():
    arguments = [Input("b", "s", 8, dtype=BYTES), codes(8, 24), floats(24), scales(), scales(24)]
    arguments += [Input("b", dtype=np.int32), BYTES(50), codes(24)]
    model = node_model("com.microsoft.QAttention", arguments, num_heads=2)
    check(model, [codes(2, 5, 8), np.int32([5, 2])], atol=1e-4)


@pytest.mark.parametrize("kind", [0, 1])
def test_weights_of_bitsandbytes(kind):
    arguments = [Input("n", 25), integers(0, 256, 88, dtype=BYTES), scales(11) * 50]
    attributes = {"K": 25, "N": 7, "block_size": 16, "quant_type": kind}
    check(node_model("com.microsoft.MatMulBnb4", arguments, **attributes), floats(3, 25))


@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize(
    ("dtype", "bits", "quantize_axis"),
    [(BYTES, 4, 1), (BYTES, 8, 1), (ml_dtypes.int4, 4, 1), (ml_dtypes.uint4, 4, 0)],
)
def test_gathering_from_blocks(dtype, bits, quantize_axis, has_zero_points):
    per_word, limit = (8 // bits, 256) if dtype == BYTES else (1, 8)
    blocks = [20, 3] if quantize_axis else [2, 48]
    arguments = [integers(0, limit, 20, 48 // per_word).astype(dtype)]
    arguments += [Input("b", "s", dtype=np.int64), scales(*blocks)]
    if has_zero_points:
        arguments.append(integers(0, limit, blocks[0], -(-blocks[1] // per_word)).astype(dtype))
    attributes = {"bits": bits, "block_size": 16, "quantize_axis": quantize_axis}
    model = node_model("com.microsoft.GatherBlockQuantized", arguments, **attributes)
    check(model, integers(-20, 20, 2, 5), int64([[3, 20]]))
