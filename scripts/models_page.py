"""Writes docs/models.md from the JSON reports of `tenon suite` that it is given."""

import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tenon.suite.families import FAMILIES
from tenon.suite.report import markdown, outline
from tenon.suite.results import Report, Result, merge_reports
from tenon.suite.subjects import ROUTES
from tenon.support.text import size_text

PAGE = Path(__file__).parent.parent / "docs" / "models.md"
SECTIONS = {
    "tiny": "Built-in families, tiny",
    "full": "Built-in families at their published sizes, with seeded weights",
    None: "Published models, with their trained weights",
}
INTRODUCTION = """\
`make models` writes this page from a run of [`tenon suite`](suite.md). Each model is compiled once
and run at three shapes other than the export's. A number is the largest absolute difference from
the reference in a model that passed. An empty cell was not run, or the model has no such route.\
"""


def _cell(result: Result | None) -> str:
    if result is None:
        return ""
    return outline.measures(result)[0] if result.status == "passed" else outline.outcome(result)


def _section(report: Report, size: str | None) -> Iterator[str]:
    results = {each.key: each for each in report.results if each.size == size}
    if not results:
        return
    order = {family.name: at for at, family in enumerate(FAMILIES)}
    names = sorted(dict.fromkeys(key[0] for key in results), key=lambda name: order.get(name, 0))
    routes = [each for each in (*ROUTES, "tf2onnx") if any(key[2] == each for key in results)]
    yield f"## {SECTIONS[size]}"
    yield f"{outline.summary(replace(report, results=list(results.values())), None).capitalize()}."
    rows = []
    for name in names:
        cells = [results.get((name, size, route)) for route in routes]
        largest = max((each.model_bytes or 0 for each in cells if each), default=0)
        rows.append([markdown.code(name), size_text(largest), *map(_cell, cells)])
    yield markdown.table(["Model", "Largest file", *routes], rows)
    known = [each for each in FAMILIES if size == "full" or (size and each.tiny is not None)]
    if missing := [each.name for each in known if each.name not in names]:
        yield f"Not run: {', '.join(missing)}."


def _paragraphs(report: Report) -> Iterator[str]:
    yield "# Models"
    yield INTRODUCTION
    yield from (f"Run with {each}." for each in outline.environments(report))
    for size in SECTIONS:
        yield from _section(report, size)
    yield from markdown.cause_paragraphs(report)


if __name__ == "__main__":
    page = "\n\n".join(_paragraphs(merge_reports(sys.argv[1:])))
    # Errors name files, whose folders differ from machine to machine.
    PAGE.write_text(re.sub(r'(?<=[\s"])/[\w./-]+/', "", page) + "\n")
