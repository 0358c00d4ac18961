"""Finds the compiled code of a model: in its folder, in the cache, or by compiling it."""

import contextlib
import copy
import hashlib
import json
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
import transformers

from tenon.compiler.cache import digests_of, load_or_compile
from tenon.compiler.child import Progress
from tenon.compiler.options import CodegenOptions, flags_for
from tenon.errors import LoadError
from tenon.model import Model, load
from tenon.pretrained.loading import Checkpoint, files_in
from tenon.support.files import replacing
from tenon.support.status import StatusLine

SUBFOLDER, MANIFEST = "tenon", "manifest.json"
# The files identify the weights. So many values of each guard against a loader that changes them.
SAMPLED_VALUES = 8

Build = Callable[..., Model]
"""Exports the model, and passes its keywords on to `tenon.compile`."""


def _hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _digests_in(folder: Path) -> dict[str, str]:
    files = files_in(folder)
    return dict(zip((file.name for file in files), digests_of(files), strict=True))


def _manifest_of(checkpoint: Checkpoint) -> dict[str, Any]:
    """Empty unless the folder holds code that was compiled from the files that it has now."""
    if checkpoint.folder and checkpoint.is_local and not checkpoint.changes:
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            manifest = json.loads((checkpoint.folder / SUBFOLDER / MANIFEST).read_text())
            if manifest["files"] == _digests_in(checkpoint.folder):
                return {"options": dict(manifest["options"]), "programs": [*manifest["programs"]]}
    return {}


class Store:
    def __init__(
        self,
        checkpoint: Checkpoint,
        options: Mapping[str, Any],
        threads: int | None,
        progress: Progress | None,
    ) -> None:
        self._checkpoint, self._threads, self._progress = checkpoint, threads, progress
        manifest, model = _manifest_of(checkpoint), checkpoint.model
        self._options = {**manifest.get("options", {}), **options}
        self._codegen = dict(self._options)
        self.keep_dtype = bool(self._codegen.pop("keep_dtype", False))
        self.keep_history = bool(self._codegen.pop("keep_history", False))
        self.kv_cache = self._codegen.pop("kv_cache", None)
        flags = flags_for(self._codegen, CodegenOptions)
        kind = [type(model).__name__, str(model.dtype), self.keep_dtype, self.keep_history]
        self._identity = [*kind, self.kv_cache, flags]
        self._saved: list[str] = manifest.get("programs", [])
        self._loaded: dict[str, Model] = {}
        samples = (each.detach().flatten()[:SAMPLED_VALUES].tolist() for each in model.parameters())
        versions = torch.__version__, transformers.__version__
        self._origin = _hash([*samples, *versions, checkpoint.changes])

    def after(self, changes: str) -> "Store":
        """An empty store with the same options, for the model as `changes` describes it."""
        store = copy.copy(self)
        store._saved, store._loaded, store._origin = [], {}, _hash([self._origin, changes])
        return store

    def get(self, purpose: Any, build: Build) -> Model:
        """`purpose` is any JSON value that tells this program from the model's others."""
        key = _hash([self._identity, purpose])[:32]
        if key not in self._loaded:
            self._loaded[key] = self._load_saved(key) or self._load_or_compile(key, build)
        return self._loaded[key]

    def _load_saved(self, key: str) -> Model | None:
        """None also if the file is damaged, or is for another CPU."""
        if self._checkpoint.folder and key in self._saved:
            with contextlib.suppress(OSError, LoadError):
                return load(
                    self._checkpoint.folder / SUBFOLDER / f"{key}.tenon", threads=self._threads
                )
        return None

    def _load_or_compile(self, key: str, build: Build) -> Model:
        def compile() -> Model:
            if self._progress:
                return build(threads=self._threads, progress=self._progress, **self._codegen)
            print(f"tenon: compiling {self._checkpoint.name}", file=sys.stderr, flush=True)
            with StatusLine() as status:
                status.progress("export")
                return build(threads=self._threads, progress=status.progress, **self._codegen)

        files = files_in(self._checkpoint.folder) if self._checkpoint.folder else []
        if len(files) < 2 or self._codegen.get("custom_ops"):
            return compile()
        return load_or_compile(files, [key, self._origin], compile, self._threads)

    def save(self, folder: Path) -> None:
        """Adds the programs to `folder`, in which transformers has saved the model."""
        for key in self._saved:
            if key not in self._loaded and (model := self._load_saved(key)):
                self._loaded[key] = model
        (folder / SUBFOLDER).mkdir(exist_ok=True)
        for key, model in self._loaded.items():
            model.save(folder / SUBFOLDER / f"{key}.tenon")
        manifest = {
            "files": _digests_in(folder),
            "options": self._options,
            "programs": [*self._loaded],
        }
        with replacing(folder / SUBFOLDER / MANIFEST) as file:
            file.write(json.dumps(manifest, indent=1, default=_as_json).encode())


def _as_json(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else list(value)
