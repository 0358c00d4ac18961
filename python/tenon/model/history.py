"""What a session records about its tokens beside the KV cache: their count, values and padding."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tenon.errors import InputError
from tenon.model.manifest import StateUse
from tenon.model.port import Port
from tenon.support.arrays import Array, to_array

# The keys under which `get_state` gives a history, and their ranks.
SAVED_RANKS = {"#mask": 2, "#tokens": 2, "#stretched": 1}


@dataclass(frozen=True)
class Decoding:
    """What a call of an entry point means for a history."""

    name: str
    is_decoder: bool
    appends: bool
    mask: int | None
    """The position of the input that says which of the cache's tokens count."""

    @staticmethod
    def of(
        name: str, inputs: Sequence[Port], outputs: Sequence[Port], state: Sequence[StateUse]
    ) -> "Decoding":
        is_decoder = any(use.is_fed_back for use in state)
        is_decoder |= any(port.name == "logits" for port in outputs)
        rows = {port.name: at for at, port in enumerate(inputs) if len(port.shape) == 2}
        mask = rows.get(f"{'decoder_' if 'decoder_input_ids' in rows else ''}attention_mask")
        appends = any(use.append_axis is not None for use in state)
        return Decoding(name, is_decoder, appends, mask if is_decoder else None)


class History:
    """Its arrays are replaced and never changed in place, so a shallow copy is a snapshot."""

    mask: Array
    """As [batch, length], 0 for the positions that do not count."""
    tokens: Array | None
    stretched: Array | None
    """For each row, whether its keys were computed beyond the rotary embedding's limit."""
    is_needed: bool
    """Whether `generate` needs this history to continue, so that saved state must include it."""
    is_direct: bool
    """Whether `mask` is that of a call outside `generate`."""
    is_replaced: bool
    """Whether the caller has set the state since this history was recorded."""
    called: frozenset[str]
    """The entry points that have run since this history was recorded."""
    pending: Callable[[], None] | None
    """Brings the state up to date, while a stream runs its rows in other sessions."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.record(np.empty((0, 0), np.int64))

    def record(
        self,
        mask: Array,
        tokens: Array | None = None,
        stretched: Array | None = None,
        is_needed: bool = False,
    ) -> None:
        self.mask, self.tokens, self.stretched, self.is_needed = mask, tokens, stretched, is_needed
        self.is_direct = self.is_replaced = False
        self.called, self.pending = frozenset(), None

    def prepare_call(self, entry: Decoding) -> None:
        self.settle()
        is_blind = entry.appends and entry.mask is None and not self.is_replaced
        if is_blind and len(self.mask) > 1 and (self.mask[:, 1:] > self.mask[:, :-1]).any():
            raise InputError(
                "the cache holds padding, and the model takes no attention_mask; go on with "
                "generate, or reset the session"
            )

    def note_call(self, entry: Decoding, values: Sequence[Any]) -> None:
        if entry.mask is not None:
            mask = to_array(values[entry.mask], "attention_mask", np.dtype(np.float64)) != 0
            self.record(mask, is_needed=entry.appends)
            self.is_direct = True
        elif entry.is_decoder:
            self.is_needed = False
        if entry.name not in self.called:
            self.called |= {entry.name}

    def settle(self) -> None:
        if write := self.pending:
            self.pending = None
            write()

    def truncate(self, length: int) -> None:
        self.mask = self.mask[:, :length]
        self.tokens = None if self.tokens is None else self.tokens[:, :length]
        if not length:
            self.clear()

    def reorder(self, rows: Sequence[int]) -> None:
        # The mask has other rows than the state only when it is empty or out of date.
        if rows and max(rows) < len(self.mask):
            self.mask = self.mask[list(rows)]
            self.tokens = None if self.tokens is None else self.tokens[list(rows)]
            self.stretched = None if self.stretched is None else self.stretched[list(rows)]

    def saved(self) -> dict[str, Array]:
        if not self.is_needed or self.is_replaced or (self.is_direct and self.mask.all()):
            return {}
        arrays = zip(SAVED_RANKS, (self.mask, self.tokens, self.stretched), strict=True)
        return {name: array.astype(np.int64) for name, array in arrays if array is not None}

    @staticmethod
    def of(state: Mapping[str, Any]) -> "History | None":
        """Reads the history that `saved` has put into `state`, if there is one."""
        if "#mask" not in state:
            return None
        arrays: dict[str, Array] = {}
        for name, rank in SAVED_RANKS.items():
            if name in state:
                array = arrays[name] = to_array(state[name], name, np.dtype(np.int64)).copy()
                if array.dtype.kind not in "iub" or array.ndim != rank:
                    raise InputError(f"the state '{name}' must be integers of rank {rank}")
                if array.shape != arrays["#mask"].shape[:rank]:
                    raise InputError(f"the state '{name}' must match the shape of '#mask'")
        history = History()
        history.record(arrays["#mask"], arrays.get("#tokens"), arrays.get("#stretched"), True)
        return history

    def become(self, other: "History") -> None:
        vars(self).update(vars(other))
