"""Runs `tenon-compile` as a child process, so that a crash in it cannot harm the caller."""

import contextlib
import errno
import json
import os
import resource
import signal
import subprocess
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from tenon.errors import CompileError, Error, InternalError, OptionError
from tenon.support.files import Inputs

COMPILER = Path(__file__).parents[1] / "tenon-compile"

# These keep a crash report within one screen.
MOST_LINES = 6
MOST_LETTERS = 300

# These come from a user or a resource limit, so they are no sign of a compiler bug.
ENDING_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGXCPU)

Progress = Callable[[str, int, int], None]
"""Called with the phase, the steps done and their total, which is 0 if it is unknown."""


class CompilerBug(InternalError):
    """The compiler crashed, or failed for a reason other than the model."""

    def __init__(self, message: str, arguments: Sequence[str], log: Sequence[str]) -> None:
        super().__init__(message)
        self.arguments = arguments
        self.log = log


class Child(contextlib.AbstractContextManager["Child"]):
    """One run of the compiler. It inherits `files`, and adds the paths it reads to `inputs`."""

    def __init__(
        self,
        arguments: Sequence[str],
        *,
        warn: Callable[[str], None] | None = None,
        progress: Progress | None = None,
        files: Sequence[BinaryIO] = (),
        inputs: Inputs | None = None,
        stdin: int | None = None,
        stdout: BinaryIO | None = None,
        is_detached: bool = False,
    ) -> None:
        for argument in arguments:
            if "\0" in argument:
                raise OptionError(f"{argument!r} has a null byte in it")
        self._arguments = arguments
        self._warn = warn
        self._progress = progress
        self._inputs = {} if inputs is None else inputs
        self._has_started = False
        try:
            self._process = subprocess.Popen(
                [COMPILER, *arguments, "--json"],
                stdin=stdin,
                stdout=stdout,
                stderr=subprocess.PIPE,
                pass_fds=[file.fileno() for file in files],
                start_new_session=is_detached,
                encoding="utf-8",
                errors="replace",
            )
        except OSError as error:
            if not os.path.lexists(COMPILER):
                raise CompileError(
                    "this is tenon-runtime, which only runs compiled models; "
                    "to compile one, install tenon-compiler in its place"
                ) from None
            if error.errno in (errno.ENOMEM, errno.EAGAIN):
                raise CompileError(
                    "cannot start the compiler: there is not enough memory, or too many processes"
                ) from None
            raise InternalError(f"cannot start the compiler {COMPILER}: {error.strerror}") from None

    def __exit__(self, *exception: object) -> None:
        # If it is still running, give it a moment to remove its unfinished output.
        with contextlib.suppress(BrokenPipeError), self._process as process:
            process.terminate()
            try:
                process.wait(timeout=1)
            except subprocess.TimeoutExpired:
                process.kill()

    def listen(self) -> Any:
        """Returns the next answer, or None at the end. Raises what the compiler reports."""
        errors, other_lines, place = [], [], ""
        # If SIGCHLD is ignored, every exit status reads as 0, so the compiler reports its own too.
        said = -signal.SIGKILL
        for line in self._process.stderr or ():
            match _parse(line):
                case {"kind": "progress", "phase": "start"}:
                    self._has_started = True
                case {"kind": "progress", "phase": phase, "done": done, "total": total}:
                    place = f" in the phase '{phase}'"
                    if self._progress:
                        self._progress(phase, done, total)
                case {"kind": "warning", "message": message}:
                    if self._warn:
                        self._warn(message)
                case {"kind": "error", "message": message}:
                    errors.append(message)
                case {"kind": "bug", "message": message}:
                    place, said = f" {message}", -signal.SIGABRT
                case {"kind": "input", "path": path, "role": role}:
                    self._inputs[Path(os.fsdecode(bytes.fromhex(path)))] = role
                case {"kind": "end", "status": status}:
                    said = status
                case {"kind": "answer", "answer": answer}:
                    return answer
                case _:
                    other_lines.append(line.rstrip())
        if status := self._process.wait() or said:
            raise self._error_of(status, errors, other_lines, place)
        return None

    def ask(self, request: str, **details: Any) -> Any:
        """Sends a request to a compiler that `serve` started, and returns the answer."""
        # If the compiler has exited, `listen` raises the error that it reported.
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps({"request": request, **details}), file=self._process.stdin, flush=True)
        return self.listen()

    def _error_of(
        self, status: int, errors: list[str], other_lines: list[str], place: str
    ) -> Error | OSError:
        if status == 1 and errors:
            return CompileError("\n".join(errors))
        if status == 2:
            return OptionError("\n".join(errors or other_lines))
        if status == -signal.SIGPIPE:
            return BrokenPipeError()
        log = "\n".join([*errors, *other_lines]).splitlines()
        shown = [textwrap.shorten(line, MOST_LETTERS) for line in _before_stack(log)[:MOST_LINES]]

        def report(cause: str) -> str:
            return "\n  ".join([f"the compiler {cause}", *shown])

        if not self._has_started and (limit := describe_memory_limit()):
            return CompileError(report(f"has not enough memory to start: {limit}"))
        if status == -signal.SIGKILL:
            return CompileError(report(f"was killed{place}, perhaps for lack of memory"))
        if -status in ENDING_SIGNALS:
            return CompileError(report(f"was ended ({signal.strsignal(-status)}){place}"))
        cause = f"failed with status {status}"
        if status < 0:
            is_known = self._process.returncode
            cause = f"crashed ({signal.strsignal(-status)})" if is_known else "crashed"
        return CompilerBug(report(f"{cause}{place}, which is a bug in Tenon"), self._arguments, log)


def describe_memory_limit() -> str:
    """Describes the limit that `ulimit -v` or `ulimit -d` has set, or returns an empty string."""
    limits = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    least = min((each for each in limits if each != resource.RLIM_INFINITY), default=None)
    return "" if least is None else f"a process may use {least >> 20} MiB (see ulimit)"


def run_compiler(arguments: Sequence[str], **settings: Any) -> None:
    """Runs a `Child` to its end."""
    with Child(arguments, **settings) as child:
        child.listen()


def serve(flags: Sequence[str], **settings: Any) -> Child:
    """Starts a compiler to `ask` about a model. It survives Ctrl-C, to finish the current file."""
    return Child([*flags, "--serve"], stdin=subprocess.PIPE, is_detached=True, **settings)


def _parse(line: str) -> Any:
    try:
        return json.loads(line)
    except ValueError:
        return None


def _before_stack(log: list[str]) -> list[str]:
    """Drops the stack trace that LLVM prints after a crash."""
    starts = (at for at, line in enumerate(log) if line.startswith("This is a bug in Tenon"))
    return log[: next(starts, len(log))]
