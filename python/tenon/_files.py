"""Files that are replaced in one step, and files that live in memory."""

import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

StrPath = str | os.PathLike[str]

UNFINISHED_PREFIX = ".tenon-"


@contextlib.contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
    """Opens a file that takes the place of `path`, and its permissions, once it is whole."""
    try:
        old = _status_of(path)
        # A pipe, a device or a file in memory has no name to take.
        if old and not (stat.S_ISREG(old.st_mode) and old.st_nlink):
            with Path(path).open("wb") as file:
                yield file
        else:
            with _unfinished(Path(os.path.realpath(path))) as file:
                if old:
                    with contextlib.suppress(OSError):
                        os.fchmod(file.fileno(), old.st_mode & 0o777)
                yield file
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None


def _status_of(path: StrPath) -> os.stat_result | None:
    try:
        return Path(path).stat()
    except FileNotFoundError:
        return None


@contextlib.contextmanager
def _unfinished(destination: Path) -> Iterator[BinaryIO]:
    """Where the file system allows it, the file has no name yet, so a kill leaves nothing."""
    temporary = destination.with_name(UNFINISHED_PREFIX + os.urandom(8).hex())
    try:
        descriptor = os.open(destination.parent, os.O_TMPFILE | os.O_WRONLY, 0o666)
    except OSError:
        descriptor = os.open(temporary, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o666)
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            # Some file systems report a full disk only now.
            os.fsync(descriptor)
            if not temporary.exists():
                # Only with a descriptor, unused as it is, does Python follow the link in /proc.
                os.link(path_of(file), temporary, src_dir_fd=descriptor, follow_symlinks=True)
        temporary.replace(destination)
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def memory_file(name: str) -> BinaryIO:
    return os.fdopen(os.memfd_create(name), "w+b")


def path_of(file: BinaryIO) -> str:
    """A path to `file` for this process, and for a child that inherits it."""
    return f"/proc/self/fd/{file.fileno()}"
