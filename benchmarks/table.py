"""A Markdown table that is printed line by line."""

from collections.abc import Sequence

from benchmarks.catalog import ROWS

NAME_WIDTH = max(len(row.name) for row in ROWS)


class Table:
    def __init__(self, first: str, titles: Sequence[str]) -> None:
        self._widths = [len(title) for title in titles]
        print()
        self.add(first, titles)
        self.add("-" * NAME_WIDTH, ["-" * width for width in self._widths])

    def add(self, name: str, cells: Sequence[str]) -> None:
        padded = [name.ljust(NAME_WIDTH), *map(str.rjust, cells, self._widths)]
        print(f"| {' | '.join(padded)} |", flush=True)
