"""The compiled variants of one ONNX model.

Most models have one. But ONNX Runtime also accepts feeds that do not match the file's signature,
and each kind of those is compiled on first use.
"""

import contextlib
import os
import threading
import warnings
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tenon.compiler.cache import Content, load_or_compile
from tenon.compiler.options import CompileOptions, flags_for
from tenon.drop_in.description import Declared, without_initializers
from tenon.drop_in.options import (
    CACHE_BYTES_ENTRY,
    SessionOptions,
    compiler_options_of,
    shows_warnings,
)
from tenon.drop_in.source import Source, view
from tenon.errors import CompileError, CompileWarning
from tenon.model import Model

# What exporters write for an unknown dim. The compiler does not take two of these to be equal.
PLACEHOLDERS = ("?", "*", "-1", "None")


@dataclass(frozen=True)
class Variant:
    overridden: tuple[str, ...] = ()
    """The initializers that are fed."""
    ranks: tuple[tuple[str, int], ...] = ()
    """The ranks of the inputs for which the file gives none."""
    is_untied: bool = False
    """Whether dims of the same name may differ in size."""


def _is_name(dim: int | str | None) -> bool:
    return isinstance(dim, str) and dim not in PLACEHOLDERS


class Variants:
    def __init__(self, source: Source, options: SessionOptions) -> None:
        self._source = source
        self._description = description = source.description
        self._options = options
        self._unranked = [each.name for each in description.inputs if not each.has_rank]
        self._overridable = [each.name for each in description.overridable]
        self._models: dict[Variant, Model] = {}
        self._failures: dict[Variant, tuple[type[CompileError], str]] = {}
        # Keyed by process too: a forked child lacks the thread that would release a held lock.
        self._turns: dict[tuple[int, Variant], threading.Lock] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_turns": {}}

    def usual(self) -> Model | None:
        """The default variant, or None if an input's rank is only known from a feed."""
        return None if self._unranked else self._model(Variant())

    def for_feed(self, feed: Mapping[str, Any], is_untied: bool = False) -> Model:
        overridden = tuple(name for name in self._overridable if name in feed)
        ranks = tuple((name, np.ndim(feed[name])) for name in self._unranked)
        variant = Variant(overridden, ranks, is_untied)
        if model := self._models.get(variant):
            return model
        from tenon.drop_in.background import wait_for, within_limits

        turn = self._turns.setdefault((os.getpid(), variant), threading.Lock())

        def build() -> Model:
            try:
                return self._model(variant)
            finally:
                turn.release()

        wait_for(lambda seconds: turn.acquire(timeout=seconds))
        return within_limits(build)

    def has_disagreeing_dims(self, feed: Mapping[str, Any]) -> bool:
        sizes = defaultdict(set)
        for each in self._description.inputs:
            shape = getattr(feed[each.name], "shape", ())
            if len(shape) == len(each.shape):
                for dim, size in zip(self.shape_of(each), shape, strict=True):
                    sizes[dim].add(size)
        return any(_is_name(dim) and len(sizes[dim]) > 1 for dim in sizes)

    def shape_of(self, value: Declared) -> list[int | str | None]:
        """The declared shape, with the options' free-dim overrides applied."""
        by_name, by_denotation = self._options._sizes_by_name, self._options._sizes_by_denotation
        return [
            dim if isinstance(dim, int) else by_name.get(dim or "", by_denotation.get(meaning, dim))
            for dim, meaning in zip(value.shape, map(str.lower, value.denotations), strict=True)
        ]

    def _model(self, variant: Variant) -> Model:
        if variant in self._failures:
            kind, message = self._failures[variant]
            raise kind(message)
        if variant not in self._models:
            try:
                with self._source.unchanged() as content:
                    model = self._load_or_compile(content, variant)
            except CompileError as error:
                self._failures[variant] = type(error), str(error)
                raise
            self._models[variant] = model
        return self._models[variant]

    def _load_or_compile(self, content: Content, variant: Variant) -> Model:
        threads = max(self._options.intra_op_num_threads, 0) or None

        def build() -> Model:
            try:
                return self._compile(content, variant, threads)
            except CompileError:
                # The file may give the same name to dims that must differ.
                if not variant.is_untied and self._has_tied_dims():
                    with contextlib.suppress(CompileError):
                        return self._compile(content, replace(variant, is_untied=True), threads)
                raise

        if (files := self._source.external_files) is None:
            return build()
        options = self._compiler_options(variant)
        key = astuple(variant), flags_for(options, CompileOptions)
        custom = map(Path, options.get("custom_ops", ()))
        caches_bytes = self._options._entries.get(CACHE_BYTES_ENTRY) == "1"
        return load_or_compile([content, *files, *custom], key, build, threads, caches_bytes)

    def _compiler_options(self, variant: Variant) -> dict[str, Any]:
        return {"shape": self._shapes(variant), **compiler_options_of(self._options)}

    def _has_tied_dims(self) -> bool:
        uses = Counter(dim for each in self._description.inputs for dim in self.shape_of(each))
        return any(_is_name(dim) and count > 1 for dim, count in uses.items())

    def _shapes(self, variant: Variant) -> dict[str, list[int | str]]:
        """The value of the option `shape`, in which `?` leaves a dim as it is."""
        shapes: dict[str, list[int | str]] = {name: ["?"] * rank for name, rank in variant.ranks}
        for position, each in enumerate(self._description.inputs):
            dims: list[int | str] = ["?"] * len(each.shape)
            for axis, dim in enumerate(self.shape_of(each)):
                if variant.is_untied and _is_name(dim):
                    dims[axis] = f"input{position}_axis{axis}"
                elif isinstance(dim, int) and dim != each.shape[axis]:
                    dims[axis] = dim
            if set(dims) - {"?"}:
                shapes[each.name] = dims
        return shapes

    def _compile(self, content: Content, variant: Variant, threads: int | None) -> Model:
        # A start that finds its model in the cache does not wait for this import.
        from tenon.compiler.compile import compile

        if variant.overridden:
            content = without_initializers(view(content), variant.overridden)
        options, data_dir = self._compiler_options(variant), self._source.data_dir
        with contextlib.ExitStack() as stack:
            if not shows_warnings(self._options):
                stack.enter_context(warnings.catch_warnings())
                warnings.simplefilter("ignore", CompileWarning)
            return compile(content, data_dir=data_dir, threads=threads, **options)
