"""Compiles a neural network once into native CPU code that runs at every input shape."""

from tenon import _runtime
from tenon.compiler import compile
from tenon.errors import (
    CompileError,
    CompileWarning,
    Error,
    InputError,
    InternalError,
    LoadError,
    OptionError,
    RunError,
)
from tenon.model import Model, Port, Session, load

__version__ = _runtime.version

__all__ = [
    "CompileError",
    "CompileWarning",
    "Error",
    "InputError",
    "InternalError",
    "LoadError",
    "Model",
    "OptionError",
    "Port",
    "RunError",
    "Session",
    "compile",
    "load",
]
