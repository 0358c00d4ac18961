"""Takes a session back to where it was, after several calls of which one has failed."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager

from tenon.generation.roles import Roles


def only_appends(roles: Roles) -> bool:
    """Then a checkpoint copies nothing."""
    return all(
        "state_made" not in summary
        and all(
            "append_axis" in each or each.get("update", "unchanged") == "unchanged"
            for each in summary.get("state", ())
        )
        for summary in roles.summaries.values()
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
