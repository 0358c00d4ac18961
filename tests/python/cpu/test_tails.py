"""Sizes that are known when compiling, and leave part of a tile or of a vector over."""

import numpy as np
import pytest
from cpu_checks import TARGETS, check_kernels
from onnx_checks import floats, model_of

pytestmark = pytest.mark.parametrize("target", TARGETS)

SIZES = [7, 8, 9, 13, 49, 146]


@pytest.mark.parametrize("size", SIZES)
def test_products_and_attention_of_a_known_length(tmp_path, target, size):
    model = model_of(
        f"""(float[{size}, 24] x, float[24, {size}] k, float[{size}, 20] v) => (y) {{
          q = MatMul(x, w) scores = MatMul(q, k) shares = Softmax(scores) y = MatMul(shares, v)
        }}""",
        w=floats(24, 24) / 24,
    )
    check_kernels(model, [[floats(size, 24), floats(24, size), floats(size, 20)]], tmp_path, target)


@pytest.mark.parametrize("size", SIZES)
def test_winograd_with_a_known_number_of_tiles(tmp_path, target, size):
    model = model_of(
        f"(float[{size}, 32, 20, 20] x) => (y) {{ y = Conv<pads = [1, 1, 1, 1]>(x, w) }}",
        w=floats(40, 32, 3, 3),
    )
    runs = [[floats(size, 32, 20, 20)]]
    assert check_kernels(model, runs, tmp_path, target)["winograd"] == 1


@pytest.mark.parametrize("width", [17, 25])
def test_a_narrow_tail_leaves_its_neighbours_alone(tmp_path, target, width):
    model = model_of(
        f"""(float[n, {width}] x, float[{width}] bias) => (y) {{
          sums = Add(x, bias)
          left = Cast<to = 3>(sums)
          product = MatMul(x, w)
          right = Cast<to = 3>(product)
          y = Concat<axis = 1>(right, left)
        }}""",
        w=np.eye(width, dtype=np.float32),
    )
    runs = [[(floats(n, width) * 20).round(), np.ones(width, np.float32)] for n in (1, 40)]
    check_kernels(model, runs, tmp_path, target, tolerance=0)
