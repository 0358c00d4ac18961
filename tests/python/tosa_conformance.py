"""Exports ONNX's node tests as TOSA, validates them, and runs them through upstream MLIR."""

import sys

import tosa_runner
from export_conformance import parser_for, sweep

if __name__ == "__main__":
    arguments = parser_for(__doc__).parse_args()
    sys.exit(sweep(arguments, ["--emit=tosa"], tosa_runner.run_all, allows_refusals=True))
