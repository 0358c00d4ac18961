"""Opens a session's model files, and detects whether they change before a later compile."""

import mmap
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tenon import _runtime
from tenon.compiler.cache import Content, stamps_of
from tenon.compiler.options import CodegenOptions, flags_for
from tenon.compiler.trust import named_program
from tenon.drop_in.description import describe
from tenon.errors import CompileError, OptionError
from tenon.model import ARTIFACT_MAGIC, Model, load
from tenon.support.files import is_stored


def view(content: Content) -> memoryview:
    if not isinstance(content, Path):
        return memoryview(content)
    if not content.is_file():
        raise ValueError("it is no regular file")
    with content.open("rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))


def open_other(
    content: Content, data_dir: str | None, threads: int | None, options: Mapping[str, Any]
) -> Model:
    """Loads or compiles a model that is not ONNX. The compiler reports a file that is no model."""
    try:
        is_artifact = view(content)[: len(ARTIFACT_MAGIC)] == ARTIFACT_MAGIC
    except (OSError, ValueError):
        is_artifact = False
    if is_artifact and (flags := flags_for(options, CodegenOptions)):
        raise OptionError(f"the model is compiled already, so {flags[0]} cannot apply")
    if is_artifact:
        return load(named_program(content, ".tenon", "a compiled model"), threads=threads)
    from tenon.compiler.compile import compile

    return compile(content, data_dir=data_dir, threads=threads, **options)


class Source:
    """An ONNX model as its session found it. Raises `ValueError` or `OSError` if it is not ONNX."""

    def __init__(self, content: Content, data_dir: str | None) -> None:
        self._content = content = content.absolute() if isinstance(content, Path) else content
        self._stamp = _stamps([content])
        self.data_dir = Path(data_dir).absolute() if data_dir else None
        """Where external data may lie. A model in memory has no such folder of its own."""
        if not data_dir and isinstance(content, Path) and is_stored(content):
            self.data_dir = content.parent
        data = view(content)
        self.description = described = describe(data)
        # A copy costs as much memory as the weights, so keep one only if variants are likely.
        is_kept = described.overridable or not all(each.has_rank for each in described.inputs)
        self._copy = bytes(data) if is_kept and isinstance(content, Path) else None
        self.external_files = self._find_external_files()
        self._external_stamps = _stamps(self.external_files or [])

    @contextmanager
    def unchanged(self) -> Iterator[Content]:
        """Yields the model. Raises if its files have changed, before or during the block."""
        content = self._content
        if self._copy is not None and _stamps([content]) != self._stamp:
            content = self._copy
        self._check(content)
        yield content
        self._check(content)

    def _check(self, content: Content) -> None:
        if isinstance(content, Path) and _stamps([content]) != self._stamp:
            changed = f"'{content}'"
        elif _stamps(self.external_files or []) != self._external_stamps:
            changed = f"the external data in '{self.data_dir}'"
        else:
            return
        raise CompileError(
            f"the model must be compiled for this feed, and {changed} has changed or gone "
            "since the session began; start a new session"
        )

    def _find_external_files(self) -> list[Path] | None:
        """None if one is missing or may not be read, which the compiler then explains."""
        model = bytes(self._content) if isinstance(self._content, Path) else b""
        folder = os.fsencode(self.data_dir or "")
        files = []
        for location in self.description.external_files:
            if not (file := _runtime.find_external_data(model, folder, location.encode())):
                return None
            files.append(Path(os.fsdecode(file)))
        return files


def _stamps(contents: Sequence[Content]) -> list[tuple[int, ...]] | None:
    try:
        return stamps_of(contents)
    except OSError:
        return None
