"""Runs PyTorch's op_db through export and Tenon, and writes docs/reference/pytorch-ops.md.

Each verdict is stored as it comes, so a run that was stopped goes on from there.
"""

import argparse
import collections
import json
import sys
import textwrap
from pathlib import Path

import torch
from pytorch.long_runs import CACHE, FAULTS, apart, fingerprint, in_parallel, start
from pytorch.op_db import OUTCOMES, Verdict, all_ops, judge

PAGE = Path(__file__).resolve().parents[2] / "docs/reference/pytorch-ops.md"
MARK = "<!-- `make conformance` writes the rest. -->"
JOURNAL = CACHE / "op_db-verdicts.jsonl"
MODES = {"static": "Static shapes", "dynamic": "Every dim `Dim.AUTO`"}

Verdicts = dict[tuple[str, str], Verdict]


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
    parser.add_argument("--modes", nargs="+", choices=MODES, default=[*MODES])
    parser.add_argument(
        "--retry", action="store_true", help="run only what Tenon failed before, in any build"
    )
    options, names = start(parser, all_ops())

    build = fingerprint()
    known = recall(build, options.retry)
    keys = [(name, mode) for mode in options.modes for name in names]
    pending = [key for key in keys if key not in known]

    for is_dynamic in (False, True):
        judge("lerp", is_dynamic)
    for key, verdict in zip(pending, in_parallel(judge_apart, pending, options.jobs), strict=True):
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
