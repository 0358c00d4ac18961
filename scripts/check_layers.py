"""Checks that C++ includes and Python imports only reach the layers below them."""

import ast
import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# What each layer may use, together with all that those may use. "abi" is the runtime's headers
# under tenon/, which the compiler shares with it; "runtime" is its C API.
USES = {
    "abi": [],
    "runtime": ["abi"],
    "python": ["runtime"],
    "llvm": [],
    "support": ["llvm"],
    "dim": ["support"],
    "formats": ["support", "abi"],
    "artifact": ["support", "abi"],
    "core": ["dim"],
    "interpreter": ["core"],
    "frontend": ["formats", "interpreter"],
    "transforms": ["interpreter"],
    "fusion": ["transforms"],
    "cpu": ["fusion", "artifact"],
    "exporters": ["formats", "transforms"],
    "driver": ["frontend", "cpu", "exporters"],
    "debug": ["driver"],
    "tools": ["debug"],
}

# The folders of src/cpu. Each may use only those before it.
CPU_FOLDERS = ["target", "lowering", "partition", "codegen", "kernels", "program", "object"]

# Rules reach MLIR only through the builder, so that they compile in a second.
RULE_FOLDERS = ("src/frontend/ops", "src/frontend/onnx/rules", "src/frontend/aten/rules")

# The parts of the package `tenon`. Each may import only from itself and from the rows above it.
PYTHON_LAYERS = [
    ["errors", "_runtime"],
    ["support"],
    ["formats"],
    ["model"],
    ["_processes", "compiler", "generation"],
    ["exporting", "drop_in", "pretrained"],
    ["debug"],
    ["_public"],
    ["__init__"],
    ["backend", "pytorch", "suite"],
    ["cli"],
    ["__main__"],
]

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


def include_faults(root: Path, path: Path) -> Iterator[str]:
    name = path.relative_to(root)
    layer = name.parts[1] if name.parts[0] == "src" else name.parts[0]
    if layer not in USES:
        yield f"{name}: the layer '{layer}' is not listed in scripts/check_layers.py"
        return
    if layer == "cpu" and name.parts[2] not in CPU_FOLDERS:
        yield f"{name}: it is in none of the folders that scripts/check_layers.py lists for 'cpu'"
        return
    later = CPU_FOLDERS[CPU_FOLDERS.index(name.parts[2]) + 1 :] if layer == "cpu" else []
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
        elif used == "cpu" and (folder := header.split("/")[1]) in later:
            yield f"{name}:{number}: 'cpu/{name.parts[2]}' may not use 'cpu/{folder}'"
        elif is_rule and header.startswith("mlir/"):
            yield f"{name}:{number}: a rule may not include MLIR's headers"


def cpp_faults(root: Path) -> Iterator[str]:
    for folder in ("src", "runtime", "tools", "python/native"):
        for path in sorted((root / folder).rglob("*")):
            if path.suffix in (".h", ".c", ".cpp"):
                yield from include_faults(root, path)


def imports_of(path: Path) -> Iterator[tuple[int, str]]:
    """The line and the full name of everything that a file imports, inside functions too."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from ((node.lineno, each.name) for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = "." * node.level + (node.module or "")
            yield from ((node.lineno, f"{origin}.{each.name}") for each in node.names)


def python_faults(root: Path) -> Iterator[str]:
    paths = {
        ".".join(path.relative_to(root / "python").with_suffix("").parts): path
        for path in sorted((root / "python/tenon").rglob("*"))
        if path.suffix in (".py", ".pyi")
    }
    rows = {layer: row for row, layers in enumerate(PYTHON_LAYERS) for layer in layers}
    graph: dict[str, set[str]] = {module: set() for module in paths}
    for module, path in paths.items():
        name, layer = path.relative_to(root), module.split(".")[1]
        if layer not in rows:
            yield f"{name}: the layer '{layer}' is not listed in scripts/check_layers.py"
            continue
        for number, imported in imports_of(path):
            if imported.startswith("."):
                yield f"{name}:{number}: import by the full name, which starts with 'tenon'"
            # The name is that of a module or a package, or of something that one of them defines.
            owners = imported, imported.rpartition(".")[0]
            candidates = (file for owner in owners for file in (owner, f"{owner}.__init__"))
            if not (target := next((each for each in candidates if each in paths), None)):
                continue
            used = target.split(".")[1]
            if used == layer or rows.get(used, 0) < rows[layer]:
                graph[module].add(target)
            else:
                yield f"{name}:{number}: '{layer}' may not use '{used}'"
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        yield f"an import cycle: {' -> '.join(reversed(error.args[1]))}"


def main(root: Path = ROOT) -> int:
    faults = [*cpp_faults(root), *python_faults(root)]
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
