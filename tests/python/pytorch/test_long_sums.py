"""Sums are as accurate as PyTorch's at any length. Both are measured against PyTorch in f64."""

import pytest
import torch
from torch.nn import functional

import tenon

LENGTH = 1 << 21


def scattered(x):
    places = torch.arange(x.shape[0]) % 2
    totals = x.new_zeros(2)
    return (
        totals.scatter_add(0, places, x),
        totals.index_add(0, places, x),
        totals.index_put((places,), x, accumulate=True),
        totals.scatter_reduce(0, places, x, "mean", include_self=False),
    )


def reduced(x):
    columns = x.reshape(-1, 16)
    cube = x.reshape(-1, 32, 32, 32)
    return (
        x.mean(),
        x.var(),
        x.norm(),
        x.logsumexp(0),
        x.softmax(0)[:4] * 1024,
        columns.mean(0),
        columns[:, :2].mean(),
        cube.mean((0, 1, 2)),
        functional.adaptive_avg_pool2d(x.reshape(1, 1, -1, 1024), 2),
        functional.avg_pool1d(x[None], LENGTH // 2),
    )


def running(x):
    return (x / 64).cumsum(0), (x / 64).reshape(-1, 16).cumsum(0), x.logcumsumexp(0)


def multiplied(x):
    rows = (x / 16).reshape(2, -1)
    return rows[0] @ rows[1], rows @ rows.T, rows[:1] @ x.reshape(-1, 2)


def error_of(got, exact):
    return float((got.double() - exact).abs().max() / exact.abs().max().clamp(min=0.1))


@pytest.mark.parametrize("rows", [1, 8, 20])
def test_a_long_matrix_product_does_not_drift(rows):
    inner = {1: torch.export.Dim("k")}, {0: torch.export.Dim("k")}
    examples = torch.ones(rows, 9), torch.ones(9, 20)
    compiled = tenon.compile(lambda a, b: a @ b, examples, dynamic_shapes=inner)
    for depth in (0, 5000, 24_577, 1_000_003):
        a, b = torch.full((rows, depth), 0.7), torch.full((depth, 20), 1.1) * torch.arange(20)
        exact = a.double() @ b.double()
        assert error_of(compiled(a, b), exact) < 5e-6


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("function", [reduced, running, multiplied, scattered])
def test_sums_are_as_accurate_as_in_pytorch(function, dtype):
    length = 40_000 if function is scattered else LENGTH
    torch.manual_seed(0)
    samples = [torch.full((length,), 0.7, dtype=dtype), (torch.rand(length) + 0.5).to(dtype)]
    compiled = tenon.compile(function, (samples[0],))
    for x in samples:
        results = zip(compiled(x), function(x), function(x.double()), strict=True)
        for position, (got, eager, exact) in enumerate(results):
            allowed = 2 * error_of(eager, exact) + max(torch.finfo(dtype).eps, 1e-6)
            assert error_of(got, exact) <= allowed, position
