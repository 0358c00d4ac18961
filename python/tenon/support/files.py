"""Atomic file replacement, protection of input files, private folders and in-memory files."""

import contextlib
import os
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

from tenon.errors import OptionError

StrPath = str | os.PathLike[str]
Inputs = dict[Path, str]
"""Maps each file that was read to what error messages call it, such as `the model`."""

UNFINISHED_PREFIX = ".tenon-"


def protect(inputs: Mapping[Path, str], *outputs: StrPath | None) -> None:
    """Raises if an output would overwrite one of `inputs`, even through a link."""
    for output in filter(None, outputs):
        for path, role in inputs.items():
            if is_same_file(path, output):
                name = os.fsdecode(output)
                raise OptionError(f"the output '{name}' would replace {role}; name another")


def is_same_file(first: StrPath, second: StrPath) -> bool:
    """False for devices and pipes, which can safely be both input and output."""
    try:
        return Path(first).is_file() and Path(first).samefile(second)
    except (OSError, ValueError):
        return False


def is_stored(path: Path) -> bool:
    """Whether `path` is a regular file on disk, and not a pipe or an in-memory file."""
    return path.is_file() and path.stat().st_nlink > 0


def is_private(status: os.stat_result) -> bool:
    """Whether only this user and root can write to the file."""
    return status.st_uid in (os.geteuid(), 0) and not status.st_mode & 0o022


@contextlib.contextmanager
def private_folder(path: Path) -> Iterator[Path]:
    """Creates and yields `path` or, if other users can write there, a private subfolder.

    The yielded path goes through a file descriptor, so that nobody can swap the folder later.
    """
    for each in reversed([each for each in (path, *path.parents) if not each.exists()]):
        each.mkdir(mode=0o700, exist_ok=True)
    with contextlib.ExitStack() as stack:

        def opened(folder: Path, flags: int = 0) -> Path:
            descriptor = os.open(folder, os.O_PATH | os.O_DIRECTORY | flags)
            stack.callback(os.close, descriptor)
            return Path(f"/proc/self/fd/{descriptor}")

        folder, own = opened(path), path / f"user-{os.geteuid()}"
        if not is_private(folder.stat()):
            with contextlib.suppress(FileExistsError):
                own.mkdir(mode=0o700)
            if not is_private((folder := opened(own, os.O_NOFOLLOW)).stat()):
                raise PermissionError(f"other users can write to '{own}'")
        yield folder


@contextlib.contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
    """Opens a file that atomically replaces `path` when complete, and keeps its permissions."""
    try:
        old = _status_of(path)
        # A pipe, a device or an in-memory file cannot be replaced by renaming.
        if old and not (stat.S_ISREG(old.st_mode) and old.st_nlink):
            with Path(path).open("wb") as file:
                yield file
        else:
            with unfinished(Path(os.path.realpath(path)), 0o666) as file:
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
def unfinished(destination: Path, mode: int) -> Iterator[BinaryIO]:
    """Opens a temporary file that is renamed to `destination` when the block succeeds.

    Where the file system allows, it has no name until then, so a killed process leaves nothing.
    """
    temporary = destination.with_name(UNFINISHED_PREFIX + os.urandom(8).hex())
    try:
        descriptor = os.open(destination.parent, os.O_TMPFILE | os.O_WRONLY, mode)
    except OSError:
        descriptor = os.open(temporary, os.O_CREAT | os.O_EXCL | os.O_WRONLY, mode)
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            # Some file systems report a full disk only now.
            os.fsync(descriptor)
            if not temporary.exists():
                # Python follows the /proc link only if it gets a descriptor, although this one is
                # unused.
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
