"""The public names of the package."""

from tenon.compiler.compile import compile
from tenon.drop_in.description import ModelMetadata, NodeArg
from tenon.drop_in.options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_device,
    set_default_logger_severity,
    set_default_logger_verbosity,
)
from tenon.drop_in.patch import patch_onnxruntime
from tenon.drop_in.session import InferenceSession
from tenon.drop_in.values import IOBinding, OrtValue
from tenon.errors import (
    CompileError,
    CompileWarning,
    DeadlineError,
    Error,
    InputError,
    InternalError,
    LoadError,
    OptionError,
    RunError,
)
from tenon.exporting import ExportedModule, export
from tenon.generation import generate
from tenon.generation.completion import Completion, Token
from tenon.generation.continuous import Batch
from tenon.model import Entry, Model, Session, load
from tenon.model.limits import Limits
from tenon.model.port import Port
from tenon.pretrained import from_pretrained
from tenon.support.random import set_seed

__all__ = [
    "Batch",
    "CompileError",
    "CompileWarning",
    "Completion",
    "DeadlineError",
    "Entry",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "ExportedModule",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InputError",
    "InternalError",
    "Limits",
    "LoadError",
    "Model",
    "ModelMetadata",
    "NodeArg",
    "OptionError",
    "OrtValue",
    "Port",
    "RunError",
    "RunOptions",
    "Session",
    "SessionOptions",
    "Token",
    "compile",
    "disable_telemetry_events",
    "export",
    "from_pretrained",
    "generate",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "load",
    "patch_onnxruntime",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]
