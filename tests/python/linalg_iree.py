"""Gives IREE the suite's tiny models, as their own files and as Tenon's exports, and compares."""

import argparse
import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import tenon
from tenon.debug.comparison import Tolerance
from tenon.debug.runners import load_iree, load_iree_input
from tenon.suite.cache import exported, usual_folder
from tenon.suite.samples import Unsupported
from tenon.suite.subjects import select

MODELS = ["gpt2", "llama", "deit-distilled", "levit", "swinv2", "maxvit-rmlp"]
ROUTES = ["onnx", "onnx-torchscript", "torch-dialect"]
PASSES = "Passes"


def verdict_of(load, file, samples, flags):
    try:
        run = load(str(file), flags)
    except tenon.CompileError as error:
        print(next((x for x in str(error).splitlines() if "error" in x), "")[:300], file=sys.stderr)
        return "Does not compile"
    for sample in samples:
        try:
            results = dict(zip(sample.expected, run(sample.inputs), strict=True))
        except (RuntimeError, ValueError) as error:
            print(str(error)[:300], file=sys.stderr)
            return "Fails to run"
        if Tolerance().mismatches(results, sample.expected):
            return "Wrong values"
    return PASSES


def judge(*arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            return pool.submit(verdict_of, *arguments).result()
        except BrokenProcessPool:
            return "Crashes"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help="as for `tenon suite`")
    parser.add_argument("--route", action="append", choices=ROUTES)
    parser.add_argument("--flag", action="append", default=[], help="for iree-compile")
    arguments = parser.parse_args()
    print("| Model | Route | From the file | From Tenon's export |\n|---|---|---|---|")
    failures = 0
    usual_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=usual_folder()) as folder:
        # A model is exported in the temporary folder, and then renamed into the cache.
        tempfile.tempdir = folder
        export = Path(folder, "export.mlir")
        for subject in select(arguments.models, arguments.route or ROUTES, is_full=False):
            try:
                specimen = exported(subject, usual_folder(), is_fresh=False)
            except Unsupported:
                continue
            tenon.export(specimen.file).save(export)
            own = judge(load_iree, specimen.file, specimen.samples, arguments.flag)
            ours = judge(load_iree_input, export, specimen.samples, arguments.flag)
            failures += ours != PASSES
            print(f"| {subject.name} | {subject.route} | {own} | {ours} |", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
