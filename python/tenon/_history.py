"""What a session's cache does not tell of the tokens in it: their number, and which are padding."""

from collections.abc import Sequence

import numpy as np

from tenon._arrays import Array


class History:
    mask: Array
    """For the tokens that `generate` has fed, as [batch, length], 0 where they do not count."""
    is_replaced: bool
    """Whether the caller has set the state since."""
    called: set[str]
    """The entry points that have run since."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.record(np.empty((0, 0), np.int64))

    def record(self, mask: Array) -> None:
        self.mask, self.is_replaced, self.called = mask, False, set()

    def truncate(self, length: int) -> None:
        self.mask = self.mask[:, :length]
        if not length:
            self.clear()

    def reorder(self, rows: Sequence[int]) -> None:
        # The mask has other rows than the state only when it is empty or out of date.
        if rows and max(rows) < len(self.mask):
            self.mask = self.mask[list(rows)]
