"""TOSA's own ops for layers, and arithmetic for the functions that it lacks."""

import math

import numpy as np
import pytest
import torch
import tosa_runner
from onnx_checks import assert_same, float32, floats, int64, integers, model_of
from tosa_checks import checked, expected_of, ops_in, tosa_of

pytestmark = pytest.mark.filterwarnings("error::tenon.CompileWarning")


def test_an_image_stays_channels_last_through_layers_of_tosa_1_0():
    model = model_of(
        """(float[2,4,9,10] x) => (float[?,?,?,?] y) {
        a = Conv<strides=[2,2], pads=[1,1,0,1]>(x, w, b)
        c = Relu(a)
        d = Conv<group=6, pads=[2,2,2,2], dilations=[2,2]>(c, depthwise)
        e = Conv<group=2>(d, grouped)
        f = Add(e, c)
        g = MaxPool<kernel_shape=[2,2], pads=[1,0,0,0]>(f)
        y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1], strides=[2,2]>(g) }""",
        w=floats(6, 4, 3, 3),
        b=floats(6),
        depthwise=floats(6, 1, 3, 3),
        grouped=floats(6, 3, 1, 1),
    )
    module = checked(model, [floats(2, 4, 9, 10)], atol=1e-4)
    ops = ops_in(module)
    assert "target_env" not in module
    assert [ops[x] for x in ("conv2d", "depthwise_conv2d", "max_pool2d", "avg_pool2d")] == [
        3,
        1,
        1,
        1,
    ]
    # One for the input, the result and the first weights. The bias and the count need no op.
    assert (ops["transpose"], ops["add"], ops["mul"]) == (3, 1, 0)


@pytest.mark.parametrize("channels", [3, 4])
def test_a_resize_is_one_op_where_tosa_takes_the_same_samples(channels):
    forms = [
        'mode="linear"',
        'mode="linear", coordinate_transformation_mode="align_corners"',
        'mode="nearest", coordinate_transformation_mode="asymmetric", nearest_mode="floor"',
        'mode="cubic"',
    ]
    nodes = [
        f'y{2 * number + side} = Resize<{form}>(x, "", "", {sizes})'
        for number, form in enumerate(forms)
        for side, sizes in enumerate(["twice", "odd"])
    ]
    outputs = ", ".join(f"float[?,?,?,?] y{number}" for number in range(len(nodes)))
    model = model_of(
        f"(float[1,{channels},4,6] x) => ({outputs}) {{ {' '.join(nodes)} }}",
        twice=int64([1, channels, 8, 12]),
        odd=int64([1, channels, 7, 4]),
    )
    assert ops_in(checked(model, [floats(1, channels, 4, 6)]))["resize"] == 6


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_quantised_layers_stay_integers_and_are_within_a_step(dtype):
    name, middle = ("int8", 0) if dtype == np.int8 else ("uint8", 128)
    scales = float32([0.01, 0.02, 0.03, 0.015])
    model = model_of(
        f"""({name}[n,3,6,6] x) => ({name}[n,5] y) {{
        a = DequantizeLinear(x, s1, z1)
        w = DequantizeLinear<axis=0>(codes, scales)
        b = DequantizeLinear<axis=0>(steps, bias_scales)
        c = Conv<pads=[1,1,1,1], strides=[2,2]>(a, w, b)
        d = Relu(c)
        e = QuantizeLinear(d, s2, z2)
        f = DequantizeLinear(e, s2, z2)
        g = Flatten(f)
        v = DequantizeLinear(matrix, s3)
        h = MatMul(g, v)
        y = QuantizeLinear(h, s4, z1) }}""",
        codes=integers(-127, 128, 4, 3, 3, 3, dtype=np.int8),
        matrix=integers(-127, 128, 36, 5, dtype=np.int8),
        steps=integers(-999, 999, 4, dtype=np.int32),
        scales=scales,
        bias_scales=scales * float32(0.05),
        z1=dtype(middle + 3),
        z2=dtype(middle - 100),
        **{f"s{at + 1}": float32(scale) for at, scale in enumerate([0.05, 0.37, 0.01, 3.1])},
    )
    module = tosa_of(model)
    x = integers(middle - 128, middle + 128, 7, 3, 6, 6, dtype=dtype)
    [[got]], [want] = tosa_runner.run(module, [x]), expected_of(model, [x])
    assert "f32" not in module
    assert [ops_in(module)[op] for op in ("conv2d", "matmul", "rescale")] == [1, 1, 2]
    assert np.abs(got.astype(int) - want).max() <= 1
    assert len(np.unique(want)) > 10


@pytest.mark.parametrize(
    "node", ["Add(a, b)", "Mul(a, b)", "MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(a)"]
)
def test_sums_gates_and_max_pools_of_codes_stay_integers(node):
    model = model_of(
        f"""(uint8[2,3,5,5] x, int8[2,3,1,1] z) => (uint8[2,3,5,5] y) {{
        a = DequantizeLinear(x, first, zero)
        b = DequantizeLinear(z, second)
        c = {node}
        y = QuantizeLinear(c, last, zero) }}""",
        first=float32(0.031),
        second=float32(0.007),
        last=float32(0.037),
        zero=np.uint8(120),
    )
    module = tosa_of(model)
    inputs = [
        integers(0, 256, 2, 3, 5, 5, dtype=np.uint8),
        integers(-128, 128, 2, 3, 1, 1, dtype=np.int8),
    ]
    [[got]], [want] = tosa_runner.run(module, inputs), expected_of(model, inputs)
    assert "f32" not in module
    assert np.abs(got.astype(int) - want).max() <= 1


def test_weights_that_alone_are_quantised_keep_their_bytes():
    model = model_of(
        "(float[2,16] x) => (float[2,8] y) { w = DequantizeLinear(codes, scale) y = MatMul(x, w) }",
        codes=integers(-127, 128, 16, 8, dtype=np.int8),
        scale=float32(0.01),
    )
    assert "dense_resource<weight0> : tensor<16x8xi8>" in checked(model, [floats(2, 16)])


class Apply(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, y):
        return self.function(x, y)


def results_of(function, *inputs):
    """Those of the module, and those of PyTorch."""
    tensors = tuple(map(torch.from_numpy, inputs))
    [got] = tosa_runner.run(tosa_of(torch.export.export(Apply(function), tensors)), inputs)
    return got, [each.numpy() for each in function(*tensors)]


def test_functions_that_tosa_lacks_are_accurate_at_their_edges():
    names = (
        "trunc round expm1 log1p tan asin acos atan sinh cosh asinh acosh atanh erfc lgamma sqrt"
    )
    sizes = [0, 1e-20, 1e-4, 0.3, 0.5, 0.99, 1, 1.5, 2.5, 3, 7.3, 49, 89, 1e9, 1e30, math.inf]
    values = float32([*sizes, *(-size for size in sizes), math.nan])
    x, y = (each.ravel() for each in np.meshgrid(values, values))

    def functions(x, y):
        unary = [getattr(torch, name)(x[: len(values)]) for name in names.split()]
        return [*unary, x.atan2(y), x.pow(y), (x / y).floor(), x.view(torch.int32), x.amax()]

    got, want = results_of(functions, x, y)
    # PyTorch's vectorised sinh and cosh overflow a little early.
    with np.errstate(over="ignore"):
        want[8:10] = [each(values.astype(float)).astype(np.float32) for each in (np.sinh, np.cosh)]
    assert_same(got, want, rtol=2e-6, atol=1e-6)
    for name in ("expm1", "log1p", "asin", "sinh", "asinh", "atanh"):
        assert_same(got[names.split().index(name)], want[names.split().index(name)], 2e-6, atol=0)
    [remainders], _ = results_of(lambda x, y: [x.fmod(y)], x, y)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(remainders, np.fmod(x, y))


def test_a_quotient_that_is_rounded_has_its_last_bit():
    y = np.arange(1, 2000, dtype=np.float32)
    got, _ = results_of(lambda x, y: [(x / y).floor(), (y * y).sqrt().int()], 3 * y, y)
    assert_same(got, [np.full_like(y, 3), y.astype(np.int32)], rtol=0, atol=0)


def test_integers_of_64_bits_keep_them_all():
    values = int64([-(2**63), -(2**40) - 3, -7, -1, 1, 5, 2**31, 2**53 + 1, 2**63 - 1])
    x, y = (each.ravel() for each in np.meshgrid(values[1:], values))

    def functions(x, y):
        whole = (x // 4).float().long()
        return [x * y, x // y, x % y, x < y, x >> (y & 63), x.float(), whole, x.sort()[0], x.prod()]

    assert_same(*results_of(functions, x, y), rtol=2e-7)


def test_long_sorts_and_scatters_with_repeats_are_loops():
    model = model_of(
        """(float[1100] x, int64[2100,1] rows, float[2100] updates)
        => (float[20] best, int64[20] places, float[?] sums) {
        best, places = TopK(x, count)
        both = Concat<axis=0>(x, x)
        sums = ScatterND<reduction="add">(both, rows, updates) }""",
        count=int64([20]),
    )
    module = checked(model, [floats(1100).round(1), integers(-99, 99, 2100, 1), floats(2100)])
    assert ops_in(module)["while_loop"] >= 1


def test_a_branch_in_a_branch_does_not_start_a_loop_that_it_skips():
    model = model_of(
        """(bool a, bool b, float x) => (float y) {
        y = If(a) <then_branch = outer () => (float p) {
          p = If(b) <then_branch = inner () => (float q) {
            q = Loop("", yes, x) <body = step (int64 i, bool go, float v) => (bool on, float w) {
              w = Add(v, v)
              on = Less(w, limit) }> },
            else_branch = other () => (float r) { r = Neg(x) }> },
          else_branch = last () => (float s) { s = Abs(x) }> }""",
        yes=True,
        limit=float32(100),
    )
    calls = [(True, True, 3), (True, False, -1), (False, True, -2)]
    checked(model, *([np.array(a), np.array(b), float32(x)] for a, b, x in calls))
