"""Makes seeded weights well conditioned, judging by eager PyTorch alone.

Random weights can amplify rounding errors beyond any tolerance, or put two scores of a top-k within
rounding of each other. Two correct engines then disagree, and a comparison says nothing.
"""

from typing import Any

import torch

from tenon.debug.comparison import Tolerance
from tenon.suite.export.network import Network, batch_norms, calibrate

# Eight epsilons of f32. Another engine's rounding changes the results about as much as a few do.
NOISE = 2.0**-20
# Each step halves the variance of the matrices. After more steps, attention is nearly uniform.
GAIN = 0.5**0.5
MOST_STEPS = 4


def conditioned(network: Network) -> Network:
    """Leaves good weights alone. If no step gives good ones, the best are kept."""
    least, best = sensitivity(network), _copy_of(network)
    for _ in range(MOST_STEPS):
        if least <= 1:
            break
        _damp(network)
        if (found := sensitivity(network)) < least:
            least, best = found, _copy_of(network)
    _restore(network, best)
    return network


def sensitivity(network: Network) -> float:
    """How far noise in the weights moves the results, as a multiple of the default tolerance."""
    before, weights = _results(network), _copy_of(network)
    for parameter in network.parameters():
        if parameter.is_floating_point():
            parameter *= 1 + NOISE * torch.randn_like(parameter)
    after = _results(network)
    _restore(network, weights)
    return max(map(Tolerance().excess, after, before), default=0)


def _results(network: Network) -> list[Any]:
    numbers = range(1, len(network.signature.sizes))
    results = (each for at in numbers for each in network(*network.arguments(at)))
    return [each.detach().numpy().copy() for each in results]


def _damp(network: Network) -> None:
    for parameter in network.parameters():
        if parameter.is_floating_point() and parameter.dim() >= 2:
            parameter *= GAIN
    calibrate(network)
    # A channel that barely varies over a few images would magnify any difference from them.
    for norm in batch_norms(network):
        if norm.track_running_stats:
            norm.running_var += norm.running_mean**2


def _copy_of(network: Network) -> dict[str, Any]:
    return {name: tensor.clone() for name, tensor in network.state_dict().items()}


def _restore(network: Network, weights: dict[str, Any]) -> None:
    for name, tensor in network.state_dict().items():
        tensor.copy_(weights[name])
