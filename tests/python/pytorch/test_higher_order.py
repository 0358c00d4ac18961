"""What an export keeps besides plain ops: checks, vmap, scans, flex attention and custom ops."""

import pytest
import torch
from pytorch.eager import assert_agrees, assert_same, automatic, check
from torch._higher_order_ops import associative_scan, map, scan
from torch.nn.attention.flex_attention import AuxRequest, create_block_mask, flex_attention

import tenon

AUTO = torch.export.Dim.AUTO


def exported(function, inputs, dynamic_shapes=None):
    module = torch.nn.Module()
    module.forward = function
    return torch.export.export(module, inputs, dynamic_shapes=dynamic_shapes or automatic(inputs))


def test_a_check_on_a_tensor_fails_when_the_model_runs():
    def forward(x):
        torch._check_tensor_all(x >= 0)
        return x.sqrt(), torch.ops.aten._is_any_true(x > 2)

    model = check(forward, (torch.rand(3),), (torch.rand(5) + 2,), (torch.rand(0),))
    with pytest.raises(tenon.Error, match="test_higher_order"):
        model(torch.tensor([1.0, -1.0]))


def test_vmap_nests_and_takes_any_input_axis():
    def pair(a, b):
        weights = torch.arange(12.0).view(3, 4).sin()
        hidden = (a @ weights).softmax(0) * (b @ weights)
        hidden.add_(b.sum())
        return hidden, b.argmax(), torch.where(a.sum() > 0, a, b)

    def table(x, y):
        return torch.vmap(torch.vmap(pair, (None, 0)), (1, None))(x, y)

    sizes = [(4, 5), (7, 2), (1, 1), (0, 3)]
    calls = [(torch.randn(3, m), torch.randn(n, 3)) for m, n in sizes]
    assert_agrees(tenon.compile(exported(table, calls[0])), table, *calls)


def test_an_error_inside_vmap_names_the_line():
    def forward(row, position):
        return row.gather(0, position)

    model = check(
        lambda x, index: torch.vmap(forward)(x, index),
        (torch.randn(3, 4), torch.randint(4, (3, 2))),
    )
    line = forward.__code__.co_firstlineno + 1
    with pytest.raises(tenon.Error, match=f"test_higher_order.py:{line}"):
        model(torch.randn(3, 4), torch.full((3, 2), 9))


def test_forward_mode_derivatives():
    def slope(x):
        return torch.func.jvp(lambda y: y.sin() * y, (x,), (torch.ones_like(x),))

    calls = [(torch.randn(3),), (torch.randn(5),)]
    assert_agrees(tenon.compile(exported(slope, calls[0])), slope, *calls)


def test_scan_in_reverse_over_a_pytree():
    def step(weights, state, row):
        hidden = torch.tanh(state["hidden"] @ weights + row[0] * row[1])
        return {"hidden": hidden, "count": state["count"] + 1}, (hidden * 2, hidden.sum() > 0)

    def recur(weights, hidden, x):
        state = {"hidden": hidden, "count": torch.zeros((), dtype=torch.int64)}
        return scan(lambda *each: step(weights, *each), state, (x, x.cos()), reverse=True)

    def by_hand(weights, hidden, x):
        state = {"hidden": hidden, "count": torch.tensor(0)}
        doubled, signs = torch.zeros_like(x), torch.zeros(len(x), dtype=torch.bool)
        for time in reversed(range(len(x))):
            state, (doubled[time], signs[time]) = step(weights, state, (x[time], x[time].cos()))
        return state, (doubled, signs)

    sizes = [(5, 2), (9, 3), (1, 1), (0, 2)]
    calls = [(torch.randn(4, 4) / 2, torch.randn(n, 4), torch.randn(t, n, 4)) for t, n in sizes]
    assert_agrees(tenon.compile(exported(recur, calls[0])), by_hand, *calls)


def test_associative_scan_and_map():
    def both(gates, x):
        def combine(a, b):
            return a[0] * b[0], a[1] * b[0] + b[1]

        return associative_scan(combine, (gates, x), 1)[1], map(
            lambda r, s: r.outer(r) + s, x, x.sum()
        )

    def by_hand(gates, x):
        totals = x.clone()
        for time in range(1, x.shape[1]):
            totals[:, time] += totals[:, time - 1] * gates[:, time]
        return totals, x[:, :, None] * x[:, None] + x.sum()

    calls = [(torch.rand(size), torch.randn(size)) for size in [(3, 5), (4, 9), (1, 1), (0, 0)]]
    assert_agrees(tenon.compile(exported(both, calls[0])), by_hand, *calls)


@pytest.mark.filterwarnings("ignore:flex_attention called without")
def test_flex_attention_with_a_block_mask_and_shared_heads():
    slopes = torch.rand(4)

    def attend(q, k, v, documents):
        def is_seen(_batch, _head, i, j):
            return (documents[i] == documents[j]) & (j < i)

        def sloped(score, _batch, head, i, j):
            return score.tanh() + slopes[head] * (j - i)

        mask = create_block_mask(is_seen, None, None, q.shape[2], k.shape[2], device="cpu")
        request = AuxRequest(lse=True)
        result, extra = flex_attention(q, k, v, sloped, mask, enable_gqa=True, return_aux=request)
        return result, extra.lse

    def by_hand(q, k, v, documents):
        distance = torch.arange(k.shape[2]) - torch.arange(q.shape[2])[:, None]
        scores = (q @ k.repeat_interleave(2, 1).mT / 4).tanh() + slopes[:, None, None] * distance
        scores = scores.masked_fill((documents != documents[:, None]) | (distance >= 0), -torch.inf)
        return scores.softmax(-1).nan_to_num() @ v.repeat_interleave(2, 1), scores.logsumexp(-1)

    calls = [
        (*(torch.randn(2, heads, n, 16) for heads in (4, 2, 2)), torch.arange(n) // 4)
        for n in (6, 37, 1)
    ]
    program = exported(attend, calls[0], ({2: AUTO}, {2: AUTO}, {2: AUTO}, {0: AUTO}))
    assert_agrees(tenon.compile(program), by_hand, *calls)


@pytest.mark.filterwarnings("ignore:flex_attention called without")
def test_flex_attention_is_one_kernel():
    def attend(q, k, v):
        def causal(score, _batch, head, i, j):
            return torch.where(j <= i, score + head * (j - i), -torch.inf)

        return flex_attention(q, k, v, causal, enable_gqa=True)

    inputs = tuple(torch.randn(2, heads, 9, 16) for heads in (4, 2, 2))
    model = tenon.compile(exported(attend, inputs, ({2: AUTO},) * 3))
    assert [each["family"] for each in model.summary["program"]] == ["attention"]


def accumulate(total: torch.Tensor, part: torch.Tensor) -> torch.Tensor:
    total.add_(part)
    return part * 2


accumulate_op = torch.library.custom_op(
    "tenon_test::accumulate", accumulate, mutates_args=["total"]
)
accumulate_op.register_fake(lambda _total, part: torch.empty_like(part))
torch._decomp.register_decomposition(torch.ops.tenon_test.accumulate.default)(accumulate)


@pytest.mark.parametrize("has_views", [True, False])
def test_a_functionalized_custom_op_writes_to_its_argument(has_views):
    def update(x):
        transposed, whole = x.T * 2, x + 1
        twice = accumulate_op(transposed[1:3, 1:], x.T[:2, :-1])
        return transposed, twice, accumulate_op(whole, x), whole

    calls = [(torch.randn(5, 4),), (torch.randn(9, 4),)]
    program = exported(update, calls[0], ({0: AUTO},))
    with torch._inductor.config.patch(enable_auto_functionalized_v2=has_views):
        program = program.run_decompositions({})
    assert "auto_functionalized" in program.graph_module.code
    assert_agrees(tenon.compile(program), update, *calls)


def test_an_op_with_effects():
    def halve(x: torch.Tensor) -> torch.Tensor:
        return x / 2

    op = torch.library.custom_op("tenon_test::halve", halve, mutates_args=())
    op.register_fake(torch.empty_like)
    op.register_effect(torch.library.EffectType.ORDERED)
    torch._decomp.register_decomposition(torch.ops.tenon_test.halve.default)(halve)
    x = torch.randn(3)
    program = exported(lambda y: op(op(y)), (x,)).run_decompositions({})
    assert "with_effects" in program.graph_module.code
    assert_same(tenon.compile(program)(x), x / 4)
