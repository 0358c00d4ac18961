"""Work on other threads: calls that do not wait, and compiles that a call may give up on."""

import contextvars
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

from tenon import _runtime
from tenon.errors import DeadlineError
from tenon.model.limits import POLLING_SECONDS, check_limits

Result = TypeVar("Result")

# Each call that runs at once keeps an arena. With two, one slow callback holds up no others.
WORKERS = max(_runtime.usable_cpus(), 2)

_pool: ThreadPoolExecutor


def _make_pool() -> None:
    """Its threads start with their first work."""
    global _pool
    _pool = ThreadPoolExecutor(WORKERS, "tenon")


_make_pool()
os.register_at_fork(after_in_child=_make_pool)


def submit(work: Callable[[], None]) -> None:
    """Runs it in its turn, under the caller's limits."""

    def run() -> None:
        try:
            work()
        except Exception:
            sys.excepthook(*sys.exc_info())

    _pool.submit(contextvars.copy_context().run, run)


def wait_for(is_ready: Callable[[float], object]) -> None:
    """`is_ready` may take the seconds that it is given."""
    while not is_ready(POLLING_SECONDS):
        try:
            check_limits()
        except DeadlineError:
            raise DeadlineError(
                "the call timed out while the model was being compiled for its feed"
            ) from None


def within_limits(compile: Callable[[], Result]) -> Result:
    """Past the limits the compile goes on alone, or short ones would never let it end."""
    if not _runtime.limits_in_force.get():
        return compile()
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(compile())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    wait_for(lambda seconds: wait([outcome], seconds).done)
    return outcome.result()
