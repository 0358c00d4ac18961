"""A quantised weight keeps its codes, however it is spelt and whatever views of it are taken."""

import ml_dtypes
import numpy as np
import pytest
from cpu_checks import TARGETS, check_kernels
from onnx_checks import floats, int64, integers, model_of, onnx_runtime, specification

import tenon

DEPTH, COLUMNS = 192, 96


def product_with(weight, **constants):
    text = f"(float[rows, {DEPTH}] x) => (y) {{ {weight} y = MatMul(x, w) }}"
    return model_of(text, **constants)


def stored_bits(model, folder, reference=specification, **options):
    """Checks the results, and returns the bits that each weight takes, its scale included."""
    runs = [[floats(rows, DEPTH)] for rows in (1, 9)]
    check_kernels(model, runs, folder, "host", reference, **options)
    return tenon.load(folder / "model.tenon").summary["weight_bytes"] * 8 / (DEPTH * COLUMNS)


def nibbles(*shape):
    return integers(-8, 8, *shape).astype(ml_dtypes.int4)


def blocked(name, shape, axis, block):
    """The text and the constants of a dequantised tensor of int4."""
    groups = [-(-size // block) if own == axis else size for own, size in enumerate(shape)]
    text = f"""{name} = DequantizeLinear<axis = {axis}, block_size = {block}>(
                 {name}_codes, {name}_scales, {name}_zeros)"""
    values = {"codes": nibbles(*shape), "scales": floats(*groups), "zeros": nibbles(*groups)}
    return text, {f"{name}_{role}": value for role, value in values.items()}


def rows(start, step=1):
    bounds = {"starts": start, "ends": start + DEPTH * step, "axes": 0, "steps": step}
    constants = {name: int64([value]) for name, value in bounds.items()}
    return "w = Slice(a, starts, ends, axes, steps)", constants


RESHAPE = "w = Reshape(a, shape)", {"shape": int64([DEPTH, COLUMNS])}
MERGE = "t = Reshape(a, shape) w = Transpose(t)", {"shape": int64([COLUMNS, DEPTH])}
# The shape, axis and block size of each source; their view; and the rows that share a scale.
VIEWS = {
    "none": ([((192, 96), 0, 32)], ("w = Identity(a)", {}), 32),
    "a short last block": ([((192, 96), 0, 128)], ("w = Identity(a)", {}), 96),
    "transpose": ([((96, 192), 1, 64)], ("w = Transpose(a)", {}), 64),
    "merged rows": ([((4, 48, 96), 1, 32)], RESHAPE, 16),
    "a unit axis": ([((1, 192, 96), 1, 128)], RESHAPE, 96),
    "one block in each row": ([((576, 32), 1, 32)], MERGE, 32),
    "blocks across rows": ([((96 * 192,), 0, 128)], MERGE, 64),
    "blocks along the columns": ([((192, 96), 1, 32)], ("w = Identity(a)", {}), None),
    "slice": ([((256, 96), 0, 32)], rows(48), 16),
    "a slice with steps": ([((384, 96), 0, 32)], rows(1, 2), 16),
    "a reversing slice": ([((256, 96), 0, 32)], rows(239, -1), 16),
    "side by side": (
        [((192, 32), 0, 64), ((192, 64), 0, 96)],
        ("w = Concat<axis = 1>(a, b)", {}),
        32,
    ),
    "stacked": ([((48, 96), 0, 32), ((144, 96), 0, 32)], ("w = Concat<axis = 0>(a, b)", {}), 16),
}


@pytest.mark.parametrize(("sources", "view", "group"), VIEWS.values(), ids=VIEWS)
def test_views_keep_the_blocks(tmp_path, sources, view, group):
    parts = [blocked(name, *source) for name, source in zip("ab", sources, strict=False)] + [view]
    constants = {name: value for _, own in parts for name, value in own.items()}
    bits = stored_bits(product_with(" ".join(text for text, _ in parts), **constants), tmp_path)
    # A group has an f32 scale and a byte for its zero point.
    assert bits == pytest.approx(4 + 40 / group if group else 32, abs=0.1)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_weight_that_is_not_precomputed(tmp_path, axis):
    text, constants = blocked("w", (DEPTH, COLUMNS), axis, 40)
    disabled = ["precompute-weights", "precompute-constants"]
    assert stored_bits(product_with(text, **constants), tmp_path, disable=disabled) < 10


@pytest.mark.parametrize("bits", [4, 8])
def test_integers_times_scales_are_stored_as_codes(tmp_path, bits):
    model = product_with(
        """real = Cast<to = 1>(codes) steps = Sub(real, zeros) groups = Mul(scales, steps)
           matrix = Reshape(groups, shape) w = Transpose(matrix)""",
        codes=integers(0, 2**bits, COLUMNS, 6, 32, dtype=np.uint8),
        zeros=integers(0, 2**bits, COLUMNS, 6, 1).astype(np.float32),
        scales=floats(COLUMNS, 6, 1),
        shape=int64([COLUMNS, DEPTH]),
    )
    assert stored_bits(model, tmp_path) == pytest.approx(bits + 40 / 32, abs=0.1)
    assert stored_bits(model, tmp_path, disable="raise-quantization") >= 32


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("dtype", "depth", "block", "columns"),
    [(np.uint8, 1216, 128, 83), (np.int8, 608, 32, 112), (np.uint8, 96, 96, 4100)],
)
def test_a_rounded_row_times_bytes(tmp_path, target, dtype, depth, block, columns):
    limits, groups = np.iinfo(dtype), (-(-depth // block), columns)
    codes, zeros = (
        integers(limits.min, limits.max + 1, *shape, dtype=dtype)
        for shape in ((depth, columns), groups)
    )
    # With a row of ones, these give the largest sums.
    codes[:, :2] = limits.min, limits.max
    model = model_of(
        f"""(float[rows, {depth}] x) => (y) {{
          w = DequantizeLinear<axis = 0, block_size = {block}>(codes, scales, zeros)
          y = MatMul(x, w)
        }}""",
        codes=codes,
        scales=floats(*groups),
        zeros=zeros * (dtype is np.uint8),
    )
    runs = [[floats(1, depth)], [np.ones((1, depth), np.float32)], [floats(2, depth)]]
    check_kernels(model, runs, tmp_path, target, specification, tolerance=1e-4, precision=16)


def test_bytes_that_need_four_bits_get_no_more(tmp_path):
    model = product_with(
        "w = DequantizeLinear(codes, scales)",
        codes=integers(-8, 8, DEPTH, COLUMNS, dtype=np.int8),
        scales=floats(COLUMNS),
    )
    assert stored_bits(model, tmp_path) < 4.3


@pytest.mark.parametrize(
    ("bits", "zeros", "stored"),
    [(2, None, 5.25), (4, 7.0, 5.25), (4, 7.5, 32)],
    ids=["two bits", "whole float zero points", "fractional zero points"],
)
def test_other_forms_of_matmul_nbits(tmp_path, bits, zeros, stored):
    model = model_of(
        f"""(float[rows, {DEPTH}] x) => (y) {{
          y = com.microsoft.MatMulNBits<K={DEPTH}, N={COLUMNS}, bits={bits}, block_size=32>(
            x, codes, scales {", zeros" if zeros else ""})
        }}""",
        codes=integers(0, 256, COLUMNS, 6, 4 * bits, dtype=np.uint8),
        scales=floats(COLUMNS, 6),
        zeros=np.float32(integers(0, 4, COLUMNS, 6) + (zeros or 0)),
    )
    assert stored_bits(model, tmp_path, onnx_runtime) == pytest.approx(stored, abs=0.1)


def test_a_product_of_casts_multiplies_bytes(tmp_path):
    model = model_of(
        """(uint8[rows, 64] x) => (y) {
          wide = Cast<to = 6>(x) left = Sub(wide, zero) y = MatMul(left, right)
        }""",
        zero=np.int32(300),
        right=np.int32(integers(0, 256, 64, 80) - integers(0, 256, 80)),
    )
    runs = [[integers(0, 256, 5, 64, dtype=np.uint8)]]
    assert "contraction" in check_kernels(model, runs, tmp_path, "host", specification, tolerance=0)
