"""Exports ONNX's node tests as linalg, and runs them through upstream MLIR's passes and runner."""

import sys

import mlir_runner
from export_conformance import parser_for, sweep

if __name__ == "__main__":
    sys.exit(sweep(parser_for(__doc__).parse_args(), ["--emit=linalg"], mlir_runner.run_all))
