"""Puts the features of images or sounds among the tokens, inside the exported decoder."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

JUMPS = "position_jumps"
"""State, as [batch, length]: how much further than 1 the position moved after each token."""


class Placing:
    def __init__(self, model: Any, positions: Any, features: Any, places: Any) -> None:
        """`places` are the positions of the `features`."""
        matches = positions[:, :, None] == places[:, None, :]
        self.is_feature = matches.any(2)
        self._index = (matches * torch.arange(places.shape[1])).sum(2)
        self._model, self._positions = model, positions
        width = model.get_input_embeddings().weight.shape[1]
        self._first, *self._deeper = self._of_tokens(features).split(width, 2)

    def _of_tokens(self, values: Any) -> Any:
        """Of no meaning where a token is not a feature."""
        return values.gather(1, self._index[..., None].expand(-1, -1, values.shape[2]))

    def embedded(self, tokens: Any) -> Any:
        # The special token may be outside the vocabulary.
        words = self._model.get_input_embeddings()(tokens.masked_fill(self.is_feature, 0))
        return torch.where(self.is_feature[..., None], self._first, words)

    @contextmanager
    def adding_deeper_features(self) -> Iterator[None]:
        """Qwen3-VL's DeepStack: each further part of a feature is added after one more layer."""

        def adding(part: Any) -> Any:
            return lambda _, __, hidden: hidden + torch.where(self.is_feature[..., None], part, 0)

        with ExitStack() as hooks:
            for number, part in enumerate(self._deeper):
                layer = self._model.get_decoder().layers[number]
                hooks.enter_context(layer.register_forward_hook(adding(part)))
            yield

    def on_axes(self, offsets: Any, jumps: Any, mask: Any) -> tuple[Any, Any]:
        """The positions as [axes, batch, length], and `JUMPS` with those of the new tokens."""
        own = self._of_tokens(offsets)
        new = torch.where(self.is_feature & (mask != 0), own[..., -1] - 1, 0)
        starts = self._positions + jumps.sum(1, keepdim=True) + new.cumsum(1) - new
        moved = starts[..., None] + torch.where(self.is_feature[..., None], own[..., :-1], 0)
        return moved.permute(2, 0, 1), torch.cat([jumps, new], 1)
