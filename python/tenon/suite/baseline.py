"""What has changed since an earlier run."""

from dataclasses import dataclass

from tenon.suite.results import STAGES, Report, Result


@dataclass(frozen=True)
class Change:
    before: Result
    after: Result


@dataclass(frozen=True)
class Changes:
    regressions: list[Change]
    improvements: list[Change]
    not_run: int


def changes_since(baseline: Report, report: Report) -> Changes:
    earlier = {result.key: result for result in baseline.results}
    pairs = [Change(earlier[each.key], each) for each in report.results if each.key in earlier]
    # Only stages that both runs were asked for count.
    last = min(map(STAGES.index, (baseline.criteria.until, report.criteria.until)))

    def gain(change: Change) -> float:
        return _progress(change.after, last) - _progress(change.before, last)

    return Changes(
        [change for change in pairs if gain(change) < 0],
        [change for change in pairs if gain(change) > 0],
        len(earlier) - len(pairs),
    )


def _progress(result: Result, last: int) -> float:
    reached = STAGES.index(result.stage)
    if result.status == "wrong-export" and min(reached, last) >= STAGES.index("run"):
        return last + 0.5
    return last + 1 if result.status == "passed" or reached > last else reached
