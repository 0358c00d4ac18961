"""Checks that each folder includes only the layers below it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# What each layer may use, together with all that those may use. "abi" is the runtime's headers
# under tenon/, which compiled code and artifacts share with it; "runtime" is its C API.
USES = {
    "abi": [],
    "runtime": ["abi"],
    "python": ["runtime"],
    "llvm": [],
    "support": ["llvm"],
    "dim": ["support"],
    "formats": ["support"],
    "artifact": ["support", "abi"],
    "core": ["dim"],
    "interpreter": ["core"],
    "frontend": ["formats", "interpreter"],
    "transforms": ["interpreter"],
    "cpu": ["transforms", "artifact"],
    "linalg": ["core"],
    "driver": ["frontend", "cpu", "linalg"],
    "debug": ["driver"],
    "tools": ["debug"],
}

# Rules reach MLIR only through the builder, so that they compile in a second.
RULE_FOLDERS = ("src/frontend/ops", "src/frontend/onnx/rules", "src/frontend/aten/rules")

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def usable_from(layer: str) -> set[str]:
    return {layer}.union(*map(usable_from, USES[layer]))


def layer_of_header(header: str) -> str | None:
    folder, slash, _ = header.partition("/")
    if header == "tenon.h":
        return "runtime"
    if folder == "tenon":
        return "abi"
    if folder in ("llvm", "llvm-c", "mlir", "mlir-c", "lld"):
        return "llvm"
    return folder if slash and folder in USES else None


def faults_of(path: Path) -> Iterator[str]:
    name = path.relative_to(ROOT)
    layer = name.parts[1] if name.parts[0] == "src" else name.parts[0]
    if layer not in USES:
        yield f"{name}: the layer '{layer}' is not listed in scripts/check_layers.py"
        return
    is_rule = any(name.is_relative_to(folder) for folder in RULE_FOLDERS)
    for number, line in enumerate(path.read_text().splitlines(), 1):
        if not (match := INCLUDE.match(line)):
            continue
        header = match[1]
        used = layer_of_header(header)
        if ".." in header:
            yield f"{name}:{number}: include '{header}' by its path from the layer's root"
        elif used and used not in usable_from(layer):
            yield f"{name}:{number}: '{layer}' may not use '{used}'"
        elif is_rule and header.startswith("mlir/"):
            yield f"{name}:{number}: a rule may not include MLIR's headers"


def main() -> int:
    faults = [
        fault
        for folder in ("src", "runtime", "tools", "python")
        for path in sorted((ROOT / folder).rglob("*"))
        if path.suffix in (".h", ".c", ".cpp")
        for fault in faults_of(path)
    ]
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
