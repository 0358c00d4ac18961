"""What the sweeps over the suite's families share: jobs, verdicts and the docs' tables."""

import argparse
import contextlib
import hashlib
import json
import os
import re
import resource
from functools import partial
from pathlib import Path

from tenon.debug.comparison import Tolerance
from tenon.suite.cache import usual_folder
from tenon.suite.processes import Job, Limits, run_jobs
from tenon.suite.results import Result
from tenon.suite.stages import QUANTISED_TOLERANCE
from tenon.support.files import private_folder, replacing

ROOT = Path(__file__).resolve().parents[2]
# The limit that counts is on CPU time. This one only ends a job that waits for ever.
LIMITS = Limits(seconds=3600, bytes=6 << 30)
PASSES = "passes"
# By the stage in which a job fails.
FAILURES = {
    "export": "not exported",
    "import": "refused",
    "compile": "does not compile",
    "run": "does not run",
    "compare": "wrong values",
}


def argument_parser(description, columns):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("models", nargs="*", help="as for `tenon suite`; by default every family")
    parser.add_argument("--column", action="append", help=f"a pattern for: {', '.join(columns)}")
    parser.add_argument("--retry", action="store_true", help="run the cells that failed again")
    parser.add_argument("--again", action="store_true", help="export again, and run what changed")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--cpu-seconds", type=int, default=120, help="for each process")
    return parser


def compare(results, sample, is_quantised=False):
    tolerance = Tolerance(QUANTISED_TOLERANCE, is_quantised=True) if is_quantised else Tolerance()
    named = dict(zip(sample.expected, results, strict=True))
    if faults := tolerance.mismatches(named, sample.expected):
        raise AssertionError(f"{faults[0]}, with {sample.title}")


class _Unchanged(Exception):
    """The very same module has passed before."""


def _attempt(work, before, cpu_seconds, result, announce):
    def enter(stage, module=None):
        result.stage = stage
        if module is not None:
            result.inputs = hashlib.sha256(module.encode()).hexdigest()
            if (before.get("verdict"), before.get("digest")) == (PASSES, result.inputs):
                raise _Unchanged
        announce(result)

    resource.setrlimit(resource.RLIMIT_CPU, (cpu_seconds, cpu_seconds + 1))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        with contextlib.suppress(_Unchanged):
            work(enter)
        result.status = "passed"
    except Exception as error:
        text = str(error).strip()
        found = re.search(r"error: .*", text)
        result.error = f"{type(error).__name__}: {found[0] if found else text}"[:400]
    result.compile_cpu_seconds = sum(os.times()[:4])


class Sweep:
    """A verdict for each model and column, in a file from which a later run resumes."""

    def __init__(self, name, arguments):
        self._file = ROOT / "build" / f"{name}.json"
        self._arguments = arguments
        self._read()

    def _read(self):
        self.cells = json.loads(self._file.read_text()) if self._file.exists() else {}

    def cell(self, model, column):
        return self.cells.get(model, {}).get(column, {})

    def verdict(self, model, column):
        return self.cell(model, column).get("verdict")

    def passing(self, column):
        return {model for model in self.cells if self.verdict(model, column) == PASSES}

    def is_due(self, model, column):
        patterns, verdict = self._arguments.column or ["*"], self.verdict(model, column)
        return any(Path(column).match(each) for each in patterns) and (
            verdict is None
            or self._arguments.again
            or (self._arguments.retry and verdict != PASSES)
        )

    def run(self, works):
        """`works` has a function for each model and column.

        It calls its argument as it enters each stage, with the module's text once there is one.
        """
        with private_folder(usual_folder()) as folder:
            scratch = folder.resolve()
        jobs = []
        for (model, column), work in works.items():
            attempt = partial(_attempt, work, self.cell(model, column), self._arguments.cpu_seconds)
            jobs.append(Job(Result(model, None, column, ""), attempt, scratch))
        for result in run_jobs(jobs, self._arguments.jobs, LIMITS):
            verdict = PASSES if result.status == "passed" else FAILURES[result.stage]
            cell = {"verdict": verdict, "error": result.error, "digest": result.inputs}
            # Another run may be filling other cells.
            self._read()
            self.cells.setdefault(result.model, {})[result.route] = cell
            with replacing(self._file) as file:
                file.write(json.dumps(self.cells, indent=1).encode())
            seconds = f"{result.compile_cpu_seconds or 0:.1f} s"
            print(result.model, result.route, verdict, seconds, result.error or "", flush=True)


def write_table(page, rows):
    """Replaces the table in `page` that has the same head as `rows`."""
    head, *body = (f"| {' | '.join(map(str, row))} |\n" for row in rows)
    table = "".join([head, "|---" * len(rows[0]) + "|\n", *body])
    text, count = re.subn(rf"{re.escape(head)}(\|.*\n)*", lambda _: table, page.read_text())
    assert count == 1, f"{page} has no table that starts with {head}"
    page.write_text(text)
    print(table)
