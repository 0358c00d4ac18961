"""Ops that move elements, at dynamic sizes."""

import numpy as np
import pytest
from onnx_checks import (
    Input,
    assert_same,
    check,
    floats,
    int64,
    integers,
    model_of,
    node_model,
    specification,
)

import tenon

LARGEST = 2**63 - 1
MATRICES = [floats(0, 3), floats(1, 1), floats(2, 7), floats(5, 4)]
MATRIX = Input("a", "b")


def vector(length):
    return Input(length, dtype=np.int64)


@pytest.mark.parametrize(
    ("start", "end", "step"),
    [(1, LARGEST, 1), (-3, -1, 1), (2, 1, 1), (0, 99, 3), (-1, -LARGEST, -1), (9, 0, -2)],
)
def test_slice_clamps_its_bounds(start, end, step):
    bounds = [int64([value]) for value in (start, end, 0, step)]
    check(node_model("Slice", [MATRIX, *bounds]), *MATRICES)


def test_slice_takes_everything_at_run_time():
    cases = [(1, LARGEST, 0, 1), (-1, -LARGEST - 1, -1, -2), (3, 1, 1, 1), (-9, 3, 1, LARGEST)]
    runs = [[floats(4, 5), *(int64([value]) for value in case)] for case in cases]
    check(node_model("Slice", [MATRIX, *[vector(1)] * 4]), *runs, reference=specification)


def test_reshape_reads_zero_and_minus_one_from_data():
    runs = [[floats(4, 6), int64(shape)] for shape in ([0, -1, 2], [-1, 0, 1], [2, 3, 4])]
    model = check(node_model("Reshape", [MATRIX, vector(3)]), *runs)
    with pytest.raises(tenon.RunError, match="Reshape node 'n'"):
        model.run([floats(4, 6), int64([5, -1, 1])])


def test_padding_to_a_multiple_divides_exactly():
    text = """(float[n] x) => (float[?, 4] y) {
      size = Shape(x)  negated = Neg(size)  extra = Mod(negated, four)
      pads = Concat<axis = 0>(zero, extra)  padded = Pad(x, pads)  y = Reshape(padded, rows) }"""
    model = model_of(text, four=int64([4]), zero=int64([0]), rows=int64([-1, 4]))
    check(model, floats(1), floats(4), floats(7))


@pytest.mark.parametrize(
    ("op", "constants", "attributes"),
    [
        ("Flatten", [], {"axis": 0}),
        ("Transpose", [], {}),
        ("Unsqueeze", [int64([-1, 0])], {}),
        ("Tile", [int64([2, 3])], {}),
        ("Expand", [int64([2, 1, 1])], {}),
        ("Trilu", [int64(-1)], {"upper": 0}),
        ("Size", [], {}),
        ("Pad", [int64([1, 0, 2, 3]), np.float32(7)], {}),
        ("CenterCropPad", [int64([3, 4])], {}),
    ],
)
def test_views(op, constants, attributes):
    check(node_model(op, [MATRIX, *constants], **attributes), *MATRICES)


@pytest.mark.parametrize("mode", ["edge", "reflect", "wrap"])
def test_pad_with_elements(mode):
    model = tenon.compile(node_model("Pad", [MATRIX, int64([3, 1, 0, 6])], mode=mode))
    for x in MATRICES[1:]:
        assert_same(model.run([x]), [np.pad(x, [(3, 0), (1, 6)], mode)])


def test_old_opsets_have_attributes_for_inputs():
    text = """(float[a, b] x) => (float[?, ?, ?] y, float[?, ?, ?] z) {
      s = Slice<starts = [1], ends = [1000], axes = [1]>(x)
      p = Pad<pads = [0, 1, 0, 1], value = 2.0>(s)
      c = Clip<min = -0.5>(p)  u = Unsqueeze<axes = [0]>(c)  t = Concat<axis = 0>(u, u, u)
      y, z = Split<split = [1, 2]>(t) }"""
    check(model_of(text, opset=9), *MATRICES[1:])


def test_split_unevenly():
    check(node_model("Split", [MATRIX], 2, axis=1, num_outputs=2), *MATRICES[2:])


def test_axes_at_run_time():
    x = floats(1, 3, 1)
    runs = [[x, int64(axes)] for axes in ([0], [-1])]
    for op in ("Squeeze", "Unsqueeze", "ReduceMean"):
        model = check(node_model(op, [Input("a", "b", "c"), vector(1)]), *runs)
        with pytest.raises(tenon.RunError, match="axis 7"):
            model.run([x, int64([7])])


def test_gathers_and_scatters():
    indices = Input("c", 2, dtype=np.int64)
    picks = [[floats(4, 5), integers(-4, 4, count, 2)] for count in (1, 3)]
    for op in ("Gather", "GatherElements", "GatherND"):
        model = check(node_model(op, [MATRIX, indices]), *picks)
        with pytest.raises(tenon.RunError, match="index 9"):
            model.run([floats(4, 5), int64([[9, 0]])])
    for reduction in ("add", "max"):
        elements = [[*run, floats(len(run[1]), 2)] for run in picks]
        arguments = [MATRIX, indices, Input("c", 2)]
        check(node_model("ScatterElements", arguments, reduction=reduction), *elements)
        tuples = [[*run, floats(len(run[1]))] for run in picks]
        check(node_model("ScatterND", [MATRIX, indices, Input("c")], reduction=reduction), *tuples)


def test_sizes_from_data():
    runs = [
        integers(0, high, *shape).astype(np.float32)
        for high, shape in [(1, (2, 3)), (3, (5, 2)), (2, (9, 2)), (4, (1, 1))]
    ]
    check(node_model("NonZero", [MATRIX]), floats(0, 2), *runs)
    check(node_model("Unique", [MATRIX], 4, sorted=0), *runs)
    check(node_model("Unique", [MATRIX], 4, axis=0), *runs)
    check(node_model("TopK", [MATRIX, vector(1)], 2, axis=0), *([x, int64([1])] for x in runs))


def test_range():
    scalar = Input(dtype=np.int64)
    cases = [(0, 5, 2), (5, 0, -2), (3, 3, 1), (4, 1, 1)]
    check(node_model("Range", [scalar] * 3), *([*map(int64, case)] for case in cases))


def test_a_reshape_to_a_long_shape_from_data():
    model = node_model("Reshape", [Input(1, "n", 12), Input(4, dtype=np.int64)])
    check(model, [floats(1, 5, 12), int64([0, -1, 3, 4])], [floats(1, 2, 12), int64([2, 0, 1, -1])])
