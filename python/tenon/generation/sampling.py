"""Picks the next token from a row of scores."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tenon.errors import RunError
from tenon.generation.settings import Settings
from tenon.support.arrays import Array

# transformers takes the entropy for `top_h` over this many tokens.
TOP_H_TOKENS = 100


class Sampler:
    """Applies the temperature, and then filters such as top-k and top-p in transformers' order."""

    def __init__(self, settings: Settings, seed: Any) -> None:
        self._settings = settings
        self._random = np.random.default_rng(seed)
        filters = (
            (_nucleus, settings.top_p, 1),
            (_near_the_best, settings.min_p, 0),
            (_typical, settings.typical_p, 1),
            (_above_epsilon, settings.epsilon_cutoff % 1, 0),
            (_above_eta, settings.eta_cutoff % 1, 0),
        )
        self._filters: list[tuple[Callable[[Array, float], Array], float]] = [
            (keep, value) for keep, value, off in filters if value != off
        ]

    def __call__(self, scores: Array) -> int:
        best = int(scores.argmax())
        if not math.isfinite(scores[best]):
            raise RunError(f"no token can be chosen, as the best logit is {scores[best]}")
        return self._draw(scores, scores[best]) if self._settings.do_sample else best

    def skip(self) -> None:
        """Draws and discards a number, so that other rows do not depend on when this one ends."""
        if self._settings.do_sample:
            self._random.random()

    def _draw(self, scores: Array, largest: float) -> int:
        settings, tokens = self._settings, None
        if settings.top_h is not None:
            tokens = np.argsort(-scores)[:TOP_H_TOKENS]
            tokens = tokens[_low_in_entropy(self._weigh(scores[tokens], largest), settings.top_h)]
            scores = scores[tokens]
        if settings.top_k is not None and settings.top_k < len(scores):
            kept = np.flatnonzero(scores >= np.partition(scores, -settings.top_k)[-settings.top_k])
            tokens, scores = kept if tokens is None else tokens[kept], scores[kept]
        weights = self._weigh(scores, largest)
        for keep, value in self._filters:
            kept = keep(weights, value)
            tokens, weights = kept if tokens is None else tokens[kept], weights[kept]
        sums = weights.cumsum(dtype=np.float64)
        position = int(sums.searchsorted(self._random.random() * sums[-1], "right"))
        return position if tokens is None else int(tokens[position])

    def _weigh(self, scores: Array, largest: float) -> Array:
        with np.errstate(over="ignore"):
            weights: Array = np.exp((scores - largest) / max(self._settings.temperature, 1e-30))
        return weights


def _surprises(weights: Array) -> tuple[Array, Array]:
    """The probabilities, and their negative logarithms, which are large but finite for 0."""
    shares = weights / weights.sum(dtype=np.float64)
    return shares, -np.log(np.maximum(shares, np.finfo(shares.dtype).tiny))


def _low_in_entropy(descending: Array, share: float) -> Array:
    sums = np.multiply(*_surprises(descending)).cumsum()
    return np.arange(max(1, int(sums.searchsorted(share * sums[-1], "right"))))


def _nucleus(weights: Array, share: float) -> Array:
    """Top-p: the fewest positions that hold `share` of the weight, the heaviest first."""
    total = float(weights.sum())
    # Weights below this threshold cannot be in the nucleus, so they need no sorting.
    heavy = np.flatnonzero(weights >= min((1 - share) * total / len(weights), 1))
    heavy = heavy[np.argsort(-weights[heavy])]
    sums = weights[heavy].cumsum(dtype=np.float64)
    return heavy[: int(sums.searchsorted(share * total)) + 1]


def _near_the_best(weights: Array, share: float) -> Array:
    return np.flatnonzero(weights >= share * weights.max())


def _typical(weights: Array, share: float) -> Array:
    """Typical sampling: the tokens closest to the entropy that hold `share` of the weight."""
    shares, surprises = _surprises(weights)
    distances = np.abs(surprises - shares @ surprises)
    order = np.argsort(distances)
    last = min(int(shares[order].cumsum().searchsorted(share)), len(order) - 1)
    return np.flatnonzero(distances <= distances[order[last]])


def _above_epsilon(weights: Array, epsilon: float) -> Array:
    return np.flatnonzero(weights >= min(epsilon * weights.sum(), weights.max()))


def _above_eta(weights: Array, eta: float) -> Array:
    shares, surprises = _surprises(weights)
    return _above_epsilon(weights, min(eta, math.sqrt(eta) * math.exp(-(shares @ surprises))))
