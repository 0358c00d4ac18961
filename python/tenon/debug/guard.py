"""Kills child processes when this one dies, even from a signal that it cannot catch."""

import contextlib
import os
import signal
import subprocess


class Guard(contextlib.AbstractContextManager["Guard"]):
    """Kills `process` and its process group if this process dies inside the block.

    The guard is a shell that waits for a pipe to close. PR_SET_PDEATHSIG would reach only the
    child, and not the processes that it has started.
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
