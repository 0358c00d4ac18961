"""Replaces names in `onnxruntime`, and in the modules that have imported them already."""

import functools
import sys
import types
from collections.abc import Callable
from typing import Any

import onnxruntime

from tenon.drop_in.foreign import record_setters
from tenon.drop_in.options import set_default_logger_severity
from tenon.drop_in.overlay.session import InferenceSession, IOBinding
from tenon.support.random import set_seed


@functools.cache
def install() -> None:
    record_setters(onnxruntime.SessionOptions)
    record_setters(onnxruntime.RunOptions)
    replacements: dict[str, Any] = {"InferenceSession": InferenceSession, "IOBinding": IOBinding}
    for own in (set_seed, set_default_logger_severity):
        replacements[own.__name__] = _both(getattr(onnxruntime, own.__name__), own)
    originals = [(name, getattr(onnxruntime, name)) for name in replacements]

    for module in list(sys.modules.values()):
        # A lazy module would load itself if it were asked for an attribute.
        if issubclass(type(module), types.ModuleType):
            names = object.__getattribute__(module, "__dict__")
            for name, original in originals:
                if names.get(name) is original:
                    names[name] = replacements[name]

    base = InferenceSession.__base__
    for kind in type.__subclasses__(base):
        if kind is not InferenceSession:
            bases = (InferenceSession if each is base else each for each in kind.__bases__)
            kind.__bases__ = tuple(bases)


def _both(original: Callable[[int], None], own: Callable[[int], None]) -> Callable[[int], None]:
    @functools.wraps(own)
    def set_in_both(value: int) -> None:
        original(value)
        own(value)

    return set_in_both
