"""Turns any kind of source into the compiler's arguments. Only PyTorch sources import torch."""

import contextlib
import os
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

from tenon.compiler.child import describe_memory_limit
from tenon.compiler.reproducer import saving_reproducer
from tenon.compiler.trust import is_named_as_data, named_program
from tenon.compiler.written import WEIGHTS_FILE, WrittenSource
from tenon.errors import CompileError, OptionError
from tenon.support.files import Inputs, StrPath, memory_file, path_of

IN_MEMORY = "<model in memory>"
BYTES = (bytes, bytearray, memoryview)
PROGRAM_MEMBERS = {"archive_format", "serialized_exported_program.json"}


@dataclass
class Prepared:
    flags: list[str]
    files: list[BinaryIO] = field(default_factory=list)
    inputs: Inputs = field(default_factory=dict)
    """The files read so far. Pass it to `run_compiler`, which adds the compiler's reads."""


@contextlib.contextmanager
def prepared(
    source: Any,
    *,
    example_inputs: Any = None,
    dynamic_shapes: Any = None,
    data_dir: StrPath | None = None,
    options: Sequence[str] = (),
) -> Iterator[Prepared]:
    """Yields the compiler's arguments for `source`, which are valid until the block ends.

    `options` are the other flags that the compiler will get; some affect a PyTorch export.
    """
    title = os.fsdecode(source) if isinstance(source, (str, os.PathLike)) else IN_MEMORY
    inputs = {} if title == IN_MEMORY else {Path(os.path.realpath(title)): "the model"}
    is_bytes = isinstance(source, BYTES)
    source = _loaded(source, title, example_inputs)
    if _is_for_export(source, example_inputs):
        from tenon.compiler.fx.export import source_of

        source = source_of(source, example_inputs, dynamic_shapes, options)
    elif example_inputs is not None or dynamic_shapes is not None:
        raise OptionError("example_inputs and dynamic_shapes are for PyTorch modules; use shape")

    data = [] if data_dir is None else [f"--data-dir={os.fsdecode(data_dir)}"]
    if isinstance(source, WrittenSource):
        source.declare_ops(options)
        with _written(source, title, is_bytes) as written:
            yield Prepared(written.flags, written.files, inputs)
    elif isinstance(source, (str, os.PathLike)):
        path = Path(title)
        with saving_reproducer({path.name: path}, Path(data_dir or path.parent)):
            yield Prepared([*_path_flags(title), *data], inputs=inputs)
    else:
        with memory_file("tenon-source") as copy:
            copy.write(_bytes_of(source))
            copy.flush()
            with saving_reproducer({}):
                yield Prepared([path_of(copy), f"--display-name={title}", *data], [copy])


def _loaded(source: Any, title: str, example_inputs: Any) -> Any:
    """Loads a `.pt2` or TorchScript archive, and returns any other source unchanged."""
    members = _archive_members(source)
    if members & PROGRAM_MEMBERS:
        named_program(source, ".pt2", "a PyTorch program")
    elif "constants.pkl" not in members or example_inputs is None:
        return source
    elif is_named_as_data(title):
        named_program(source, ".pt", "a TorchScript module")
    file = bytes(source) if isinstance(source, BYTES) else Path(title)
    _check_archive(file, title)
    _import_torch(f"{title} is a PyTorch program")
    from tenon.compiler.fx.export import load_program, load_script

    return (load_program if members & PROGRAM_MEMBERS else load_script)(file, title)


def _check_archive(file: Path | bytes, title: str) -> None:
    """Verifies the checksums, which PyTorch does not. It may have written them as 0, for none."""
    try:
        with zipfile.ZipFile(BytesIO(file) if isinstance(file, bytes) else file) as archive:
            for member in archive.infolist():
                with archive.open(member) as contents:
                    while member.CRC and contents.read(1 << 20):
                        pass
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError) as error:
        raise CompileError(f"{title}: the file is damaged ({error}); copy it again") from None


@contextlib.contextmanager
def _written(source: WrittenSource, title: str, is_bytes: bool) -> Iterator[Prepared]:
    try:
        with _unnamed(source, is_bytes) if title == IN_MEMORY else _in_folder(source) as written:
            written.flags.append(f"--display-name={title}")
            yield written
    except CompileError as error:
        notes = [f"{op}: {note}" for op, note in source.notes.items() if op in str(error)]
        if not notes:
            raise
        raise type(error)("\n".join([str(error), *notes])) from None


@contextlib.contextmanager
def _unnamed(source: WrittenSource, is_bytes: bool) -> Iterator[Prepared]:
    """Writes to anonymous files, so a kill leaves nothing. A module's weights stay out of RAM.

    The compiler writes nothing to the disk if one of its files is in memory.
    """
    with (
        memory_file("tenon-source") if is_bytes else tempfile.TemporaryFile() as text,
        memory_file("tenon-weights") if is_bytes else tempfile.TemporaryFile() as weights,
    ):
        text.write(source.write(weights).encode())
        text.flush()
        weights.flush()
        with saving_reproducer({}):
            yield Prepared([path_of(text), f"--data-dir={path_of(weights)}"], [text, weights])


@contextlib.contextmanager
def _in_folder(source: WrittenSource) -> Iterator[Prepared]:
    """Writes to a temporary folder, so that a crash can leave a reproducer."""
    with tempfile.TemporaryDirectory(prefix="tenon-") as folder:
        files = {name: Path(folder, name) for name in ("model.mlir", WEIGHTS_FILE)}
        with files[WEIGHTS_FILE].open("wb") as weights:
            files["model.mlir"].write_text(source.write(weights))
        with saving_reproducer(files):
            yield Prepared([str(files["model.mlir"])])


def _path_flags(name: str) -> list[str]:
    """Gives the compiler a model's path, even one that looks like an option or an option file."""
    if name.startswith(("-", "@")):
        return [str(Path.cwd() / name), f"--display-name={name}"]
    return [name]


def _archive_members(source: Any) -> set[str]:
    """The base names of the files in a zip archive. Empty for any other source."""
    if isinstance(source, BYTES) and bytes(source[:2]) == b"PK":
        file: Path | BytesIO = BytesIO(source)
    elif isinstance(source, (str, os.PathLike)) and os.path.isfile(source):  # noqa: PTH113
        file = Path(os.fsdecode(source))
    else:
        return set()
    try:
        with zipfile.ZipFile(file) as archive:
            return {name.rpartition("/")[2] for name in archive.namelist()}
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile):
        return set()


def _is_for_export(source: Any, example_inputs: Any) -> bool:
    torch = sys.modules.get("torch")
    if torch is None:
        return False
    kinds = (torch.export.ExportedProgram, torch.nn.Module, torch.jit.ScriptFunction)
    return isinstance(source, kinds) or (callable(source) and example_inputs is not None)


def _import_torch(reason: str) -> None:
    try:
        import torch  # noqa: F401
    except ModuleNotFoundError:
        raise CompileError(
            f"{reason}, and reading it needs PyTorch: pip install 'tenon-compiler[torch]'"
        ) from None
    except (ImportError, OSError, MemoryError) as error:
        limit = describe_memory_limit()
        cause = f"perhaps for lack of memory: {limit}" if limit else "for this reason"
        raise CompileError(f"{reason}, and PyTorch does not load, {cause}\n  {error!r}") from None


def _bytes_of(source: Any) -> bytes | bytearray | memoryview:
    if isinstance(source, BYTES):
        return source
    if type(source).__name__ != "ModelProto":
        raise CompileError(
            f"cannot compile a {type(source).__name__}; give a path, bytes, an onnx.ModelProto, "
            "a torch.export.ExportedProgram or a torch.nn.Module"
        )
    try:
        return bytes(source.SerializeToString())
    except Exception as error:
        raise CompileError(
            f"cannot serialise the model ({error}); one over 2 GB must be saved with external "
            "data, and compiled by its path"
        ) from error
