"""Writes docs/dialect.md from Ops.td, Call.td and Functions.def, or checks that it is current."""

import argparse
import json
import re
import subprocess
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
OPS = [ROOT / "src/core/ir/Ops.td", ROOT / "src/core/ir/Call.td"]
FUNCTIONS = ROOT / "src/core/Functions.def"
PAGE = ROOT / "docs/dialect.md"

Record = dict[str, Any]

SECTION = re.compile(r"^//===--- (.+?) -+===//$|^def (\w+Op) ", re.MULTILINE)
FUNCTION = re.compile(r"TENON_FUNCTION\(\w+, (\w+), (\d), (\w+), (\w+), \d+\)")
DOMAINS = {
    "Any": "any",
    "Number": "all but bool",
    "Float": "floats",
    "Integer": "integers",
    "Bits": "integers and bool",
}
RESULTS = {"Same": "the same", "Bool": "bool", "Given": "the op's"}


def read_records(llvm_bin: Path, file: Path) -> dict[str, Record]:
    includes = [f"-I{ROOT / 'src'}", f"-I{llvm_bin.parent / 'include'}"]
    command = [str(llvm_bin / "llvm-tblgen"), "--dump-json", *includes, str(file)]
    records: dict[str, Record] = json.loads(subprocess.check_output(command))
    return records


def description_of(record: Record) -> str:
    return textwrap.dedent(record["description"]).strip()


def describe_op(op: Record, records: dict[str, Record]) -> Iterator[str]:
    yield f"### `tn.{op['opName']}`"
    yield op["summary"] + "."
    operands, attributes = [], []
    for constraint, name in op["arguments"]["args"]:
        record = records[constraint["def"]]
        if "Attr" in record["!superclasses"]:
            attributes.append(f"`{name}`")
        elif name != "symbols":
            is_list = "Variadic" in record["!superclasses"]
            operands.append(f"`{name}...`" if is_list else f"`{name}`")
    regions = [f"`{name}`" for _, name in op["regions"]["args"]]
    parts = {"Operands": operands, "Attributes": attributes, "Regions": regions}
    yield " ".join(f"{kind}: {', '.join(names)}." for kind, names in parts.items() if names)
    yield description_of(op)


def describe_functions() -> Iterator[str]:
    """A comment becomes the note of the function below it."""
    heading, _, table = FUNCTIONS.read_text().partition("\n\n")
    yield "## Scalar functions"
    yield "\n".join(line.removeprefix("//").strip() for line in heading.splitlines()[2:])
    rows = ["| Function | Operands | Their dtype | Result's dtype | Notes |", "|---" * 5 + "|"]
    note: list[str] = []
    for line in table.splitlines():
        if line.startswith("//"):
            note.append(line.removeprefix("//").strip())
        elif match := FUNCTION.match(line):
            name, arity, domain, result = match.groups()
            cells = [f"`{name}`", arity, DOMAINS[domain], RESULTS[result], " ".join(note)]
            rows.append(f"| {' | '.join(cells)} |")
            note = []
    yield "\n".join(rows)


def paragraphs(llvm_bin: Path) -> Iterator[str]:
    yield "<!-- Generated from src/core/ir/*.td and src/core/Functions.def by `make docs`. -->"
    yield "# The core dialect"
    files = {file: read_records(llvm_bin, file) for file in OPS}
    dialect = files[OPS[0]]["Tenon_Dialect"]
    yield dialect["summary"] + "."
    yield description_of(dialect)
    for file, records in files.items():
        for section, op in SECTION.findall(file.read_text()):
            yield from [f"## {section}"] if section else describe_op(records[op], records)
    yield from describe_functions()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--llvm-bin", type=Path, required=True)
    parser.add_argument("--check", action="store_true")
    arguments = parser.parse_args()

    page = "\n\n".join(filter(None, paragraphs(arguments.llvm_bin))) + "\n"
    if not arguments.check:
        PAGE.write_text(page)
    elif not PAGE.exists() or PAGE.read_text() != page:
        print(f"{PAGE.relative_to(ROOT)} is out of date: run `make docs`")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
