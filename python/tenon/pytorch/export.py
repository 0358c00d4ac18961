"""Gets an `ExportedProgram` from a module, a function, a TorchScript module or a `.pt2` file."""

import contextlib
import io
import logging
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from tenon.errors import CompileError, OptionError

OWN_FOLDERS = (Path(torch.__file__).parent, Path(__file__).parent.parent)
SCRIPTED = (torch.jit.ScriptModule, torch.jit.ScriptFunction)


def load_program(file: Path | bytes, title: str) -> Any:
    # PyTorch logs the cause with its stack, and then raises an error that refers to the log.
    causes: list[Any] = []
    logger = logging.getLogger("torch.export")

    def intercept(record: logging.LogRecord) -> bool:
        causes.extend(record.exc_info[1:2] if record.exc_info else ())
        return False

    logger.addFilter(intercept)
    try:
        with file.open("rb") if isinstance(file, Path) else io.BytesIO(file) as stream:
            return torch.export.load(stream)
    except Exception as error:
        raise _not_loaded(title, [*causes, error][0]) from error
    finally:
        logger.removeFilter(intercept)


def load_script(file: Path | bytes, title: str) -> Any:
    # Newer versions of PyTorch no longer have this as `torch.jit.load`.
    from torch.jit._serialization import load

    try:
        return load(file if isinstance(file, Path) else io.BytesIO(file), map_location="cpu")
    except Exception as error:
        raise _not_loaded(title, error) from error


def _not_loaded(title: str, cause: BaseException) -> CompileError:
    reason = _first_paragraph(cause)
    return CompileError(f"{title}: torch {torch.__version__} cannot load it: {reason}")


def export_program(model: Any, example_inputs: Any, dynamic_shapes: Any) -> Any:
    """`example_inputs` is a tuple of positional arguments, a dict of named ones, or one tensor."""
    if isinstance(model, torch.export.ExportedProgram):
        if example_inputs is not None or dynamic_shapes is not None:
            raise OptionError("an exported program takes no example_inputs or dynamic_shapes")
        return model
    if example_inputs is None:
        raise OptionError(
            f"a {type(model).__name__} must be exported, which needs example inputs: "
            "tenon.compile(model, (x, y), dynamic_shapes=...)"
        )
    if isinstance(example_inputs, dict):
        args, kwargs = (), example_inputs
    else:
        is_sequence = isinstance(example_inputs, (tuple, list))
        args, kwargs = tuple(example_inputs) if is_sequence else (example_inputs,), {}
    if isinstance(model, SCRIPTED):
        return _convert_script(model, args, kwargs, dynamic_shapes)
    module = _as_module(model)
    try:
        with _keeping_lengths_dynamic() if dynamic_shapes else contextlib.nullcontext():
            return torch.export.export(module, args, kwargs, dynamic_shapes=dynamic_shapes)
    except Exception as error:
        message = f"torch.export fails{_users_line(error)}: {_first_paragraph(error)}"
        raise CompileError(message) from error


@contextlib.contextmanager
def _keeping_lengths_dynamic() -> Iterator[None]:
    """By default PyTorch unrolls an LSTM or a GRU to learn its shapes, which fixes its length."""
    from torch.export import _patches

    with (
        _patches.register_lstm_while_loop_decomposition(),
        _patches.register_gru_while_loop_decomposition(),
    ):
        yield


def _as_module(model: Any) -> Any:
    if isinstance(model, torch.nn.Module):
        return getattr(model, "_orig_mod", model)
    module = torch.nn.Module()
    module.forward = model
    return module


def _convert_script(model: Any, args: tuple[Any, ...], kwargs: Any, dynamic_shapes: Any) -> Any:
    from torch._export.converter import TS2EPConverter

    if dynamic_shapes is not None or kwargs:
        raise OptionError(
            "a TorchScript module takes its example inputs as a tuple, and no dynamic_shapes: "
            "all its dims are dynamic where they can be"
        )
    try:
        return TS2EPConverter(model, args).convert()
    except Exception as error:
        raise CompileError(
            f"the TorchScript module cannot be converted ({_first_paragraph(error)}); pass the "
            "torch.nn.Module that it was made from, or export that with torch.export"
        ) from error


def _users_line(error: BaseException) -> str:
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        path = Path(frame.filename)
        if path.is_file() and not any(map(path.is_relative_to, OWN_FOLDERS)):
            return f" at {frame.filename}:{frame.lineno}"
    return ""


def _first_paragraph(error: BaseException) -> str:
    return str(error).strip().split("\n\n")[0] or type(error).__name__
