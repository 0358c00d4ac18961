"""Seeded models on which any two correct engines agree."""

import copy

import torch

from tenon.debug.comparison import Tolerance
from tenon.suite.export import inputs
from tenon.suite.export.conditioning import conditioned, sensitivity
from tenon.suite.export.draws import draws_at_random, with_fixed_draws
from tenon.suite.export.network import Network


def sines(model, named):
    [x] = named.values()
    for layer in model:
        x = layer(x).sin()
    return (x,)


def chain(gain):
    torch.manual_seed(0)
    layers = torch.nn.ModuleList(torch.nn.Linear(16, 16) for _ in range(12))
    network = Network(layers, inputs.fixed_image(1, 4, 16), sines)
    for layer in layers:
        layer.weight.normal_(std=gain / 4)
    return network


def excess_over_f64(network):
    [x] = network.arguments(1)
    [exact] = sines(copy.deepcopy(network.model).double(), {"x": x.double()})
    return Tolerance().excess(network(x)[0].numpy(), exact.float().numpy())


def test_weights_that_amplify_rounding_are_damped():
    network = chain(gain=4)
    assert excess_over_f64(network) > 1
    assert excess_over_f64(conditioned(network)) < 0.5
    assert sensitivity(network) <= 1


def test_good_weights_are_left_alone():
    assert all(map(torch.equal, conditioned(chain(1)).parameters(), chain(1).parameters()))


def test_fixed_draws_repeat_and_still_vary_by_position():
    def noisy(model, named):
        [x] = named.values()
        return torch.randn_like(x), torch.rand(*x.shape), torch.bernoulli(x, p=0.25)

    signature = inputs.fixed_image(1, 32, 32)
    assert draws_at_random(Network(None, signature, noisy))
    network = Network(None, signature, with_fixed_draws(noisy))
    assert not draws_at_random(network)
    normal, uniform, kept = network(*network.arguments(1))
    assert abs(normal.std() - 1) < 0.05
    assert abs(kept.mean() - 0.25) < 0.05
    assert uniform.unique().numel() == uniform.numel()
