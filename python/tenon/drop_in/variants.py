"""The compiled forms of one ONNX model.

Most have one. ONNX Runtime also takes feeds that the file's signature does not describe, and each
kind of those is compiled when it first comes.
"""

import contextlib
import mmap
import os
import warnings
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tenon._cache import Content, load_or_compile
from tenon.drop_in.description import Declared, Description, describe, without_initializers
from tenon.drop_in.options import SessionOptions, shows_warnings
from tenon.errors import CompileWarning
from tenon.model import Model

DATA_FOLDER_ENTRY = "session.model_external_initializers_file_folder_path"


@dataclass(frozen=True)
class Variant:
    overridden: tuple[str, ...] = ()
    """The initializers that are fed."""
    ranks: tuple[tuple[str, int], ...] = ()
    """Of the inputs whose rank the file leaves open."""
    untied: tuple[str, ...] = ()
    """The names of dims that differ from one input to another."""


def read_description(source: Content) -> Description | None:
    """None unless it is an ONNX model."""
    try:
        return describe(_view(source))
    except (OSError, ValueError):
        return None


def _view(source: Content) -> memoryview:
    if not isinstance(source, Path):
        return memoryview(source)
    if not source.is_file():
        raise ValueError("it is no regular file")
    with source.open("rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))


class Variants:
    def __init__(self, source: Content, description: Description, options: SessionOptions) -> None:
        self._source = source.absolute() if isinstance(source, Path) else source
        self._description = description
        self._options = options
        usual = (
            source.parent if isinstance(source, Path) else options._entries.get(DATA_FOLDER_ENTRY)
        )
        self._data_dir = Path(usual or ".").absolute()
        self._unranked = [each.name for each in description.inputs if not each.has_rank]
        self._overridable = [each.name for each in description.overridable]
        self._models: dict[Variant, Model] = {}

    def usual(self) -> Model | None:
        """None if it takes a feed to tell."""
        return None if self._unranked else self._model(Variant())

    def for_feed(self, feed: Mapping[str, Any], untied: tuple[str, ...] = ()) -> Model:
        overridden = tuple(name for name in self._overridable if name in feed)
        ranks = tuple((name, np.ndim(feed[name])) for name in self._unranked)
        return self._model(Variant(overridden, ranks, untied))

    def disagreeing_dims(self, feed: Mapping[str, Any]) -> tuple[str, ...]:
        sizes = defaultdict(set)
        for each in self._description.inputs:
            shape = getattr(feed[each.name], "shape", ())
            if len(shape) == len(each.shape):
                for dim, size in zip(self.shape_of(each), shape, strict=True):
                    sizes[dim].add(size)
        return tuple(dim for dim in sizes if isinstance(dim, str) and len(sizes[dim]) > 1)

    def shape_of(self, value: Declared) -> list[int | str | None]:
        """With the sizes that the options give to free dims."""
        by_name, by_denotation = self._options._sizes_by_name, self._options._sizes_by_denotation
        return [
            dim if isinstance(dim, int) else by_name.get(dim or "", by_denotation.get(meaning, dim))
            for dim, meaning in zip(value.shape, map(str.lower, value.denotations), strict=True)
        ]

    def _model(self, variant: Variant) -> Model:
        if variant not in self._models:
            threads = max(self._options.intra_op_num_threads, 0) or None
            shapes = self._shapes(variant)
            files = self._external_files()

            def compile() -> Model:
                return self._compile(variant, shapes, threads)

            self._models[variant] = (
                compile()
                if files is None
                else load_or_compile(
                    [self._source, *files], [astuple(variant), shapes], compile, threads
                )
            )
        return self._models[variant]

    def _shapes(self, variant: Variant) -> dict[str, list[int | str]]:
        """The compiler's option, in which `?` keeps a dim."""
        shapes: dict[str, list[int | str]] = {name: ["?"] * rank for name, rank in variant.ranks}
        for position, each in enumerate(self._description.inputs):
            dims: list[int | str] = ["?"] * len(each.shape)
            for axis, dim in enumerate(self.shape_of(each)):
                if dim in variant.untied:
                    dims[axis] = f"input{position}_axis{axis}"
                elif isinstance(dim, int) and dim != each.shape[axis]:
                    dims[axis] = dim
            if set(dims) - {"?"}:
                shapes[each.name] = dims
        return shapes

    def _external_files(self) -> list[Path] | None:
        """None if one is missing or may not be read, which the compiler then explains."""
        folder = Path(os.path.realpath(self._data_dir))
        # In a Hugging Face cache the model and its data are links into one folder of blobs.
        blobs = self._source.resolve().parent if isinstance(self._source, Path) else folder
        files = []
        for location in self._description.external_files:
            if "\0" in location:
                return None
            file = Path(os.path.realpath(folder / os.path.normpath(location)))
            may_be_read = file.is_relative_to(folder) or file.parent == blobs
            if not (may_be_read and os.path.isfile(file)):  # noqa: PTH113
                return None
            files.append(file)
        return files

    def _compile(self, variant: Variant, shapes: Mapping[str, Any], threads: int | None) -> Model:
        from tenon.compiler import compile

        source = self._source
        if variant.overridden:
            source = without_initializers(_view(source), variant.overridden)
        with contextlib.ExitStack() as stack:
            if not shows_warnings(self._options):
                stack.enter_context(warnings.catch_warnings())
                warnings.simplefilter("ignore", CompileWarning)
            return compile(source, shape=shapes, data_dir=self._data_dir, threads=threads)
