"""Fixes the random numbers of a model that draws some even in inference, as VITS and MAE do."""

from collections.abc import Callable
from typing import Any
from unittest import mock

import torch

from tenon.suite.export.inputs import Inputs
from tenon.suite.export.network import Call, Network

# Two primes. Integer arithmetic scrambles the positions alike in every engine.
MULTIPLIER, MODULUS = 7919, 10007


def draws_at_random(network: Network) -> bool:
    """Whether its results depend on the seed."""
    arguments = network.arguments(1)
    first, second = network(*arguments), network(*arguments)
    return not all(map(torch.equal, first, second))


def with_fixed_draws(call: Call) -> Call:
    """Each number becomes a function of its position in the tensor, at any shape."""

    def fixed(model: Any, named: Inputs) -> tuple[Any, ...]:
        with mock.patch.multiple(
            torch,
            rand=_instead(torch.zeros, _uniform),
            rand_like=_instead(torch.zeros_like, _uniform),
            randn=_instead(torch.zeros, _standardised),
            randn_like=_instead(torch.zeros_like, _standardised),
            bernoulli=_bernoulli,
        ):
            return call(model, named)

    return fixed


def _instead(make: Callable[..., Any], fill: Callable[[Any], Any]) -> Callable[..., Any]:
    return lambda *sizes, generator=None, **options: fill(make(*sizes, **options))


def _uniform(like: Any) -> Any:
    scrambled = torch.arange(like.numel()) * MULTIPLIER % MODULUS
    return ((scrambled + 0.5) / MODULUS).reshape(like.shape).to(like.dtype)


def _standardised(like: Any) -> Any:
    """With the mean and the variance of a standard normal distribution."""
    return (_uniform(like) - 0.5) * 12**0.5


def _bernoulli(chances: Any, p: float | None = None) -> Any:
    return (_uniform(chances) < (chances if p is None else p)).to(chances.dtype)
