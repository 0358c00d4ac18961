"""Layers whose weights arrive with each call, and are read where they lie."""

import pytest
from cpu_checks import TARGETS, check_kernels
from onnx_checks import floats, model_of

pytestmark = pytest.mark.parametrize("target", TARGETS)


@pytest.mark.parametrize(("depth", "columns"), [(72, 1091), (1613, 128)])
@pytest.mark.parametrize("transposed", [0, 1])
def test_a_linear_layer_at_any_number_of_rows(tmp_path, target, transposed, depth, columns):
    shape = [columns, depth] if transposed else [depth, columns]
    model = model_of(
        f"""(float[m, {depth}] x, float{shape} w, float[{columns}] b) => (y) {{
          sums = Gemm<transB = {transposed}>(x, w, b) y = Relu(sums)
        }}"""
    )
    weights = [floats(*shape), floats(columns)]
    heights = (0, 1, 2, 5, 13, 14, 16, 17, 24, 44, 63, 96, 129, 300)
    check_kernels(model, [[floats(rows, depth), *weights] for rows in heights], tmp_path, target)


def test_a_large_weight_is_not_packed_by_a_group(tmp_path, target):
    model = model_of(
        """(float[m, 64] x, float[500, 64] w) => (y) {
          shares = Softmax(x) y = Gemm<transB = 1>(shares, w)
        }"""
    )
    kernels = check_kernels(model, [[floats(20, 64), floats(500, 64)]], tmp_path, target)
    assert kernels["contraction"] == 1


def test_rows_of_several_axes_and_part_of_a_weight(tmp_path, target):
    model = model_of(
        """(float[a, b, 80] x, float[200, 100] w) => (y) {
          starts = Constant<value_ints = [3, 7]>() ends = Constant<value_ints = [163, 87]>()
          part = Slice(w, starts, ends) matrix = Transpose(part)
          rows = Transpose<perm = [1, 0, 2]>(x) y = MatMul(rows, matrix)
        }"""
    )
    runs = [[floats(a, b, 80), floats(200, 100)] for a, b in ((2, 3), (9, 5), (0, 4))]
    check_kernels(model, runs, tmp_path, target)


@pytest.mark.parametrize(
    ("window", "attributes"),
    [
        ((3, 3), "pads = [1, 1, 1, 1]"),
        ((1, 1), "strides = [2, 2]"),
        ((3, 2), "strides = [2, 1], dilations = [1, 2], pads = [2, 0, 1, 1]"),
    ],
)
def test_a_convolution_with_more_filters_than_positions(tmp_path, target, window, attributes):
    shape = 140, 70, *window
    model = model_of(
        f"""(float[1, 70, 4, 4] x, float{list(shape)} w, float[140] b) => (y) {{
          y = Conv<{attributes}>(x, w, b)
        }}"""
    )
    check_kernels(model, [[floats(1, 70, 4, 4), floats(*shape), floats(140)]], tmp_path, target)
