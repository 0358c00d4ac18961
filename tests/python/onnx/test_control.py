"""Branches, loops, sequences and recurrent layers."""

import numpy as np
import pytest
from onnx_checks import Input, assert_same, check, floats, int64, model_of, node_model

import tenon

ZERO, ONE = int64([0]), int64([1])
TRUE, FALSE = np.array(True), np.array(False)


def test_branches_capture_values_and_differ_in_size():
    text = """(bool c, float[n] x) => (float[?] y) { y = If(c) <
      then_branch = a () => (float[?] r) { r = Concat<axis = 0>(x, x) },
      else_branch = b () => (float[?] r) { r = Neg(x) }> }"""
    check(model_of(text), [TRUE, floats(3)], [FALSE, floats(2)], [TRUE, floats(0)])


def test_invalid_arithmetic_on_constants_fails_only_in_its_branch():
    text = """(bool c, float[2] x) => (float[2] y) { y = If(c) <
      then_branch = a () => (float[2] r) { r = Neg(x) },
      else_branch = b () => (float[2] r) { s = Reshape(w, two)  t = Exp(s)  r = Add(x, t) }> }"""
    model, x = tenon.compile(model_of(text, w=floats(3), two=int64([2]))), floats(2)
    assert_same(model.run([TRUE, x]), [-x])
    with pytest.raises(tenon.RunError, match="cannot reshape"):
        model.run([FALSE, x])


def test_a_loop_grows_its_value_collects_and_stops_early():
    text = """(int64 most, int64 stop, float[n] x) => (float[?] all, float[?, ?] steps) {
      all, steps = Loop(most, yes, x) <body = b (int64 i, bool c, float[?] before) =>
          (bool go, float[?] after, float[?] step) {
        f = Cast<to = 1>(i)  step = Add(x, f)  after = Concat<axis = 0>(before, step)
        go = Less(i, stop) }> }"""
    cases = [(1, 9), (5, 2), (70, 99), (2**63 - 1, 40)]
    runs = [[int64(most), int64(stop), floats(3)] for most, stop in cases]
    model = check(model_of(text, yes=TRUE), *runs)
    assert model.run([int64(0), int64(1), floats(3)])[1].shape == (0, 3)


def test_a_loop_collects_tensors_whose_size_comes_from_data():
    text = """(float[n, m] x) => (int64[?, 1, ?] found) {
      found = Loop(two, "") <body = b (int64 i, bool c) => (bool go, int64[1, ?] places) {
        row = Gather(x, i)  places = NonZero(row)  go = Identity(c) }> }"""
    check(model_of(text, two=int64(2)), np.float32([[1, 0, 2], [0, 3, 4]]))


def test_scan_in_both_directions():
    text = """(float[2] start, float[2, n] x) => (float[2] total, float[2, n] sums) {
      total, sums = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = [1],
          scan_input_directions = [1], scan_output_axes = [-1], scan_output_directions = [1],
          body = b (float[2] s, float[2] v) => (float[2] t, float[2] u) {
        t = Add(s, v)  u = Identity(t) }> }"""
    check(model_of(text), [floats(2), floats(2, 1)], [floats(2), floats(2, 6)])


def test_a_sequence_is_split_repeated_in_a_loop_and_joined():
    text = """(float[2, n] x, int64[n] times) => (float[2, ?] y) {
      columns = SplitToSequence<axis = 1>(x)  count = SequenceLength(columns)
      empty = SequenceEmpty()
      parts = Loop(count, yes, empty) <body = b (int64 i, bool c, seq(float) before) =>
          (bool go, seq(float) after) {
        column = SequenceAt(columns, i)  k = Gather(times, i)  ks = Unsqueeze(k, zero)
        shape = Concat<axis = 0>(one, ks)  part = Expand(column, shape)
        after = SequenceInsert(before, part)  go = Identity(c) }>
      y = ConcatFromSequence<axis = 1>(parts) }"""
    model = model_of(text, yes=TRUE, zero=ZERO, one=ONE)
    check(model, [floats(2, 1), int64([3])], [floats(2, 4), int64([2, 1, 5, 3])])


def test_unbind_as_pytorch_exports_it():
    text = """(float[n, 3] x) => (float[3, n] y) {
      rows = SplitToSequence<keepdims = 0>(x, one)
      y = ConcatFromSequence<axis = 1, new_axis = 1>(rows) }"""
    check(model_of(text, one=int64(1)), floats(1, 3), floats(4, 3))


def test_sequences_are_inputs_and_outputs():
    text = """(seq(float[?, 2]) xs, float[n, 2] x, int64 at) => (seq(float) ys, float[?, 2] last) {
      more = SequenceInsert(xs, x, at)  last = SequenceAt(more, minus)
      ys = SequenceErase(more) }"""
    items = [floats(1, 2), floats(0, 2), floats(3, 2)]
    runs = [[items, floats(2, 2), int64(at)] for at in (0, -1, 3)]
    model = check(model_of(text, minus=int64(-1)), *runs)
    with pytest.raises(tenon.RunError, match="position 4"):
        model.run([items, floats(2, 2), int64(4)])
    with pytest.raises(tenon.Error, match="rank 2"):
        model.run([[floats(2)], floats(2, 2), int64(0)])
    with pytest.raises(tenon.InputError, match="list of arrays"):
        model.run([floats(2), floats(2, 2), int64(0)])


def test_the_items_of_a_sequence_may_differ_in_rank():
    text = """(seq(float[]) xs, float[n] x, int64 at) => (seq(float[]) ys, float[?, ?] item) {
      item = SequenceAt(xs, at)  fewer = SequenceErase(xs, at)  ys = SequenceInsert(fewer, x) }"""
    items = [floats(), floats(2, 3), floats(1, 2, 2), floats(0, 1)]
    model = check(model_of(text), *([items, floats(2), int64(at)] for at in (1, -1)))
    with pytest.raises(tenon.RunError, match="has rank 3, and must have rank 2"):
        model.run([items, floats(2), int64(2)])


def test_optionals_are_inputs_and_outputs():
    text = """(optional(float[2]) x) => (optional(float[2]) same, bool has) {
      same = Identity(x)  has = OptionalHasElement(x) }"""
    model, x = tenon.compile(model_of(text)), floats(2)
    assert_same(model.run([x]), [x, TRUE])
    assert_same(model.run({"x": None}), [None, FALSE])


@pytest.mark.parametrize(
    ("op", "gates", "attributes"),
    [
        ("RNN", 1, {"activations": ["Relu", "LeakyRelu"], "activation_alpha": [0.3]}),
        ("GRU", 3, {}),
        ("GRU", 3, {"linear_before_reset": 1}),
        ("LSTM", 4, {"clip": 1.5}),
    ],
)
def test_recurrent_layers(op, gates, attributes):
    weights = [floats(2, 5 * gates, 3), floats(2, 5 * gates, 5) / 2, floats(2, 10 * gates)]
    arguments = [Input("t", "b", 3), *weights, Input("b", dtype=np.int32), Input(2, "b", 5)]
    if op == "LSTM":
        arguments += [None, floats(2, 15)]
    outputs = 3 if op == "LSTM" else 2
    model = node_model(
        op, arguments, outputs, hidden_size=5, direction="bidirectional", **attributes
    )
    runs = [
        [floats(max(lengths), len(lengths), 3), np.int32(lengths), floats(2, len(lengths), 5)]
        for lengths in ([1], [6, 2, 4])
    ]
    check(model, *runs, atol=1e-4)
