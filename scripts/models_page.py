"""Writes docs/models.md from the JSON reports of `tenon suite` that it is given.

The page has two parts, from runs of different lengths. A part with no results stays as it is.
"""

import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tenon.suite import catalogue
from tenon.suite.families import FAMILIES
from tenon.suite.report import markdown, outline
from tenon.suite.results import Report, Result, merge_reports
from tenon.suite.samples import NOT_BUILT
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

`make models` writes these tables. The [last section](#every-architecture-of-transformers-and-timm)
covers many more architectures, on one route.\
"""
ARCHITECTURES = "## Every architecture of transformers and timm"
ARCHITECTURES_INTRODUCTION = """\
Each model type of transformers and each family of timm is
[built small](reference/suite.md#every-architecture), exported by `torch.export`, and compared with
eager PyTorch at two other shapes. To repeat one:

```sh
tenon suite transformers/mixtral --route export --until compare
```

`make architectures` runs those that have no result yet, and writes this section.\
"""
ONE_SHAPE = "One shape only"
OUTCOMES = ("Not built", "Not exported", "Wrong export", "Failed", ONE_SHAPE, "Passed")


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


def _outcome(result: Result) -> str:
    if result.stage == "export":
        return "Not built" if (result.error or "").startswith(NOT_BUILT) else "Not exported"
    if result.status == "passed" and result.shapes == 1:
        return ONE_SHAPE
    return result.status.replace("-", " ").capitalize()


def _totals(report: Report) -> Iterator[str]:
    rows, missing = [], []
    for library, prefix in catalogue.PREFIXES.items():
        counts = Counter(_outcome(each) for each in report.results if each.model.startswith(prefix))
        numbers = [len(catalogue.matching(f"{prefix}*")), counts.total()]
        rows.append([library, *map(str, numbers), *(str(counts[each]) for each in OUTCOMES)])
        if left := numbers[0] - numbers[1]:
            missing.append(f"{left} of {library}")
    yield markdown.table(["Library", "Architectures", "Run", *OUTCOMES], rows)
    if missing:
        yield f"The run is not complete. Architectures with no result: {' and '.join(missing)}."
    given = [each.inputs or "" for each in report.results if _outcome(each) == "Passed"]
    with_text = [each for each in given if each.startswith("input_ids")]
    media = sum(any(word in each for word in ("_values", "_features")) for each in with_text)
    yield (
        'Tenon got no file for those that were "not built" or "not exported". '
        f"Of those that passed, {len(with_text) - media} were given text alone, {media} text with "
        f"an image or audio, and {len(given) - len(with_text)} no text."
    )


def _one_shape(report: Report) -> Iterator[str]:
    if names := [each.model for each in report.results if _outcome(each) == ONE_SHAPE]:
        yield (
            "These matched at one shape, since their programs accept no second one that the suite "
            f"tries: {', '.join(map(markdown.code, names))}."
        )


def _architectures(report: Report) -> Iterator[str]:
    yield ARCHITECTURES
    yield ARCHITECTURES_INTRODUCTION
    yield from (f"Run with {each}." for each in outline.environments(report))
    yield from _totals(report)
    yield from _one_shape(report)
    rows = [
        [
            _outcome(cause.results[0]),
            markdown.code(cause.text),
            ", ".join(markdown.code(each.model) for each in cause.results),
        ]
        for status in outline.HEADINGS
        for cause in outline.causes(report, status)
    ]
    if rows:
        yield markdown.table(["Result", "Cause", "Models"], rows)


def _is_architecture(result: Result) -> bool:
    return result.size == "tiny" and result.model.startswith(tuple(catalogue.PREFIXES.values()))


def render(report: Report, old_page: str = "") -> str:
    models, heading, architectures = old_page.partition(ARCHITECTURES)
    parts = [models, heading + architectures]
    for at, (write, wanted) in enumerate(((_paragraphs, False), (_architectures, True))):
        if results := [each for each in report.results if _is_architecture(each) == wanted]:
            parts[at] = "\n\n".join(write(replace(report, results=results)))
    return "\n\n".join(part.strip() for part in parts if part) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(merge_reports(sys.argv[1:]), PAGE.read_text()))
