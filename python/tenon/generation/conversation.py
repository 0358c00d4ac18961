"""Feeds tokens to a decoder, with the masks, positions and KV cache that its inputs ask for."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tenon.errors import InputError
from tenon.generation.inputs import ENCODED, rows_of
from tenon.generation.layout import Axes, last_positions, padded_to
from tenon.generation.media import end_of_chunk
from tenon.generation.roles import Decoder, Roles, present_outputs
from tenon.generation.rotation import Rotation
from tenon.generation.settings import Settings
from tenon.generation.sharing import Sharing
from tenon.model import Entry
from tenon.model.manifest import Update
from tenon.model.port import Port
from tenon.support.arrays import Array, to_array


class Conversation:
    """Rows that go through the model as one batch."""

    def __init__(self, roles: Roles, inputs: Mapping[str, Any], mask: Array, length: int) -> None:
        """`mask` covers the `length` positions already in the KV cache, and the prompt."""
        self.roles = roles
        self._encoder = roles.encoder
        self._next = roles.decode if length and not roles.prefill.reads_cache else roles.prefill
        self._decode = roles.decode
        self._has_state = roles.decode.keeps_state or any(
            use.is_carried and use.update is Update.READ for use in roles.decode.entry._state_uses
        )
        self._given = dict(inputs)
        self._source_shapes = {name: tuple(np.shape(each))[1:] for name, each in inputs.items()}
        # Beyond the prompt, it has ones for tokens to come.
        self._mask = mask
        self._length = length
        # The tokens of each row so far, without padding.
        self._counts = np.count_nonzero(mask[:, :length], 1)
        self._tokens = np.empty((len(mask), 0), np.int64)
        self._cache: dict[str, Array] = {}

    def feed_prompt(self, tokens: Array, settings: Settings) -> Array:
        """As `feed`, in chunks, so that the working memory does not grow with the prompt."""
        decoder, size = self._next, settings.prefill_chunk_size
        if decoder.tokens.shape[1] == 1 and self._decode.reads_cache:
            size = 1
        elif not self._takes_chunks(self._length + tokens.shape[1]):
            size = tokens.shape[1]
        start = 0
        while start < tokens.shape[1]:
            end = end_of_chunk(decoder.notes, tokens, start + size)
            self._next = decoder if size > 1 and decoder.reads_cache else self._next
            logits, start = self.feed(tokens[:, start:end]), end
        if self.roles.media:
            # The features are in the cache now, and would keep rows with others from joining.
            self._given = {name: each[:, :1].copy() for name, each in self._given.items()}
            self._source_shapes = {}
        return logits

    def _takes_chunks(self, length: int) -> bool:
        decoder, rotation = self._next, Rotation.of(self.roles)
        return (
            decoder.reads_cache
            and isinstance(decoder.tokens.shape[1], str)
            # The branch that reads the cache may have been traced for one token.
            and "use_cache_branch" not in decoder.step_inputs
            # Other inputs, such as an image without positions, go with some of the tokens.
            and bool(self.roles.encoder or self.roles.media or not self._given)
            and not (rotation and length > rotation.limit)
        )

    def feed(self, tokens: Array, ended: Sequence[int] = ()) -> Array:
        """Returns the logits that follow `tokens`, as [batch, vocabulary]."""
        if self._encoder:
            self._encode(self._encoder)
        decoder, end = self._next, self._length + tokens.shape[1]
        if end > self._mask.shape[1]:
            self._mask = np.pad(self._mask, ((0, 0), (0, end + 64)), constant_values=1)
        counts = self._counts + np.count_nonzero(self._mask[:, self._length : end], 1)
        if not self._decode.reads_cache:
            tokens = np.concatenate([self._tokens, tokens], 1)
        results = decoder.entry.run(
            [self._value_of(port, decoder, tokens, end) for port in decoder.entry.inputs]
        )
        for key, position in decoder.present.items():
            # Optimum's merged decoders return empty placeholders for the encoder's keys.
            if results[position].size or key not in self._cache:
                self._cache[key] = results[position]
        if not self._decode.reads_cache:
            self._tokens = tokens
        if ended:
            counts[ended] = self._counts[ended]
        self._length, self._counts, self._next = end, counts, self._decode
        logits = results[decoder.logits]
        if logits.ndim == 2:
            return logits
        return logits[:, 0] if logits.shape[1] == 1 else logits[:, -1].copy()

    def reorder(self, rows: list[int]) -> None:
        batch = len(self._mask)
        if self._has_state:
            self.roles.owner.reorder(rows)
        self._given = rows_of(self._given, self.roles, rows, batch)
        for port in self._decode.entry.inputs:
            if (key := self._decode.past_keys.get(port.name)) in self._cache:
                axes = Axes.of(port, self.roles, grows=True)
                self._cache[key] = axes.gather(self._cache[key], rows, batch)
        self._mask, self._counts, self._tokens = (
            each[rows] for each in (self._mask, self._counts, self._tokens)
        )

    def join(self, other: "Conversation", sharing: Sharing) -> bool:
        """Adds the one row of `other`, if it then gets the logits that it would get alone."""
        both, length = (self, other), max(self._length, other._length)
        if not sharing.is_possible or not (
            sharing.allows_source_padding or self._source_shapes == other._source_shapes
        ):
            return False
        # Padding needs a cache with one position for each token.
        if self._length != other._length and not (
            sharing.allows_padding and all(each._is_aligned() for each in both)
        ):
            return False
        if (inputs := sharing.join(self._held(), other._held())) is None:
            return False
        if self._has_state:
            try:
                self.roles.owner._add_row(other.roles.owner, 0)
            except InputError:
                return False
        self._hold(inputs)
        masks = (each._mask[:, : each._length] for each in both)
        self._mask = np.concatenate([padded_to(mask, 1, length, on_left=True) for mask in masks])
        self._counts = np.concatenate([each._counts for each in both])
        self._tokens = np.concatenate([each._tokens for each in both])
        self._length = length
        return True

    def drop_padding(self, sharing: Sharing) -> None:
        """Drops the positions that are padding in every row."""
        length = int(self._counts.max())
        if length == self._length:
            return
        if self._has_state:
            self.roles.owner._keep_last(length)
        held = self._held().items()
        self._hold({name: last_positions(each, sharing.axes[name], length) for name, each in held})
        self._mask, self._length = self._mask[:, self._length - length :], length

    def _is_aligned(self) -> bool:
        return not self._decode.appends or self.roles.owner.length == self._length

    def _held(self) -> dict[str, Array]:
        """The inputs of the next step that are not made anew for it."""
        held = {}
        for port in self._decode.entry.inputs:
            if (key := self._decode.past_keys.get(port.name)) in self._cache:
                held[port.name] = self._cache[key]
            elif port.name in self._given and port.name not in self._decode.step_inputs:
                held[port.name] = to_array(self._given[port.name], port.name, port.dtype)
        return held

    def _hold(self, inputs: Mapping[str, Array]) -> None:
        keys = self._decode.past_keys
        self._cache = {keys[name]: value for name, value in inputs.items() if name in keys}
        self._given = {name: value for name, value in inputs.items() if name not in keys}

    def _encode(self, encoder: Entry) -> None:
        results = encoder.run([self._given[port.name] for port in encoder.inputs])
        self._given |= zip((port.name for port in encoder.outputs), results, strict=True)
        self._given |= dict.fromkeys(ENCODED, results[0]) if results else {}
        self._cache |= {key: results[at] for key, at in present_outputs(encoder).items()}
        self._encoder = None

    def _value_of(self, port: Port, decoder: Decoder, tokens: Array, end: int) -> Any:
        start, key = end - tokens.shape[1], decoder.past_keys.get(port.name)
        if port is decoder.tokens:
            value = tokens
        elif port is decoder.mask:
            value = self._mask[:, :end]
            # The mask of a static KV cache has the cache's full length.
            if isinstance(width := port.shape[-1], int) and width > end:
                value = padded_to(value, 1, width, on_left=False)
        elif port is decoder.positions:
            before = self._counts[:, None] if start else 0
            # A long row that has ended must not run past the model's last position.
            most = self._counts[:, None] + (end - self._length)
            counts = np.minimum(before + self._mask[:, start:end].cumsum(1), most)
            value = np.maximum(counts - 1, 0)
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
