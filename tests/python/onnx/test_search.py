"""Top-k and sorting, against NumPy's stable sort."""

import numpy as np
import pytest
from onnx_checks import Input, assert_same, floats, int64, integers, node_model

import tenon


def first_in_order(x, count, largest):
    """`np.unique` gives both zeros one rank, and all NaNs the last."""
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    positions = np.argsort(-ranks if largest else ranks, kind="stable")[..., :count]
    return [np.take_along_axis(x, positions, -1), positions]


def rows_of(length, dtype):
    """Random, rising, falling, all equal, with many ties, and mostly of extreme values."""
    if np.issubdtype(dtype, np.floating):
        random, edges = floats(length, dtype=dtype), [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0]
    else:
        limits = np.iinfo(dtype)
        random = integers(limits.min, limits.max, length, dtype=dtype)
        edges = [limits.min, limits.max, 0, 1, 2, limits.max - 1]
    edges = np.array(edges, dtype)
    rows = [random, np.sort(random), np.sort(random)[::-1], np.ones_like(random)]
    rows += [integers(0, 300, length).astype(dtype), edges[integers(0, 6, length)]]
    return np.stack([*rows, edges[integers(4, 6, length)], edges[integers(0, 3, length)]])


@pytest.mark.parametrize(
    ("dtype", "largest"),
    [("f4", 1), ("f4", 0), ("f8", 1), ("f2", 0), ("i1", 1), ("u4", 0), ("i8", 0), ("u8", 1)],
)
def test_top_k_of_any_length_and_count(dtype, largest):
    arguments = [Input("b", "n", dtype=dtype), Input(1, dtype=np.int64)]
    model = tenon.compile(node_model("TopK", arguments, 2, largest=largest))
    for length in (0, 1, 40, 1024, 4096, 9031):
        x = rows_of(length, dtype)
        for count in {min(each, length) for each in (0, 1, 10, 17, 60, 500, length)}:
            assert_same(model.run([x, int64([count])]), first_in_order(x, count, largest), 0, 0)


def test_top_k_of_a_long_axis_stores_no_keys():
    model = tenon.compile(node_model("TopK", [Input(100_001, 8), int64([10])], 2, axis=0))
    x = rows_of(100_001, np.float32)
    columns = x.T.copy()
    with tenon.Limits(memory=1e6):
        got = model.run([columns])
    assert_same(got, [each.T for each in first_in_order(x, 10, True)], 0, 0)
