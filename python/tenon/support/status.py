"""Progress and warnings on standard error."""

import sys
import time

# How often progress is redrawn on a terminal, and how often it adds a line to a log.
TERMINAL_SECONDS = 0.1
LOG_SECONDS = 5.0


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
        self.tell(f"tenon: warning: {message}")

    def tell(self, line: str) -> None:
        self.clear()
        print(line, file=sys.stderr)

    def _count_time(self) -> float:
        before, self._since = self._since, time.monotonic()
        phase = self._phase or "start"
        self.seconds[phase] = self.seconds.get(phase, 0) + self._since - before
        return self._since

    def clear(self) -> None:
        if self._is_shown:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
        self._is_shown = False
