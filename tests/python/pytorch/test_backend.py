import pytest
import torch
from pytorch.eager import assert_agrees, assert_same

import tenon


@pytest.fixture
def compiles(monkeypatch):
    """The models that Tenon has compiled."""
    torch._dynamo.reset()
    models, original = [], tenon.compile

    def recording(*args, **options):
        models.append(original(*args, **options))
        return models[-1]

    monkeypatch.setattr(tenon, "compile", recording)
    return models


def network():
    layers = [torch.nn.Linear(4, 8), torch.nn.GELU(), torch.nn.LayerNorm(8), torch.nn.Flatten(0)]
    return torch.nn.Sequential(*layers).eval()


@torch.no_grad()
def test_one_compile_serves_every_size(compiles):
    module = network()
    compiled = torch.compile(module, backend="tenon", dynamic=True)
    assert_agrees(compiled, module, *[(torch.randn(rows, 4),) for rows in (3, 5, 17)])
    assert len(compiles) == 1


@torch.no_grad()
@pytest.mark.parametrize("freeze", [False, True])
def test_changed_parameters_are_seen(compiles, freeze):
    module, call = network(), (torch.randn(3, 4),)
    compiled = torch.compile(module, backend="tenon", options={"freeze": freeze})
    assert_agrees(compiled, module, call, call)
    module[0].weight.neg_()
    assert_agrees(compiled, module, call)
    assert [len(model.inputs) for model in compiles] == ([1, 1] if freeze else [5])


def test_graph_breaks_and_writes(compiles):
    def function(x):
        x[0].add_(1)
        return x.T if x.sum() > 0 else x * 2

    compiled = torch.compile(function, backend="tenon")
    assert_agrees(compiled, function, (torch.ones(2, 3),), (-torch.ones(2, 3),))
    assert compiles


def test_a_backward_pass_is_refused(compiles):
    module, x = network(), torch.randn(3, 4)
    result = torch.compile(module, backend="tenon")(x)
    assert_same(result, module(x))
    with pytest.raises(tenon.Error, match="inference"):
        result.sum().backward()
