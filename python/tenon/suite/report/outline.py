"""What every report says, apart from how it is written down."""

import re
from collections import Counter
from dataclasses import dataclass

from tenon.suite.baseline import Change, Changes
from tenon.suite.results import STATUSES, Report, Result
from tenon.support.text import time_text

WORDS = {
    "passed": "passed",
    "wrong-export": "wrong export",
    "unsupported": "unsupported",
    "failed": "failed",
}
HEADINGS = {
    "failed": "Failures",
    "wrong-export": "Wrong exports: another engine does as Tenon does",
    "unsupported": "Unsupported: the exporter gives no file",
}
MEASURES = ("Difference", "Compile time", "Latency", "ONNX Runtime")
CHANGE_HEADS = ("Model", "Route", "Before", "Now")
MOST_LETTERS = 160


@dataclass(frozen=True)
class Cause:
    stage: str
    text: str
    results: list[Result]


def outcome(result: Result) -> str:
    word = WORDS[result.status]
    return f"{word} at {result.stage}" if result.status == "failed" else word


def measures(result: Result) -> list[str]:
    seconds = result.compile_seconds, result.latency_seconds, result.onnxruntime_latency_seconds
    difference = "" if result.difference is None else f"{result.difference:.1e}"
    return [difference, *("" if each is None else time_text(each) for each in seconds)]


def summary(report: Report, changes: Changes | None) -> str:
    counts = Counter(result.status for result in report.results)
    parts = [f"{counts[status]} {WORDS[status]}" for status in STATUSES if counts[status]]
    text = ", ".join(parts) or "no results"
    if report.criteria.until not in ("compare", "time"):
        text += f", as far as the stage {report.criteria.until}"
    if missing := report.missing_shards():
        text += f"; without shard {', '.join(missing)}"
    if changes:
        gains, losses = len(changes.improvements), len(changes.regressions)
        text += f"; since the baseline, {losses} worse and {gains} better"
        text += f", and {changes.not_run} not run" if changes.not_run else ""
    return text


def change_lists(changes: Changes | None) -> list[tuple[str, list[Change]]]:
    if not changes:
        return []
    lists = ("Regressions", changes.regressions), ("Improvements", changes.improvements)
    return [(heading, listed) for heading, listed in lists if listed]


def change_cells(change: Change) -> list[str]:
    before, after = change.before, change.after
    return [after.title, after.route, outcome(before), outcome(after)]


def environments(report: Report) -> list[str]:
    return [", ".join(f"{key} {each[key]}" for key in each) for each in report.environments]


def causes(report: Report, status: str) -> list[Cause]:
    """The most common first."""
    groups: dict[tuple[str, str], list[Result]] = {}
    for result in report.results:
        if result.status == status:
            groups.setdefault((result.stage, _cause_of(result)), []).append(result)
    found = [Cause(stage, text, results) for (stage, text), results in groups.items()]
    return sorted(found, key=lambda cause: -len(cause.results))


def _cause_of(result: Result) -> str:
    """The error's first line, without what differs from model to model."""
    line = (result.error or "").partition("\n")[0]
    if result.stage == "compare" and re.search(r"' differs in \d+ of \d+ values", line):
        return "the results differ from the reference"
    line = line.removeprefix(f"{result.model}: ")
    line = re.sub(r"(?<=data-dependent expression) .*", "", line)
    # Exporters print Python objects: addresses, and dicts of metadata that fill the line.
    line = re.sub(r"\{'.*", "{…}", re.sub(r" at 0x[0-9a-f]+", "", line))
    line = re.sub(r"\S*/\S*\s?", "", re.sub(r"(?<!\w)'[^']*'", "'…'", line))
    line = re.sub(r"(?<![\w.])-?\d[\d.]*", "N", re.sub(r"\[[^][]*\]", "[…]", line))
    return line if len(line) <= MOST_LETTERS else f"{line[:MOST_LETTERS]}…"
