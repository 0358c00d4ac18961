"""Grouped matrix products, and the mixtures of experts that are made of them."""

import pytest
import torch
import transformers
from pytorch.eager import assert_agrees, assert_same, automatic, check
from torch.nn.functional import grouped_mm

import tenon


def offsets(*ends):
    return torch.tensor(ends, dtype=torch.int32)


def halves(*shape):
    return torch.randn(shape).bfloat16()


def compiled(function, *inputs):
    return tenon.compile(function, inputs, dynamic_shapes=automatic(inputs))


def assert_close_in_bf16(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=2**-7, atol=1e-3)


@pytest.mark.parametrize(
    ("left", "right"),
    [((24, 16), (3, 16, 8)), ((3, 8, 16), (16, 24)), ((8, 24), (24, 16))],
    ids=["rows", "columns", "inner"],
)
def test_offsets_cut_any_axis_of_a_product(left, right):
    def multiply(a, b, ends):
        return grouped_mm(a, b, offs=ends)

    a, b = halves(*left), halves(*right)
    model = tenon.compile(multiply, (a, b, offsets(8, 16, 24)))
    for ends in (offsets(8, 16, 24), offsets(0, 24, 24), offsets(16, 16, 24)):
        assert_close_in_bf16(model(a, b, ends), multiply(a, b, ends))


def test_a_product_of_two_stacks_takes_no_offsets():
    a, b = halves(3, 8, 16), halves(3, 16, 8)
    assert_close_in_bf16(tenon.compile(lambda a, b: grouped_mm(a, b), (a, b))(a, b), a @ b)


def test_rows_after_the_last_offset_are_zeros_and_bad_offsets_are_errors():
    weights, x = halves(3, 16, 8), halves(7, 16)
    model = compiled(lambda x, ends: grouped_mm(x, weights, offs=ends), x, offsets(1, 2, 7))
    expected = torch.cat([x[:2] @ weights[0], x[2:5] @ weights[2], x.new_zeros(2, 8)])
    assert_close_in_bf16(model(x, offsets(2, 2, 5)), expected)
    assert_same(model(x, offsets(0, 0, 0)), x.new_zeros(7, 8))
    assert model(x[:0], offsets(0, 0, 0)).shape == (0, 8)
    for ends, message in [
        ((3, 2, 7), "group 1 runs from 3 to 2"),
        ((-1, 0, 0), "group 0 runs from 0 to -1"),
        ((1, 2, 8), "offset 8 of group 2 lies beyond an axis of size 7"),
    ]:
        with pytest.raises(tenon.Error, match=message):
            model(x, offsets(*ends))


class Hidden(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, ids):
        return self.model(ids, use_cache=False).last_hidden_state


@pytest.mark.parametrize(
    ("kind", "implementation"),
    [("mixtral", "batched_mm"), ("gpt_oss", "grouped_mm")],
)
def test_the_experts_of_transformers(kind, implementation):
    config = transformers.AutoConfig.for_model(
        kind,
        vocab_size=64,
        hidden_size=32,
        intermediate_size=24,
        head_dim=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        num_key_value_heads=1,
        num_local_experts=4,
        num_experts_per_tok=2,
        initializer_range=0.2,
    )
    model = transformers.AutoModel.from_config(config, experts_implementation=implementation)
    calls = [(torch.randint(64, shape),) for shape in [(2, 7), (3, 11), (1, 1)]]
    check(Hidden(model).eval(), *calls)


def test_a_weight_that_one_number_chooses():
    weights = torch.randn(5, 20, 32)

    def project(x, choice):
        return torch.nn.functional.linear(x, weights[choice][0])

    calls = [(torch.randn(rows, 32), torch.tensor([choice])) for rows, choice in [(3, 4), (9, -2)]]
    assert_agrees(compiled(project, *calls[0]), project, *calls)
