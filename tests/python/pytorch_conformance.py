"""Runs PyTorch's op_db through export and Tenon, and writes the table in docs/pytorch-ops.md.

Each verdict is stored as it comes, so a run that was stopped goes on from there.
"""

import argparse
import collections
import fnmatch
import gc
import hashlib
import json
import logging
import multiprocessing
import os
import resource
import sys
import textwrap
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from pytorch.op_db import OUTCOMES, Verdict, all_ops, judge

import tenon
from tenon.compiler.child import COMPILER

PAGE = Path(__file__).resolve().parents[2] / "docs" / "pytorch-ops.md"
MARK = "<!-- `make conformance` writes the rest. -->"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tenon"
JOURNAL = CACHE / "op_db-verdicts.jsonl"
MODES = {"static": "Static shapes", "dynamic": "Every dim `Dim.AUTO`"}
FAULTS = ("wrong", "crashes")
SECONDS_FOR_EACH_OP = 300

Verdicts = dict[tuple[str, str], Verdict]


def fingerprint() -> str:
    """Changes with all that a verdict depends on."""
    digest = hashlib.sha256(torch.__version__.encode())
    sources = sorted(Path(tenon.__file__).parent.rglob("*.py"))
    judges = sorted(Path(__file__).parent.glob("pytorch/[!t]*.py"))
    for path in (COMPILER, *judges, *sources):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def recall(build: str, keeps_passes: bool) -> Verdicts:
    latest = {}
    for line in JOURNAL.read_text().splitlines() if JOURNAL.exists() else ():
        made_by, name, mode, *verdict = json.loads(line)
        latest[name, mode] = made_by, Verdict(*verdict)
    return {
        key: verdict
        for key, (made_by, verdict) in latest.items()
        if made_by == build or (keeps_passes and verdict.outcome in OUTCOMES[:3])
    }


def apart(task: Callable[[], Any]) -> tuple[Any, int]:
    """Runs in a forked process, which has PyTorch loaded and may crash.

    Returns the answer, or None if there is none, and the exit status.
    """
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            resource.setrlimit(resource.RLIMIT_CPU, (SECONDS_FOR_EACH_OP,) * 2)
            os.write(writing, json.dumps(task()).encode())
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        answer = json.loads(pipe.read() or "null")
    return answer, os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def judge_apart(key: tuple[str, str]) -> Verdict:
    answer, status = apart(lambda: judge(key[0], key[1] == "dynamic"))
    return Verdict(*answer) if answer else Verdict("crashes", f"status {status}")


def table(verdicts: Verdicts, modes: list[str]) -> str:
    counts = collections.Counter((each.outcome, mode) for (_, mode), each in verdicts.items())
    rows = [["Outcome", *(MODES[mode] for mode in modes)], ["---", *["---:"] * len(modes)]]
    rows += [[each.capitalize(), *(str(counts[each, mode]) for mode in modes)] for each in OUTCOMES]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def write_page(verdicts: Verdicts) -> None:
    parts = [f"Of {len(all_ops())} ops, with torch {torch.__version__}:", table(verdicts, [*MODES])]
    for outcome in OUTCOMES[1:]:
        names = []
        for name in sorted(all_ops()):
            modes = [mode for mode in MODES if verdicts[name, mode].outcome == outcome]
            if modes:
                names.append(f"`{name}`" + (f"\xa0({modes[0]})" if len(modes) == 1 else ""))
        if names:
            listed = textwrap.fill(", ".join(names), 100, break_on_hyphens=False)
            parts += [f"### {outcome.capitalize()}", listed.replace("\xa0", " ")]
    PAGE.write_text("\n\n".join([PAGE.read_text().partition(MARK)[0] + MARK, *parts]) + "\n")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", help="names or glob patterns (default: all)")
    parser.add_argument("--modes", nargs="+", choices=MODES, default=[*MODES])
    parser.add_argument(
        "--retry", action="store_true", help="run only what Tenon failed before, in any build"
    )
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    torch.set_num_threads(1)
    logging.disable(logging.CRITICAL)
    patterns = options.ops or ["*"]
    names = [name for name in all_ops() if any(fnmatch.fnmatch(name, each) for each in patterns)]
    if not names:
        parser.error("no op matches")

    CACHE.mkdir(parents=True, exist_ok=True)
    build = fingerprint()
    known = recall(build, options.retry)
    keys = [(name, mode) for mode in options.modes for name in names]
    pending = [key for key in keys if key not in known]

    # The workers then start with all that PyTorch loads late, and do not search it for garbage.
    for is_dynamic in (False, True):
        judge("lerp", is_dynamic)
    gc.freeze()
    with multiprocessing.get_context("fork").Pool(options.jobs) as pool:
        for key, verdict in zip(pending, pool.imap(judge_apart, pending), strict=True):
            known[key] = verdict
            with JOURNAL.open("a") as file:
                print(json.dumps([build, *key, *verdict]), file=file)

    verdicts = {key: known[key] for key in keys}
    for (name, mode), verdict in verdicts.items():
        if verdict.outcome != "passes":
            print(f"{name} ({mode}): {verdict.outcome}: {verdict.detail}")
    print(table(verdicts, options.modes))
    if len(verdicts) == len(all_ops()) * len(MODES) and not options.retry:
        write_page(verdicts)
    return int(any(verdict.outcome in FAULTS for verdict in verdicts.values()))


if __name__ == "__main__":
    sys.exit(main())
