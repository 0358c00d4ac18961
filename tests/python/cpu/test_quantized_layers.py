"""Statically quantised layers run in integers, within one step of their meaning in f32."""

import numpy as np
import pytest
import torch
from cpu_checks import BYTE_TARGETS
from onnx_checks import float32, floats, integers, model_of, onnx_runtime

import tenon

on_each_target = pytest.mark.parametrize("target", BYTE_TARGETS)
BEST_TARGET = BYTE_TARGETS[-1]
NAMES = {np.uint8: "uint8", np.int8: "int8"}


def codes(dtype, *shape):
    return integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, *shape, dtype=dtype)


def through_bytes(source, result, scale, zero="zero"):
    return f"""{result}_codes = QuantizeLinear({source}, {scale}, {zero})
               {result} = DequantizeLinear({result}_codes, {scale}, {zero})"""


def check(model, runs, folder, target, steps=1):
    """Returns the families of the kernels, each with its arithmetic."""
    tenon.compile(model, target=target).save(folder / "model.tenon")
    one, many = (tenon.load(folder / "model.tenon", threads=count) for count in (1, 3))
    reference = onnx_runtime(model)
    for x in runs:
        [want], got = reference.run(None, {"x": x}), one(x)
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        errors = abs(got.astype(int) - want)
        assert errors.max(initial=0) <= steps
        assert (errors > 0).sum() <= 0.002 * errors.size + 1
        np.testing.assert_array_equal(many(x), got)
    assert len(np.unique(want)) > 50
    return [(each["family"], each["arithmetic"]) for each in one.summary["program"]]


def layer(op, shape, weights, axis, dtype, zero, weight_zero=0):
    filters = weights.shape[axis]
    terms = weights.size // filters
    return model_of(
        f"""({NAMES[dtype]}[{shape}] x) => (y) {{
          real = DequantizeLinear(x, scale, zero)
          w = DequantizeLinear<axis = {axis}>(weights, scales, zeros)
          sums = {op}
          y = QuantizeLinear(sums, result_scale, zero)
        }}""",
        scale=float32(0.03),
        zero=dtype(zero),
        weights=weights,
        scales=(1 + abs(floats(filters))) / 200,
        zeros=np.full(filters, weight_zero, weights.dtype),
        bias=floats(filters),
        result_scale=float32(0.04 * terms**0.5),
    )


@on_each_target
@pytest.mark.parametrize(("dtype", "zero"), [(np.uint8, 0), (np.uint8, 131), (np.int8, -3)])
@pytest.mark.parametrize(
    ("channels", "weights", "attributes", "family"),
    [
        (3, (20, 3, 7, 7), "strides = [2, 2], pads = [3, 3, 3, 3]", "contraction"),
        (34, (17, 34, 3, 3), "pads = [2, 1, 0, 2], dilations = [2, 1]", "contraction"),
        (24, (24, 8, 3, 3), "pads = [1, 1, 1, 1], group = 3", "contraction"),
        (33, (33, 1, 3, 5), "pads = [1, 2, 1, 2], group = 33, strides = [1, 2]", "depthwise"),
    ],
)
def test_a_convolution(tmp_path, target, dtype, zero, channels, weights, attributes, family):
    op = f"Conv<{attributes}>(real, w, bias)"
    model = layer(op, f"n, {channels}, h, w", codes(np.int8, *weights), 0, dtype, zero)
    runs = [codes(dtype, n, channels, h, w) for n, h, w in [(0, 4, 4), (1, 3, 1), (2, 19, 22)]]
    assert (family, "i8") in check(model, runs, tmp_path, target)


@pytest.mark.parametrize(
    ("channels", "weights", "attributes", "family"),
    [
        (60, (60, 30, 3, 3), "group = 2", "contraction"),
        (32, (32, 4, 3, 3), "group = 8", "contraction"),
        (16, (32, 1, 3, 3), "group = 16", "contraction"),
        (16, (16, 1, 1, 39), "group = 16, pads = [0, 19, 0, 19]", "depthwise"),
    ],
)
def test_groups_with_a_zero_point_for_each_filter(tmp_path, channels, weights, attributes, family):
    op, zeros = f"Conv<{attributes}>(real, w, bias)", integers(100, 150, weights[0], dtype=np.uint8)
    model = layer(op, f"n, {channels}, h, w", codes(np.uint8, *weights), 0, np.uint8, 131, zeros)
    kernels = check(model, [codes(np.uint8, 2, channels, 9, 12)], tmp_path, BEST_TARGET)
    # The others change the layouts of the input and the result. None builds weights.
    assert {kernel for kernel in kernels if kernel[1]} == {(family, "i8")}
    assert kernels.count(("pointwise", "")) == 2


@pytest.mark.parametrize(("dtype", "zero"), [(np.int8, 0), (np.uint8, 120)])
@pytest.mark.parametrize(
    ("window", "attributes"),
    [
        (2, "strides = [2, 2]"),
        (3, "strides = [2, 2], pads = [1, 1, 1, 1], output_padding = [1, 1]"),
    ],
)
def test_a_transposed_convolution(tmp_path, dtype, zero, window, attributes):
    op = f"ConvTranspose<{attributes}>(real, w, bias)"
    model = layer(op, "n, 24, h, w", codes(dtype, 24, 20, window, window), 1, np.uint8, 131, zero)
    runs = [codes(np.uint8, n, 24, h, w) for n, h, w in [(0, 2, 2), (1, 1, 1), (2, 7, 9)]]
    kernels = check(model, runs, tmp_path, BEST_TARGET)
    assert {arithmetic for _, arithmetic in kernels} == {"", "i8"}
    assert ("reduction", "") not in kernels


@on_each_target
@pytest.mark.parametrize(("dtype", "zero"), [(np.int8, 0), (np.uint8, 120)])
def test_a_matrix_product(tmp_path, target, dtype, zero):
    op = "Gemm<transB = 1>(real, w, bias)"
    model = layer(op, "m, 301", codes(dtype, 49, 301), 0, np.uint8, 101, zero)
    runs = [codes(np.uint8, rows, 301) for rows in (1, 50)]
    assert ("contraction", "i8") in check(model, runs, tmp_path, target)


@pytest.mark.parametrize("target", ["aarch64", "neoverse-v1", "alderlake"])
def test_bytes_compile_for_other_cpus(target):
    op = "Conv<pads = [1, 1, 1, 1], group = 32>(real, w, bias)"
    model = layer(op, "n, 32, h, w", codes(np.int8, 32, 1, 3, 3), 0, np.uint8, 131)
    assert "depthwise" in tenon.compile(model, target=target).summary["kernels"]


@pytest.mark.parametrize(("op", "image"), [("MatMul", []), ("ConvTranspose", [2, 2])])
def test_scales_that_change_along_the_sum_stay_in_floats(tmp_path, op, image):
    shape = ", ".join(map(str, ["m", 64, *image]))
    model = layer(f"{op}(real, w)", shape, codes(np.int8, 64, 64, *image), 0, np.uint8, 128)
    x = codes(np.uint8, 50, 64, *image)
    assert ("contraction", "f32") in check(model, [x], tmp_path, BEST_TARGET)


@pytest.mark.parametrize("source", ["x", "rounded"])
def test_a_float_weight_that_the_model_quantises_is_stored_as_codes(source):
    model = model_of(
        f"""(float[m, 256] x) => (y) {{
          {through_bytes("x", "rounded", "fine")}
          {through_bytes("weights", "w", "fine")}
          y = MatMul({source}, w)
        }}""",
        weights=floats(256, 256),
        fine=float32(2**-5),
        zero=np.int8(0),
    )
    compiled, x = tenon.compile(model), floats(9, 256)
    [want] = onnx_runtime(model).run(None, {"x": x})
    np.testing.assert_allclose(compiled(x), want, atol=1e-4)
    assert compiled.summary["weight_bytes"] < 1.1 * 256 * 256


@pytest.mark.parametrize(
    ("padded", "copies"),
    [
        ("wider = Pad(real, pads) codes = QuantizeLinear(wider, scale, zero)", 0),
        ("codes = Pad(bytes, pads, zero)", 0),
        ("codes = Pad(bytes, pads)", 1),
    ],
)
def test_only_a_pad_of_the_zero_point_joins_the_convolution(tmp_path, padded, copies):
    model = model_of(
        f"""(uint8[n, h, w, 16] x) => (y) {{
          bytes = Transpose<perm = [0, 3, 1, 2]>(x)
          real = DequantizeLinear(bytes, scale, zero)
          {padded}
          image = DequantizeLinear(codes, scale, zero)
          w = DequantizeLinear(weights, tiny)
          sums = Conv<group = 16, strides = [2, 2]>(image, w)
          result = QuantizeLinear(sums, coarse, zero)
          y = Transpose<perm = [0, 2, 3, 1]>(result)
        }}""",
        weights=codes(np.int8, 16, 1, 3, 3),
        pads=np.array([0, 0, 0, 0, 0, 0, 1, 1]),
        zero=np.uint8(131),
        scale=float32(2**-5),
        tiny=float32(2**-8),
        coarse=float32(2**-4),
    )
    runs = [codes(np.uint8, 1, 2, 2, 16), codes(np.uint8, 2, 10, 14, 16)]
    kernels = check(model, runs, tmp_path, BEST_TARGET, steps=0)
    assert kernels == [("pointwise", "")] * copies + [("depthwise", "i8")]


def test_quantised_attention_is_one_kernel(tmp_path):
    """Exporters add a bias from either side, and that does not make the keys a weight."""
    model = model_of(
        f"""(float[b, 2, t, 32] x) => (y) {{
          biased = Add(bias, x)
          {through_bytes("biased", "a", "fine")}
          keys = Transpose<perm = [0, 1, 3, 2]>(a)
          scores = MatMul(a, keys)
          small = Mul(scores, fine)
          shares = Softmax(small)
          heads = MatMul(shares, a)
          {through_bytes("heads", "b", "finest")}
          tokens = Transpose<perm = [0, 2, 1, 3]>(b)
          y = QuantizeLinear(tokens, finest, zero)
        }}""",
        bias=floats(32),
        zero=np.uint8(128),
        fine=float32(2**-5),
        finest=float32(2**-6),
    )
    *before, last = check(model, [floats(3, 2, 20, 32)], tmp_path, BEST_TARGET)
    assert (set(before), last) == ({("pointwise", "")}, ("attention", "f32"))


def test_signed_codes_pass_between_qlinear_ops_without_a_copy(tmp_path):
    model = model_of(
        """(float[m, 64] x) => (y) {
          a = QuantizeLinear(x, fine, zero)
          b = QLinearMatMul(a, fine, zero, weights, tiny, none, coarse, zero)
          first = DequantizeLinear(a, fine, zero) second = DequantizeLinear(b, coarse, zero)
          sum = Add(first, second)
          y = QuantizeLinear(sum, coarse, zero)
        }""",
        weights=codes(np.int8, 64, 64),
        zero=np.int8(-9),
        none=np.int8(0),
        tiny=float32(2**-8),
        fine=float32(2**-5),
        coarse=float32(2**-4),
    )
    kernels = check(model, [floats(30, 64)], tmp_path, BEST_TARGET)
    assert kernels == [("pointwise", ""), ("contraction", "i8")]


@on_each_target
@pytest.mark.parametrize(("dtype", "zero"), [(np.uint8, 77), (np.int8, -51)])
def test_activations_and_residuals_are_epilogues(tmp_path, target, dtype, zero):
    model = model_of(
        f"""(float[m, 64] x) => (y) {{
          {through_bytes("x", "a", "fine")}
          w = DequantizeLinear(weights, tiny)
          first = MatMul(a, w)
          {through_bytes("first", "b", "coarse")}
          gate = Sigmoid(b)
          {through_bytes("gate", "c", "finest")}
          gated = Mul(b, c)
          {through_bytes("gated", "d", "fine")}
          second = MatMul(d, w)
          {through_bytes("second", "e", "coarse")}
          sum = Add(e, d)
          y = QuantizeLinear(sum, coarse, zero)
        }}""",
        weights=codes(np.int8, 64, 64),
        zero=dtype(zero),
        # With powers of two, the reference's sums are exact too.
        **{
            name: float32(2.0**-power)
            for name, power in [("tiny", 8), ("finest", 7), ("fine", 5), ("coarse", 4)]
        },
    )
    kernels = check(model, [floats(300, 64)], tmp_path, target, steps=0)
    assert kernels == [("pointwise", ""), ("contraction", "i8"), ("contraction", "i8")]


@on_each_target
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_a_function_of_every_byte(tmp_path, target, dtype):
    model = model_of(
        f"""({NAMES[dtype]}[n] x) => (y) {{
          real = DequantizeLinear(x, scale, zero) bent = Tanh(real)
          y = QuantizeLinear(bent, result_scale, zero)
        }}""",
        scale=float32(0.02),
        result_scale=float32(0.01),
        zero=dtype(100 if dtype == np.uint8 else -9),
    )
    check(model, [np.arange(259).astype(dtype)], tmp_path, target, steps=0)


@pytest.mark.parametrize(("dtype", "limits"), [(torch.int8, (-128, 127)), (torch.uint8, (0, 127))])
def test_pytorch_layers(dtype, limits):
    from torch.ao.quantization.fx._decomposed import quantized_decomposed_lib  # noqa: F401

    ops = torch.ops.quantized_decomposed
    weights, bias = torch.tensor(codes(np.int8, 24, 16, 3, 3)), torch.randn(24)
    scales, zeros = torch.rand(24) / 500 + 1e-3, torch.zeros(24, dtype=torch.int64)

    def convolve(x):
        x = ops.quantize_per_tensor(x, 0.05, 60, *limits, dtype)
        x = ops.dequantize_per_tensor(x, 0.05, 60, *limits, dtype)
        w = ops.dequantize_per_channel(weights, scales, zeros, 0, -128, 127, torch.int8)
        y = torch.nn.functional.conv2d(x, w, bias, padding=1).relu()
        return ops.quantize_per_tensor(y, 0.03, 3, *limits, dtype)

    x = torch.randn(2, 16, 11, 9) * 2
    model = tenon.compile(convolve, (x,))
    assert (model(x).int() - convolve(x).int()).abs().max() <= 1
    assert "i8" in [each["arithmetic"] for each in model.summary["program"]]


def test_pytorch_fake_quantisation_takes_bytes():
    weights, scales = torch.randn(1500, 64), torch.rand(1500) / 100 + 0.02
    zeros = torch.zeros(1500, dtype=torch.int32)

    def linear(x):
        x = torch.fake_quantize_per_tensor_affine(x, 0.05, 60, 0, 127)
        return x @ torch.fake_quantize_per_channel_affine(weights, scales, zeros, 0, -127, 127).T

    x = torch.randn(9, 64) * 2
    model = tenon.compile(linear, (x,))
    torch.testing.assert_close(model(x), linear(x), rtol=0, atol=1e-4)
    assert [each["arithmetic"] for each in model.summary["program"]] == ["", "i8"]


@on_each_target
def test_splits_joins_and_resizes_pass_bytes(tmp_path, target):
    model = model_of(
        f"""(float[n, 8, h, w] x) => (y) {{
          {through_bytes("x", "a", "fine")}
          w = DequantizeLinear(weights, tiny)
          wide = Conv(a, w)
          {through_bytes("wide", "b", "coarse")}
          front, back = Split<axis = 1, num_outputs = 2>(b)
          {through_bytes("front", "c", "coarse")}
          {through_bytes("back", "d", "fine")}
          pooled = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(d)
          {through_bytes("pooled", "e", "fine")}
          joined = Concat<axis = 1>(e, c)
          {through_bytes("joined", "f", "fine")}
          larger = Resize(f, , factors)
          {through_bytes("larger", "g", "coarse")}
          v = DequantizeLinear(last, tiny)
          sums = Conv<pads = [1, 1, 1, 1]>(g, v)
          y = QuantizeLinear(sums, coarse, zero)
        }}""",
        weights=codes(np.int8, 48, 8, 1, 1),
        last=codes(np.int8, 20, 48, 3, 3) // 8,
        factors=float32([1, 1, 2, 2]),
        zero=np.uint8(101),
        tiny=float32(2**-8),
        fine=float32(2**-5),
        coarse=float32(2**-4),
    )
    kernels = check(model, [floats(1, 8, 1, 1), floats(2, 8, 9, 7)], tmp_path, target, steps=0)
    assert [kind for _, kind in kernels if kind] == ["i8", "i8"]
