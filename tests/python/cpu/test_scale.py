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


@pytest.mark.parametrize("between", ["Identity", "Neg"])
def test_a_long_chain_of_appends_of_their_own_lengths(between):
    count = 60
    inputs = ", ".join(f"float[s{n}, 3] p{n}" for n in range(count))
    body = " ".join(
        f"c{n} = Concat<axis = 0>(x{n}, p{n}) x{n + 1} = {between}(c{n})" for n in range(count)
    )
    model = tenon.compile(parse(f"(float[s, 3] x0, {inputs}) => (x{count}) {{ {body} }}"))
    want, *parts = arrays = [np.full((n % 4, 3), n, np.float32) for n in range(count + 1)]
    for part in parts:
        want = np.concatenate([want, part]) * (-1 if between == "Neg" else 1)
    np.testing.assert_array_equal(model.run(arrays)[0], want)


def test_positions_beyond_32_bits():
    model = tenon.compile(
        parse("""(uint8[n] x, int64[k] places) => (total, where, picked, best, order)
          <int64[1] two = {2}> {
          wide = Cast<to = 7>(x)
          total = ReduceSum(wide)
          where = ArgMax(x)
          picked = Gather(x, places)
          best, order = TopK(x, two)
        }""")
    )
    size = 2**31 + 1003
    # Pages that are only read take no memory.
    x = np.zeros(size, np.uint8)
    x[2**31 + 7], x[-1] = 9, 5
    got = model.run([x, np.int64([2**31 + 7, -1, 7] * 6)])
    want = [[14], [2**31 + 7], [9, 5, 0] * 6, [9, 5], [2**31 + 7, size - 1]]
    assert [each.tolist() for each in got] == want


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
    # One more kernel gives the total of many lengths a symbol of its own.
    assert few.count("\ndefine ") + 1 == many.count("\ndefine ")
    # Six times the parts; quadratic growth would give 36 times the code.
    assert len(many) < 10 * len(few)
    arrays = [np.full((n % 3, 2, 3), n, np.float32).swapaxes(0, axis) for n in range(250)]
    [joined] = tenon.compile(concat(250)).run(arrays)
    np.testing.assert_array_equal(joined, np.concatenate(arrays, axis))


def test_a_long_chain_of_appends_copies_each_part_once(tmp_path, command):
    body = " ".join(f"x{n + 1} = Concat<axis = 0>(x{n}, x0)" for n in range(40))
    onnx.save(parse(f"(float[n] x0) => (x40) {{ {body} }}"), path := tmp_path / "chain.onnx")
    assert command("compile", path, "--emit=core").stdout.count("tn.concat") == 1
