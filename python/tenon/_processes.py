"""How a model reaches another process: by pickle, or by fork."""

import os
import pickle
import threading
import weakref
from typing import TYPE_CHECKING, Any

from tenon._files import memory_file, path_of

if TYPE_CHECKING:
    from tenon.model import Model

_locks: "weakref.WeakSet[threading.RLock]" = weakref.WeakSet()
_locks_guard = threading.RLock()
_held_for_fork: "list[threading.RLock]" = []


def lock_that_fork_awaits() -> "threading.RLock":
    """A child finds it free, and what it guards whole."""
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


def reduce_model(artifact: memoryview, options: dict[str, Any], protocol: int) -> tuple[Any, ...]:
    """From protocol 5 on, the artifact can travel out of band, and is not copied."""
    contents = pickle.PickleBuffer(artifact) if protocol >= 5 else bytes(artifact)
    return restore_model, (contents, options)


def restore_model(artifact: Any, options: dict[str, Any]) -> "Model":
    """Stored pickles name this function."""
    from tenon.model import load

    with memory_file("tenon-artifact") as file:
        file.write(artifact)
        file.flush()
        # Nobody else has this file, so a copy would only take memory.
        return load(path_of(file), **options | {"copy_weights": False})
