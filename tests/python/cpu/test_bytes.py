"""Int8 GEMM is exact, at the ends of the bytes' ranges too."""

import numpy as np
import pytest
from cpu_checks import BYTE_TARGETS, check_kernels
from onnx_checks import Input, node_model, specification

pytestmark = [
    pytest.mark.parametrize("target", BYTE_TARGETS),
    pytest.mark.parametrize(
        ("left", "right"), [(np.uint8, np.int8), (np.uint8, np.uint8), (np.int8, np.int8)]
    ),
]
random = np.random.default_rng(0)


def extremes(dtype, *shape):
    """Half are the ends of the range, whose pairs of products overflow 16 bits."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.asarray(random.integers(low - 128, high + 128, shape).clip(low, high), dtype)


def check_exact(model, runs, folder, target):
    kernels = check_kernels(model, runs, folder, target, specification, tolerance=0)
    assert "contraction" in kernels


@pytest.mark.parametrize(("depth", "columns"), [(7, 5), (2400, 83)])
def test_a_product_with_weights(tmp_path, target, left, right, depth, columns):
    arguments = [Input("b", "m", depth, dtype=left), extremes(right, depth, columns)]
    model = node_model("MatMulInteger", [*arguments, Input(dtype=left), extremes(right, columns)])
    runs = [[extremes(left, 2, rows, depth), extremes(left)] for rows in (0, 1, 20, 77)]
    check_exact(model, runs, tmp_path, target)


@pytest.mark.parametrize("largest", [64, 65])
def test_weights_at_the_edge_of_seven_bits(tmp_path, target, left, right, largest):
    """Two products of 255 and 64 fit in 16 bits, and two of 255 and 65 do not."""
    middle = 128 * (right == np.uint8)
    weights = (extremes(np.int8, 200, 83).clip(-largest, largest).astype(int) + middle).astype(
        right
    )
    model = node_model("MatMulInteger", [Input("m", 200, dtype=left), weights])
    check_exact(model, [[extremes(left, rows, 200)] for rows in (1, 20)], tmp_path, target)


def mostly_low(dtype, share, *shape):
    """Pairs of these add up to about 256 above the lowest value, and a share to much more."""
    values = np.where(random.random(shape) < share, 255, random.choice([0, 100, 128], shape))
    values[random.random(shape) < share] = 129
    return (values + np.iinfo(dtype).min).astype(dtype)


@pytest.mark.parametrize("depth", [28, 100, 2400])
def test_few_pairs_that_would_saturate(tmp_path, target, left, right, depth):
    model = node_model("MatMulInteger", [Input("m", depth, dtype=left), extremes(right, depth, 83)])
    runs = [[mostly_low(left, share, 41, depth)] for share in (0, 0.001, 0.01, 0.02, 0.05)]
    check_exact(model, runs, tmp_path, target)


def test_few_pairs_that_would_saturate_in_a_window(tmp_path, target, left, right):
    arguments = [Input(1, 44, "h", "w", dtype=left), extremes(right, 70, 44, 3, 3)]
    model = node_model("ConvInteger", arguments, pads=[1, 1, 1, 1])
    runs = [[mostly_low(left, share, 1, 44, 9, 7)] for share in (0.002, 0.015)]
    check_exact(model, runs, tmp_path, target)


def test_a_product_of_two_inputs(tmp_path, target, left, right):
    model = node_model(
        "MatMulInteger", [Input("b", "m", "k", dtype=left), Input("b", "k", "n", dtype=right)]
    )
    sizes = [(1, 1, 1), (7, 0, 3), (13, 66, 70)]
    runs = [[extremes(left, 2, m, k), extremes(right, 2, k, n)] for m, k, n in sizes]
    check_exact(model, runs, tmp_path, target)


@pytest.mark.parametrize("channels", [3, 16])
def test_a_convolution_pads_with_its_zero_point(tmp_path, target, left, right, channels):
    arguments = [Input("n", channels, "h", "w", dtype=left), extremes(right, 20, channels, 3, 2)]
    arguments += [Input(dtype=left), extremes(right)]
    model = node_model("ConvInteger", arguments, pads=[1, 2, 0, 1], strides=[2, 1])
    runs = [[extremes(left, 2, channels, *size), extremes(left)] for size in [(2, 1), (9, 11)]]
    check_exact(model, runs, tmp_path, target)


def test_a_depthwise_convolution(tmp_path, target, left, right):
    arguments = [Input(1, 20, "h", "w", dtype=left), extremes(right, 20, 1, 5, 5)]
    arguments += [Input(dtype=left), extremes(right)]
    model = node_model("ConvInteger", arguments, pads=[2, 2, 2, 2], group=20)
    runs = [[extremes(left, 1, 20, 6, 13), extremes(left)]]
    assert "depthwise" in check_kernels(model, runs, tmp_path, target, specification, tolerance=0)


@pytest.mark.parametrize(("groups", "channels", "filters"), [(2, 33, 18), (12, 1, 2), (17, 3, 1)])
def test_groups_of_any_size(tmp_path, target, left, right, groups, channels, filters):
    weights = extremes(right, groups * filters, channels, 3, 3)
    arguments = [Input("n", groups * channels, "h", "w", dtype=left), weights]
    arguments += [extremes(left), extremes(right)]
    model = node_model("ConvInteger", arguments, pads=[1, 1, 1, 0], group=groups)
    runs = [[extremes(left, n, groups * channels, h, w)] for n, h, w in [(1, 1, 2), (2, 7, 9)]]
    check_exact(model, runs, tmp_path, target)
