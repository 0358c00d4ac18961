"""Feeds tokens to a decoder, with the masks, positions and KV cache that its inputs ask for."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tenon.errors import InputError
from tenon.generation.inputs import ENCODED, rows_of
from tenon.generation.roles import Decoder, Roles, present_outputs
from tenon.model import Entry
from tenon.model.port import Port
from tenon.support.arrays import Array


class Conversation:
    """Rows that go through the model as one batch."""

    def __init__(self, roles: Roles, inputs: Mapping[str, Any], mask: Array, length: int) -> None:
        """`mask` covers the `length` positions already in the KV cache, and the prompt."""
        self.roles = roles
        self._encoder = roles.encoder
        self._next = roles.decode if length and not roles.prefill.reads_cache else roles.prefill
        self._decode = roles.decode
        self._given = dict(inputs)
        self._mask = mask
        self._counted = mask.copy()
        self._positions = np.maximum(mask.cumsum(1) - 1, 0)
        self._length = length
        self._tokens = np.empty((len(mask), 0), np.int64)
        self._cache: dict[str, Array] = {}

    @property
    def counted(self) -> Array:
        """The mask of the positions fed so far, without the filler that follows a row's end."""
        return self._counted[:, : self._length]

    def feed(self, tokens: Array, ended: Sequence[int] = ()) -> Array:
        """Returns the logits that follow `tokens`, as [batch, vocabulary]."""
        if self._encoder:
            self._encode(self._encoder)
        decoder = self._next
        if decoder.tokens.shape[1] == 1 and tokens.shape[1] > 1 and self._decode.reads_cache:
            for position in range(tokens.shape[1] - 1):
                self.feed(tokens[:, position : position + 1])
            return self.feed(tokens[:, -1:])

        end = self._length + tokens.shape[1]
        if end > self._mask.shape[1]:
            self._extend(end)
        if ended:
            self._counted[ended, self._length : end] = 0
            # A long row that has ended must not run past the model's last position.
            self._positions[ended, self._length : end] = self.counted[ended].sum(1, keepdims=True)
        if not self._decode.reads_cache:
            tokens = self._tokens = np.concatenate([self._tokens, tokens], 1)
        results = decoder.entry.run(
            [self._value_of(port, decoder, tokens, end) for port in decoder.entry.inputs]
        )
        for key, position in decoder.present.items():
            # Optimum's merged decoders return empty placeholders for the encoder's keys.
            if results[position].size or key not in self._cache:
                self._cache[key] = results[position]
        self._length, self._next = end, self._decode
        logits = results[decoder.logits]
        return logits[:, -1] if logits.ndim == 3 else logits

    def reorder(self, rows: list[int]) -> None:
        batch = len(self._mask)
        if self._decode.keeps_state:
            self.roles.owner.reorder(rows)
        self._given = rows_of(self._given, self.roles, rows, batch)
        # The first axis may be batch times heads.
        self._cache = {
            key: value.reshape(batch, -1, *value.shape[1:])[rows].reshape(-1, *value.shape[1:])
            for key, value in self._cache.items()
            if value.size
        }
        self._mask, self._counted, self._positions, self._tokens = (
            each[rows] for each in (self._mask, self._counted, self._positions, self._tokens)
        )

    def _encode(self, encoder: Entry) -> None:
        results = encoder.run([self._given[port.name] for port in encoder.inputs])
        self._given |= zip((port.name for port in encoder.outputs), results, strict=True)
        self._given |= dict.fromkeys(ENCODED, results[0]) if results else {}
        self._cache |= {key: results[at] for key, at in present_outputs(encoder).items()}
        self._encoder = None

    def _extend(self, length: int) -> None:
        steps = np.arange(length * 2 - self._mask.shape[1])
        counts = self._mask.sum(1, keepdims=True)
        self._positions = np.concatenate([self._positions, counts + steps], 1)
        self._mask, self._counted = (
            np.pad(mask, ((0, 0), (0, len(steps))), constant_values=1)
            for mask in (self._mask, self._counted)
        )

    def _value_of(self, port: Port, decoder: Decoder, tokens: Array, end: int) -> Any:
        start, key = end - tokens.shape[1], decoder.past_keys.get(port.name)
        if port is decoder.tokens:
            value = tokens
        elif port is decoder.mask:
            value = self._mask[:, :end]
            # The mask of a static KV cache has the cache's full length.
            if isinstance(width := port.shape[-1], int) and width > end:
                value = np.pad(value, ((0, 0), (0, width - end)))
        elif port is decoder.positions:
            value = self._positions[:, start:end]
        elif port.name == "cache_position":
            value = np.arange(start, end)
        elif port.name == "use_cache_branch":
            value = np.full([1] * len(port.shape), start > 0)
        elif key is not None and key in self._cache:
            return self._cache[key]
        elif port.name in self._given:
            return self._given[port.name]
        elif key is not None:
            if start:
                raise InputError(
                    f"nothing has given the cache '{port.name}' the earlier tokens; compile with "
                    f"carry='OUTPUT={port.name}', or give it in inputs={{...}}"
                )
            return _empty_cache(port, len(tokens), self._source_sizes(decoder))
        else:
            raise InputError(f"the model needs '{port.name}' too; give it in inputs={{...}}")
        return value.astype(port.dtype, copy=False)

    def _source_sizes(self, decoder: Decoder) -> dict[int | str, int]:
        """Sizes for a merged decoder's first cache, which is unused but must fit the source."""
        if "use_cache_branch" not in decoder.step_inputs:
            return {}
        given = (port for port in decoder.entry.inputs if port.name in self._given)
        return {
            dim: size
            for port in given
            for dim, size in zip(port.shape, np.shape(self._given[port.name]), strict=False)
        }


def _empty_cache(port: Port, batch: int, sizes: Mapping[int | str, int]) -> Array:
    """Takes the last dynamic axis for the length, and any other for the batch."""
    dynamic = [axis for axis, dim in enumerate(port.shape) if isinstance(dim, str)]
    shape = [dim if isinstance(dim, int) else batch for dim in port.shape]
    if dynamic and (len(dynamic) > 1 or dynamic[0] > 0):
        shape[dynamic[-1]] = sizes.get(port.shape[dynamic[-1]], 0)
    return np.zeros(shape, port.dtype)
