"""The report as one web page, which has no scripts and loads nothing."""

import html
from collections.abc import Iterable, Iterator, Sequence
from importlib import resources

from tenon.suite.baseline import Changes
from tenon.suite.report import outline
from tenon.suite.results import STAGES, Report, Result
from tenon.support.text import printable

HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Tenon suite</title>"""
SHOWN_STAGES = STAGES[:-1]


def render(report: Report, changes: Changes | None) -> str:
    return "\n".join(_parts(report, changes)) + "\n"


def _text(text: str) -> str:
    return html.escape("\n".join(map(printable, text.split("\n"))))


def _parts(report: Report, changes: Changes | None) -> Iterator[str]:
    yield HEAD
    yield f"<style>\n{(resources.files(__package__) / 'page.css').read_text()}</style>"
    yield f"<h1>Tenon suite</h1>\n<p class=summary>{_text(outline.summary(report, changes))}</p>"
    yield from (f"<p class=faint>{_text(each)}</p>" for each in outline.environments(report))
    for heading, listed in outline.change_lists(changes):
        yield f"<h2>{heading}</h2>"
        yield _table(outline.CHANGE_HEADS, (_cells(outline.change_cells(each)) for each in listed))
    anchors = {result.key: f"result{at}" for at, result in enumerate(report.results)}
    yield "<h2>Results</h2>"
    yield "<input type=checkbox id=hide><label for=hide>Hide those that passed</label>"
    heads = ("Model", "Route", *map(str.title, SHOWN_STAGES), *outline.MEASURES)
    yield _table(heads, (_row(each, anchors[each.key]) for each in report.results))
    for status, heading in outline.HEADINGS.items():
        if causes := outline.causes(report, status):
            yield f"<h2>{heading}</h2>"
        for cause in causes:
            yield f"<h3>{cause.stage}: {_text(cause.text)} ({len(cause.results)})</h3>"
            for each in cause.results:
                yield (
                    f"<div class=case id={anchors[each.key]}><code>{_text(each.command)}</code>"
                    f"<pre>{_text(each.error or '')}</pre></div>"
                )


def _table(heads: Sequence[str], rows: Iterable[str]) -> str:
    head = "".join(f"<th>{each}</th>" for each in heads)
    body = "\n".join(f"<tr>{row}</tr>" for row in rows)
    return f"<table>\n<thead><tr>{head}</tr></thead>\n<tbody>\n{body}\n</tbody>\n</table>"


def _cells(texts: Iterable[str], kind: str = "name") -> str:
    return "".join(f"<td class={kind}>{_text(each)}</td>" for each in texts)


def _row(result: Result, anchor: str) -> str:
    reached = STAGES.index(result.stage)
    stop = None if result.status == "passed" else min(reached, len(SHOWN_STAGES) - 1)
    cells = []
    for at, stage in enumerate(SHOWN_STAGES):
        if at == stop:
            link = f'<a href="#{anchor}">{outline.WORDS[result.status]}</a>'
            cells.append(f'<td class="stage {result.status}">{link}</td>')
        elif at > reached or (stage == "export" and result.route == "file"):
            cells.append("<td class=stage></td>")
        else:
            cells.append('<td class="stage passed">ok</td>')
    names, numbers = _cells((result.title, result.route)), outline.measures(result)
    return names + "".join(cells) + _cells(numbers, "number")
