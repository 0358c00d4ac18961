"""Runs the user's `--check` command on a model file."""

import os
import re
import shlex
import subprocess
import tempfile

from tenon.debug.failure import Failure
from tenon.debug.guard import Guard
from tenon.debug.worker import ENVIRONMENT, describe_status
from tenon.errors import Error

# The shell's exit statuses for a program that is not executable or is missing.
CANNOT_START = (126, 127)
# A quoted placeholder is common, and must not be quoted twice.
PLACEHOLDER = re.compile(r"""(["']?)\{(inputs)?\}\1""")


def fill_in(command: str, model: str, inputs: str) -> str:
    def word(found: re.Match[str]) -> str:
        path = inputs if found[2] else model
        if shlex.quote(path) != path and _ends_in_quotes(command[: found.start()]):
            raise Error(
                f"the command has {found[0]} inside quotes, where the shell would read the name "
                f"{path!r} as code; give the file a plain name, or pass it as an argument"
            )
        return shlex.quote(path)

    return PLACEHOLDER.sub(word, command)


def _ends_in_quotes(text: str) -> bool:
    try:
        shlex.split(text)
    except ValueError:
        return True
    return False


def run_command(line: str, timeout: float, match: str | None) -> Failure | None:
    """Returns a failure if the command prints `match`, or else by its exit status."""
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            line,
            shell=True,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=os.environ | ENVIRONMENT,
            start_new_session=True,
        )
        guard = Guard(process.pid)
        try:
            status = process.wait(timeout)
        except subprocess.TimeoutExpired:
            return Failure("hang", f"the command has not ended after {timeout:g} s")
        finally:
            guard.stop_group()
            process.wait()
        log.seek(0)
        text = log.read().decode(errors="replace")
    if match and match in text:
        # Report only the output around the match.
        before, _, after = text.partition(match)
        return Failure(
            "failed command", before.rpartition("\n")[2] + match + after.partition("\n")[0]
        )
    if status in CANNOT_START:
        raise Error(f"the command cannot be run: {text.strip()}")
    if status == 0:
        return None
    return Failure("failed command", f"{describe_status(status)}\n{text}")
