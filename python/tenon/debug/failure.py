"""The ways in which a model fails, and when two failures are the same."""

import re
import textwrap
from typing import Literal

from tenon.errors import Error

Kind = Literal["compile error", "run error", "crash", "hang", "mismatch", "failed command"]

# What changes when a model is cut: paths, shapes and numbers.
INCIDENTAL = re.compile(r"\S*/\S*|\[[^\]]*\]|<[^>]*>|0x[0-9a-f]+|and \d+ more|\d+")
# A location in a temporary file, which is deleted before the user sees the message.
SCRATCH_FILE = re.compile(r"^\S*/tenon-\w+/\S+:\d+:\d+: (error: )?")
ALARM = re.compile(r"error\b|assert|fatal", re.IGNORECASE)
MOST_LETTERS = 400


class Failure(Error):
    def __init__(self, kind: Kind, text: str) -> None:
        super().__init__(kind, text)
        self.kind = kind
        self.text = text

    @property
    def headline(self) -> str:
        """The most informative line. A line that ends in a colon only introduces others."""
        lines = [line.strip() for line in self.text.splitlines() if line.strip()]
        telling = [line for line in lines if not line.endswith(":")] or lines or [""]
        return next(filter(ALARM.search, telling), telling[0])

    def is_repeated_by(self, other: "Failure") -> bool:
        if self.kind != other.kind:
            return False
        gists = map(_gist, other.text.splitlines())
        return self.kind in ("hang", "mismatch") or _gist(self.headline) in gists

    def __str__(self) -> str:
        headline = SCRATCH_FILE.sub("", self.headline)
        return f"{self.kind}: {textwrap.shorten(headline, MOST_LETTERS)}"


def _gist(line: str) -> list[str]:
    return INCIDENTAL.sub(" ", line).split()
