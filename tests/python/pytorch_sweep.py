"""Runs every sample of PyTorch's op_db in several dtypes, and fails if a result is wrong.

Each op's outcomes are stored as they come, so a run that was stopped goes on from there.
"""

import argparse
import collections
import functools
import json
import sys
from typing import Any

from pytorch.long_runs import CACHE, FAULTS, apart, fingerprint, in_parallel, start
from pytorch.sweep import DTYPES, OUTCOMES, Sweep, all_ops

JOURNAL = CACHE / "op_db-sweep.jsonl"

Record = dict[str, Any]


def has_fault(record: Record) -> bool:
    return any(key.endswith(FAULTS) for key in record["counts"])


def sweep_apart(options: argparse.Namespace, name: str) -> Record:
    def sweep() -> Record:
        return vars(Sweep(name, options.dtypes, options.disable))

    record, status = apart(sweep)
    key = f"samples {options.dtypes[0]} crashes"
    record = record or {"counts": {key: 1}, "details": {key: f"status {status}"}}
    return {"name": name, "counts": record["counts"], "details": record["details"]}


def table(records: list[Record], dtypes: list[str]) -> str:
    counts = sum((collections.Counter(each["counts"]) for each in records), collections.Counter())
    rows = [["Runs", *map(str.capitalize, OUTCOMES)], ["---", *["---:"] * len(OUTCOMES)]]
    for run, title in (("samples", ""), ("edges", ", edge values")):
        for dtype in dtypes:
            if any(numbers := [counts[f"{run} {dtype} {outcome}"] for outcome in OUTCOMES]):
                rows.append([f"`{dtype}`{title}", *(f"{number:,}" for number in numbers)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dtypes", nargs="+", default=[*DTYPES], help="as torch names them")
    parser.add_argument("--disable", action="append", default=[], help="an optimisation")
    parser.add_argument(
        "--retry", action="store_true", help="skip the ops that had no fault, in any build"
    )
    parser.add_argument("--refusals", action="store_true", help="print the refusals too")
    options, names = start(parser, all_ops())

    JOURNAL.touch()
    build = {"build": fingerprint(), "disable": options.disable}
    stored = map(json.loads, JOURNAL.read_text().splitlines())
    latest = {each["name"]: each for each in stored if each["dtypes"] == options.dtypes}
    known = {
        name: record
        for name, record in latest.items()
        if build.items() <= record.items() or (options.retry and not has_fault(record))
    }

    Sweep("sinc", ["float32"], options.disable)
    pending = [name for name in names if name not in known]
    for record in in_parallel(functools.partial(sweep_apart, options), pending, options.jobs):
        known[record["name"]] = record
        with JOURNAL.open("a") as file:
            print(json.dumps(record | build | {"dtypes": options.dtypes}), file=file)

    records = [known[name] for name in names]
    for record in records:
        for key, detail in record["details"].items():
            if options.refusals or key.endswith(FAULTS):
                print(f"{record['name']} ({key}: {record['counts'][key]}): {detail}")
    print(table(records, options.dtypes))
    return int(any(map(has_fault, records)))


if __name__ == "__main__":
    sys.exit(main())
