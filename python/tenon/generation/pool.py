"""Rows that come and go. Each prompt runs alone, and then joins others in their batch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tenon.errors import InputError
from tenon.generation.conversation import Conversation
from tenon.generation.inputs import rows_of, sees_source_padding, without_source_padding
from tenon.generation.layout import Axes, State, inseparable
from tenon.generation.roles import Roles
from tenon.generation.row import Row
from tenon.generation.sharing import Sharing
from tenon.support.arrays import Array, to_array


@dataclass
class Group:
    conversation: Conversation
    rows: list[Row]
    """In the order of the conversation's batch."""


class Pool:
    def __init__(self, roles: Roles, on_leave: Callable[[Row], None] | None = None) -> None:
        """`on_leave` is called while a row's state is still there."""
        self._roles, self._on_leave = roles, on_leave
        self._sharing = Sharing(roles)
        self.groups: list[Group] = []
        # A session whose row has joined others. The next prompt reuses its memory.
        self._spare: Roles | None = None

    def add(self, row: Row, is_anew: bool = False) -> None:
        """Feeds the row's prompt. A group is fed again once all its rows have used their scores."""
        conversation, logits = start(row, self._new_session(), is_anew)
        row.scores = logits[0]
        # The rotation depends on the longest row of a call.
        for group in () if row.may_stretch else self.groups:
            if not group.rows[0].may_stretch and group.conversation.join(
                conversation, self._sharing
            ):
                group.rows.append(row)
                self._spare = conversation.roles
                return
        self.groups.append(Group(conversation, [row]))

    def feed(self) -> None:
        """Gives scores to the rows that have none. After a failure it can be called again."""
        for group in list(self.groups):
            first = group.rows[0]
            if any(row.scores is not None for row in group.rows):
                continue
            if _is_outdated(first, is_prompt=False):
                self._leave(first)
                self.add(first, is_anew=True)
                self.groups.remove(group)
                continue
            tokens = np.array([row.completion.tokens[-1:] for row in group.rows], np.int64)
            logits = group.conversation.feed(_widened(tokens, self._roles))
            for row, scores in zip(group.rows, logits, strict=False):
                row.scores = scores
            _note_rotation(first)

    def remove_finished(self) -> None:
        for group in list(self.groups):
            kept = [at for at, row in enumerate(group.rows) if not row.completion.is_finished]
            if len(kept) == len(group.rows):
                continue
            for row in group.rows:
                if row.completion.is_finished:
                    self._leave(row)
            if not kept:
                self.groups.remove(group)
                continue
            # The last rows fill the gaps, so that no other row is copied.
            staying = set(kept)
            order = [at if at in staying else kept.pop() for at in range(len(kept))]
            group.conversation.reorder(order)
            group.rows = [group.rows[at] for at in order]
            group.conversation.drop_padding(self._sharing)

    def state_of(self, row: Row, length: int) -> State:
        """A copy of the row's state, which has `length` positions and no padding."""
        group = next(group for group in self.groups if row in group.rows)
        session = group.conversation.roles.owner
        if len(group.rows) == 1:
            return session.get_state()
        self._spare = self._new_session()
        self._spare.owner._add_row(session, group.rows.index(row))
        self._spare.owner._keep_last(length)
        return self._spare.owner.get_state()

    def _leave(self, row: Row) -> None:
        if self._on_leave:
            self._on_leave(row)

    def _new_session(self) -> Roles:
        roles, self._spare = self._spare, None
        if roles and roles.owner.state:
            roles.owner.reset()
        return roles or self._roles.in_new_session()


def start(row: Row, roles: Roles, is_anew: bool = False) -> tuple[Conversation, Array]:
    """Feeds `row` alone to the empty session of `roles`. Returns the conversation and its logits.

    It goes on from the caller's state, unless the whole text is to be computed anew.
    """
    request, text = row.request, row.request.transcript
    past = text.mask[:, : text.past]
    if is_anew or (text.past and _is_outdated(row, is_prompt=True)):
        text.require_tokens("a rotation that changes with the text's length")
        earlier = text.tokens[row.index, : text.past][past[row.index] != 0]
        if roles.media and (earlier == roles.decode.notes["media_token"]).any():
            raise InputError(
                "the model's rotation changes at this length, so it needs the images or sounds of "
                "earlier turns again; reset the session, and give the whole text with all of them"
            )
        past = past[:, :0]
    elif request.state:
        state = request.layout.start(request.state, row.index, past, text.has_own_past)
        if state:
            roles.owner.set_state(state)
    mask = _widened(np.ones((1, row.length), np.int64), roles)
    held = int(np.count_nonzero(past[row.index]))
    conversation = Conversation(roles, _inputs_of(row, past, len(mask)), mask, held)
    logits = conversation.feed_prompt(_widened(row.text[None, held:], roles), row.settings)
    _note_rotation(row)
    return conversation, logits


def _widened(rows: Array, roles: Roles) -> Array:
    """A model with a fixed batch size gets that many copies of a row."""
    width = roles.decode.tokens.shape[0]
    return rows.repeat(width, 0) if isinstance(width, int) else rows


def _inputs_of(row: Row, past: Array, width: int) -> dict[str, Any]:
    request, roles = row.request, row.request.roles
    given = rows_of(request.given, roles, [row.index] * width, request.transcript.batch)
    # The rows of a session keep their sources' padding, to be stored side by side.
    if sees_source_padding(request.given, roles) or (
        not request.is_kept and _ends_in_padding(given, roles)
    ):
        given = without_source_padding(given)
    for port in roles.decode.entry.inputs:
        if port.name in given and roles.decode.past_keys.get(port.name) in roles.decode.present:
            cache = to_array(request.given[port.name], port.name, port.dtype)
            axes = Axes.of(port, roles, grows=True)
            if axes.batch is None:
                raise inseparable(port.name)
            given[port.name] = axes.take(cache, row.index, past, is_compact=False)
    return given


def _ends_in_padding(given: Mapping[str, Any], roles: Roles) -> bool:
    """Whether an encoder's inputs have padding that can be cut off."""
    if not roles.encoder or "input_ids" not in given:
        return False
    mask, ports = given["attention_mask"], roles.inputs
    return (
        all(np.shape(value) == mask.shape for value in given.values())
        and all(isinstance(ports[name].shape[-1], str) for name in given if name in ports)
        and bool(mask[0, 0] and (mask[0, 1:] <= mask[0, :-1]).all())
    )


def _is_outdated(row: Row, is_prompt: bool) -> bool:
    rotation = row.request.rotation
    return rotation is not None and rotation.outdates(row.is_stretched, row.length, is_prompt)


def _note_rotation(row: Row) -> None:
    if rotation := row.request.rotation:
        row.is_stretched = row.length > rotation.limit
