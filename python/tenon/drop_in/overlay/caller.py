"""The package that opens a session, and the models that it ships."""

import contextlib
import functools
import inspect
import sys
from pathlib import Path


def calling_package() -> str:
    frame = inspect.currentframe()
    package = "tenon"
    while frame and package == "tenon":
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        frame = frame.f_back
    return package


def is_shipped(model: bytes) -> bool:
    """Whether `model` is also an .onnx file in the calling package.

    Its weights are then on disk already, so a cache reveals nothing.
    """
    for folder in getattr(sys.modules.get(calling_package()), "__path__", ()):
        with contextlib.suppress(OSError):
            for size, path in _models_in(folder):
                if size == len(model) and path.read_bytes() == model:
                    return True
    return False


@functools.cache
def _models_in(folder: str) -> list[tuple[int, Path]]:
    return [(path.stat().st_size, path) for path in Path(folder).rglob("*.onnx")]
