"""Which files may be loaded as programs. Content cannot say so: a stranger chooses that."""

import os
from pathlib import Path
from typing import Any

from tenon.errors import CompileError

# A model's source, which callers take for data. The runtime refuses to load these names too.
DATA_SUFFIXES = (".onnx", ".mlir", ".mlirbc")


def is_named_as_data(path: str | os.PathLike[str]) -> bool:
    return os.fsdecode(path).lower().endswith(DATA_SUFFIXES)


def named_program(source: Any, suffix: str, kind: str) -> Path:
    """The path of `source`, which can run code, if its name says so."""
    title = "the model in memory"
    if isinstance(source, (str, os.PathLike)):
        if (path := Path(os.fsdecode(source))).suffix.lower() == suffix:
            return path
        title = f"'{path}'"
    raise CompileError(
        f"{title} is {kind}, which can run any code; "
        f"if you trust it, give the path of a file whose name ends in {suffix}"
    )
