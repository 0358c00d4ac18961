"""Exports ONNX's node tests as StableHLO, and runs them in XLA.

XLA needs the shapes to follow from those of the inputs, so the other tests run in IREE.
"""

import importlib
import sys

import stablehlo_runner
from export_conformance import parser_for, sweep
from mlir_runner import Failure


def outcome_of(run, job):
    try:
        return run(*job)
    except Failure as failure:
        return failure


def run_in_either(jobs):
    outcomes = [outcome_of(stablehlo_runner.run, job) for job in jobs]
    return [
        outcome_of(lambda *job: stablehlo_runner.run_all_in_iree([job])[0], job)
        if isinstance(outcome, stablehlo_runner.DynamicShapes)
        else outcome
        for job, outcome in zip(jobs, outcomes, strict=True)
    ]


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--iree", action="store_true", help="run all the tests in IREE")
    arguments = parser.parse_args()
    # JAX's modules import each other, which fails if two threads start at once.
    for name in ("jax.extend.backend", "jax.extend.mlir", "iree.compiler", "iree.runtime"):
        importlib.import_module(name)
    run_all = stablehlo_runner.run_all_in_iree if arguments.iree else run_in_either
    return sweep(arguments, ["--emit=stablehlo"], run_all, allows_refusals=True)


if __name__ == "__main__":
    sys.exit(main())
