"""The `tenon` command. Each subcommand is a module with `add_arguments` and `execute`."""

import importlib
import os
import signal
import sys
from collections.abc import Sequence

import tenon
from tenon.cli.console import UsageError
from tenon.cli.launch import launch_if_plain
from tenon.errors import Error, InternalError, OptionError

COMMANDS = ("compile", "run", "exec", "bench", "inspect", "verify", "reduce", "suite", "config")

MODEL_AT_FAULT = 1
WRONG_USAGE = 2
BUG = 70

# Keeps a bug's traceback within one screen.
MOST_FRAMES = 5
# What Python and its libraries say at a limit such as `ulimit -v`, in place of a `MemoryError`.
SIGNS_OF_NO_MEMORY = (
    "annot allocate memory",
    "can't allocate memory",
    "can't start new thread",
    "failed to map segment",
    "cannot map zero-fill pages",
    "bad_alloc",
)


def _execute(argv: list[str]) -> None:
    if argv[:1] == ["exec"]:
        launch_if_plain(argv[1:])
    # Imported here, so that `main` also handles Ctrl-C and a lack of memory while they load.
    import argparse

    parser = argparse.ArgumentParser(prog="tenon", description=tenon.__doc__)
    # Only the chosen command is imported, so that it starts quickly.
    if not (names := [name for name in argv[:1] if name in COMMANDS]):
        parser.add_argument("--version", action="version", version=f"tenon {tenon.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in names or COMMANDS:
        module = importlib.import_module(f"{__name__}.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(execute=module.execute)
    arguments = parser.parse_args(argv)
    arguments.execute(arguments)


def _report(message: object, status: int) -> int:
    print(f"tenon: error: {message}", file=sys.stderr)
    return status


def main(argv: Sequence[str] | None = None) -> int:
    # An ignored SIGCHLD can be inherited, and would make every child's exit status read as 0.
    if signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    try:
        _execute(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
    except (UsageError, OptionError) as error:
        return _report(error, WRONG_USAGE)
    except InternalError as error:
        return _report(error, BUG)
    except Error as error:
        return _report(error, MODEL_AT_FAULT)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python must not flush again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        message = f"'{error.filename}': {error.strerror}" if error.filename else error
        return _report(message, MODEL_AT_FAULT)
    except MemoryError as error:
        return _report(f"out of memory: {error}", MODEL_AT_FAULT)
    except Exception as error:
        if any(sign in str(error) for sign in SIGNS_OF_NO_MEMORY):
            return _report(f"out of memory: {error}", MODEL_AT_FAULT)
        import traceback

        traceback.print_exc(limit=-MOST_FRAMES, chain=False)
        return _report("this is a bug in Tenon", BUG)
    return 0
