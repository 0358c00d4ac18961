"""`tenon.export`."""

import functools
import os
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO

from tenon.compiler.child import Progress, run_compiler
from tenon.compiler.compile import Shapes, option_flags
from tenon.compiler.sources import prepared
from tenon.errors import CompileWarning, OptionError
from tenon.support.files import Inputs, StrPath, memory_file, path_of, protect, replacing

LINALG = "linalg-on-tensors"
BYTECODE_SUFFIX = ".mlirbc"


class ExportedModule:
    """An MLIR module, with its weights. `str()` gives its text, and `bytes()` its bytecode."""

    def __init__(self, bytecode: bytes, sources: Inputs | None = None) -> None:
        self._bytecode = bytecode
        self._sources = sources or {}

    def __getstate__(self) -> dict[str, Any]:
        """Without the paths of this machine."""
        return {"_bytecode": self._bytecode}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._bytecode, self._sources = state["_bytecode"], {}

    def __bytes__(self) -> bytes:
        return self._bytecode

    def __str__(self) -> str:
        return self._text.decode()

    def __repr__(self) -> str:
        return f"<tenon.ExportedModule: {LINALG}, {len(self._bytecode):,} bytes>"

    def save(self, path: StrPath) -> None:
        """Writes bytecode if `path` ends in `.mlirbc`, and text otherwise."""
        protect(self._sources, path)
        content = self._bytecode if os.fsdecode(path).endswith(BYTECODE_SUFFIX) else self._text
        with replacing(path) as file:
            file.write(content)

    @functools.cached_property
    def _text(self) -> bytes:
        with memory_file("tenon-bytecode") as file:
            file.write(self._bytecode)
            file.flush()
            return _output_of([path_of(file), "--print-export"], [file])


def export(
    source: Any,
    example_inputs: Any = None,
    *,
    output_type: Any = LINALG,
    dynamic_shapes: Any = None,
    shape: Shapes | None = None,
    assume: str | Iterable[str] = (),
    outputs: str | Iterable[str] = (),
    data_dir: StrPath | None = None,
    function: str | None = None,
    fake_weights: bool = False,
    demote: str | Iterable[str] = (),
    func_name: str | None = None,
    progress: Progress | None = None,
) -> ExportedModule:
    """Turns a model into linalg on tensors, for another MLIR compiler.

    `output_type` may be spelled in any of torch-mlir's ways. `demote` names some of `"i64"` and
    `"f64"`, which become 32 bits wide. `func_name` names the function: by default it is `main`, or
    what an MLIR source calls it. The other arguments are as in `compile`.
    """
    if str(getattr(output_type, "name", output_type)).lower().replace("_", "-") != LINALG:
        raise OptionError(f"output_type must be {LINALG!r}, not {output_type!r}")
    options = option_flags(shape or {}, assume, outputs, None, function, fake_weights, ())
    options += ["--emit=linalg", *export_flags(demote, func_name, is_bytecode=True)]
    messages: list[str] = []
    with prepared(
        source,
        example_inputs=example_inputs,
        dynamic_shapes=dynamic_shapes,
        data_dir=data_dir,
        options=options,
    ) as model:
        try:
            flags = [*model.flags, *options]
            bytecode = _output_of(
                flags, model.files, warn=messages.append, progress=progress, inputs=model.inputs
            )
        finally:
            for message in messages:
                warnings.warn(message, CompileWarning, stacklevel=2)
    return ExportedModule(bytecode, model.inputs)


def export_flags(
    demote: str | Iterable[str], func_name: str | None, is_bytecode: bool
) -> list[str]:
    lists = [demote] if isinstance(demote, str) else demote
    flags = [f"--demote={name.strip()}" for each in lists for name in str(each).split(",")]
    if func_name == "":
        raise OptionError("--func-name: the name is empty")
    if func_name is not None:
        flags.append(f"--func-name={func_name}")
    return [*flags, "--emit-bytecode"] if is_bytecode else flags


def _output_of(flags: Sequence[str], files: Sequence[BinaryIO], **settings: Any) -> bytes:
    with memory_file("tenon-export") as output:
        run_compiler([*flags, "-o", path_of(output)], files=[output, *files], **settings)
        return output.read()
