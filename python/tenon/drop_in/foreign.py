"""ONNX Runtime's own classes: reads its options, and finds its session."""

import contextlib
import copy
import dataclasses
import enum
import functools
import weakref
from collections.abc import Callable
from typing import Any

from tenon.drop_in.options import (
    CACHE_BYTES_ENTRY,
    COMPILER_OPTIONS,
    DATA_FOLDER_ENTRY,
    ENTRY_PREFIX,
    REFUSED_ENTRIES,
    RunOptions,
    SessionOptions,
)
from tenon.model.limits import Limits

# ONNX Runtime cannot list its entries, but tells the value of each.
KNOWN_ENTRIES = (
    DATA_FOLDER_ENTRY,
    CACHE_BYTES_ENTRY,
    "session.save_model_format",
    *REFUSED_ENTRIES,
    *(ENTRY_PREFIX + name for name in COMPILER_OPTIONS),
)
# What these methods set cannot be read back.
SETTERS = [
    *(name for name in vars(SessionOptions) if name.startswith(("add_", "register_"))),
    "add_active_adapter",
]

_calls: weakref.WeakKeyDictionary[Any, list[tuple[str, tuple[Any, ...]]]] = (
    weakref.WeakKeyDictionary()
)
_limits: weakref.WeakKeyDictionary[Any, Limits] = weakref.WeakKeyDictionary()


def original_session_class() -> Any:
    """ONNX Runtime's `InferenceSession`, even under the overlay. A reference must not be Tenon."""
    from onnxruntime import InferenceSession

    return InferenceSession.__base__ if hasattr(InferenceSession, "_tenon") else InferenceSession


def own_options(given: Any) -> SessionOptions:
    """A copy of `given`, which is None, or the `SessionOptions` of either engine."""
    if given is None or isinstance(given, SessionOptions):
        return copy.deepcopy(given) or SessionOptions()
    if not hasattr(given, "get_session_config_entry"):
        raise TypeError(f"sess_options must be a SessionOptions, not {type(given).__name__}")
    options = SessionOptions()
    for field in dataclasses.fields(options):
        if hasattr(given, field.name):
            value, kind = getattr(given, field.name), type(getattr(options, field.name))
            setattr(options, field.name, kind(int(value)) if issubclass(kind, enum.Enum) else value)
    for key in KNOWN_ENTRIES:
        with contextlib.suppress(RuntimeError):
            options.add_session_config_entry(key, given.get_session_config_entry(key))
    for name, arguments in _calls.get(given, ()):
        getattr(options, name)(*arguments)
    return options


def record_setters(kind: type) -> None:
    """Makes a class of ONNX Runtime's options keep its calls for `own_options` or `limits_of`."""

    def recording(name: str, setter: Callable[..., None]) -> Callable[..., None]:
        def record(self: Any, *arguments: Any) -> None:
            setter(self, *arguments)
            _calls.setdefault(self, []).append((name, arguments))

        return record

    for name in SETTERS:
        if hasattr(kind, name):
            setattr(kind, name, recording(name, getattr(kind, name)))


def limits_of(options: Any) -> Limits:
    """`options` is None, or the `RunOptions` of either engine."""
    if options is None or isinstance(options, RunOptions):
        return (options or RunOptions())._limits
    if not hasattr(options, "terminate"):
        raise TypeError(f"run_options must be a RunOptions, not {type(options).__name__}")
    for name, arguments in _calls.get(options, ()):
        getattr(RunOptions(), name)(*arguments)
    if options not in _limits:
        _follow_terminate(type(options))  # type: ignore[arg-type]
        limits = _limits.setdefault(options, Limits())
        limits._is_cancelled = options.terminate
    return _limits[options]


@functools.cache
def _follow_terminate(kind: Any) -> None:
    """Makes ONNX Runtime's `terminate` also stop the calls that Tenon is running."""
    original = kind.terminate

    def terminate(self: Any, value: bool) -> None:
        original.__set__(self, value)
        _limits.setdefault(self, Limits())._is_cancelled = bool(value)

    kind.terminate = property(original.__get__, terminate, doc=original.__doc__)
