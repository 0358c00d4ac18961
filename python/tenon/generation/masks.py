"""The mask of a session's past and a prompt, and whether a decoder can follow it."""

import operator
from typing import Any

import numpy as np

from tenon._arrays import Array
from tenon._history import History
from tenon.errors import InputError, OptionError
from tenon.generation.batches import Batch
from tenon.generation.roles import Decoder


class Past:
    """The tokens that a session holds."""

    def __init__(self, history: History, prefill: Decoder, decode: Decoder) -> None:
        self._mask = history.mask
        self._decoders = (prefill, decode)
        self._is_known = not history.is_replaced and history.called.isdisjoint(
            each.entry.name for each in self._decoders
        )

    def length(self, given: int | None, appended: int) -> int:
        prefill, decode = self._decoders
        if given is not None:
            if operator.index(given) < 0:
                raise OptionError(f"past_length must not be negative, and is {given}")
            return operator.index(given)
        if decode.appends or not decode.keeps_state:
            return appended
        if not self._is_known and (decode.needs_length or prefill is not decode):
            raise InputError(
                "the session's state was set or run outside generate, and its cache does not tell "
                "how many tokens it holds; give past_length, or reset the session"
            )
        return int(self._mask.shape[1])

    def mask_with(self, batch: Batch, given: Any, length: int) -> Array:
        """It covers `length` tokens of the past, and the prompt, whose mask may be `given`."""
        rows, count = batch.tokens.shape
        mask = batch.mask if given is None else np.atleast_2d(np.asarray(given)).astype(np.int64)
        if mask.shape not in ((rows, count), (rows, length + count)):
            raise InputError(
                f"attention_mask must have the prompt's shape, {[rows, count]}, "
                f"but has {[*mask.shape]}"
            )
        if not mask[:, -1].all():
            raise InputError("the prompts must be padded on the left, but attention_mask ends in 0")
        is_whole = given is not None and mask.shape[1] == length + count
        if not is_whole:
            mask = np.concatenate([self._mask_of(rows, length), mask], 1)
        if not mask.all():
            # Some models find their positions from the mask, as one who gives all of it may know.
            has_gaps = not is_whole and bool((np.diff(mask) < 0).any())
            for decoder in self._decoders:
                _check_padding(decoder, has_gaps)
        return mask

    def _mask_of(self, rows: int, length: int) -> Array:
        if not length or self._mask.all():
            return np.ones((rows, length), np.int64)
        if not self._is_known or length > self._mask.shape[1]:
            raise InputError(
                "the session held padding, and has been set or run outside generate since; give an "
                f"attention_mask that covers its {length} tokens too"
            )
        if rows != len(self._mask):
            raise InputError(
                f"the session holds a batch of {len(self._mask)}, and the prompt has {rows}; "
                "reset the session to start at another size"
            )
        return self._mask[:, :length]


def _check_padding(decoder: Decoder, has_gaps: bool) -> None:
    if not decoder.mask:
        fault = "the model takes no attention_mask, so its prompts cannot be padded"
    elif decoder.pads_on_right:
        fault = "the model has GroupQueryAttention, so its prompts cannot be padded on the left"
    elif has_gaps and not decoder.positions:
        fault = "the model takes no position_ids, so it cannot skip padding after a row's start"
    else:
        return
    raise InputError(
        f"{fault}; rows of different lengths, or that end at different times, need a session each"
    )
