"""Replaces this process by the program of `tenon exec`. Each import here delays every program."""

# ruff: noqa: PTH110, PTH118, PTH120

import os
import sys

from tenon.cli.console import UsageError

# Its `sitecustomize` patches the program, and every Python process that the program starts.
STARTUP_FOLDER = os.path.join(os.path.dirname(os.path.dirname(__file__)), "drop_in", "startup")
KINDS = {"-m": "run a module", "-c": "run a string of code"}


def launch(kind: str | None, program: list[str], settings: str = "{}") -> None:
    """`kind` is one of `KINDS`, or None for a script. `settings` are JSON."""
    if not program:
        raise UsageError("give a script, as in 'tenon exec app.py', or -m and a module")
    if not kind and program[0] != "-" and not os.path.exists(program[0]):
        raise UsageError(f"there is no script '{program[0]}'; for a module, put -m before it")
    folders = filter(None, [STARTUP_FOLDER, os.environ.get("PYTHONPATH")])
    environment = os.environ | {"TENON_OVERLAY": settings, "PYTHONPATH": os.pathsep.join(folders)}
    os.execve(sys.executable, [sys.executable, kind or "--", *program], environment)


def launch_if_plain(words: list[str]) -> None:
    """Without options there is nothing to parse, and the parser takes a while to import."""
    kind = words[0] if words and words[0] in KINDS else None
    program = words[1:] if kind else words
    if program and not program[0].startswith("-"):
        launch(kind, program)
