"""Decides which files may run code. It goes by name, since an attacker controls the content."""

import os
from pathlib import Path
from typing import Any

from tenon.errors import CompileError

# Users take such files for plain data. The runtime refuses to load these names too.
DATA_SUFFIXES = (".onnx", ".mlir", ".mlirbc")


def is_named_as_data(path: str | os.PathLike[str]) -> bool:
    return os.fsdecode(path).lower().endswith(DATA_SUFFIXES)


def named_program(source: Any, suffix: str, kind: str) -> Path:
    """Returns the path of `source`, which can run code. Raises unless its suffix is `suffix`."""
    title = "the model in memory"
    if isinstance(source, (str, os.PathLike)):
        if (path := Path(os.fsdecode(source))).suffix.lower() == suffix:
            return path
        title = f"'{path}'"
    raise CompileError(
        f"{title} is {kind}, which can run any code; "
        f"if you trust it, give the path of a file whose name ends in {suffix}"
    )
