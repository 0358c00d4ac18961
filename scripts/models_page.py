"""Writes docs/models.md from the JSON reports of `tenon suite` that it is given."""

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
These are the models that Tenon is tested on, with one column for each way of exporting them. To
repeat a cell, give its model and column to [`tenon suite`](suite.md):

```sh
tenon suite gpt2 --route onnx --until compare
```

Each model is compiled once, and run at three shapes other than the one it was exported with.

| Cell | Meaning |
|---|---|
| A number | The model passed. This is its largest absolute difference from the reference. |
| wrong export | The exporter wrote a wrong graph, and another engine treats it as Tenon does. |
| unsupported | The exporter failed, so Tenon got no file. |
| Empty | The model was not run, or cannot be exported in that way. |

`make models` writes this page.\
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


def _causes(report: Report) -> Iterator[str]:
    rows = [
        [
            outline.outcome(cause.results[0]),
            markdown.code(cause.text),
            ", ".join(f"{markdown.code(each.title)} ({each.route})" for each in cause.results),
        ]
        for status in outline.HEADINGS
        for cause in outline.causes(report, status)
    ]
    if rows:
        yield "## Why some did not pass"
        yield "Each line is one cause. Run the model's command to see its whole error."
        yield markdown.table(["Result", "Cause", "Models"], rows)


def _paragraphs(report: Report) -> Iterator[str]:
    yield "# Tested models"
    yield INTRODUCTION
    yield from (f"Run with {each}." for each in outline.environments(report))
    for size in SECTIONS:
        yield from _section(report, size)
    yield from _causes(report)


def render(report: Report) -> str:
    return "\n\n".join(_paragraphs(report)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(merge_reports(sys.argv[1:])))
