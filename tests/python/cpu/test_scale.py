"""Long sequences, huge tensors and wide graphs."""

import mmap

import numpy as np
import onnx
import pytest

import tenon


def parse(graph, opset=23):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> main {graph}')


@pytest.mark.parametrize("length", ["seq", 4096])
def test_a_causal_mask_is_not_stored(length):
    text = f"(float[1, 2, {length}, 8] x) => (y) {{ y = Attention<is_causal = 1>(x, x, x) }}"
    model = tenon.compile(parse(text), threads=2)
    x = np.random.default_rng(0).standard_normal((1, 2, 4096, 8), np.float32)
    with tenon.Limits(memory=8e6):
        y = model(x)
    for row in (0, 17, 4095):
        seen = x[0, 1, : row + 1].astype(np.float64)
        weights = np.exp(seen @ seen[-1] / np.sqrt(8))
        np.testing.assert_allclose(y[0, 1, row], weights @ seen / weights.sum(), 1e-4, 1e-5)


def test_a_size_whose_terms_overflow_and_cancel():
    model = tenon.compile(
        parse("""(uint8[rows, 1024] x) => (y) <int64[1] a = {-1}, int64[1] b = {9000000000000}> {
          flat = Reshape(x, a)
          y = Slice(flat, a, b)
        }""")
    )
    # Untouched pages take no memory.
    memory = mmap.mmap(-1, 5 << 30, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    x = np.frombuffer(memory, np.uint8).reshape(-1, 1024)
    x[-1, -1] = 5
    assert model(x).tolist() == [5]


@pytest.mark.parametrize("axis", [0, 1])
def test_the_parts_of_a_wide_concat_share_their_code(tmp_path, command, axis):
    def concat(count):
        shapes = [["n", "n", 3] for _ in range(count)]
        for number, shape in enumerate(shapes):
            shape[axis] = f"length{number}"
        inputs = ", ".join(f"float[{a}, {b}, {c}] x{n}" for n, (a, b, c) in enumerate(shapes))
        parts = ", ".join(f"x{n}" for n in range(count))
        source = parse(f"({inputs}) => (y) {{ y = Concat<axis = {axis}>({parts}) }}")
        onnx.save(source, path := tmp_path / f"concat{count}.onnx")
        return path

    few, many = (command("compile", concat(n), "--emit=llvm").stdout for n in (20, 120))
    assert few.count("\ndefine ") == many.count("\ndefine ")
    # Six times the parts; quadratic growth would give 36 times the code.
    assert len(many) < 10 * len(few)
    # So many are joined in groups, and their total length becomes a symbol of its own.
    arrays = [np.full((n % 3, 2, 3), n, np.float32).swapaxes(0, axis) for n in range(250)]
    [joined] = tenon.compile(concat(250)).run(arrays)
    np.testing.assert_array_equal(joined, np.concatenate(arrays, axis))
