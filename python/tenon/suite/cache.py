"""Keeps exports on disk, since making one takes much longer than compiling it."""

import functools
import hashlib
import importlib.metadata
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tenon.compiler.cache import cache_home
from tenon.errors import Error
from tenon.suite.samples import Specimen, read_samples
from tenon.suite.subjects import BuiltIn, Subject

# Raise this when a change in `export/` changes the exports or their samples.
EDITION = 2
EXPORTERS = ("torch", "transformers", "timm", "torchvision", "onnxscript", "torch-mlir", "tf2onnx")
FILES = {"export": "model.pt2", "torch-dialect": "model.mlir"}


def usual_folder() -> Path:
    return cache_home() / "suite"


@functools.cache
def installed_version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def folder_of(subject: Subject, cache: Path) -> Path:
    recipe = repr((EDITION, subject.source, [installed_version(name) for name in EXPORTERS]))
    digest = hashlib.sha256(recipe.encode(errors="replace")).hexdigest()[:12]
    name = re.sub(r"[^\w.-]", "-", subject.name, flags=re.ASCII)[-100:]
    return cache / f"{name}.{subject.route}.{digest}"


def exported(subject: Subject, cache: Path, is_fresh: bool) -> Specimen:
    folder = folder_of(subject, cache)
    file = folder / FILES.get(subject.route, "model.onnx")
    if is_fresh or not file.exists():
        # The process's temporary folder is in the cache, and is removed even after a crash.
        unfinished = Path(tempfile.mkdtemp())
        _export(subject, unfinished / file.name)
        shutil.rmtree(folder, ignore_errors=True)
        try:
            unfinished.rename(folder)
        except OSError:
            # Another run may have finished the same export just now.
            if not file.exists():
                raise
    eager = "TensorFlow" if subject.route == "tf2onnx" else "PyTorch"
    return Specimen(file, read_samples(folder), "ONNX Runtime" if subject.is_quantised else eager)


def _export(subject: Subject, file: Path) -> None:
    if not (isinstance(subject.source, BuiltIn) and subject.route == "tf2onnx"):
        from tenon.suite.export.routes import export

        return export(subject, file)
    # TensorFlow and PyTorch each bring libraries that clash with the other's.
    sizes = [f"{key}={value}" for key, value in subject.source.family.full.items()]
    command = [sys.executable, "-m", "tenon.suite.tensorflow_bert", str(file), *sizes]
    process = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if process.returncode != 0:
        reason = process.stderr.strip().rpartition("\n")[2]
        raise Error(f"{reason} (this model needs: pip install tensorflow tf2onnx)")
