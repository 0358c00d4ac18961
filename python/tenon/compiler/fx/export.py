"""Gets an `ExportedProgram` from a module, a function, a TorchScript module or a `.pt2` file."""

import contextlib
import inspect
import io
import logging
import traceback
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from tenon.compiler.fx import examples
from tenon.compiler.fx.arguments import demands_of
from tenon.compiler.fx.branches import Variant, trace_variants
from tenon.compiler.fx.program import ProgramSource
from tenon.compiler.fx.python_state import refusing_python_state, unseeded
from tenon.compiler.fx.signature import signature_of
from tenon.errors import CompileError, OptionError

OWN_FOLDERS = (Path(torch.__file__).parent, Path(__file__).parents[2])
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


def source_of(
    model: Any, example_inputs: Any, dynamic_shapes: Any, options: Sequence[str]
) -> ProgramSource:
    """`options` are the flags that the compiler will get."""

    def values_of(option: str) -> list[str]:
        return [flag.partition("=")[2] for flag in options if flag.startswith(f"{option}=")]

    keeps_outputs, carries = not values_of("--outputs"), bool(values_of("--carry"))
    if isinstance(model, torch.export.ExportedProgram):
        if example_inputs is not None or dynamic_shapes is not None:
            raise OptionError("an exported program takes no example_inputs or dynamic_shapes")
        return ProgramSource([Variant(model)], signature_of(model), keeps_outputs)
    if example_inputs is None:
        raise OptionError(
            f"a {type(model).__name__} must be exported, which needs example inputs: "
            "tenon.compile(model, (x, y), dynamic_shapes=...)"
        )
    if isinstance(model, SCRIPTED):
        convert = partial(_convert_script, model, example_inputs, dynamic_shapes)
        return ProgramSource(trace_variants(model, convert, carries), None, keeps_outputs)
    module = _as_module(model)
    trace = partial(export_program, module, example_inputs, dynamic_shapes, values_of("--shape"))
    arguments = examples.arguments_of(example_inputs)
    with refusing_python_state(module, arguments):
        variants = trace_variants(module, partial(unseeded, trace), carries)
    signature = inspect.signature(module.forward)
    return ProgramSource(variants, signature, keeps_outputs, demands_of(module, arguments))


def export_program(
    model: Any, example_inputs: Any, dynamic_shapes: Any, shapes: Sequence[str] = ()
) -> Any:
    """Traces a module or a function once. The trace assumes that dynamic sizes are at least 2."""
    module = _as_module(model)
    args, kwargs = examples.arguments_of(example_inputs)
    try:
        if isinstance(
            dynamic_shapes, (torch.export.ShapesCollection, torch.export.AdditionalInputs)
        ):
            # Resolve these now: a ShapesCollection knows the examples by their identity.
            dynamic_shapes = dynamic_shapes.dynamic_shapes(module, args, kwargs)
        kwargs = examples.in_order_of(inspect.signature(module.forward), kwargs)
        arguments = examples.separated((args, kwargs))
        if shapes:
            arguments, dynamic_shapes = examples.with_shapes(
                module, arguments, dynamic_shapes, shapes
            )
        with _keeping_lengths_dynamic() if dynamic_shapes else contextlib.nullcontext():
            return torch.export.export(module, *arguments, dynamic_shapes=dynamic_shapes)
    except Exception as error:
        message = f"torch.export fails{_users_line(error)}: {_first_paragraph(error)}"
        raise CompileError(message) from error


@contextlib.contextmanager
def _keeping_lengths_dynamic() -> Iterator[None]:
    """By default PyTorch unrolls an LSTM or a GRU to learn its shapes, which fixes its length.

    If opt_einsum is installed, as it is with JAX, its search for an order fixes an einsum's sizes.
    """
    from torch.backends import opt_einsum
    from torch.export import _patches

    with (
        _patches.register_lstm_while_loop_decomposition(),
        _patches.register_gru_while_loop_decomposition(),
        # Its own `flags` has no effect once a user has assigned to `enabled`.
        mock.patch.object(opt_einsum, "enabled", False),
    ):
        yield


def _as_module(model: Any) -> Any:
    if isinstance(model, torch.nn.Module):
        return getattr(model, "_orig_mod", model)
    module = torch.nn.Module()
    module.forward = model
    return module


def _convert_script(model: Any, example_inputs: Any, dynamic_shapes: Any) -> Any:
    from torch._export.converter import TS2EPConverter

    args, kwargs = examples.separated(examples.arguments_of(example_inputs))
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
