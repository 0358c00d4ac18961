"""`tenon.compile`."""

import contextlib
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tenon._child import Progress, run_compiler
from tenon._files import StrPath, memory_file, path_of
from tenon.errors import CompileError, CompileWarning
from tenon.model import Model, load

Shapes = Mapping[str, str | Sequence[int | str]]


def compile(
    source: Any,
    *,
    shape: Shapes | None = None,
    assume: str | Iterable[str] = (),
    outputs: str | Iterable[str] = (),
    target: str | None = None,
    data_dir: StrPath | None = None,
    threads: int | None = None,
    copy_weights: bool = False,
    progress: Progress | None = None,
) -> Model:
    """Compiles a model, given as a path, as bytes or as an `onnx.ModelProto`, and loads it.

    `shape` names or fixes the dims of inputs, as in `{"ids": ["batch", 128]}`; its keys may be
    glob patterns. `assume` states facts such as `"seq<=512"`, which each call then checks.
    `outputs` names the values to compute, and `target` the CPU. External data is read from
    `data_dir`: by default the model's folder, or the current one for a model in memory. `threads`
    and `copy_weights` are as in `load`. `progress` is called with the phase, the steps done and
    their total.
    """
    options = option_flags(shape or {}, assume, outputs, target, data_dir)
    messages: list[str] = []
    with contextlib.ExitStack() as stack:
        artifact = stack.enter_context(memory_file("tenon-artifact"))
        files = [artifact]
        if isinstance(source, (str, os.PathLike)):
            model = path_flags(source)
        else:
            files.append(copy := stack.enter_context(memory_file("tenon-source")))
            copy.write(_bytes_of(source))
            copy.flush()
            model = [path_of(copy), "--display-name=<model in memory>"]
            if data_dir is None:
                model.append("--data-dir=.")
        try:
            arguments = [*model, "-o", path_of(artifact), *options]
            run_compiler(arguments, warn=messages.append, progress=progress, files=files)
        finally:
            for message in messages:
                warnings.warn(message, CompileWarning, stacklevel=2)
        return load(path_of(artifact), threads=threads, copy_weights=copy_weights)


def path_flags(path: StrPath) -> list[str]:
    """The arguments that give the compiler a model's path, even one that looks like an option."""
    name = os.fsdecode(path)
    return [str(Path.cwd() / name), f"--display-name={name}"] if name.startswith("-") else [name]


def option_flags(
    shape: Shapes,
    assume: str | Iterable[str],
    outputs: str | Iterable[str],
    target: str | None,
    data_dir: StrPath | None,
) -> list[str]:
    if not isinstance(shape, Mapping):
        raise TypeError("shape must map the names of inputs to dims, as in {'ids': ['batch', 128]}")
    flags = [f"--shape={name}={','.join(map(str, _each(dims)))}" for name, dims in shape.items()]
    flags += [f"--assume={condition}" for condition in _each(assume)]
    flags += [f"--outputs={name}" for name in _each(outputs)]
    if target is not None:
        flags.append(f"--target={target}")
    if data_dir is not None:
        flags.append(f"--data-dir={os.fsdecode(data_dir)}")
    return flags


def _each(values: str | Iterable[object]) -> Iterable[object]:
    return [values] if isinstance(values, str) else values


def _bytes_of(source: Any) -> bytes | bytearray | memoryview:
    if isinstance(source, (bytes, bytearray, memoryview)):
        return source
    if type(source).__name__ != "ModelProto":
        raise CompileError(
            f"cannot compile a {type(source).__name__}; give a path, bytes or an onnx.ModelProto"
        )
    try:
        return bytes(source.SerializeToString())
    except Exception as error:
        raise CompileError(
            f"cannot serialise the model ({error}); one over 2 GB must be saved with external "
            "data, and compiled by its path"
        ) from error
