"""Background threads for `run_async`, and for compiles that a call may stop waiting for."""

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

# Each concurrent call keeps an arena. At least two, so that one slow callback does not block all.
WORKERS = max(_runtime.usable_cpus(), 2)

_pool: ThreadPoolExecutor


def _make_pool() -> None:
    """The pool starts its threads lazily."""
    global _pool
    _pool = ThreadPoolExecutor(WORKERS, "tenon")


_make_pool()
os.register_at_fork(after_in_child=_make_pool)


def submit(work: Callable[[], None]) -> None:
    """Queues `work`, which runs under the caller's `Limits`."""

    def run() -> None:
        try:
            work()
        except Exception:
            sys.excepthook(*sys.exc_info())

    _pool.submit(contextvars.copy_context().run, run)


def wait_for(is_ready: Callable[[float], object]) -> None:
    """Polls `is_ready`, which may block for the seconds that it gets, and checks the limits."""
    while not is_ready(POLLING_SECONDS):
        try:
            check_limits()
        except DeadlineError:
            raise DeadlineError(
                "the call timed out while the model was being compiled for its feed"
            ) from None


def within_limits(compile: Callable[[], Result]) -> Result:
    """Waits for `compile` within the caller's limits.

    The compile continues after a timeout. Otherwise calls with short deadlines would never get it.
    """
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
