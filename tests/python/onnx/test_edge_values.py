"""Ties, the ends of integer types, sizes of 0 and negative indices."""

import numpy as np
import pytest
from onnx_checks import Input, check, float32, floats, int64, integers, model_of, node_model

import tenon

MOST = np.iinfo(np.int64).max
BYTES = Input("n", dtype=np.uint8)
PAIRS = [each.ravel().astype(np.uint8) for each in np.mgrid[:256, :256]]


def scale(value, zero_point):
    return [np.float32(value), np.uint8(zero_point)]


def test_a_range_of_floats_has_the_exact_length():
    cases = [
        (0, 0.3, 0.1),
        (0, 1.2, 0.2),
        (-0.7, 0.5, 0.3),
        (0.3, 0, -0.1),
        (0, 1, 0.25),
        (1, 0, 1),
    ]
    check(node_model("Range", [Input()] * 3), *([*map(float32, case)] for case in cases))


def test_a_range_reaches_the_ends_of_its_type():
    cases = [(0, MOST, MOST - 1), (~MOST, MOST, MOST), (MOST, ~MOST, ~MOST), (MOST, ~MOST, 1)]
    model = tenon.compile(node_model("Range", [Input(dtype=np.int64)] * 3))
    for case in [*cases, (MOST - 2, MOST, 1)]:
        assert model(*map(int64, case)).tolist() == list(range(*case))
    for case in cases[:2]:
        fixed = tenon.compile(node_model("Range", [*map(int64, case)]))
        assert fixed().tolist() == list(range(*case))


def test_i32_arithmetic_on_a_size_wraps_unless_it_gives_a_size():
    text = """(float[n] x) => (hash, bucket, power, narrowed, doubled) {
      length = Shape(x)
      size = Cast<to = 6>(length)
      hash = Mul(size, prime)
      bucket = Mod(hash, buckets)
      sizes = Concat<axis = 0>(size, size, size)
      power = ReduceProd(sizes)
      wide = Mul(length, wide_prime)
      narrowed = Cast<to = 6>(wide)
      twice = Add(size, size)
      shape = Cast<to = 7>(twice)
      doubled = ConstantOfShape(shape)
    }"""
    numbers = {"prime": np.int32([1000003]), "buckets": np.int32([97])}
    model = tenon.compile(model_of(text, wide_prime=int64([1000003]), **numbers))
    assert model.outputs[-1].shape == ("2*n",)
    for size in (5, 3000):
        hashed, power = int64([size * 1000003, size**3]).astype(np.int32)
        got = model(np.zeros(size, np.float32))
        assert [each.item() for each in got[:4]] == [hashed, hashed % 97, power, hashed]


@pytest.mark.parametrize("op", ["QLinearAdd", "QLinearMul"])
def test_ties_of_quantised_arithmetic(op):
    arguments = [BYTES, *scale(0.5, 128), BYTES, *scale(0.5, 128), *scale(1, 127)]
    check(node_model(f"com.microsoft.{op}", arguments), PAIRS)


def test_ties_of_a_quantised_pool_depend_on_whether_it_is_global():
    arguments = [Input(1, 64, "h", "w", dtype=np.uint8), *scale(1, 128), *scale(1, 127)]
    model = node_model("com.microsoft.QLinearAveragePool", arguments, kernel_shape=[2, 2])
    check(model, *(integers(0, 256, 1, 64, size, size, dtype=np.uint8) for size in (2, 4)))


def test_a_quantised_softmax_gives_1_a_whole_number_of_steps():
    text = """(uint8[n, 5] x) => (y) {
      y = com.microsoft.QLinearSoftmax<axis = 1, opset = 13>(x, a, zero, b, zero)
    }"""
    model = model_of(text, a=float32(0.03), b=float32(0.0047), zero=np.uint8(3))
    check(model, integers(0, 256, 40, 5, dtype=np.uint8))


def test_a_computed_size_of_0_copies_the_dim():
    text = """(float[a, b] x, float[n] like) => (y) {
      count = Shape(like)
      target = Concat<axis = 0>(count, rest)
      shaped = Reshape(x, target)
      y = Relu(shaped)
    }"""
    check(model_of(text, rest=int64([-1])), *([floats(2, 6), floats(n)] for n in (0, 1, 4)))


def test_pieces_of_size_1_lose_their_axis_when_the_size_is_an_input():
    model = node_model("SplitToSequence", [Input(4, 3), Input(dtype=np.int64)], keepdims=0)
    compiled = check(model, [floats(4, 3), int64(1)])
    assert [each.shape for each in compiled(floats(4, 3), int64(2))] == [(2, 3)] * 2


IDS, ANGLES = Input(1, 2, dtype=np.int32), floats(4, 2)
TABLES = [floats(4, 4)] * 3 + [floats(4)] * 2
POSITIONS, HEADS = Input(1, 2, dtype=np.int64), floats(1, 1, 2, 4)


@pytest.mark.parametrize(
    ("op", "arguments", "outputs"),
    [
        ("com.microsoft.EmbedLayerNormalization", [IDS, IDS, *TABLES, None, IDS], 2),
        ("com.microsoft.RotaryEmbedding", [HEADS, POSITIONS, ANGLES, ANGLES], 1),
        ("RotaryEmbedding", [HEADS, ANGLES, ANGLES, POSITIONS], 1),
        ("GroupedMatMul", [floats(1, 4), floats(2, 4, 3), POSITIONS], 1),
    ],
)
def test_ids_do_not_count_from_the_end(op, arguments, outputs):
    model = tenon.compile(node_model(op, arguments, outputs, opset=29))
    for wrong in range(len(model.inputs)):
        ids = [np.array([[0, 1]], port.dtype) for port in model.inputs]
        ids[wrong][0, 1] = -1
        with pytest.raises(tenon.RunError, match=r"node 'n'.* -1 is negative"):
            model.run(ids)


def test_an_old_clip_has_the_largest_floats_as_its_bounds():
    check(node_model("Clip", [Input(3)], opset=10, min=0.0), float32([-np.inf, 1, np.inf]))


def test_a_class_whose_logit_is_nan_is_never_drawn():
    check(node_model("Multinomial", [Input(1, 3)], sample_size=9), float32([[np.nan, 0, -np.inf]]))


def test_numbers_that_give_sizes_are_compared_at_their_extremes():
    text = """(float[4] x, int64[1] start, int64[1] end) => (y, rises) {
      y = Slice(x, start, end)
      rises = Less(start, end)
    }"""
    check(model_of(text), [floats(4), int64([-2]), int64([MOST])])
