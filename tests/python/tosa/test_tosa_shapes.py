"""Dynamic dims in TOSA, and what it cannot express."""

import iree_parameters
import numpy as np
import pytest
import tosa_runner
from onnx_checks import assert_same, float32, floats, int64, integers, model_of
from tosa_checks import checked, expected_of, ops_in, tosa_of

import tenon

pytestmark = pytest.mark.filterwarnings("error::tenon.CompileWarning")

ATTENTION = model_of(
    """(int64[batch,seq] ids, float[batch,seq] mask) => (float[batch,seq,8] y) {
    words = Gather(table, ids)
    length = Shape<start=1>(ids)
    places = Slice(positions, first, length, first)
    x = Add(words, places)
    projected = MatMul(x, weights)
    split = Reshape(projected, heads)
    q = Transpose<perm=[0,2,1,3]>(split)
    k = Transpose<perm=[0,2,3,1]>(split)
    scores = MatMul(q, k)
    bias = Unsqueeze(mask, middle)
    masked = Add(scores, bias)
    causal = Trilu<upper=0>(masked)
    shares = Softmax(causal)
    mixed = MatMul(shares, q)
    back = Transpose<perm=[0,2,1,3]>(mixed)
    y = Reshape(back, merged) }""",
    table=floats(11, 8),
    positions=floats(40, 8),
    weights=floats(8, 8) / 4,
    first=int64([0]),
    middle=int64([1, 2]),
    heads=int64([0, 0, 2, 4]),
    merged=int64([0, 0, 8]),
)


def tokens(batch, seq):
    return [integers(0, 11, batch, seq), floats(batch, seq)]


def test_attention_takes_any_batch_and_length_in_mlir_and_in_iree():
    calls = [tokens(1, 1), tokens(3, 1), tokens(1, 5), tokens(2, 37)]
    with pytest.warns(tenon.CompileWarning, match="`batch` copies.*--shape"):
        module = checked(ATTENTION, *calls, assume="seq<=40")
    assert '"seq <= 40"' in module
    run = iree_parameters.loaded(iree_parameters.compiled(module))
    for inputs in calls:
        assert_same(run(*inputs), expected_of(ATTENTION, inputs), atol=1e-4)
    [[refused]] = tosa_runner.run(module, tokens(1, 41))
    assert np.isnan(refused).all()


def test_one_dynamic_dim_needs_no_copies():
    checked(ATTENTION, tokens(1, 1), tokens(1, 18), shape={"*": [1, "seq"]}, assume="seq<=40")
    module = checked(ATTENTION, tokens(1, 6), tokens(4, 6), shape={"*": ["batch", 6]})
    assert ops_in(module)["gather"] == 1


def test_an_image_may_have_any_size_and_the_batch_may_be_empty():
    model = model_of(
        """(float[n,3,h,w] x) => (float[n,4,?,?] y, float[n,4,1,1] mean) {
        a = Conv<strides=[2,2], pads=[1,1,1,1]>(x, filters)
        b = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(a)
        y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1], strides=[2,2]>(b)
        mean = GlobalAveragePool(y) }""",
        filters=floats(4, 3, 3, 3),
    )
    module = checked(model, *([floats(*x)] for x in [(1, 3, 1, 1), (2, 3, 8, 5), (3, 3, 7, 20)]))
    assert not ops_in(module)["gather"]
    [results] = tosa_runner.run(module, [floats(0, 3, 8, 8)])
    assert [each.shape for each in results] == [(0, 4, 2, 2), (0, 4, 1, 1)]


def test_views_of_a_dynamic_axis():
    model = model_of(
        """(float[n,6] x) => (float[?,6] inner, float[?,6] reversed, float[?,6] halved,
                              float[?,?] padded, float[?,6] last, int64[?] range) {
        inner = Slice(x, one, back, zero)
        reversed = Slice(x, back, least, zero, back)
        halved = Slice(x, zero, most, zero, two)
        padded = Pad<mode="edge">(x, pads)
        last = Gather(x, back)
        size = Size(x)
        range = Range(start, size, step) }""",
        **{name: int64([n]) for name, n in {"zero": 0, "one": 1, "two": 2, "back": -1}.items()},
        least=int64([-(2**62)]),
        most=int64([2**62]),
        pads=int64([1, 0, 2, 1]),
        start=int64(0),
        step=int64(1),
    )
    checked(model, [floats(2, 6)], [floats(3, 6)], [floats(50, 6)], assume="n>=2")


def test_a_shape_that_is_an_input_takes_the_one_that_the_model_declares():
    text = "(float[2,6] x, int64[2] shape) => (float[{}] y) {{ y = Reshape(x, shape) }}"
    with pytest.warns(tenon.CompileWarning, match="'y' depends on the values"):
        checked(model_of(text.format("3,4")), [floats(2, 6), int64([-1, 4])])
    with pytest.raises(tenon.CompileError, match=r"Reshape.*depends on the values"):
        tosa_of(model_of(text.format("?,?")))


@pytest.mark.parametrize(
    ("result", "node", "declared", "others"),
    [
        ("3,4", "Reshape(x, given)", [3, 4], [[4, 3], [0, -1], [3, 5], [-1, -1]]),
        ("2,12", "Tile(x, given)", [1, 2], [[2, 1], [1, 3]]),
        ("2,3", "Slice(x, zeros, given)", [2**62, -3], [[2, 4], [1, 3]]),
        ("2,1", "ReduceSum(x, given)", [1], [[0]]),
        ("2,1,6", "Unsqueeze(x, given)", [-2], [[0], [2]]),
    ],
)
def test_values_that_give_another_shape_give_nan(result, node, declared, others):
    text = f"(float[2,6] x, int64[{len(declared)}] given) => (float[{result}] y) {{ y = {node} }}"
    x = floats(2, 6)
    with pytest.warns(tenon.CompileWarning, match="gives NaN unless"):
        module = checked(model_of(text, zeros=int64([0, 0])), [x, int64(declared)])
    for [y] in tosa_runner.run(module, *([x, int64(values)] for values in others)):
        assert np.isnan(y).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(float[4] x) => (int64[1,2] y) { y = NonZero(x) }", "NonZero.*depends on the values"),
        ("(int32[6] x, int64[2] s) => (int32[2,3] y) { y = Reshape(x, s) }", "Reshape.*values"),
        ("(float[a,b] x) => (float[a,b,1,1] y) { y = Unsqueeze(x, axes) }", "Unsqueeze.*--shape"),
        ("(double[4] x) => (double[4] y) { y = Neg(x) }", "Neg.*'x' is f64.*--demote f64"),
        (
            "(float[4] x) => (float[4] y) { a = Cast<to=11>(x) b = Exp(a) y = Cast<to=1>(b) }",
            "Cast.*--demote f64",
        ),
        ("(float[0,2] x) => (float[2,0] y) { y = Transpose(x) }", "Transpose.*no empty tensors"),
    ],
)
def test_a_refusal_names_the_node_and_the_remedy(text, message):
    with pytest.raises(tenon.CompileError, match=message):
        tosa_of(model_of(text, axes=int64([2, 3])))


def test_f64_that_only_a_rule_brings_in_is_no_reason_to_refuse():
    model = model_of(
        "(float[3,4] x) => (float[3,4] y) { a = CumSum(x, up) b = CumSum(x, on) y = Add(a, b) }",
        up=int64(0),
        on=int64(1),
    )
    assert "f64" not in checked(model, [floats(3, 4)])


def test_demotion_gives_plain_tosa():
    model = model_of("(double[5] x, int64[2] i) => (double[2] y) { y = Gather(x, i) }")
    module = tosa_of(model, demote="i64,f64")
    assert "64" not in module.replace("array<i64", "")
    [results] = tosa_runner.run(module, [float32([1, 2, 3, 4, 5]), np.int32([-1, 1])])
    assert_same(results, [float32([5, 2])])
