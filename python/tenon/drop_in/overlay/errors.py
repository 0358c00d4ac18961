"""Errors that are both Tenon's and ONNX Runtime's, so that either's `except` clauses catch them.

The class that ONNX Runtime raises depends on which of its parts notices the fault. So each error
here derives from every class that it may stand for.
"""

from onnxruntime.capi.onnxruntime_pybind11_state import (
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    NoSuchFile,
    RuntimeException,
)
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as Unsupported

from tenon import errors
from tenon.drop_in.session import MissingInputError as OwnMissingInputError


class _CallFault(InvalidArgument, Fail, RuntimeException, RuntimeError):  # type: ignore[misc]
    pass


class _ModelFault(InvalidArgument, Fail, InvalidGraph, Unsupported):  # type: ignore[misc]
    pass


class MissingInputError(OwnMissingInputError, _CallFault):
    pass


class InputError(errors.InputError, _CallFault):
    pass


class DeadlineError(errors.DeadlineError, _CallFault):
    pass


class RunError(errors.RunError, _CallFault):
    pass


class OptionError(errors.OptionError, _ModelFault):
    pass


class CompileError(errors.CompileError, _ModelFault):
    pass


class LoadError(errors.LoadError, _ModelFault):
    pass


class InternalError(errors.InternalError, Fail):  # type: ignore[misc]
    pass


class MissingModelError(CompileError, NoSuchFile):  # type: ignore[misc]
    pass


class NotOnnxError(CompileError, InvalidProtobuf):  # type: ignore[misc]
    pass


# Each comes before those whose base is more general.
KINDS = (
    MissingInputError,
    InputError,
    DeadlineError,
    RunError,
    OptionError,
    CompileError,
    LoadError,
    InternalError,
)


def for_both(error: errors.Error) -> Exception:
    for kind in KINDS:
        if isinstance(error, kind.__bases__[0]):
            return kind(str(error))
    return error
