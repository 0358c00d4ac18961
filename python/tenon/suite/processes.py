"""Runs each job in a forked process, within limits on time and memory."""

import contextlib
import multiprocessing
import os
import signal
import tempfile
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection, wait
from pathlib import Path

from tenon.debug.guard import Guard
from tenon.suite.results import Result
from tenon.support.text import size_text

POLL_SECONDS = 0.1
LAST_LOG_LINES = 3

Announce = Callable[[Result], None]


@dataclass(frozen=True)
class Job:
    result: Result
    """The result before any stage has run."""
    work: Callable[[Result, Announce], None]
    """Fills in the result, and announces it as it enters each stage."""
    scratch: Path | None = None
    """Where its temporary folder is made."""


@dataclass(frozen=True)
class Limits:
    seconds: float
    bytes: int


def run_jobs(jobs: Iterable[Job], at_once: int, limits: Limits) -> Generator[Result, None, None]:
    """Gives the results as they come."""
    waiting = deque(jobs)
    running: list[_Process] = []
    try:
        while waiting or running:
            while waiting and len(running) < at_once:
                running.append(_Process(waiting.popleft(), limits))
            wait([process.connection for process in running], POLL_SECONDS)
            for process in running.copy():
                if result := process.poll():
                    running.remove(process)
                    process.close()
                    yield result
    finally:
        for process in running:
            process.close()


class _Process:
    def __init__(self, job: Job, limits: Limits) -> None:
        self._result = job.result
        self._limits = limits
        self._deadline = time.monotonic() + limits.seconds
        self._folder = tempfile.TemporaryDirectory(prefix="tenon-", dir=job.scratch)
        self._log = Path(self._folder.name, "log")
        self._log.touch()
        self.connection, theirs = multiprocessing.Pipe(duplex=False)
        with theirs:
            fork = multiprocessing.get_context("fork")
            self._process = fork.Process(target=self._work, args=(job, theirs))
            self._process.start()
        assert self._process.pid
        self._guard = Guard(self._process.pid)

    def poll(self) -> Result | None:
        """The result, once there is one."""
        is_alive = self._process.is_alive()
        with contextlib.suppress(EOFError, OSError):
            while self.connection.poll():
                latest: tuple[Result, bool] = self.connection.recv()
                self._result, is_final = latest
                if is_final:
                    return self._result
        if not is_alive:
            error = self._describe_crash(self._process.exitcode or 0)
        elif time.monotonic() > self._deadline:
            error = f"took more than {self._limits.seconds:g} s; --timeout raises the limit"
        elif _memory_of(str(self._process.pid)) > self._limits.bytes:
            error = f"took more than {size_text(self._limits.bytes)}; --memory raises the limit"
        else:
            return None
        return replace(self._result, status="failed", error=error)

    def close(self) -> None:
        self._process.kill()
        self._guard.stop_group()
        self._process.join()
        self._process.close()
        self.connection.close()
        self._folder.cleanup()

    def _work(self, job: Job, connection: Connection) -> None:
        # The group lets `close` end the compiler too.
        os.setpgid(0, 0)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.environ["TMPDIR"] = tempfile.tempdir = self._folder.name
        with self._log.open("wb") as log, Path(os.devnull).open("rb") as nothing:
            for number, file in enumerate((nothing, log, log)):
                os.dup2(file.fileno(), number)
        job.work(job.result, lambda result: connection.send((result, False)))
        connection.send((job.result, True))

    def _describe_crash(self, status: int) -> str:
        ending = f"crashed ({signal.strsignal(-status) if status < 0 else f'status {status}'})"
        if status == -signal.SIGKILL:
            ending = "was killed, perhaps for lack of memory"
        lines = self._log.read_text(errors="replace").splitlines()[-LAST_LOG_LINES:]
        return "\n".join([f"the process {ending}", *lines])


def _memory_of(process: str) -> int:
    """The memory of a process and its descendants, without mapped files, which can be evicted."""
    try:
        lines = Path("/proc", process, "status").read_text().splitlines()
        lists = [path.read_text() for path in Path("/proc", process).glob("task/*/children")]
    except OSError:
        return 0
    own = sum(int(line.split()[1]) for line in lines if line.startswith(("RssAnon", "RssShmem")))
    return 1024 * own + sum(_memory_of(child) for each in lists for child in each.split())
