"""A deadline, a memory limit and cancellation for calls."""

import math
import time

from tenon import _runtime
from tenon.errors import DeadlineError, RunError

MOST_BYTES = 2**63 - 1
# How late a waiting call may notice its limits.
POLLING_SECONDS = 0.01


class Limits(_runtime.CallLimits):
    """Limits every call of any model or session inside a `with` block.

    `timeout` is in seconds from now, for all those calls together. `memory` is in bytes, for the
    intermediate results, outputs and new state of each call. In nested blocks, all limits apply.
    """

    def __init__(self, *, timeout: float | None = None, memory: float | None = None) -> None:
        super().__init__()
        if timeout is not None:
            if math.isnan(timeout):
                raise ValueError("timeout must be a number of seconds, not nan")
            self._deadline = time.monotonic() + timeout
        if memory is not None:
            if not memory >= 1:
                raise ValueError(f"memory must be a positive number of bytes, not {memory}")
            self._memory = int(min(memory, MOST_BYTES))

    def cancel(self) -> None:
        """Makes the calls under these limits raise `RunError`: the running ones, and all later."""
        self._is_cancelled = True


def check_limits() -> None:
    """Raises if a limit in force has expired. A call polls this while it waits for its turn."""
    for limits in _runtime.limits_in_force.get():
        if limits._is_cancelled:
            raise RunError("the call was cancelled")
        if limits._deadline <= time.monotonic():
            raise DeadlineError("the call timed out while it waited for its turn")
