"""show a model's signature, requirements, ops and memory"""

import argparse
import json
import textwrap
from collections.abc import Iterator
from typing import Any

from tenon._files import memory_file
from tenon.cli.console import printable, shape_text, size_text, table
from tenon.cli.model_options import add_model_arguments, emit, is_compiled, load_compiled

INDENT = "  "
COUNTS = {"source_ops": "Source ops", "core_ops": "Core ops", "kernels": "Kernels"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser, "an .onnx, .mlir or .pt2 file, or a compiled model")
    parser.add_argument("--json", action="store_true", help="print JSON, for programs")


def execute(arguments: argparse.Namespace) -> None:
    if is_compiled(arguments.model):
        summary = load_compiled(arguments, threads=1, verify_weights=True).summary
    else:
        with memory_file("tenon-summary") as file:
            emit(arguments, "summary", file)
            file.seek(0)
            summary = json.loads(file.read().decode(errors="replace"))
    if arguments.json:
        print(json.dumps(summary, indent=2))
    else:
        print("\n\n".join(f"{title}\n{body}" for title, body in _sections(summary)))


def _sections(summary: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for key in ("inputs", "state", "outputs"):
        if ports := summary.get(key):
            rows = [(port["name"], port["dtype"], _shape_and_use(port)) for port in ports]
            yield key.title(), table(rows, INDENT)
    if checks := summary.get("requirements"):
        lines = (
            check["condition"] + (f"  ({check['node']})" if check["node"] else "")
            for check in checks
        )
        yield "Requirements, checked at each call", table(([line] for line in lines), INDENT)
    for key, title in COUNTS.items():
        if counts := summary.get(key):
            yield f"{title} ({sum(counts.values())})", _counted(counts)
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


def _shape_and_use(port: dict[str, Any]) -> str:
    return shape_text(port["shape"]) + ("  (written)" if port.get("written") else "")


def _counted(counts: dict[str, int]) -> str:
    ordered = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    # A no-break space keeps each count beside its name.
    text = ", ".join(f"{printable(name)}\xa0{count}" for name, count in ordered)
    return textwrap.fill(text, 100, initial_indent=INDENT, subsequent_indent=INDENT).replace(
        "\xa0", " "
    )
