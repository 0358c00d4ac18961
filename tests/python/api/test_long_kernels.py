"""Each model is one kernel, which would run for hours at the large size."""

import numpy as np
import pytest

import tenon

ONE = np.ones(1, np.float32)
LONG = 2**46

KERNELS = {
    "sum": ("wide = Expand(x, size)  y = ReduceSum(wide)", lambda size: size),
    "maximum": ("wide = Expand(x, size)  y = ReduceMax(wide)", lambda size: 1),
    "position": (
        "wide = Expand(x, size)  at = ArgMax<select_last_index = 1>(wide)  y = Cast<to = 1>(at)",
        lambda size: size - 1,
    ),
    "scatter": (
        """wide = Expand(x, size)  zero = Constant<value_int = 0>()  at = Expand(zero, size)
           y = ScatterElements<reduction = "add">(x, at, wide)""",
        lambda size: size + 1,
    ),
}


@pytest.mark.parametrize("name", KERNELS)
def test_a_timeout_stops_one_long_loop(parse, name):
    nodes, expected = KERNELS[name]
    model = tenon.compile(parse(f"g (float[1] x, int64[1] size) => (float[1] y) {{ {nodes} }}"))
    with pytest.raises(tenon.DeadlineError):
        model.run([ONE, [LONG]], timeout=0.02)
    for size in (1, 4095, 4096, 4097, 100_003):
        assert model(ONE, [size]) == expected(size)


def test_a_timeout_stops_nested_loops_of_fixed_length(parse):
    model = tenon.compile(
        parse("""
        g (float[1] x) => (float y) <int64[4] size = {5000, 5000, 5000, 5000}>
        { wide = Expand(x, size)  y = ReduceMax<keepdims = 0>(wide) }"""),
        disable="split-reductions",
    )
    with pytest.raises(tenon.DeadlineError):
        model.run([ONE], timeout=0.02)


def test_a_timeout_stops_one_head_of_attention(parse):
    graph = """g (float[n, 2] x) => (float[n, 2] y)
        { keys = Transpose(x)  scores = MatMul(x, keys)  p = Softmax(scores)  y = MatMul(p, x) }"""
    model = tenon.compile(parse(graph), threads=1)
    with pytest.raises(tenon.DeadlineError):
        model.run([np.ones((2_000_000, 2), np.float32)], timeout=0.05)
    np.testing.assert_allclose(model(np.ones((5000, 2), np.float32)), 1, rtol=1e-4)
