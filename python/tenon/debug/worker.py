"""Runs an engine in its own process, so that a crash or a hang is just another result."""

import contextlib
import mmap
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

import numpy as np

from tenon.debug.failure import Failure, Kind
from tenon.debug.guard import Guard
from tenon.debug.runners import LOADERS, Run
from tenon.errors import Error, InternalError, OptionError
from tenon.support.arrays import Array, is_torch_tensor, to_array

# The engines report usage unless told not to.
ENVIRONMENT = {"ORT_DISABLE_TELEMETRY": "1", "CI": "true"}
LAST_LOG_BYTES = 4000
ALIGNMENT = 64
# With -c, the current folder comes first on the path, where a file could hide an engine.
START = (
    "import sys; sys.path[:] = filter(None, sys.path); from tenon.debug.worker import main; main()"
)


class Worker:
    """The parent's handle on a worker process, which it starts on demand."""

    def __init__(self, timeout: float, folder: str) -> None:
        self._timeout = timeout
        self._environment = {**os.environ, **ENVIRONMENT, "TMPDIR": folder}
        self._log = Path(folder, f"worker{id(self)}.log")
        self._running: tuple[subprocess.Popen[bytes], Connection, Guard] | None = None

    @property
    def is_running(self) -> bool:
        return self._running is not None

    def call(self, method: str, *arguments: Any) -> Any:
        """Calls a method of the process's `_Host`."""
        process, connection, _ = self._running = self._running or self._start()
        self._log.write_bytes(b"")
        try:
            connection.send((method, arguments))
            if not connection.poll(self._timeout):
                self.stop()
                raise Failure("hang", f"there is no answer after {self._timeout:g} s")
            result = _receive(connection)
        except (EOFError, OSError):
            status = process.wait()
            self.stop()
            log = self._log.read_bytes()[-LAST_LOG_BYTES:].decode(errors="replace")
            raise Failure("crash", f"{describe_status(status)}\n{log}") from None
        if isinstance(result, Error):
            raise result
        return result

    def stop(self) -> None:
        if self._running:
            process, connection, guard = self._running
            guard.stop_group()
            process.wait()
            connection.close()
        self._running = None

    def _start(self) -> tuple["subprocess.Popen[bytes]", Connection, Guard]:
        ours, theirs = Pipe()
        with theirs, self._log.open("ab") as log:
            process = subprocess.Popen(
                [sys.executable, "-c", START, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                env=self._environment,
                start_new_session=True,
            )
        guard = Guard(process.pid)
        # The time that Python takes to start must not count as the engine's.
        with contextlib.suppress(EOFError):
            ours.recv()
        return process, ours, guard


def _send(connection: Connection, result: Any) -> None:
    """Sends arrays through a file: intermediate values can be gigabytes, too much for a pipe."""
    buffers: list[pickle.PickleBuffer] = []
    message = pickle.dumps(result, protocol=5, buffer_callback=buffers.append)
    with tempfile.NamedTemporaryFile(delete=False) as file:
        spans = []
        for buffer in buffers:
            start = file.seek(-file.tell() % ALIGNMENT, os.SEEK_CUR)
            spans.append((start, start + file.write(buffer.raw())))
        # An empty file cannot be mapped.
        file.write(b"\0")
    connection.send((message, file.name, spans))


def _receive(connection: Connection) -> Any:
    message, name, spans = connection.recv()
    with Path(name).open("rb") as file:
        memory = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    Path(name).unlink()
    return pickle.loads(message, buffers=[memory[start:end] for start, end in spans])


def describe_status(status: int) -> str:
    cause = f"status {status}" if status >= 0 else signal.strsignal(-status)
    return f"the process ends with {cause}"


class _Host:
    _run: Run

    def load(self, engine: str, file: str, flags: Sequence[str]) -> None:
        self.__dict__.clear()
        with _failing_as("compile error"):
            self._run = LOADERS[engine](file, flags)

    def run(
        self, inputs: Mapping[str, Array], outputs: Sequence[str], written: Sequence[str]
    ) -> dict[str, Array]:
        with _failing_as("run error"):
            results = self._run(inputs)
        if len(results) != len(outputs):
            # Engines differ in whether a list is one result.
            results = [array for _, array in _flattened("", results)]
            outputs = [f"output{position}" for position in range(len(results))]
        named = [*zip(outputs, results, strict=True)]
        named += [(f"{name} (written)", inputs[name]) for name in written]
        return dict(pair for name, result in named for pair in _flattened(name, result))


def _flattened(name: str, result: Any) -> Iterator[tuple[str, Array]]:
    if isinstance(result, (list, tuple)):
        for position, item in enumerate(result):
            yield from _flattened(f"{name}.{position}", item)
    elif is_torch_tensor(result):
        yield name, to_array(result, name, np.dtype(np.float32))
    elif isinstance(result, (np.ndarray, np.generic, bool, int, float)):
        yield name, np.asarray(result)


@contextlib.contextmanager
def _failing_as(kind: Kind) -> Iterator[None]:
    try:
        yield
    except OptionError:
        raise
    except InternalError as error:
        raise Failure("crash", str(error)) from None
    except Error as error:
        raise Failure(kind, str(error)) from None
    except Exception as error:
        raise Failure(kind, f"{type(error).__name__}: {error}") from None


def main() -> None:
    host = _Host()
    with Connection(int(sys.argv[1])) as connection, contextlib.suppress(EOFError):
        os.set_inheritable(connection.fileno(), False)
        connection.send("ready")
        while True:
            method, arguments = connection.recv()
            try:
                result = getattr(host, method)(*arguments)
            except Error as error:
                result = error
            _send(connection, result)
            del result
