"""The two ways to feed the rows of a call, so that each gets the logits that it would get alone.

`Apart` feeds each prompt alone, lets rows join and leave a pool, and merges their state into the
caller's. `Together` runs in the caller's session, and feeds filler to rows that have ended. It is
for a single row, and for models whose rows cannot be taken apart.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial

import numpy as np

from tenon.generation.checkpoint import checkpoint, only_appends
from tenon.generation.conversation import Conversation
from tenon.generation.inputs import sees_source_padding
from tenon.generation.layout import State, inseparable
from tenon.generation.pool import Pool
from tenon.generation.request import Request
from tenon.generation.row import Row
from tenon.generation.sharing import Sharing
from tenon.support.arrays import Array


class Together:
    def __init__(self, request: Request, rows: Sequence[Row]) -> None:
        text = request.transcript
        self._request, self._rows = request, rows
        self._conversation = Conversation(request.roles, request.given, text.mask, text.past)
        self._truncates = only_appends(request.roles)
        self._ended: list[int] = []
        self._has_kept = False

    def start(self) -> None:
        text = self._request.transcript
        prompt = text.tokens[:, text.past :]
        self._share_out(self._conversation.feed_prompt(prompt, self._rows[0].settings))

    def feed(self) -> None:
        tokens = self._request.transcript.tokens[:, -1:]
        self._share_out(self._conversation.feed(tokens, self._ended))

    def _share_out(self, logits: Array) -> None:
        for row, scores in zip(self._rows, logits, strict=True):
            row.scores = scores

    def remove_finished(self) -> None:
        self._ended = [row.index for row in self._rows if row.completion.is_finished]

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
            self._request.record(self._request.transcript.length, None, _need_tokens(self._rows))


class Apart:
    def __init__(self, request: Request, rows: Sequence[Row]) -> None:
        self._request, self._rows = request, rows
        self._writes_back = request.is_kept and request.roles.decode.keeps_state
        if self._writes_back and (names := _entangled(request)):
            raise inseparable(names[0])
        self._pool = Pool(request.roles, self._save if self._writes_back else None)
        self._saved: dict[Row, State] = {}
        self._has_kept = False

    def start(self) -> None:
        # With the longest first, no row has to move to make room for padding.
        for row in sorted(self._rows, key=lambda row: -row.length):
            self._pool.add(row)
        self._request.state = {}

    def feed(self) -> None:
        self._pool.feed()

    def remove_finished(self) -> None:
        self._pool.remove_finished()

    @contextmanager
    def protected(self) -> Iterator[None]:
        with ExitStack() as stack:
            for group in self._pool.groups if self._has_kept else ():
                roles = group.conversation.roles
                stack.enter_context(checkpoint(roles, only_appends(roles)))
            yield

    def keep(self) -> None:
        if not self._writes_back:
            return
        self._has_kept = True
        # A row that was computed anew has left the pool, and come back.
        for group in self._pool.groups:
            self._saved.pop(group.rows[0], None)
        stretched = np.array([row.is_stretched for row in self._rows])
        write = partial(self._write_back, self._request.transcript.length, stretched)
        self._request.roles.owner._history.pending = write

    def _save(self, row: Row) -> None:
        held = row.length - bool(row.completion.tokens)
        self._saved[row] = self._pool.state_of(row, held)

    def _write_back(self, length: int, stretched: Array) -> None:
        request, mask = self._request, self._request.transcript.mask[:, :length]
        states = [
            self._saved.get(row) or self._pool.state_of(row, int(count))
            for row, count in zip(self._rows, np.count_nonzero(mask, 1), strict=True)
        ]
        request.roles.owner.set_state(request.layout.join(states, mask))
        request.record(length, stretched if request.rotation else None, _need_tokens(self._rows))


def _need_tokens(rows: Sequence[Row]) -> bool:
    """Whether a later turn with the same settings would need this one's tokens."""
    return any(row.scorer.readers for row in rows)


def _entangled(request: Request) -> list[str]:
    """The state tensors that cannot be split by row, or that have absorbed padding."""
    text, layout = request.transcript, request.layout
    has_foreign_padding = not text.has_own_past and not text.mask[:, : text.past].all()
    return layout.inseparable + (layout.recurrent if has_foreign_padding else [])


def feeder_for(request: Request, rows: Sequence[Row]) -> Together | Apart:
    return (Together if _runs_together(request, rows) else Apart)(request, rows)


def _runs_together(request: Request, rows: Sequence[Row]) -> bool:
    roles, mask = request.roles, request.transcript.mask
    if any(row.may_stretch for row in rows) or sees_source_padding(request.given, roles):
        return False
    is_padded = not mask.all()
    if len(rows) == 1 and not is_padded:
        return True
    # Padding inside a row would fill a sliding window, and add to relative distances.
    has_gaps = (mask[:, 1:] < mask[:, :-1]).any()
    skips_padding = all(each.skips_left_padding for each in roles.decoders) and not has_gaps
    if (is_padded and not skips_padding) or roles.decode.tokens.shape[0] == 1:
        return False
    if not request.is_kept or not roles.decode.keeps_state:
        return not Sharing(roles).is_possible
    # Rows that stay level need neither padding nor filler, so their state need not be copied.
    counts = {row.span.count for row in rows}
    is_level = not is_padded and len(counts) == 1 and not any(row.may_end_early for row in rows)
    return is_level or bool(_entangled(request))
