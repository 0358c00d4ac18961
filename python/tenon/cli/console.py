"""What the commands show: progress, warnings, tables and quantities."""

import sys
import time
from collections.abc import Iterable, Sequence

# How often progress is redrawn on a terminal, and how often it adds a line to a log.
TERMINAL_SECONDS = 0.1
LOG_SECONDS = 5.0


class UsageError(Exception):
    """The command line is wrong in a way that argparse cannot see."""


class StatusLine:
    """Shows progress on standard error, and removes it from a terminal at the end."""

    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty()
        self._is_shown = False
        self._due = time.monotonic() + LOG_SECONDS
        self._phase = ""
        self._since = time.monotonic()
        self.seconds: dict[str, float] = {}
        """How long each phase took."""

    def __enter__(self) -> "StatusLine":
        return self

    def __exit__(self, *exception: object) -> None:
        self._count_time()
        self.clear()

    def progress(self, phase: str, done: int = 0, total: int = 0) -> None:
        # A phase may report only once and then take long, so a terminal always shows its start.
        now = self._count_time()
        is_new, self._phase = phase != self._phase, phase
        if now < self._due and not (self._is_terminal and is_new):
            return
        self._due = now + (TERMINAL_SECONDS if self._is_terminal else LOG_SECONDS)
        self.clear()
        text = f"{phase} {done}/{total}" if total else f"{phase}..."
        print(text, end="" if self._is_terminal else "\n", file=sys.stderr, flush=True)
        self._is_shown = self._is_terminal

    def warn(self, message: str) -> None:
        self.clear()
        print(f"tenon: warning: {message}", file=sys.stderr)

    def _count_time(self) -> float:
        before, self._since = self._since, time.monotonic()
        phase = self._phase or "start"
        self.seconds[phase] = self.seconds.get(phase, 0) + self._since - before
        return self._since

    def clear(self) -> None:
        if self._is_shown:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
        self._is_shown = False


def printable(text: str) -> str:
    """Names come from models, and must not steer the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def table(rows: Iterable[Sequence[object]], indent: str = "") -> str:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def shape_text(shape: Iterable[object]) -> str:
    return f"[{', '.join(map(str, shape))}]"


def size_text(size: int) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size} bytes"


def time_text(seconds: float) -> str:
    for unit, scale in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= scale:
            return f"{seconds / scale:.2f} {unit}"
    return f"{seconds * 1e6:.1f} us"
