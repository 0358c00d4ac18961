"""Restores a session's state when one call of a series fails."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager

from tenon.generation.roles import Roles
from tenon.model.manifest import Update


def only_appends(roles: Roles) -> bool:
    """Whether calls only append to the state, so that a checkpoint needs no copy."""
    return all(
        use.update in (Update.READ, Update.UNCHANGED, Update.APPENDED)
        for entry in roles.owner.entries.values()
        for use in entry._state_uses
    )


@contextmanager
def checkpoint(roles: Roles, truncates: bool) -> Iterator[None]:
    session = roles.owner
    length = session.length
    state = None if truncates else session.get_state()
    history = copy.copy(session._history)
    try:
        yield
    except BaseException:
        if state is None:
            session.truncate(length)
        else:
            session.reset()
            session.set_state(state)
        session._history.become(history)
        raise
