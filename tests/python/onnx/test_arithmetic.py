"""Pointwise ops, reductions, norms and products."""

import ml_dtypes
import numpy as np
import pytest
from onnx_checks import (
    Input,
    assert_same,
    check,
    float32,
    floats,
    int64,
    integers,
    model_of,
    node_model,
    specification,
)

import tenon

CUBE = Input("a", "b", "c")
CUBES = [floats(1, 1, 1), floats(2, 3, 19), floats(3, 1, 40)]


@pytest.mark.parametrize(
    "op",
    [
        "Sigmoid",
        "Softplus",
        "Gelu",
        "Elu",
        "Selu",
        "Celu",
        "Mish",
        "HardSwish",
        "Sign",
        "Softmax",
        "LogSoftmax",
    ],
)
def test_activations(op):
    check(node_model(op, [CUBE]), floats(0, 2, 3), *(x * 8 for x in CUBES))


def test_a_dynamic_dim_of_one_broadcasts():
    pairs = [((1, 4), (3, 1)), ((0, 4), (1, 4)), ((2, 20), (2, 20))]
    model = node_model("Sub", [Input("a", "b"), Input("c", "d")])
    check(model, *([floats(*left), floats(*right)] for left, right in pairs))


@pytest.mark.parametrize("op", ["Div", "Mod"])
def test_integer_division(op):
    operands = [int64([7, -7, 7, -7, 2**60 + 1]), int64([2, 2, -2, -2, 3])]
    check(node_model(op, [Input("n", dtype=np.int64)] * 2), operands)


@pytest.mark.parametrize("exponent", [2, 3, 0.5, -1, -0.5, 1.7])
def test_powers(exponent):
    check(node_model("Pow", [CUBE, np.float32(exponent)]), abs(CUBES[1]) + 0.1)


@pytest.mark.parametrize("op", ["Sum", "Mean", "Max", "Prod", "L1", "L2", "LogSumExp", "SumSquare"])
def test_reductions(op):
    check(node_model("Reduce" + op, [CUBE, int64([0, -1])], keepdims=0), *CUBES)


def test_the_sum_of_nothing_is_zero():
    check(node_model("ReduceSum", [CUBE, int64([1])]), floats(2, 0, 3))


@pytest.mark.parametrize("last", [0, 1])
def test_arg_max_breaks_ties(last):
    runs = [integers(0, 3, 2, size, 5).astype(np.float32) for size in (1, 20)]
    check(node_model("ArgMax", [CUBE], axis=1, select_last_index=last), *runs)


def test_cumulative_sum():
    model = node_model("CumSum", [CUBE, int64(1)], exclusive=1, reverse=1)
    check(model, floats(2, 0, 1), *CUBES)


def test_softmax_before_opset_13_spans_the_later_axes():
    check(node_model("Softmax", [CUBE], opset=11), *CUBES)


def test_half_norms_do_not_overflow():
    x = (floats(2, 64) * 1000).astype(np.float16)
    model = node_model("LayerNormalization", [Input("n", 64, dtype=x.dtype), np.ones(64, x.dtype)])
    check(model, x, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("op", "count", "attributes"),
    [
        ("BatchNormalization", 4, {}),
        ("InstanceNormalization", 2, {}),
        ("GroupNormalization", 2, {"num_groups": 2}),
        ("LRN", 0, {"size": 3, "alpha": 0.5}),
    ],
)
def test_channel_norms(op, count, attributes):
    parameters = [abs(floats(4)) + 0.5 for _ in range(count)]
    model = node_model(op, [Input("n", 4, "h", "w"), *parameters], **attributes)
    check(model, floats(1, 4, 1, 3), floats(2, 4, 5, 6))


@pytest.mark.parametrize(
    ("equation", "left", "right"),
    [
        ("bij,bjk->bik", (2, 3, 4), (2, 4, 5)),
        ("...id,...jd", (1, 3, 4), (2, 5, 4)),
        ("iij,k->kj", (3, 3, 2), (4,)),
        ("abc,cb->", (2, 3, 4), (4, 3)),
    ],
)
def test_einsum(equation, left, right):
    inputs = [Input(*"abc"[: len(left)]), Input(*"def"[: len(right)])]
    operands = [floats(*left), floats(*right)]
    model = tenon.compile(node_model("Einsum", inputs, equation=equation))
    assert_same(model.run(operands), [np.einsum(equation, *operands)])


def test_products():
    gemm = node_model(
        "Gemm", [Input(4, "n"), floats(3, 4), floats(3)], transA=1, transB=1, beta=0.5
    )
    check(gemm, floats(4, 1), floats(4, 9))
    runs = [[floats(depth), floats(2, depth, 3)] for depth in (0, 1, 6)]
    check(node_model("MatMul", [Input("k"), Input("b", "k", 3)]), *runs, reference=specification)
    matrices = [floats(2, 1, 1), floats(3, 5, 5), np.zeros((1, 2, 2), np.float32)]
    check(node_model("Det", [Input("b", "n", "n")]), *matrices)


@pytest.mark.parametrize(
    ("element", "name"),
    [
        (17, "float8_e4m3fn"),
        (18, "float8_e4m3fnuz"),
        (19, "float8_e5m2"),
        (20, "float8_e5m2fnuz"),
        (23, "float4_e2m1fn"),
        (27, "float6_e2m3fn"),
        (28, "float6_e3m2fn"),
    ],
)
def test_narrow_floats_convert_as_ml_dtypes_does(element, name):
    dtype = getattr(ml_dtypes, name)
    codes = np.arange(1 << ml_dtypes.finfo(dtype).bits, dtype=np.uint8).view(dtype)
    widen = tenon.compile(node_model("Cast", [Input("n", dtype=dtype)], to=1))
    assert_same(widen.run([codes]), [codes.astype(np.float32)], 0, 0)

    values = np.unique(codes.astype(np.float32)[np.isfinite(codes)])
    ties = (values[1:] + values[:-1]) / 2
    x = np.concatenate([values, ties, np.nextafter(ties, 0), float32([1e9, -np.inf, -0.0])])
    narrow = tenon.compile(node_model("Cast", [Input("n")], to=element, saturate=0))
    assert_same(narrow.run([x]), [x.astype(dtype)], 0, 0)


def test_narrow_types_are_not_computed_on():
    with pytest.raises(tenon.CompileError, match="not defined on i4"):
        tenon.compile(node_model("Neg", [Input(2, dtype=ml_dtypes.int4)]))


@pytest.mark.parametrize("inverse", [0, 1])
def test_fourier_transform_of_any_length(inverse):
    model = tenon.compile(node_model("DFT", [Input("b", "n", 2)], inverse=inverse))
    for length in (1, 2, 7, 64, 100, 4099):
        x = floats(2, length, 2)
        want = (np.fft.ifft if inverse else np.fft.fft)(x.astype(np.float64).view(complex), axis=1)
        assert_same(model.run([x]), [want.view(np.float64).astype(np.float32)])


@pytest.mark.parametrize("length", [1, 30, 37 * 6, 131, 400, 2048, "n"])
def test_fourier_transform_in_double_precision(length):
    """One pass, a prime radix, Bluestein's transform, mixed radices, and passes in a loop."""
    model = tenon.compile(node_model("DFT", [Input("b", length, 1, dtype=np.float64)]))
    for size in (16, 32, 8192, 1000) if length == "n" else (length,):
        x = floats(3, size, 1, dtype=np.float64)
        assert_same(model.run([x]), [np.fft.fft(x, axis=1).view(np.float64)], 0, 1e-12)
        assert model.run([x[:0]])[0].shape == (0, size, 2)


def test_short_time_fourier_transform():
    model = node_model("STFT", [Input("b", "n", 1), int64(5), floats(20), int64(20)])
    check(model, floats(1, 20, 1), floats(2, 67, 1), atol=1e-4)


def test_seeded_random_numbers():
    uniform = tenon.compile(node_model("RandomUniformLike", [Input("n")], seed=7.0))
    want = np.random.RandomState(7).rand(1000).astype(np.float32)
    assert_same(uniform.run([want]), [want])
    normal = node_model("RandomNormal", [], shape=[20000], mean=3.0, scale=2.0)
    [draws] = tenon.compile(normal).run([])
    assert (draws.mean(), draws.std()) == pytest.approx((3, 2), abs=0.05)
    multinomial = node_model("Multinomial", [Input(1, 3)], sample_size=20000)
    [draws] = tenon.compile(multinomial).run([np.log(float32([[0.2, 0.5, 0.3]]))])
    assert np.bincount(draws[0]) / 20000 == pytest.approx([0.2, 0.5, 0.3], abs=0.02)


def test_a_large_odd_exponent_keeps_the_sign():
    model = model_of("(float[n] x, int64[n] count) => (y) { y = Pow(x, count) }")
    check(model, [np.float32([-1, -1, 2]), np.int64([2**24 + 1, 2**24, -3])])
