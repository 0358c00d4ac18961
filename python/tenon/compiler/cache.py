"""A disk cache of compiled models, keyed by a hash of their sources. Processes may share it."""

import contextlib
import fcntl
import functools
import hashlib
import json
import os
import re
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tenon import _runtime
from tenon.compiler import child
from tenon.errors import CompileWarning, LoadError, OptionError
from tenon.model import Model, load
from tenon.support.files import UNFINISHED_PREFIX, is_private, is_stored, private_folder, unfinished

USUAL_SIZE = "10GB"
UNITS = {"": 1, "K": 10**3, "M": 10**6, "G": 10**9, "T": 10**12}
# Only these are ever deleted, whatever else the folder holds.
OWN_FILES = re.compile(
    rf"[0-9a-f]{{64}}\.(tenon|digest)|{re.escape(UNFINISHED_PREFIX)}[0-9a-f]{{16}}"
)
# The least disk space that a file takes.
BLOCK_BYTES = 4096
# A smaller file is hashed in a millisecond, so its digest is not kept.
SMALLEST_REMEMBERED = 1 << 20
# The coarsest timestamp resolution: a younger file could change and keep its timestamp.
SETTLING_SECONDS = 2
# Not every build of Python has this name.
F_GET_SEALS = 1034
CPU_FIELDS = re.compile(r"(vendor_id|cpu family|model|flags|Features|CPU implementer|CPU part)\s*:")

# Entries hold weights, which other users must not read.
OWNER_ONLY = 0o600

Content = Path | bytes


def cache_home() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path("~/.cache").expanduser()) / "tenon"


def load_or_compile(
    contents: Sequence[Content],
    options: object,
    compile: Callable[[], Model],
    threads: int | None,
    caches_bytes: bool = False,
) -> Model:
    """Loads the model from the cache, or calls `compile` and stores the result.

    `contents` and `options` must cover all that `compile` depends on, except the CPU and Tenon
    itself. A model in memory is cached only with `caches_bytes`, since its weights may be meant to
    stay off the disk.
    """
    limit = _size_limit()
    # The compiler is hashed too: in a checkout it changes while its version stays the same.
    inputs = child.COMPILER, *contents
    files = [
        each for each in inputs if (is_stored(each) if isinstance(each, Path) else caches_bytes)
    ]
    if not limit or len(files) <= len(contents):
        return compile()
    with contextlib.ExitStack() as stack:
        try:
            # Entries are native code, so other users must not be able to write there.
            folder = stack.enter_context(private_folder(_folder()))
            stamps = stamps_of(files)
            digests = [_digest(file, folder) for file in files]
            key = _hash(json.dumps([_runtime.version, _cpu(), digests, options]).encode())
            entry = folder / f"{key}.tenon"
            if model := _load(entry, threads):
                return model
            stack.enter_context(_lock(folder / f"{key[:2]}.lock"))
        except (OSError, RuntimeError) as error:
            _warn(error)
            return compile()
        # Another process may have compiled it while this one waited.
        if model := _load(entry, threads):
            return model
        model = compile()
        size = model._native.contents().nbytes
        try:
            if size > limit:
                raise OSError(f"it takes {size} bytes, and TENON_CACHE_SIZE allows {limit}")
            if stamps_of(files) == stamps:
                _trim(folder, limit - size)
                with unfinished(entry, OWNER_ONLY) as file:
                    file.write(model._native.contents())
                _trim(folder, limit)
        except OSError as error:
            _warn(error)
        return model


def _warn(error: Exception) -> None:
    warnings.warn(f"the compiled model is not cached: {error}", CompileWarning, stacklevel=2)


def _size_limit() -> int:
    text = os.environ.get("TENON_CACHE_SIZE") or USUAL_SIZE
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMGT]?)B?", text.strip().upper())):
        raise OptionError(f"TENON_CACHE_SIZE must be a size such as 500MB, or 0, not '{text}'")
    return int(float(match[1]) * UNITS[match[2]])


def _folder() -> Path:
    return Path(os.environ.get("TENON_CACHE_DIR") or cache_home() / "compiled").absolute()


@functools.cache
def _cpu() -> list[str]:
    with Path("/proc/cpuinfo").open() as file:
        first = file.read(1 << 16).partition("\n\n")[0]
    return [os.uname().machine, *filter(CPU_FIELDS.match, first.splitlines())]


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def stamps_of(contents: Sequence[Content]) -> list[tuple[int, ...]]:
    """Metadata that changes whenever a file does. It includes ctime, which cannot be reset."""
    statuses = [content.stat() for content in contents if isinstance(content, Path)]
    return [(s.st_dev, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in statuses]


def digests_of(files: Sequence[Path]) -> list[str]:
    """The SHA-256 of each file. The cache remembers those of large files, if it can be used."""
    with contextlib.suppress(OSError, RuntimeError), private_folder(_folder()) as folder:
        return [_digest(file, folder) for file in files]
    return [_digest(file, Path(os.devnull)) for file in files]


def _digest(content: Content, folder: Path) -> str:
    """The file's SHA-256. For a large file it is cached by stamp, so later starts skip reading."""
    if not isinstance(content, Path):
        return _hash(content)
    [stamp] = stamps_of([content])
    note = folder / f"{_hash(repr((os.uname().nodename, stamp)).encode())}.digest"
    with contextlib.suppress(OSError, ValueError):
        if is_private(note.stat()) and re.fullmatch("[0-9a-f]{64}", known := note.read_text()):
            note.touch()
            return known
    status = content.stat()
    is_settled = time.time() - status.st_ctime > SETTLING_SECONDS
    digest = hashlib.sha256()
    with content.open("rb") as file:
        is_remembered = (
            is_settled and status.st_size >= SMALLEST_REMEMBERED and _watch_writes(file.fileno())
        )
        while block := file.read(1 << 20):
            digest.update(block)
    if is_remembered and stamps_of([content]) == [stamp]:
        with contextlib.suppress(OSError), unfinished(note, OWNER_ONLY) as written:
            written.write(digest.hexdigest().encode())
    return digest.hexdigest()


def _watch_writes(descriptor: int) -> bool:
    """Flushes the file, and returns whether every later write will change its stamp.

    A write through a memory map updates the timestamps only if its page was clean.
    """
    # Only files that live in memory have seals, and their pages are never written back.
    with contextlib.suppress(OSError):
        fcntl.fcntl(descriptor, F_GET_SEALS)
        return False
    try:
        os.fdatasync(descriptor)
    except OSError:
        return False
    return True


def _load(entry: Path, threads: int | None) -> Model | None:
    """Returns None if the entry is missing, damaged or writable by another user."""
    try:
        if not is_private(entry.stat()):
            return None
        model = load(entry, threads=threads)
    except (OSError, LoadError):
        return None
    with contextlib.suppress(OSError):
        # The kernel's own times for files are too coarse to order them.
        os.utime(entry, ns=(time.time_ns(),) * 2)
    return model


@contextlib.contextmanager
def _lock(path: Path) -> Iterator[None]:
    """An exclusive lock. Deleting its file would race, so all keys share 256 lock files."""
    with os.fdopen(os.open(path, os.O_CREAT | os.O_WRONLY, OWNER_ONLY), "ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            # Closing is not enough while a forked child has the file open too.
            fcntl.flock(file, fcntl.LOCK_UN)


def _trim(folder: Path, limit: int) -> None:
    """Deletes the least recently used files down to `limit` bytes. Loaded models keep working."""
    files = []
    for path in folder.iterdir():
        if OWN_FILES.fullmatch(path.name):
            with contextlib.suppress(FileNotFoundError):
                status = path.stat()
                files.append((status.st_mtime_ns, max(status.st_size, BLOCK_BYTES), path))
    total = 0
    for _, size, path in sorted(files, reverse=True):
        if (total := total + size) > limit:
            path.unlink(missing_ok=True)
