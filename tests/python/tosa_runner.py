"""Validates TOSA modules, lowers them with upstream MLIR's passes, and runs them."""

import functools
import re
import subprocess

import mlir_runner
from mlir_runner import ROOT, SECONDS, Failure

SEPARATOR = "// -----"
VALIDATE = "--tosa-validate=strict-op-spec-alignment"
# For the modules of other exporters, which do not say what they need.
ANY_TARGET = (
    "--tosa-attach-target=specification_version=1.1.draft level=none profiles=pro_int,pro_fp"
)


@functools.cache
def pipeline():
    """The passes that the manual gives."""
    manual = (ROOT / "docs/tosa.md").read_text()
    passes = re.search(r"^mlir-opt model\.mlir \\(.*?) -o ", manual, re.MULTILINE | re.DOTALL)[1]
    return re.findall(r"--\S+", passes)


def _lowered(texts, first):
    """Each as linalg, or else its `Failure`."""
    line = [mlir_runner.llvm_folder() / "bin/mlir-opt", first, *pipeline()]
    process = subprocess.run(
        [*line, "--split-input-file", "--mlir-disable-threading"],
        input=f"\n{SEPARATOR}\n".join(texts),
        capture_output=True,
        text=True,
        timeout=SECONDS,
    )
    if process.returncode == 0:
        plain = re.sub(r"^module .*\{$", "module {", process.stdout, flags=re.MULTILINE)
        return plain.split(f"{SEPARATOR}\n")
    if half := len(texts) // 2:
        return _lowered(texts[:half], first) + _lowered(texts[half:], first)
    return [Failure(f"mlir-opt ends with {process.returncode}: {process.stderr[:1000]}")]


def run_all(jobs, function_at=0, validates=True):
    """As that of `mlir_runner`. The result of a module that cannot be lowered is its `Failure`."""
    lowered = _lowered([str(text) for text, _ in jobs], VALIDATE if validates else ANY_TARGET)
    pairs = [(text, calls) for text, (_, calls) in zip(lowered, jobs, strict=True)]
    ready = [(text, calls) for text, calls in pairs if isinstance(text, str)]
    results = iter(mlir_runner.run_all(ready, function_at) if ready else [])
    return [next(results) if isinstance(text, str) else text for text in lowered]


def run(module, *calls, function_at=0, validates=True):
    """The results of each call of a function of the module."""
    [results] = run_all([(module, calls)], function_at, validates)
    if isinstance(results, Failure):
        raise results
    return results
