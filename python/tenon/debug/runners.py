"""How each engine loads and runs a model file. Only a worker process calls these."""

import inspect
import runpy
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tenon.compiler.child import run_compiler, serve
from tenon.debug.eager import load_eager
from tenon.debug.graph import load_array, store_array
from tenon.drop_in.foreign import original_session_class
from tenon.errors import CompileError, RunError
from tenon.model import load_fresh
from tenon.model.containers import ELEMENTS, PRESENCE
from tenon.support.arrays import Array, to_torch
from tenon.support.files import memory_file, path_of

Run = Callable[[Mapping[str, Array]], Sequence[Any]]
"""Gives a result for each output, and writes to the inputs if the model does."""

Load = Callable[[str, Sequence[str]], Run]
"""Takes the model's file and the engine's flags. `--disable=NAME` turns an optimisation off."""

# Each level includes the ones before it.
ONNXRUNTIME_LEVELS = {
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "layout": "ORT_ENABLE_ALL",
}


def load_tenon(file: str, flags: Sequence[str]) -> Run:
    with memory_file("tenon-artifact") as artifact:
        run_compiler([file, "-o", path_of(artifact), *flags], files=[artifact])
        model = load_fresh(artifact)
    return lambda inputs: model.session().run(list(inputs.values()))


def load_interpreter(file: str, flags: Sequence[str]) -> Run:
    def run(inputs: Mapping[str, Array]) -> list[Array]:
        with (
            tempfile.TemporaryDirectory(prefix="tenon-") as folder,
            serve([file, *flags]) as server,
        ):
            stored = [
                store_array(array, Path(folder, f"input{number}"))
                for number, array in enumerate(inputs.values())
            ]
            answer = server.ask("interpret", inputs=stored, folder=folder)
            for name, array in answer["written"].items():
                inputs[name][...] = load_array(array)
            if any(name.endswith((ELEMENTS, PRESENCE)) for name, _ in answer["outputs"]):
                raise RunError("the interpreter gives only tensors of one rank")
            return [load_array(array) for _, array in answer["outputs"]]

    return run


def load_onnxruntime(file: str, flags: Sequence[str]) -> Run:
    import onnxruntime

    level = "ORT_DISABLE_ALL"
    for name, higher in ONNXRUNTIME_LEVELS.items():
        if f"--disable={name}" in flags:
            break
        level = higher
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = original_session_class()(file, options, ["CPUExecutionProvider"])
    return lambda inputs: list(session.run(None, dict(inputs)))


def load_openvino(file: str, flags: Sequence[str]) -> Run:
    import openvino

    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "KV_CACHE_PRECISION": "f32",
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
    }
    model = openvino.Core().compile_model(file, "CPU", settings)
    # It drops the inputs that nothing reads.
    names = {name for port in model.inputs for name in port.names}

    def run(inputs: Mapping[str, Array]) -> list[Array]:
        results = model({name: array for name, array in inputs.items() if name in names})
        return [results[port] for port in model.outputs]

    return run


def load_iree(file: str, flags: Sequence[str]) -> Run:
    with tempfile.TemporaryDirectory(prefix="tenon-") as folder:
        if not _is_mlir(file):
            importer = [sys.executable, "-m", "iree.compiler.tools.import_onnx"]
            _run_tool([*importer, file, "-o", file := f"{folder}/model.mlir"])
        return load_iree_input(file, flags)


def load_iree_input(file: str, flags: Sequence[str]) -> Run:
    """`file` is MLIR in any dialects that `iree-compile` takes."""
    import iree.runtime
    from iree.compiler.tools.binaries import find_tool

    with tempfile.TemporaryDirectory(prefix="tenon-") as folder:
        target = [
            "--iree-hal-target-device=local",
            "--iree-hal-local-target-device-backends=llvm-cpu",
        ]
        if not any(flag.startswith("--iree-llvmcpu-target-cpu") for flag in flags):
            target.append("--iree-llvmcpu-target-cpu=host")
        _run_tool([find_tool("iree-compile"), file, *target, *flags, "-o", f"{folder}/model.vmfb"])
        code = Path(folder, "model.vmfb").read_bytes()
    module = iree.runtime.load_vm_flatbuffer(code, driver="local-task")
    names = module.vm_module.function_names
    function = module[next(name for name in names if "$" not in name and name != "__init")]

    def run(inputs: Mapping[str, Array]) -> list[Array]:
        results = function(*inputs.values())
        return [np.array(each) for each in (results if isinstance(results, tuple) else [results])]

    return run


def load_module(place: str, flags: Sequence[str]) -> Run:
    """`place` is `FILE:NAME`, for a PyTorch module or a function that returns one."""
    import torch

    file, _, name = place.rpartition(":")
    sys.path.insert(0, str(Path(file).resolve().parent))
    module = runpy.run_path(file).get(name)
    if not callable(module):
        raise CompileError(f"{file} has no module or function '{name}'")
    if not isinstance(module, torch.nn.Module):
        module = module()
    parameters = inspect.signature(module.eval().forward).parameters

    def run(inputs: Mapping[str, Array]) -> list[Any]:
        tensors = {name: to_torch(array) for name, array in inputs.items()}
        with torch.no_grad():
            is_named = all(name in parameters for name in tensors)
            result = module(**tensors) if is_named else module(*tensors.values())
        return [leaf for leaf in torch.utils._pytree.tree_leaves(result) if leaf is not None]

    return run


def _is_mlir(file: str) -> bool:
    with serve([file]) as server:
        return bool(server.ask("list")["suffix"] == ".mlir")


def _run_tool(command: Sequence[str]) -> None:
    ended = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if ended.returncode != 0:
        raise CompileError(ended.stderr or f"it ended with status {ended.returncode}")


LOADERS: dict[str, Load] = {
    "tenon": load_tenon,
    "interpreter": load_interpreter,
    "onnxruntime": load_onnxruntime,
    "openvino": load_openvino,
    "iree": load_iree,
    "torch": load_eager,
    "module": load_module,
}
