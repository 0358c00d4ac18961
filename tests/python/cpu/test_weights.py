"""Weights of 16, 8 and 4 bits, and products of few rows."""

import ml_dtypes
import numpy as np
import pytest
from cpu_checks import TARGETS, check_kernels
from onnx_checks import floats, int64, integers, model_of, specification

import tenon

# Every height of a GEMV, and then one strip, a few, and more than a block.
ROWS = [0, 1, 2, 3, 4, 5, 6, 7, 13, 150]
HALVES = [np.float16, ml_dtypes.bfloat16]


def linear(weight):
    text = f"(float[rows, {len(weight)}] x) => (y) {{ p = MatMul(x, w) y = Add(p, bias) }}"
    return model_of(text, w=weight, bias=floats(weight.shape[1]))


def runs_of(depth):
    return [[floats(rows, depth)] for rows in ROWS]


def bits_per_weight(folder, count):
    """Of the model that `check_kernels` has left there."""
    return tenon.load(folder / "model.tenon").summary["weight_bytes"] * 8 / count


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("half", HALVES)
@pytest.mark.parametrize(("depth", "columns"), [(1200, 112), (61, 159), (584, 79)])
def test_exact_halves_stay_small_and_change_no_result(tmp_path, target, half, depth, columns):
    model = linear(floats(depth, columns).astype(half).astype(np.float32))
    runs = runs_of(depth) + [[floats(rows, depth)] for rows in (8, 13, 16, 24, 25, 48, 49)]
    check_kernels(model, runs, tmp_path, target)
    assert bits_per_weight(tmp_path, depth * columns) < 17
    narrow = tenon.load(tmp_path / "model.tenon")
    wide = tenon.compile(model, target=target, disable="narrow-weights")
    for inputs in runs:
        np.testing.assert_array_equal(narrow(*inputs), wide(*inputs))


def test_one_inexact_value_keeps_a_weight_wide(tmp_path):
    weight = floats(128, 96).astype(np.float16).astype(np.float32)
    weight[-1, -1] = 1 + 2**-20
    x = np.eye(128, dtype=np.float32)[-1:]
    model = tenon.compile(model_of("(float[n, 128] x) => (y) { y = MatMul(x, w) }", w=weight))
    np.testing.assert_array_equal(model(x), weight[-1:])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("bits", "block", "depth", "has_zeros"),
    [
        (4, 32, 640, False),
        (4, 64, 96, True),
        (4, 128, 712, True),
        (8, 16, 64, True),
        (4, 16, 67, True),
    ],
)
def test_codes_of_matmul_nbits_stay_codes(tmp_path, target, bits, block, depth, has_zeros):
    columns, blocks = 80, -(-depth // block)
    model = model_of(
        f"""(float[rows, {depth}] x) => (y) {{
          y = com.microsoft.MatMulNBits<K={depth}, N={columns}, bits={bits}, block_size={block}>(
            x, codes, scales {", zeros" * has_zeros})
        }}""",
        codes=integers(0, 256, columns, blocks, block * bits // 8, dtype=np.uint8),
        scales=floats(columns, blocks),
        zeros=integers(0, 256, columns, -(-blocks * bits // 8), dtype=np.uint8),
    )
    check_kernels(model, runs_of(depth), tmp_path, target)
    stored = bits if depth % 8 == 0 else 8
    assert bits_per_weight(tmp_path, depth * columns) < stored + 50 * blocks / depth


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_dequantised_weights_stay_bytes(tmp_path, dtype):
    least, greatest = np.iinfo(dtype).min, np.iinfo(dtype).max
    model = model_of(
        """(float[rows, 96] x) => (y) {
          w = DequantizeLinear<axis = 0>(codes, scales, zeros) y = Gemm<transB = 1>(x, w)
        }""",
        codes=integers(least, greatest + 1, 64, 96, dtype=dtype),
        scales=floats(64),
        zeros=integers(0, 100, 64, dtype=dtype) * dtype(dtype == np.uint8),
    )
    check_kernels(model, runs_of(96), tmp_path, "host", specification)
    assert bits_per_weight(tmp_path, 64 * 96) < 9


def tied(table, second_use):
    return model_of(
        f"""(int64[b, s] ids) => (vectors, logits) {{
          vectors = Gather(table, ids) {second_use} logits = MatMul(vectors, weight)
        }}""",
        table=table,
        copy=table.T.copy(),
    )


@pytest.mark.parametrize("second_use", ["weight = Transpose(table)", "weight = Identity(copy)"])
@pytest.mark.parametrize(("exact", "bits"), [(np.float32, 33), (ml_dtypes.bfloat16, 17)])
def test_a_tied_embedding_is_stored_once(tmp_path, second_use, exact, bits):
    table = floats(1003, 40).astype(exact).astype(np.float32)
    runs = [[integers(-1003, 1003, *shape)] for shape in [(1, 1), (2, 9), (0, 1)]]
    check_kernels(tied(table, second_use), runs, tmp_path, "host")
    assert bits_per_weight(tmp_path, table.size) < bits
    with pytest.raises(tenon.Error, match="1003"):
        tenon.load(tmp_path / "model.tenon")(int64([[1003]]))


def test_a_table_of_exact_halves_stays_small(tmp_path):
    table = floats(500, 40).astype(np.float16).astype(np.float32)
    model = model_of("(int64[n] ids) => (y) { y = Gather(table, ids) }", table=table)
    check_kernels(model, [[integers(0, 500, 7)]], tmp_path, "host", tolerance=0)
    assert bits_per_weight(tmp_path, table.size) < 17
