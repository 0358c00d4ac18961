"""Imports the large libraries once, before the processes of the models are forked."""

import atexit
import contextlib
import gc
import importlib
import io
import logging
import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from tenon.suite.catalogue import Architecture
from tenon.suite.subjects import BuiltIn, Subject

MODULES = {
    "transformers": ["tenon.suite.export.hugging_face", "transformers.modeling_utils"],
    "timm": ["timm"],
    "torchvision": ["torchvision"],
}
# Tracing makes millions of objects. Looking for cycles among them less often saves time.
OBJECTS_BETWEEN_COLLECTIONS = 100_000
# Exporting one model imports much of what the others need, and fills PyTorch's caches.
REHEARSAL = Subject("", "export", Architecture("transformers", "llama"))


def preload(subjects: Sequence[Subject], to_export: Sequence[Subject]) -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    routes = {each.route for each in to_export} - {"tf2onnx"}
    if routes or any(each.route == "export" for each in subjects):
        with _quietly():
            import torch

            # A pool of threads does not survive a fork.
            torch.set_num_threads(1)
            importlib.import_module("torch._export.serde.serialize")
            importlib.import_module("tenon.compiler.fx.program")
            importlib.import_module("tenon.suite.export.routes").warm_up(routes)
    for library in {_library_of(each) for each in to_export}:
        with _quietly():
            for name in MODULES.get(library, ()):
                importlib.import_module(name)
    if sum(each.name.startswith("transformers/") for each in to_export) > 1:
        with _quietly():
            importlib.import_module("tenon.suite.export.routes").rehearse(REHEARSAL)
    gc.freeze()
    # Some libraries complain of leaks if their objects outlive the interpreter.
    atexit.register(gc.unfreeze)


def _library_of(subject: Subject) -> str:
    if isinstance(subject.source, BuiltIn):
        return subject.source.family.library
    return "" if isinstance(subject.source, Path) else subject.source.library


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Hides import errors: a missing library is reported later, for each model that needs it."""
    logging.disable(logging.WARNING)
    try:
        with (
            contextlib.suppress(ImportError),
            contextlib.redirect_stdout(io.StringIO()),
            warnings.catch_warnings(),
        ):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(logging.NOTSET)
