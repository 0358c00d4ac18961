"""The report as GitHub's Markdown."""

import re
from collections.abc import Iterable, Iterator, Sequence

from tenon.suite.baseline import Changes
from tenon.suite.report import outline
from tenon.suite.results import Report
from tenon.support.text import printable


def render(report: Report, changes: Changes | None) -> str:
    return "\n\n".join(_paragraphs(report, changes)) + "\n"


def code(text: str) -> str:
    """Wraps a name in a code span, the only place where GitHub makes no links or mentions of it."""
    fence = _fence(text, 1)
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{printable(text) or ' '}{padding}{fence}"


def block(text: str) -> str:
    fence = _fence(text, 3)
    return "\n".join([fence, *map(printable, text.split("\n")), fence])


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(cell.replace('|', chr(92) + '|') for cell in cells)} |"

    return "\n".join([line(heads), "|---" * len(heads) + "|", *map(line, rows)])


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _paragraphs(report: Report, changes: Changes | None) -> Iterator[str]:
    yield "# Tenon suite"
    yield outline.summary(report, changes) + "."
    yield from map(code, outline.environments(report))
    for heading, listed in outline.change_lists(changes):
        yield f"## {heading}"
        cells = map(outline.change_cells, listed)
        yield table(outline.CHANGE_HEADS, ([*map(code, row[:2]), *row[2:]] for row in cells))
    yield "## Results"
    rows = (
        (code(each.title), code(each.route), outline.outcome(each), *outline.measures(each))
        for each in report.results
    )
    yield table(("Model", "Route", "Result", *outline.MEASURES), rows)
    yield from cause_paragraphs(report)


def cause_paragraphs(report: Report) -> Iterator[str]:
    for status, heading in outline.HEADINGS.items():
        if causes := outline.causes(report, status):
            yield f"## {heading}"
        for cause in causes:
            yield f"### {cause.stage}: {code(cause.text)} ({len(cause.results)})"
            yield from (block(f"$ {each.command}\n{each.error}") for each in cause.results)
