"""Products that threads share out by rows, by columns or by batches, as the sizes decide."""

import numpy as np
import pytest
from cpu_checks import TARGETS, check_kernels
from onnx_checks import floats, model_of

pytestmark = pytest.mark.parametrize("target", TARGETS)

# Around the heights from which two threads, and five, keep to their own rows.
ROWS = [0, 143, 144, 145, 359, 360, 433]


def test_a_wide_weight(tmp_path, target):
    model = model_of("(float[rows, 24] x) => (y) { y = MatMul(x, w) }", w=floats(24, 500))
    check_kernels(model, [[floats(rows, 24)] for rows in ROWS], tmp_path, target)


def test_batches_that_share_out_evenly_or_not(tmp_path, target):
    model = model_of("(float[b, rows, 24] x, float[b, 24, 500] w) => (y) { y = MatMul(x, w) }")
    runs = [[floats(b, rows, 24), floats(b, 24, 500)] for b in (1, 2, 3, 5) for rows in ROWS[1:]]
    check_kernels(model, runs, tmp_path, target)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_few_rows_and_columns_with_a_long_sum(tmp_path, target, dtype):
    weights = floats(4104, 40).astype(dtype).astype(np.float32)
    model = model_of(
        "(float[m, 4104] x) => (y) { p = MatMul(x, w) y = Add(p, b) }", w=weights, b=floats(40)
    )
    check_kernels(model, [[floats(rows, 4104)] for rows in (0, 1, 2, 6, 7)], tmp_path, target)
