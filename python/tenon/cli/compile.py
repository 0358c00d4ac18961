"""compile a model to a .tenon file"""

import argparse
import sys
import time
from pathlib import Path

from tenon.cli.console import UsageError, size_text, time_text
from tenon.cli.model_options import add_model_arguments, emit, is_compiled

KINDS = ["artifact", "summary", "source", "core", "kernels", "llvm", "asm"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser, "an ONNX file")
    parser.add_argument(
        "-o",
        "--output",
        metavar="OUT",
        help="default: MODEL with the suffix .tenon, or standard output for text",
    )
    parser.add_argument(
        "--emit",
        choices=KINDS,
        default="artifact",
        metavar="KIND",
        help=f"stop at a stage and write that: {', '.join(KINDS)}",
    )


def execute(arguments: argparse.Namespace) -> None:
    model = Path(arguments.model)
    if model.is_file() and is_compiled(arguments.model):
        raise UsageError(f"'{model}' is already compiled; use it with 'tenon run'")
    is_artifact = arguments.emit == "artifact"
    output = arguments.output or (str(model.parent / f"{model.stem}.tenon") if is_artifact else "-")
    if output == "-" and is_artifact and sys.stdout.isatty():
        raise UsageError("an artifact is binary; give -o a file, or redirect the output")
    if output != "-" and model.exists() and Path(output).exists() and model.samefile(output):
        raise UsageError(f"the output would replace the model '{model}'; name another with -o")

    start = time.perf_counter()
    emit(arguments, arguments.emit, output)
    if output != "-" and Path(output).is_file():
        size, seconds = Path(output).stat().st_size, time.perf_counter() - start
        print(f"wrote {output} ({size_text(size)}) in {time_text(seconds)}", file=sys.stderr)
