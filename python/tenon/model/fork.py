"""Locks that are safe across `fork`."""

import os
import threading
import weakref

_locks: "weakref.WeakSet[threading.RLock]" = weakref.WeakSet()
_locks_guard = threading.RLock()
_held_for_fork: "list[threading.RLock]" = []


def lock_that_fork_awaits() -> "threading.RLock":
    """`fork` waits for this lock, so a child never inherits it held, or its data half changed."""
    lock = threading.RLock()
    with _locks_guard:
        _locks.add(lock)
    return lock


def _take_locks() -> None:
    _locks_guard.acquire()
    for lock in list(_locks):
        lock.acquire()
        _held_for_fork.append(lock)


def _release_locks() -> None:
    while _held_for_fork:
        _held_for_fork.pop().release()
    _locks_guard.release()


os.register_at_fork(
    before=_take_locks, after_in_parent=_release_locks, after_in_child=_release_locks
)
