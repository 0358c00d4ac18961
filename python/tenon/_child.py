"""Runs `tenon-compile` as a child process, so that no fault in it can harm the caller."""

import json
import signal
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from tenon.errors import CompileError, Error, InternalError, OptionError

COMPILER = Path(__file__).with_name("tenon-compile")

Progress = Callable[[str, int, int], None]
"""Hears the phase, and how many of how many steps are done. The total is 0 if it is unknown."""


def run_compiler(
    arguments: Sequence[str],
    *,
    warn: Callable[[str], None],
    progress: Progress | None = None,
    files: Sequence[BinaryIO] = (),
    stdout: BinaryIO | None = None,
) -> None:
    """Raises what the compiler reports. The child inherits `files`."""
    try:
        child = subprocess.Popen(
            [COMPILER, *arguments, "--json"],
            stdout=stdout,
            stderr=subprocess.PIPE,
            pass_fds=[file.fileno() for file in files],
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise InternalError(f"cannot start the compiler {COMPILER}: {error.strerror}") from None

    errors, other_lines = [], []
    with child:
        try:
            for line in child.stderr or ():
                match _parse(line):
                    case {"kind": "progress", "phase": phase, "done": done, "total": total}:
                        if progress:
                            progress(phase, done, total)
                    case {"kind": "warning", "message": message}:
                        warn(message)
                    case {"kind": "error", "message": message}:
                        errors.append(message)
                    case _:
                        other_lines.append(line.rstrip())
            child.wait()
        finally:
            _stop(child)
    if child.returncode != 0:
        raise _error_of(child.returncode, errors, other_lines)


def _parse(line: str) -> Any:
    try:
        return json.loads(line)
    except ValueError:
        return None


def _stop(child: "subprocess.Popen[str]") -> None:
    """Gives a child that is still running a moment to remove its unfinished output."""
    child.terminate()
    try:
        child.wait(timeout=1)
    except subprocess.TimeoutExpired:
        child.kill()


def _error_of(status: int, errors: list[str], other_lines: list[str]) -> Error | OSError:
    if status == 1 and errors:
        return CompileError("\n".join(errors))
    if status == 2:
        return OptionError("\n".join(errors or other_lines))
    if status == -signal.SIGPIPE:
        return BrokenPipeError()
    if status == -signal.SIGKILL:
        cause = "was killed, perhaps for lack of memory"
    elif status < 0:
        cause = f"crashed ({signal.strsignal(-status)}), which is a bug in Tenon"
    else:
        cause = f"failed with status {status}, which is a bug in Tenon"
    return InternalError("\n".join([f"the compiler {cause}", *errors, *other_lines]))
