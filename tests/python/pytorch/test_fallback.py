"""Ops that Tenon cannot compile run in PyTorch, between the compiled parts."""

import pytest
import torch
from pytorch.eager import assert_agrees

import tenon


@torch.library.custom_op("tenon_fallback::halves", mutates_args=())
def halves(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    return x / 2, x.sum(0) / 2


@torch.library.custom_op("tenon_fallback::double_", mutates_args=("x",))
def double_(x: torch.Tensor) -> None:
    x.mul_(2)


@torch.library.custom_op("tenon_fallback::positives", mutates_args=())
def positives(x: torch.Tensor) -> torch.Tensor:
    return x[x > 0]


halves.register_fake(lambda x: (x / 2, x.sum(0)))
positives.register_fake(lambda x: x.new_empty(torch.library.get_ctx().new_dynamic_size()))


def logged(caplog):
    return [each.getMessage() for each in caplog.records if each.name == "tenon"]


@torch.no_grad()
def test_each_stretch_between_custom_ops_is_compiled_once_for_all_sizes(compiles, caplog):
    layer = torch.nn.Linear(4, 4)

    def function(x):
        count = x.shape[0] * 2
        hidden = layer(x).T
        for _ in range(2):
            half, total = halves(hidden[1:])
            hidden = layer((hidden * total).T).T
        return hidden.reshape(count, 2).tanh(), half, half[0]

    compiled = torch.compile(function, backend="tenon", dynamic=True)
    assert_agrees(compiled, function, (torch.randn(3, 4),), (torch.randn(7, 4),))
    assert len(compiles) == 3
    [line] = logged(caplog)
    assert line.startswith("tenon_fallback.halves runs in PyTorch")


def test_a_custom_op_may_write_and_choose_its_size(compiles):
    def function(x):
        hidden = x.sin()
        double_(hidden[0])
        double_(x)
        return positives(hidden + x).exp() + 1

    compiled = torch.compile(function, backend="tenon", fullgraph=True)
    assert_agrees(compiled, function, (torch.randn(3, 4),), (-torch.ones(3, 4),))
    assert compiles


def test_an_op_of_pytorch_without_a_rule(compiles, caplog):
    def function(x):
        return torch.linalg.eigvals(x.tanh()).abs().sort().values * 2

    assert_agrees(torch.compile(function, backend="tenon"), function, (torch.randn(3, 3),))
    assert len(compiles) == 2
    assert "eig" in logged(caplog)[0]


def test_an_op_that_reads_memory_sees_the_strides_of_eager(compiles, caplog):
    def function(x):
        return x.as_strided((2, 2), (1, 3)).exp() + 1

    x = torch.randn(4, 6)[:, ::2]
    torch.testing.assert_close(torch.compile(function, backend="tenon")(x), function(x))


def test_tensors_on_another_device_stay_with_pytorch(compiles, caplog):
    result = torch.compile(lambda x: x.sin() + 1, backend="tenon")(torch.ones(2, device="meta"))
    assert (result.is_meta, compiles) == (True, [])
    assert "not on the CPU" in logged(caplog)[0]


def test_without_fallback_it_is_an_error(compiles):
    compiled = torch.compile(lambda x: halves(x), backend="tenon", options={"fallback": False})
    with pytest.raises(tenon.CompileError, match="halves"):
        compiled(torch.ones(2, 2))
