"""`tenon.export`. Stored pickles name `ExportedModule` by this module, so it cannot move."""

import functools
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

from typing_extensions import Unpack

from tenon.compiler.child import Progress, run_compiler
from tenon.compiler.options import (
    EXPORT_KINDS,
    ExportOptions,
    check_keywords,
    flags_for,
    lists_options,
)
from tenon.compiler.sources import prepared
from tenon.errors import CompileWarning, OptionError
from tenon.support.files import Inputs, StrPath, memory_file, path_of, protect, replacing

BYTECODE_SUFFIX = ".mlirbc"


class ExportedModule:
    """An MLIR module. `str()` gives its text, and `bytes()` its bytecode."""

    def __init__(self, bytecode: bytes, sources: Inputs | None = None) -> None:
        self._bytecode = bytecode
        self._sources = sources or {}

    def __getstate__(self) -> dict[str, Any]:
        """Leaves out the source paths, which mean nothing on another machine."""
        return {"_bytecode": self._bytecode}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._bytecode, self._sources = state["_bytecode"], {}

    def __bytes__(self) -> bytes:
        return self._bytecode

    def __str__(self) -> str:
        return self._text.decode()

    def __repr__(self) -> str:
        return f"<tenon.ExportedModule: {len(self._bytecode):,} bytes>"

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


@lists_options(ExportOptions)
def export(
    source: Any,
    example_inputs: Any = None,
    *,
    output_type: Any = "linalg-on-tensors",
    dynamic_shapes: Any = None,
    data_dir: StrPath | None = None,
    progress: Progress | None = None,
    **options: Unpack[ExportOptions],
) -> ExportedModule:
    """Turns a model into a module for another MLIR compiler, by default linalg on tensors.

    `output_type` may be spelled in any of torch-mlir's ways. The other arguments are as in
    `compile`.
    """
    check_keywords("export", options, ExportOptions)
    spelling = str(getattr(output_type, "name", output_type)).lower().replace("_", "-")
    if spelling not in EXPORT_KINDS:
        known = " or ".join(map(repr, EXPORT_KINDS))
        raise OptionError(f"output_type must be {known}, not {output_type!r}")
    flags = [f"--emit={EXPORT_KINDS[spelling]}", "--emit-bytecode"]
    flags += flags_for(options, ExportOptions)
    messages: list[str] = []
    with prepared(
        source,
        example_inputs=example_inputs,
        dynamic_shapes=dynamic_shapes,
        data_dir=data_dir,
        options=flags,
    ) as model:
        protect(model.inputs, weights := options.get("external_weights"))
        try:
            bytecode = _output_of(
                [*model.flags, *flags],
                model.files,
                warn=messages.append,
                progress=progress,
                inputs=model.inputs,
            )
        finally:
            for message in messages:
                warnings.warn(message, CompileWarning, stacklevel=2)
    if weights:
        model.inputs[Path(os.path.realpath(weights))] = "the module's weights"
    return ExportedModule(bytecode, model.inputs)


def _output_of(flags: Sequence[str], files: Sequence[BinaryIO], **settings: Any) -> bytes:
    with memory_file("tenon-export") as output:
        run_compiler([*flags, "-o", path_of(output)], files=[output, *files], **settings)
        return output.read()
