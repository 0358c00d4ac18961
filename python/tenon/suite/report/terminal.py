"""The report as plain text."""

import textwrap
from collections.abc import Iterator

from tenon.suite.baseline import Changes
from tenon.suite.report import outline
from tenon.suite.results import Report
from tenon.support.text import printable, table

MOST_LINES = 4


def render(report: Report, changes: Changes | None) -> str:
    return "\n\n".join(_paragraphs(report, changes))


def _paragraphs(report: Report, changes: Changes | None) -> Iterator[str]:
    rows = [
        (each.title, each.route, outline.outcome(each), *outline.measures(each))
        for each in report.results
    ]
    yield table([("Model", "Route", "Result", *outline.MEASURES), *rows])
    for status, heading in outline.HEADINGS.items():
        if causes := outline.causes(report, status):
            yield heading
        yield from (textwrap.indent("\n".join(_lines(cause)), "  ") for cause in causes)
    for heading, listed in outline.change_lists(changes):
        yield f"{heading}\n{table(map(outline.change_cells, listed), '  ')}"
    yield outline.summary(report, changes)


def _lines(cause: outline.Cause) -> Iterator[str]:
    yield printable(f"{cause.stage}: {cause.text} ({len(cause.results)})")
    for result in cause.results:
        yield f"  $ {printable(result.command)}"
        for line in (result.error or "").split("\n")[:MOST_LINES]:
            yield f"    {printable(line)}"
