"""Runs exported linalg through upstream MLIR's own passes and `mlir-runner`."""

import functools
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tenon.compiler.child import run_compiler
from tenon.support.arrays import dtype_named

ROOT = Path(__file__).resolve().parents[2]
SECONDS = 300
PORT = re.compile(r'tensor<((?:[\d?]+x)*)(\w+)>( \{(?:"(?:[^"\\]|\\.)*"|[^}"])*\})?')
LIBC = """
func.func private @read(i32, index, index) -> index
func.func private @write(i32, index, index) -> index
"""
INPUT, OUTPUT = 0, 2


class Failure(Exception):
    """A tool has refused the module, or an assertion in it has failed."""


@functools.cache
def llvm_folder():
    cache = (ROOT / "build/CMakeCache.txt").read_text()
    return Path(re.search(r"^CMAKE_PREFIX_PATH:\w*=(.*)$", cache, re.MULTILINE)[1])


@functools.cache
def pipeline():
    """The passes that the manual gives."""
    manual = (ROOT / "docs/linalg.md").read_text()
    return re.search(r"^mlir-opt model\.mlir (.*?) -o ", manual, re.MULTILINE | re.DOTALL)[1]


def linalg_of(model):
    """The text of an ONNX model's export, from one run of the compiler."""
    with tempfile.TemporaryDirectory() as folder:
        source, text = Path(folder, "model.onnx"), Path(folder, "model.mlir")
        source.write_bytes(model.SerializeToString())
        run_compiler([str(source), "--emit=linalg", "-o", str(text)])
        return text.read_text()


@dataclass(frozen=True)
class Port:
    sizes: tuple
    element: str
    attributes: str

    @property
    def name(self):
        return re.search(r'tenon.name = "(.*?)"', self.attributes)[1]

    @property
    def dtype(self):
        named = re.search(r'tenon.dtype = "(\w+)"', self.attributes)
        return dtype_named(named[1] if named else "bool" if self.element == "i1" else self.element)

    @property
    def writes(self):
        found = re.search(r"tenon.writes = (\d+)", self.attributes)
        return int(found[1]) if found else None

    @property
    def is_state(self):
        """Or, of a result, whether it is the new value of an argument."""
        return "tenon.state" in self.attributes or self.writes is not None

    def type(self, kind, sizes=None):
        sizes = self.sizes if sizes is None else sizes
        return f"{kind}<{''.join(f'{size}x' for size in sizes)}{self.element}>"


@dataclass(frozen=True)
class Function:
    name: str
    arguments: list
    results: list


def functions_of(text):
    def ports(part):
        return [Port((*a.split("x")[:-1],), b, c) for a, b, c in PORT.findall(part)]

    found = re.findall(r"^  func\.func @(\S+?)\((.*?)\)(?: -> (.*))? \{$", text, re.MULTILINE)
    return [Function(name, ports(inputs), ports(results)) for name, inputs, results in found]


def _transfer(call, descriptor, buffer, kind, size):
    return [
        f"{buffer}.at = memref.extract_aligned_pointer_as_index {buffer} : {kind} -> index",
        f"{buffer}.file = arith.constant {descriptor} : i32",
        f"{buffer}.done = func.call @{call}({buffer}.file, {buffer}.at, {size})"
        " : (i32, index, index) -> index",
    ]


def _read(name, port, array):
    kind, tensor = port.type("memref", array.shape), port.type("tensor", array.shape)
    return [
        f"{name}.memory = memref.alloc() : {kind}",
        f"{name}.bytes = arith.constant {array.nbytes} : index",
        *_transfer("read", INPUT, f"{name}.memory", kind, f"{name}.bytes"),
        f"{name}.own = bufferization.to_tensor {name}.memory restrict writable"
        f" : {kind} to {tensor}",
        f"{name} = tensor.cast {name}.own : {tensor} to {port.type('tensor')}",
    ]


def _write(name, value, port):
    """Writes its sizes, and then its elements."""
    kind, tensor, rank = port.type("memref"), port.type("tensor"), len(port.sizes)
    sizes = f"memref<{rank}xindex>"
    lines = [
        f"{name}.sizes = memref.alloc() : {sizes}",
        f"{name}.bytes0 = arith.constant {port.dtype.itemsize} : index",
        f"{name}.head = arith.constant {8 * rank} : index",
    ]
    for axis in range(rank):
        lines += [
            f"{name}.axis{axis} = arith.constant {axis} : index",
            f"{name}.size{axis} = tensor.dim {value}, {name}.axis{axis} : {tensor}",
            f"memref.store {name}.size{axis}, {name}.sizes[{name}.axis{axis}] : {sizes}",
            f"{name}.bytes{axis + 1} = arith.muli {name}.bytes{axis}, {name}.size{axis} : index",
        ]
    return [
        *lines,
        *_transfer("write", OUTPUT, f"{name}.sizes", sizes, f"{name}.head"),
        f"{name}.memory = bufferization.to_buffer {value} read_only : {tensor} to {kind}",
        *_transfer("write", OUTPUT, f"{name}.memory", kind, f"{name}.bytes{rank}"),
    ]


def _call(name, callee, function, inputs):
    pairs = list(enumerate(zip(function.arguments, inputs, strict=True)))
    lines = [line for at, (port, array) in pairs for line in _read(f"{name}.in{at}", port, array)]
    operands = ", ".join(f"{name}.in{at}" for at, _ in pairs)
    arguments, results = (
        ", ".join(port.type("tensor") for port in ports)
        for ports in (function.arguments, function.results)
    )
    defined = f"{name}:{len(function.results)} = " if results else ""
    lines.append(f"{defined}func.call @{callee}({operands}) : ({arguments}) -> ({results})")
    for at, port in enumerate(function.results):
        lines += _write(f"{name}.out{at}", f"{name}#{at}", port)
    return lines


def _tool(name, *arguments, **settings):
    # Without a buffer, the message of a failed assertion is out before the abort.
    line = ["stdbuf", "-o0", llvm_folder() / "bin" / name, *arguments]
    process = subprocess.run(line, stdout=subprocess.PIPE, timeout=SECONDS, **settings)
    if process.returncode != 0:
        said = (process.stdout + (process.stderr or b"")).decode(errors="replace")
        raise Failure(f"{name} ends with {process.returncode}: {said[:1000]}")


def merged(modules):
    """The aliases, functions and resources of several modules, under names that differ."""
    parts = [], [], []
    for number, text in enumerate(modules):
        code, _, resources = text.partition("\n{-#")
        code = re.sub(r"(#|func\.func @|dense_resource<)(?=[A-Za-z_])", rf"\1m{number}_", code)
        aliases, _, functions = code.partition("module {\n")
        parts[0].append(aliases)
        parts[1].append(functions.rstrip().removesuffix("}"))
        parts[2].extend(f"m{number}_{each}" for each in re.findall(r'\w+: "0x\w*"', resources))
    resources = "{-# dialect_resources: { builtin: {" + ",\n".join(parts[2]) + "} } #-}"
    return "".join(parts[0] + parts[1]), resources


def run_all(jobs, function_at=0):
    """Each job is a module's text and a list of inputs for each call. They share one process.

    Returns the results of each call of each job.
    """
    functions = [functions_of(text)[function_at] for text, _ in jobs]
    code, resources = merged([text for text, _ in jobs])
    callers, starts, arrays = [], [], []
    for number, (function, (_, calls)) in enumerate(zip(functions, jobs, strict=True)):
        for inputs in calls:
            inputs = [np.asarray(array) for array in inputs]
            for port, array in zip(function.arguments, inputs, strict=True):
                assert array.dtype.itemsize == port.dtype.itemsize, f"{array.dtype} for {port}"
            arrays += inputs
            body = _call("%call", f"m{number}_{function.name}", function, inputs)
            callers += [f"func.func @call{len(starts)}() {{", *body, "return }"]
            starts.append(f"func.call @call{len(starts)}() : () -> ()")

    with tempfile.TemporaryDirectory() as name:
        source, lowered, given, taken = (Path(name, each) for each in ("a", "b", "in", "out"))
        start = ["func.func @start() {", *starts, "return }"]
        source.write_text("\n".join([code, LIBC, *callers, *start, resources]))
        given.write_bytes(b"".join(array.tobytes() for array in arrays))
        passes = [each.replace("'", "") for each in re.findall(r"--(?:'[^']*'|\S)+", pipeline())]
        quick = ["--mlir-disable-threading", "--verify-each=false", "--emit-bytecode"]
        _tool("mlir-opt", source, *passes, *quick, "-o", lowered, stderr=subprocess.PIPE)
        library = f"--shared-libs={llvm_folder()}/lib/libmlir_c_runner_utils.so"
        with given.open("rb") as stdin, taken.open("wb") as stderr:
            entry = ["-e", "start", "--entry-point-result=void", library]
            try:
                _tool("mlir-runner", lowered, *entry, stdin=stdin, stderr=stderr)
            except Failure as failure:
                raise Failure(f"{failure}{taken.read_bytes()[:500]!r}") from None
        with taken.open("rb") as file:
            return [
                [[_take(file, port) for port in function.results] for _ in calls]
                for function, (_, calls) in zip(functions, jobs, strict=True)
            ]


def _take(file, port):
    shape = np.frombuffer(file.read(8 * len(port.sizes)), np.int64)
    data = file.read(int(shape.prod()) * port.dtype.itemsize)
    if port.element == "i1":
        return (np.frombuffer(data, np.uint8) & 1).astype(bool).reshape(shape)
    return np.frombuffer(data, port.dtype).reshape(shape)


def run(module, *calls):
    """The results of each call of the module's first function."""
    return run_all([(str(module), calls)])[0]


def initial_state(module):
    text = str(module)
    return run_all([(text, [[]])], 1)[0][0] if len(functions_of(text)) > 1 else []
