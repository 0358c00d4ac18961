"""Files that are replaced in one step, and files that live in memory."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

StrPath = str | os.PathLike[str]


@contextlib.contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
    """Opens a file that takes the place of `path` once it is whole."""
    if Path(path).exists() and not Path(path).is_file():
        with Path(path).open("wb") as file:
            yield file
        return
    destination = Path(path).resolve()
    temporary = destination.with_name(f".tenon-{os.urandom(8).hex()}")
    try:
        with temporary.open("xb") as file:
            yield file
        temporary.replace(destination)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def memory_file(name: str) -> BinaryIO:
    return os.fdopen(os.memfd_create(name), "w+b")


def path_of(file: BinaryIO) -> str:
    """A path to `file` for this process, and for a child that inherits it."""
    return f"/proc/self/fd/{file.fileno()}"
