"""The tokens of each row: those that a session holds, the prompt, and the new ones."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from tenon.errors import InputError, OptionError
from tenon.generation.batches import Padded
from tenon.generation.roles import Roles
from tenon.model.history import History
from tenon.support.arrays import Array


class Transcript:
    def __init__(
        self, roles: Roles, prompt: Padded, attention_mask: Any, past_length: int | None
    ) -> None:
        history = roles.owner._history
        names = {each.entry.name for each in roles.decoders}
        is_own = not history.is_replaced and history.called.isdisjoint(names)
        # The number of positions already in the KV cache, and that plus the prompt and new tokens.
        self.past = _past_length(roles, is_own, past_length)
        self.length = self.past + prompt.tokens.shape[1]
        self._mask = _whole_mask(history, is_own, prompt, attention_mask, self.past)
        self._tokens = np.pad(prompt.tokens, ((0, 0), (self.past, 0)))
        self.batch = len(self._mask)

        covers = is_own and len(history.mask) == self.batch and history.mask.shape[1] >= self.past
        # Whether `generate` itself filled the KV cache, and so knows the earlier tokens.
        self.has_own_past = not self.past or (covers and history.tokens is not None)
        if self.past and self.has_own_past and history.tokens is not None:
            self._tokens[:, : self.past] = history.tokens[:, : self.past]
        self.stretched = history.stretched if covers and self.past else None

    @property
    def mask(self) -> Array:
        return self._mask[:, : self.length]

    @property
    def tokens(self) -> Array:
        return self._tokens[:, : self.length]

    def row(self, row: int, start: int = 0) -> Array:
        """Its tokens from the position `start` on, without padding."""
        tokens: Array = self.tokens[row, start:][self.mask[row, start:] != 0]
        return tokens

    def require_tokens(self, user: str) -> None:
        if not self.has_own_past:
            raise InputError(
                f"{user} needs the tokens that the session holds, but its state was set or run "
                "outside generate; reset the session, and give the whole text as the prompt"
            )

    def append(self, tokens: Sequence[int], counts: Sequence[bool]) -> None:
        if self.length == self._mask.shape[1]:
            room = (0, 0), (0, self.length + 64)
            self._mask, self._tokens = np.pad(self._mask, room), np.pad(self._tokens, room)
        self._tokens[:, self.length], self._mask[:, self.length] = tokens, counts
        self.length += 1


def _past_length(roles: Roles, is_own: bool, given: int | None) -> int:
    prefill, decode = roles.decoders
    if given is not None:
        if operator.index(given) < 0:
            raise OptionError(f"past_length must not be negative, and is {given}")
        return operator.index(given)
    if decode.appends or not decode.keeps_state:
        return roles.owner.length
    # A window does not tell how many tokens it has seen, but the mask of the last call does.
    history = roles.owner._history
    if roles.owner._has_windows and history.is_direct and not history.is_replaced:
        return int(history.mask.shape[1])
    if not is_own and (decode.needs_length or prefill is not decode):
        raise InputError(
            "the session's state was set or run outside generate, and its cache does not tell "
            "how many tokens it holds; give past_length, or reset the session"
        )
    return int(history.mask.shape[1])


def _whole_mask(history: History, is_own: bool, prompt: Padded, given: Any, past: int) -> Array:
    rows, count = prompt.tokens.shape
    mask = prompt.mask if given is None else np.atleast_2d(np.asarray(given)).astype(np.int64)
    if mask.shape not in ((rows, count), (rows, past + count)):
        raise InputError(
            f"attention_mask must have the prompt's shape, {[rows, count]}, but has {[*mask.shape]}"
        )
    if not mask[:, -1].all():
        raise InputError("the prompts must be padded on the left, but attention_mask ends in 0")
    if mask.shape[1] == past + count:
        return mask
    return np.concatenate([_past_mask(history, is_own, rows, past), mask], 1)


def _past_mask(history: History, is_own: bool, rows: int, length: int) -> Array:
    mask = history.mask[:, :length]
    # If the state was replaced by one of another batch size, the recorded mask does not apply.
    if mask.all() or (history.is_replaced and rows != len(mask)):
        return np.ones((rows, length), np.int64)
    is_current = is_own or (history.is_direct and not history.is_replaced)
    if not is_current or length > mask.shape[1]:
        raise InputError(
            "the session held padding, and has been set or run outside generate since; give an "
            f"attention_mask that covers its {length} tokens too"
        )
    if rows != len(mask):
        raise InputError(
            f"the session holds a batch of {len(mask)}, and the prompt has {rows}; "
            "reset the session to start at another size"
        )
    return mask
