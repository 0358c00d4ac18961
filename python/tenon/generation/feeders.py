"""The two ways to feed a batch so that each row gets the logits that it would get alone.

`Together` runs all rows as one batch, if the model is known to ignore their padding. `Apart` gives
each row its own session without padding, and merges their state into the caller's.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from tenon.generation.checkpoint import checkpoint, only_appends
from tenon.generation.conversation import Conversation
from tenon.generation.inputs import rows_of, sees_source_padding, without_source_padding
from tenon.generation.layout import Axes, Layout, State, inseparable
from tenon.generation.roles import Roles
from tenon.generation.rotation import Rotation
from tenon.generation.transcript import Transcript
from tenon.support.arrays import Array, to_array


@dataclass
class Request:
    roles: Roles
    given: Mapping[str, Any]
    transcript: Transcript
    is_kept: bool
    """Whether the caller gave a session with state, which must hold the conversation afterwards."""
    needs_tokens: bool
    """Whether a later turn with the same settings would need this one's tokens."""

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.roles)

    @cached_property
    def rotation(self) -> Rotation | None:
        return Rotation.of(self.roles)

    def stretched(self) -> Array:
        """For each row, whether its KV cache was computed beyond the rotary embedding's limit."""
        text = self.transcript
        if text.stretched is not None:
            return text.stretched.astype(bool)
        limit = self.rotation.limit if self.rotation else text.past
        beyond: Array = np.count_nonzero(text.mask[:, : text.past], 1) > limit
        return beyond

    def may_stretch(self, counts: Sequence[int]) -> bool:
        """Whether a row may pass that limit with `counts` new tokens, the last of them unfed."""
        if not self.rotation:
            return False
        lengths = np.count_nonzero(self.transcript.mask, 1) + np.maximum(np.array(counts) - 1, 0)
        return bool(self.stretched().any() or lengths.max() > self.rotation.limit)

    def record(self, length: int, stretched: Array | None) -> None:
        text = self.transcript
        tokens = text.tokens[:, :length] if text.has_own_past else None
        self.roles.owner._history.record(text.mask[:, :length], tokens, stretched, self._is_needed)

    @cached_property
    def _is_needed(self) -> bool:
        is_plain = self.transcript.batch == 1 and self.transcript.mask.all()
        return (
            not (is_plain and self.roles.decode.appends) or self.needs_tokens or bool(self.rotation)
        )


class Together:
    def __init__(self, request: Request) -> None:
        text = request.transcript
        self._request = request
        self._conversation = Conversation(request.roles, request.given, text.mask, text.past)
        self._truncates = only_appends(request.roles)
        self._has_kept = False

    def feed(self, tokens: Array, ended: Sequence[int]) -> Array:
        return self._conversation.feed(tokens, ended)

    def protected(self) -> AbstractContextManager[None]:
        """A context that restores the session's state if its block fails."""
        # Later steps of a stream are single calls, which are atomic, so they need no copy.
        if not self._request.is_kept or (self._has_kept and not self._truncates):
            return nullcontext()
        return checkpoint(self._request.roles, self._truncates)

    def keep(self) -> None:
        """Tells the session that it holds the whole transcript."""
        self._has_kept = True
        if self._request.is_kept and self._request.roles.decode.keeps_state:
            self._request.record(self._request.transcript.length, None)


class Apart:
    def __init__(self, request: Request, may_join: bool = False) -> None:
        """With `may_join`, rows are fed separately only for their prompts, and then batched."""
        self._request = request
        roles, text = request.roles, request.transcript
        self._writes_back = request.is_kept and roles.decode.keeps_state
        if self._writes_back and (names := _entangled(request)):
            raise inseparable(names[0])
        self._state = roles.owner.get_state() if request.is_kept else {}
        self._stretched = request.stretched()
        self._rows: dict[int, Conversation] = {}
        self._joined: Conversation | None = None
        self._kept: list[Conversation] = []
        self._may_join = may_join
        # A model with a fixed batch size gets that many copies of the row.
        self._width = width if isinstance(width := roles.decode.tokens.shape[0], int) else 1
        self._prompt_end = text.length

    def start(self, row: int) -> tuple[Conversation, Array]:
        """Feeds the prompt of `row` to a new conversation. Returns that and its logits."""
        text = self._request.transcript
        if text.past and self._is_outdated(row, is_prompt=True):
            return self._start_anew(row)
        past = text.mask[:, : text.past]
        return self._open(row, self._request.layout.start(self._state, row, past), text.past)

    def feed(self, tokens: Array, ended: Sequence[int]) -> Array:
        text = self._request.transcript
        if self._may_join and self._rows:
            self._join()
        if self._joined:
            return self._joined.feed(tokens, ended)
        logits = {}
        for row in sorted(set(range(text.batch)).difference(ended)):
            if row not in self._rows:
                self._rows[row], logits[row] = self.start(row)
            elif self._is_outdated(row, is_prompt=False):
                self._rows[row], logits[row] = self._start_anew(row)
            else:
                logits[row] = self._rows[row].feed(tokens[[row] * self._width])
        self._state = {}
        if rotation := self._request.rotation:
            self._stretched = np.count_nonzero(text.mask, 1) > rotation.limit
        some = next(iter(logits.values()))
        return np.stack([logits.get(row, some)[0] for row in range(text.batch)])

    @contextmanager
    def protected(self) -> Iterator[None]:
        with ExitStack() as stack:
            for each in self._kept:
                stack.enter_context(checkpoint(each.roles, only_appends(each.roles)))
            yield

    def keep(self) -> None:
        if self._writes_back:
            self._kept = [self._joined] if self._joined else list(self._rows.values())
            parts = [(each.roles, each.counted) for each in self._kept]
            length = self._request.transcript.length
            write = partial(self._write_back, parts, length, self._stretched)
            self._request.roles.owner._history.pending = write

    def _write_back(self, parts: list[tuple[Roles, Array]], length: int, stretched: Array) -> None:
        request = self._request
        state = request.layout.join(self._rows_of(parts), request.transcript.mask[:, :length])
        request.roles.owner.set_state(state)
        request.record(length, stretched if request.rotation else None)

    def _rows_of(self, parts: Sequence[tuple[Roles, Array]]) -> list[State]:
        states = ((roles.owner.get_state(), mask) for roles, mask in parts)
        take = self._request.layout.take
        return [take(state, row, mask) for state, mask in states for row in range(len(mask))]

    def _join(self) -> None:
        """Merges the rows into one left-padded batch."""
        request = self._request
        counts = np.count_nonzero(request.transcript.mask[:, : self._prompt_end], 1)
        mask = (np.arange(counts.max())[::-1] < counts[:, None]).astype(np.int64)
        rows = self._rows_of([(each.roles, each.counted) for each in self._rows.values()])
        roles = request.roles.in_new_session()
        roles.owner.set_state(request.layout.join(rows, mask))
        self._joined, self._rows = Conversation(roles, request.given, mask, mask.shape[1]), {}

    def _is_outdated(self, row: int, is_prompt: bool) -> bool:
        if not (rotation := self._request.rotation):
            return False
        length = int(np.count_nonzero(self._request.transcript.mask[row]))
        return rotation.outdates(bool(self._stretched[row]), length, is_prompt)

    def _start_anew(self, row: int) -> tuple[Conversation, Array]:
        self._request.transcript.require_tokens("a rotation that changes with the text's length")
        return self._open(row, {}, 0)

    def _open(self, row: int, state: State, past: int) -> tuple[Conversation, Array]:
        """Starts from `state`, which holds the row up to position `past`, and feeds the rest."""
        request, text = self._request, self._request.transcript
        roles = request.roles.in_new_session()
        if state:
            roles.owner.set_state(state)
        given = rows_of(request.given, roles, [row] * self._width, text.batch)
        if sees_source_padding(request.given, roles):
            given = without_source_padding(given)
        for port in roles.decode.entry.inputs:
            if port.name in given and roles.decode.past_keys.get(port.name) in roles.decode.present:
                cache = to_array(request.given[port.name], port.name, port.dtype)
                axes = Axes.of(port, roles, grows=True)
                if axes.batch is None:
                    raise inseparable(port.name)
                given[port.name] = axes.take(cache, row, text.mask[:, :past])
        held, tokens = int(np.count_nonzero(text.mask[row, :past])), text.row(row, past)
        mask = np.ones((self._width, held + len(tokens)), np.int64)
        conversation = Conversation(roles, given, mask, held)
        return conversation, conversation.feed(np.tile(tokens, (self._width, 1)))


def _entangled(request: Request) -> list[str]:
    """The state tensors that cannot be split by row, or that have absorbed padding."""
    text, layout = request.transcript, request.layout
    has_foreign_padding = not text.has_own_past and not text.mask[:, : text.past].all()
    return layout.inseparable + (layout.recurrent if has_foreign_padding else [])


def feeder_for(request: Request, counts: Sequence[int], may_end: bool) -> Together | Apart:
    """Chooses the feeder. Rows get `counts` new tokens, or with `may_end` perhaps fewer."""
    roles, text = request.roles, request.transcript
    if request.may_stretch(counts) or sees_source_padding(request.given, roles):
        return Apart(request)
    is_padded = not text.mask.all()
    if text.batch == 1 and not is_padded:
        return Together(request)

    skips_padding = all(each.skips_left_padding for each in roles.decoders)
    ends_unevenly = text.batch > 1 and (may_end or len(set(counts)) > 1) and max(counts) > 1
    # Recurrent state would absorb padding, and the filler that follows a row's end, for good.
    spoils = request.is_kept and request.layout.recurrent and not _entangled(request)
    if (spoils and (is_padded or ends_unevenly)) or (is_padded and not skips_padding):
        return Apart(request)
    if roles.decode.tokens.shape[0] == 1 and text.batch > 1:
        return Apart(request)
    # Padding inside a row would fill a sliding window, and add to relative distances.
    if not (text.mask[:, 1:] < text.mask[:, :-1]).any():
        return Together(request)
    is_separable = not request.layout.inseparable and not request.layout.recurrent
    is_all_state = roles.decode.appends and not roles.decode.past_keys and not roles.encoder
    return Apart(request, may_join=is_separable and is_all_state)
