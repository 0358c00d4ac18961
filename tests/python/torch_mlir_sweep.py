"""Counts the suite's PyTorch families that are right in each export, and in torch-mlir's."""

import importlib
import itertools
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import iree_runner
import mlir_runner
import stablehlo_runner
import torch_mlir_programs as programs
import tosa_runner
from family_sweep import PASSES, ROOT, Sweep, argument_parser, compare, write_table

from tenon.suite.preload import preload
from tenon.suite.samples import read_samples
from tenon.suite.subjects import select

PAGE = ROOT / "docs/from-torch-mlir.md"
KINDS = {"linalg": "`linalg-on-tensors`", "stablehlo": "`stablehlo`", "tosa": "`tosa`"}
DIMS = ("dynamic", "static")
WRITERS = {"torch-mlir": programs.by_torch_mlir, "tenon": programs.by_tenon}
COLUMNS = [f"{writer} {kind} {dims}" for writer in WRITERS for kind in KINDS for dims in DIMS]
# Those of upstream's pipeline, less `tosa-validate`, which few of torch-mlir's modules would pass.
TOSA_PASSES = """builtin.module(func.func(
  tosa-to-scf, tosa-optional-decompositions, canonicalize, tosa-make-broadcastable,
  tosa-to-linalg-named, canonicalize, tosa-to-linalg, tosa-to-arith, tosa-to-tensor, canonicalize,
  math-expand-ops{ops=fpowi,rsqrt}))"""


def run_tosa(text, calls, is_ours):
    if is_ours:
        return tosa_runner.run(text, *calls)
    command = [mlir_runner.llvm_folder() / "bin/mlir-opt", f"--pass-pipeline={TOSA_PASSES}"]
    lowered = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
    return mlir_runner.run(programs.for_runners(lowered), *calls)


RUNNERS = {
    "linalg": lambda text, calls, is_ours: mlir_runner.run(text, *calls),
    "stablehlo": lambda text, calls, is_ours: stablehlo_runner.run(text, calls),
    "tosa": run_tosa,
}
# Each module runs once, so optimising it would be time lost.
XLA_FLAGS = "--xla_backend_optimization_level=0 --xla_cpu_parallel_codegen_split_count=1"


def check_in_iree(text, samples, enter):
    file = Path(tempfile.mkdtemp(), "model.mlir")
    file.write_text(text)
    enter("compile")
    module = iree_runner.compile_file(file, "llvm-cpu")
    for sample in samples:
        enter("run")
        inputs = list(sample.inputs.values())
        results = iree_runner.run(module, "llvm-cpu", inputs, len(sample.expected))
        enter("compare")
        compare(results, sample)


def check(subject, column, enter):
    writer, kind, dims = column.split()
    folder = programs.folder_for(subject, dims)
    samples = read_samples(folder)
    enter("import")
    text = WRITERS[writer](folder, kind)
    enter("run", text)
    try:
        calls = [list(sample.inputs.values()) for sample in samples]
        outcomes = RUNNERS[kind](text, calls, writer == "tenon")
        enter("compare")
        for results, sample in zip(outcomes, samples, strict=True):
            compare(results, sample)
    except Exception:
        if writer == "tenon" or kind == "linalg":
            raise
        # It has a newer MLIR, and mixes in other dialects, so it gets a second try.
        check_in_iree(text, samples, enter)


def export_programs(sweep, subjects):
    missing = [
        (subject, dims)
        for subject in subjects
        for dims in DIMS
        if not programs.folder_for(subject, dims).exists()
        and sweep.verdict(subject.name, f"{dims} program") in (None, PASSES)
    ]
    preload([], [subject for subject, _ in missing])
    sweep.run(
        {(x.name, f"{dims} program"): partial(programs.export, x, dims) for x, dims in missing}
    )


def main():
    arguments = argument_parser(__doc__, COLUMNS).parse_args()
    sweep = Sweep("torch-mlir", arguments)
    subjects = select(arguments.models, ["torch-dialect"], is_full=False)
    export_programs(sweep, subjects)
    works = {
        (subject.name, column): partial(check, subject, column)
        for column in COLUMNS
        for subject in subjects
        if sweep.is_due(subject.name, column)
        and programs.folder_for(subject, column.split()[2]).exists()
    }
    # A module that damages its heap can leave mlir-runner waiting in its crash handler.
    mlir_runner.SECONDS = 30
    os.environ["XLA_FLAGS"] = XLA_FLAGS
    for word, module in [("torch-mlir", "torch_mlir.fx"), ("stablehlo", "jax.extend.backend")]:
        if any(word in column for _, column in works):
            importlib.import_module(module)
    sweep.run(works)
    if arguments.models or arguments.column:
        return 0

    rows, status = [("`output_type`", "Dims", "torch-mlir", "Tenon", "Only torch-mlir")], 0
    for kind, dims in itertools.product(KINDS, DIMS):
        theirs, ours = (sweep.passing(f"{writer} {kind} {dims}") for writer in WRITERS)
        missed = ", ".join(f"`{name}`" for name in sorted(theirs - ours))
        rows.append((KINDS[kind], dims.capitalize(), len(theirs), len(ours), missed or "None"))
        status |= bool(missed)
    write_table(PAGE, rows)
    return status


if __name__ == "__main__":
    sys.exit(main())
