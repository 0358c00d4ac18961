"""Feeds tokens to a decoder, with the masks, positions and caches that its export asks for."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tenon._arrays import Array
from tenon._history import History
from tenon.errors import InputError
from tenon.generation.batches import padded
from tenon.generation.roles import Decoder, present_outputs
from tenon.model import Entry, Port, quoted

ENCODED = ("encoder_hidden_states", "encoder_outputs")


class Conversation:
    def __init__(
        self,
        prefill: Decoder,
        decode: Decoder,
        inputs: Mapping[str, Any],
        mask: Array,
        length: int,
        history: History,
    ) -> None:
        """`mask` covers the `length` positions that the cache holds already, and the prompt."""
        self._next = decode if length and not prefill.reads_cache else prefill
        self._decode = decode
        self._given = dict(inputs)
        self._mask = mask
        self._history = history
        self._counted = mask.copy()
        self._positions = np.maximum(mask.cumsum(1) - 1, 0)
        self._length = length
        self._tokens = np.empty((len(mask), 0), np.int64)
        self._cache: dict[str, Array] = {}

    def encode(self, encoder: Entry) -> None:
        missing = [port.name for port in encoder.inputs if port.name not in self._given]
        if missing:
            raise InputError(f"the encoder needs {quoted(missing)}; give that in inputs={{...}}")
        results = encoder.run([self._given[port.name] for port in encoder.inputs])
        self._given |= zip((port.name for port in encoder.outputs), results, strict=True)
        self._given |= dict.fromkeys(ENCODED, results[0]) if results else {}
        self._cache |= {key: results[at] for key, at in present_outputs(encoder).items()}

    def feed(self, tokens: Array, ended: Sequence[int] = ()) -> Array:
        """Returns the logits that follow `tokens`, as [batch, vocabulary].

        To a later `generate`, what the rows `ended` are fed is padding.
        """
        decoder = self._next
        if decoder.tokens.shape[1] == 1 and tokens.shape[1] > 1 and self._decode.reads_cache:
            for position in range(tokens.shape[1] - 1):
                self.feed(tokens[:, position : position + 1])
            return self.feed(tokens[:, -1:])

        end = self._length + tokens.shape[1]
        if end > self._mask.shape[1]:
            self._extend(end)
        if not self._decode.reads_cache:
            tokens = self._tokens = np.concatenate([self._tokens, tokens], 1)
        results = decoder.entry.run(
            [self._value_of(port, decoder, tokens, end) for port in decoder.entry.inputs]
        )
        for key, position in decoder.present.items():
            # Optimum's merged decoders return empty placeholders for the encoder's keys.
            if results[position].size or key not in self._cache:
                self._cache[key] = results[position]
        if self._decode.keeps_state:
            if ended:
                self._counted[ended, self._length : end] = 0
            self._history.record(self._counted[:, :end])
        self._length, self._next = end, self._decode
        logits = results[decoder.logits]
        return logits[:, -1] if logits.ndim == 3 else logits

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
            # That of a static cache covers all of it.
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
            return _empty_cache(port, len(tokens))
        else:
            raise InputError(f"the model needs '{port.name}' too; give it in inputs={{...}}")
        return value.astype(port.dtype, copy=False)


def _empty_cache(port: Port, batch: int) -> Array:
    """Its last dynamic axis is the length, and any other the batch."""
    dynamic = [axis for axis, dim in enumerate(port.shape) if isinstance(dim, str)]
    shape = [dim if isinstance(dim, int) else batch for dim in port.shape]
    if dynamic and (len(dynamic) > 1 or dynamic[0] > 0):
        shape[dynamic[-1]] = 0
    return np.zeros(shape, port.dtype)


def _refuse_step_inputs(
    names: Iterable[str], encoder: Entry | None, decoders: Sequence[Decoder]
) -> None:
    made = {name for decoder in decoders for name in decoder.step_inputs}
    taken = {port.name for decoder in decoders for port in decoder.entry.inputs} - made
    if encoder:
        taken |= {"attention_mask", *(port.name for port in encoder.inputs)}
    elif "encoder_attention_mask" in taken:
        taken.add("attention_mask")
    if ignored := [name for name in names if name not in taken]:
        raise InputError(
            f"inputs={{...}} cannot hold {quoted(ignored)}, as generate makes the decoder's "
            "tokens, mask and positions; use its arguments prompt, attention_mask and past_length"
        )


def given_inputs(
    inputs: Mapping[str, Any], encoder: Entry | None, decoders: Sequence[Decoder], pad_token: int
) -> dict[str, Any]:
    """Pads the encoder's tokens, and gives its mask the names that decoders know it by."""
    given = dict(inputs)
    entries = [*([encoder] if encoder else []), *(decoder.entry for decoder in decoders)]
    types = {port.name: port.dtype for entry in entries for port in entry.inputs}
    if unknown := [name for name in given if name not in types and name != "attention_mask"]:
        raise InputError(f"the model has no input {quoted(unknown)}; it has {quoted(types)}")
    _refuse_step_inputs(given, encoder, decoders)
    if "input_ids" in given:
        batch = padded(given["input_ids"], "input_ids", pad_token, on_left=False)
        given["input_ids"] = batch.tokens.astype(types["input_ids"])
        given.setdefault("attention_mask", batch.mask)
    if "attention_mask" in given:
        mask = padded(given["attention_mask"], "attention_mask", 0, on_left=False).tokens
        for name in ("attention_mask", "encoder_attention_mask"):
            if name == "attention_mask" or name not in given:
                given[name] = mask.astype(types.get(name, mask.dtype))
    return given
