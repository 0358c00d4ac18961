"""Which tensors share memory depends on strides. Tenon is right about that, or refuses."""

import pytest
import torch
from pytorch.eager import assert_agrees, check

import tenon


def through_a_flatten(x):
    y = x * 2
    y.flatten(1).relu_()
    return y


def through_an_einsum(x):
    y = x[0, 0, :2, :2] * 2
    torch.einsum("ii->i", y).add_(10)
    return y


@pytest.mark.parametrize("program", [through_a_flatten, through_an_einsum])
def test_a_write_that_may_or_may_not_arrive_is_refused(program):
    x = torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last)
    with pytest.raises(tenon.CompileError, match="clone"):
        tenon.compile(program, (x,))


@pytest.mark.parametrize(
    "program", [lambda x: x.as_strided((2, 2), (1, 2)) * 2, lambda x: x.reshape(-1)[1:].add_(1) * 2]
)
def test_a_strided_argument_is_refused_where_its_strides_would_show(program):
    model = check(program, (torch.randn(4, 3),))
    with pytest.raises(tenon.InputError, match="'x' must be contiguous"):
        model(torch.randn(3, 4).T)


def test_strided_examples_do_not_hinder_plain_writes():
    def program(x):
        return (x * 2).relu_().flatten(1).add_(1)

    check(program, (torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last),))


def through_a_format(x):
    y = x * 2
    y.t().to(memory_format=torch.contiguous_format).add_(1)
    return y


def through_a_dtype(x):
    y = x * 2
    y.view(torch.int32)[0] = 0
    return y


def through_a_list(x):
    parts = [x * 2, x * 3]
    torch._foreach_add_(parts, 1)
    return parts[0] + parts[1]


def through_a_ravel(x):
    y = x * 2
    y.ravel().add_(1)
    y[:, 0].ravel().add_(10)
    return y


@pytest.mark.parametrize("program", [through_a_format, through_a_dtype, through_a_ravel])
def test_a_write_arrives(program):
    check(program, (torch.randn(2, 3),), (torch.randn(4, 5),))


def test_a_write_to_a_list_names_the_missing_op():
    with pytest.raises(tenon.CompileError, match=r"needs aten\._foreach_add\."):
        tenon.compile(through_a_list, (torch.randn(2, 3),))


@torch.no_grad()
def test_torch_compile_gives_the_strides_that_it_promised():
    def program(x):
        return x.t() * 2

    x = torch.randn(3, 4)
    got = torch.compile(program, backend="tenon")(x)
    torch.testing.assert_close(got, program(x), check_stride=True)


@pytest.mark.parametrize("wrap", [False, True])
def test_a_decomposed_write_by_strides_reaches_every_view(wrap):
    def program(x, y):
        scores = x * 2
        flat = scores.view(-1)
        scores[1:, 1:].T.fill_diagonal_(-1).add_(1)
        y.fill_diagonal_(7, wrap=wrap)
        return flat + 1

    call = torch.randn(4, 4), torch.randn(7, 3)
    assert_agrees(tenon.compile(program, call), program, call)
