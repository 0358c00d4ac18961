"""show a model's signature, requirements, ops and memory"""

import argparse
import json
import textwrap
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tenon.cli.calls import add_entry_argument, find_entry
from tenon.cli.console import UsageError
from tenon.cli.model_options import (
    add_decoder_arguments,
    add_model_arguments,
    ask,
    is_compiled,
    load_compiled,
    summary_of,
)
from tenon.debug.graph import TensorType
from tenon.support.text import printable, shape_text, size_text, table

INDENT = "  "
DECLARATIONS = {
    "contradicts": "Declared types that contradict what is inferred",
    "is_vaguer": "Declared types that are vaguer than what is inferred",
}
MOST_DECLARATIONS = 10
COUNTS = {"source_ops": "Source ops", "core_ops": "Core ops", "kernels": "Kernels"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser, "an .onnx, .mlir or .pt2 file, or a compiled model")
    add_decoder_arguments(parser)
    add_entry_argument(parser)
    parser.add_argument("--json", action="store_true", help="print JSON, for programs")
    parser.add_argument(
        "--why", metavar="VALUE", help="trace each dim of this value to the nodes that made it"
    )


def execute(arguments: argparse.Namespace) -> None:
    if arguments.why is not None:
        return _explain(arguments)
    if is_compiled(arguments.model):
        entries = load_compiled(
            arguments, threads=1, copy_weights=False, allow_foreign=True
        ).entries
        summary = find_entry(entries, arguments.entry).summary
    else:
        if arguments.entry not in (None, "main"):
            raise UsageError(f"the model has no entry point '{arguments.entry}'; it has 'main'")
        summary = summary_of(arguments)
        # A pipe cannot be read again.
        if Path(arguments.model).is_file() and "inputs" in summary:
            summary["declarations"] = ask(arguments, "declarations")
    if arguments.json:
        print(json.dumps(summary, indent=2))
    else:
        print("\n\n".join(f"{title}\n{body}" for title, body in _sections(summary)))


def _sections(summary: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if entries := summary.get("entries"):
        marked = ([name, "(shown here)" * (name == summary["entry"])] for name in entries)
        yield "Entry points, which --entry picks from", table(marked, INDENT)
    for key in ("inputs", "state", "state_made", "outputs"):
        if ports := summary.get(key):
            rows = [(port["name"], port["dtype"], _shape_and_use(port)) for port in ports]
            yield key.replace("_", " ").capitalize(), table(rows, INDENT)
    if checks := summary.get("requirements"):
        lines = (
            check["condition"] + (f"  ({check['node']})" if check["node"] else "")
            for check in checks
        )
        yield "Requirements, checked at each call", table(([line] for line in lines), INDENT)
    for fault, title in DECLARATIONS.items():
        if found := [each for each in summary.get("declarations", ()) if each["fault"] == fault]:
            yield f"{title} ({len(found)})", _declarations(found)
    for key, title in COUNTS.items():
        if counts := summary.get(key):
            yield f"{title} ({sum(counts.values())})", _counted(counts)
    if kinds := Counter(
        filter(None, (each.get("arithmetic") for each in summary.get("program", ())))
    ):
        yield "Kernels that multiply, by their arithmetic", _counted(kinds)
    if unsupported := summary.get("unsupported"):
        rows = [(op["op"], f"x{op['count']}", f"first at {op['node']}") for op in unsupported]
        yield "Unsupported ops", table(rows, INDENT)
    if "weight_bytes" in summary:
        sizes = [
            ("weights", size_text(summary["weight_bytes"])),
            ("arena", f"{summary['arena_bytes']} bytes"),
        ]
        yield "Memory", table(sizes, INDENT)
    if "target" in summary:
        yield "Target", table([[summary["target"]]], INDENT)


def _declarations(found: list[dict[str, Any]]) -> str:
    rows = [
        (
            each["value"],
            TensorType.decode(each["declared"]),
            "is",
            TensorType.decode(each["inferred"]),
            each["node"],
        )
        for each in found[:MOST_DECLARATIONS]
    ]
    rest = len(found) - len(rows)
    return table(rows, INDENT) + (f"\n{INDENT}and {rest} more, which --json lists" if rest else "")


def _explain(arguments: argparse.Namespace) -> None:
    if is_compiled(arguments.model):
        raise UsageError("--why needs the model's nodes, which a compiled model no longer has")
    answer = ask(arguments, "explain", value=arguments.why)
    if arguments.json:
        return print(json.dumps(answer, indent=2))
    type = TensorType.decode(answer["type"])
    what = type if type.dtype else shape_text(origin["dim"] for origin in answer["dims"])
    lines = [
        f"'{arguments.why}' is {what}" + (f", from {answer['node']}" if answer["node"] else "")
    ]
    for axis, origin in enumerate(answer["dims"]):
        lines += _origin_lines(origin, f"{INDENT}{'axis' if type.dtype else 'item'} {axis}: ", 2)
    print("\n".join(map(printable, lines)))


def _origin_lines(origin: dict[str, Any], start: str, depth: int) -> Iterator[str]:
    place = "a value" if origin["axis"] is None else f"axis {origin['axis']}"
    steps = origin["steps"]
    way = f", through {steps} node{'s' * (steps != 1)}" if steps else ""
    yield f"{start}{origin['dim']} is {place} of {origin['maker']}{way}"
    for part in origin["parts"]:
        yield from _origin_lines(part, f"{INDENT * depth}where ", depth + 1)


def _shape_and_use(port: dict[str, Any]) -> str:
    use = "written" if port.get("written") else port.get("update")
    return shape_text(port["shape"]) + (f"  ({use})" if use else "")


def _counted(counts: dict[str, int]) -> str:
    ordered = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    # A no-break space keeps each count beside its name.
    text = ", ".join(f"{printable(name)}\xa0{count}" for name, count in ordered)
    return textwrap.fill(text, 100, initial_indent=INDENT, subsequent_indent=INDENT).replace(
        "\xa0", " "
    )
