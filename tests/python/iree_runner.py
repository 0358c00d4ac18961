"""Compiles MLIR with `iree-compile`, and runs it with `iree-run-module`.

IREE 3.14's Python runtime cannot read a result back from lavapipe.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

TARGETS = {
    "vulkan-spirv": ["--iree-hal-target-device=vulkan"],
    "llvm-cpu": [
        "--iree-hal-target-device=local",
        "--iree-hal-local-target-device-backends=llvm-cpu",
        "--iree-llvmcpu-target-cpu=host",
    ],
    "cuda": ["--iree-hal-target-device=cuda", "--iree-cuda-target=sm_80"],
    "rocm": ["--iree-hal-target-device=hip", "--iree-rocm-target=gfx942"],
}
DEVICES = {"vulkan-spirv": "vulkan", "llvm-cpu": "local-sync"}


class Failure(Exception):
    """A tool of IREE has failed."""


def _tool(*command):
    process = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if process.returncode != 0:
        raise Failure(f"{process.stderr[:20000]}\nIt ends with {process.returncode}.".strip())


def import_onnx(source, file):
    _tool(sys.executable, "-m", "iree.compiler.tools.import_onnx", source, "-o", file)


def compile_file(file, target, flags=()):
    """Returns the compiled module's file, which is beside `file`."""
    from iree.compiler.tools.binaries import find_tool

    module = Path(file).with_suffix(".vmfb")
    options = [*TARGETS[target], "--mlir-disable-threading", *flags]
    _tool(find_tool("iree-compile"), file, *options, "-o", module)
    return module


def function_in(file):
    return re.search(r"func\.func @(\S+?)\(", Path(file).read_text())[1]


def run(module, target, inputs, result_count, function="main"):
    from iree import _runtime_libs

    with tempfile.TemporaryDirectory() as folder:
        given = [Path(folder, f"input{at}.npy") for at in range(len(inputs))]
        taken = [Path(folder, f"output{at}.npy") for at in range(result_count)]
        for path, array in zip(given, inputs, strict=True):
            np.save(path, np.asarray(array, order="C"))
        _tool(
            Path(_runtime_libs.__file__).with_name("iree-run-module"),
            *(f"--module={module}", f"--device={DEVICES[target]}", f"--function={function}"),
            *(f"--input=@{path}" for path in given),
            *(f"--output=@{path}" for path in taken),
        )
        return [np.load(path) for path in taken]
