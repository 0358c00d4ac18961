"""Ends processes when this one ends, even by a signal that it cannot catch."""

import contextlib
import os
import signal
import subprocess


class Guard(contextlib.AbstractContextManager["Guard"]):
    """Kills `process`, and the group that it leads, if this one dies before it has left the block.

    It is a shell that waits for the end of a pipe. The kernel's own signal at a parent's death
    would reach only the child, and not what that has started.
    """

    def __init__(self, process: int) -> None:
        self._process = process
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", f"read line; kill -s KILL -- -{process} {process}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def __exit__(self, *exception: object) -> None:
        with self._shell:
            self._shell.kill()

    def stop_group(self) -> None:
        """Kills the group now, which leaves nothing to guard."""
        with self, contextlib.suppress(ProcessLookupError):
            os.killpg(self._process, signal.SIGKILL)
