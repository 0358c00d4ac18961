"""The trace that `SessionOptions.enable_profiling` asks for."""

import contextlib
import json
import os
import threading
import time
from collections.abc import Iterator
from typing import Any

from tenon.support.files import replacing

# A server may never end its profile.
MOST_EVENTS = 1_000_000


class Profile:
    def __init__(self, prefix: str) -> None:
        self._path = f"{prefix}_{time.strftime('%Y-%m-%d_%H-%M-%S')}.json"
        self._events: list[dict[str, Any]] = []
        self.start = time.time_ns()

    @contextlib.contextmanager
    def timing(self, name: str) -> Iterator[None]:
        begin = time.time_ns()
        yield
        if len(self._events) < MOST_EVENTS:
            times = {"ts": (begin - self.start) // 1000, "dur": (time.time_ns() - begin) // 1000}
            place = {"pid": os.getpid(), "tid": threading.get_native_id()}
            self._events.append(
                {"cat": "Session", "name": name, "ph": "X", "args": {}} | times | place
            )

    def write(self) -> str:
        with replacing(self._path) as file:
            file.write(json.dumps(self._events).encode())
        return self._path
