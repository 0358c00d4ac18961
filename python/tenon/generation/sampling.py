"""Picks the next token from a row of logits."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from tenon._arrays import Array
from tenon.errors import OptionError, RunError


class Sampler:
    """Divides by the temperature, then keeps the top k, then the top p, as transformers does."""

    def __init__(
        self,
        temperature: float | None,
        top_k: int | None,
        top_p: float | None,
        seed: Any,
        banned: Sequence[int],
    ) -> None:
        if temperature is None:
            temperature = 0 if top_k is None and top_p is None else 1
        if not 0 <= temperature < math.inf:
            raise OptionError(f"temperature must be 0 or a positive number, not {temperature}")
        if top_k is not None and operator.index(top_k) < 1:
            raise OptionError(f"top_k must be at least 1, not {top_k}")
        if top_p is not None and not 0 < top_p <= 1:
            raise OptionError(f"top_p must be above 0 and at most 1, not {top_p}")
        self._temperature, self._top_k, self._top_p = temperature, top_k, top_p or 1
        self._random = np.random.default_rng(seed)
        self._banned = np.array(banned, np.int64)

    def __call__(self, logits: Array) -> list[int]:
        """A token for each row of `logits`, which it may change."""
        if logits.dtype.itemsize < 4:
            logits = logits.astype(np.float32)
        if self._banned.size:
            if not 0 <= self._banned.min() <= self._banned.max() < logits.shape[1]:
                raise OptionError(f"banned_tokens must be from 0 to {logits.shape[1] - 1}")
            logits[:, self._banned] = -np.inf
        tokens = []
        for row in logits:
            best = int(row.argmax())
            if not math.isfinite(row[best]):
                raise RunError(f"no token can be chosen, as the best logit is {row[best]}")
            tokens.append(self._draw(row, row[best]) if self._temperature else best)
        return tokens

    def _draw(self, logits: Array, largest: float) -> int:
        tokens = None
        if self._top_k is not None and self._top_k < len(logits):
            tokens = np.flatnonzero(logits >= np.partition(logits, -self._top_k)[-self._top_k])
            logits = logits[tokens]
        with np.errstate(over="ignore"):
            weights = np.exp((logits - largest) / max(self._temperature, 1e-30))
        if self._top_p < 1:
            kept = self._nucleus(weights)
            tokens, weights = kept if tokens is None else tokens[kept], weights[kept]
        sums = weights.cumsum(dtype=np.float64)
        position = int(sums.searchsorted(self._random.random() * sums[-1], "right"))
        return position if tokens is None else int(tokens[position])

    def _nucleus(self, weights: Array) -> Array:
        """The fewest positions that hold `top_p` of the weight, the heaviest first."""
        total = float(weights.sum())
        # All that are lighter than this weigh too little together to be needed, so are not sorted.
        heavy = np.flatnonzero(weights >= min((1 - self._top_p) * total / len(weights), 1))
        heavy = heavy[np.argsort(-weights[heavy])]
        sums = weights[heavy].cumsum(dtype=np.float64)
        return heavy[: int(sums.searchsorted(self._top_p * total)) + 1]
