"""The prompts of one call, with the model and the inputs that they are for."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tenon.generation import media
from tenon.generation.layout import Layout
from tenon.generation.roles import Roles
from tenon.generation.rotation import Rotation
from tenon.generation.transcript import Transcript
from tenon.support.arrays import Array


@dataclass
class Request:
    roles: Roles
    given: Mapping[str, Any]
    transcript: Transcript
    is_kept: bool
    """Whether the caller gave a session with state, which must hold the conversation afterwards."""

    def __post_init__(self) -> None:
        if encoder := self.roles.media:
            text, decoder = self.transcript, self.roles.decode
            is_special = (text.tokens == decoder.notes["media_token"]) & (text.mask != 0)
            is_special[:, : text.past] = False
            features = media.features_of(encoder, self.given, decoder.notes)
            self.given = media.placed(decoder.entry, features, is_special, text.mask.cumsum(1) - 1)

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.roles)

    @cached_property
    def rotation(self) -> Rotation | None:
        return Rotation.of(self.roles)

    @cached_property
    def state(self) -> dict[str, Array]:
        """A copy of what the caller's session held before this call."""
        return self.roles.owner.get_state() if self.is_kept else {}

    def is_stretched(self, row: int) -> bool:
        """Whether the row's KV cache was computed beyond the rotary embedding's limit."""
        text = self.transcript
        if text.stretched is not None:
            return bool(text.stretched[row])
        held = np.count_nonzero(text.mask[row, : text.past])
        return self.rotation is not None and bool(held > self.rotation.limit)

    def record(self, length: int, stretched: Array | None, needs_tokens: bool) -> None:
        """Tells the session that it holds `length` positions of the transcript."""
        text = self.transcript
        tokens = text.tokens[:, :length] if text.has_own_past else None
        is_needed = needs_tokens or not self._is_plain
        self.roles.owner._history.record(text.mask[:, :length], tokens, stretched, is_needed)

    @cached_property
    def _is_plain(self) -> bool:
        """Whether the KV cache alone is enough to continue from."""
        is_unpadded = self.transcript.batch == 1 and bool(self.transcript.mask.all())
        return is_unpadded and self.roles.decode.appends and not self.rotation
