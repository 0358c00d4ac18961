"""The MODEL argument and the compiler's options, which the commands share."""

import argparse
import json
from pathlib import Path
from typing import Any, BinaryIO

from tenon.cli.console import StatusLine, UsageError
from tenon.compiler.child import run_compiler, serve
from tenon.compiler.compile import (
    PRECISIONS,
    WEIGHT_WIDTHS,
    decoder_flags,
    option_flags,
    precision_flags,
    quantization_flags,
)
from tenon.compiler.entries import prepared_with_options
from tenon.compiler.sources import prepared
from tenon.compiler.trust import named_program
from tenon.model import ARTIFACT_MAGIC, Model, load, load_fresh
from tenon.support.files import Inputs, memory_file, protect


def add_model_arguments(parser: argparse.ArgumentParser, what: str) -> None:
    parser.add_argument("model", metavar="MODEL", help=what)
    parser.set_defaults(carry=[], last_logits=False, entries=None)
    group = parser.add_argument_group("compiler options")
    group.add_argument(
        "--shape",
        action="append",
        default=[],
        type=_shape,
        metavar="NAME=DIMS",
        help="name or fix the dims of an input, as in ids=batch,128; NAME may be a glob pattern",
    )
    group.add_argument(
        "--assume",
        action="append",
        default=[],
        metavar="CONDITION",
        help="a fact about dims, as in 'seq<=512', which each call checks",
    )
    group.add_argument(
        "--outputs",
        action="extend",
        default=[],
        type=lambda text: text.split(","),
        metavar="A,B",
        help="compute these values in place of the model's outputs",
    )
    group.add_argument(
        "--disable",
        action="append",
        default=[],
        metavar="OPTIMISATION",
        help="compile without this optimisation, such as fuse",
    )
    group.add_argument(
        "--target",
        metavar="CPU",
        help="such as x86-64-v3, aarch64, or x86-64 for all its levels (default: this CPU)",
    )
    group.add_argument(
        "--quantize-weights",
        choices=WEIGHT_WIDTHS,
        help="round the weights of matrix products to this type, which changes the results",
    )
    group.add_argument(
        "--precision",
        type=int,
        choices=PRECISIONS,
        default=32,
        help="the bits of the operands of products, convolutions and attention (default: 32)",
    )
    group.add_argument(
        "--keep-f32",
        action="append",
        default=[],
        metavar="PATTERN",
        help="nodes that --precision 16 leaves in f32, by a part of their name",
    )
    group.add_argument(
        "--data-dir", metavar="DIR", help="where external data lies (default: the model's folder)"
    )
    group.add_argument("--function", metavar="NAME", help="the function of an MLIR file to compile")
    group.add_argument(
        "--fake-weights",
        action="store_true",
        help="make up the weights that were stripped from an MLIR file",
    )


def add_decoder_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("compiler options for models with a cache or other state")
    group.add_argument(
        "--carry",
        action="append",
        metavar="OUT=IN",
        help="feed an output to an input of the next call, as in 'present.*=past.*'; "
        "auto pairs the usual names",
    )
    group.add_argument(
        "--last-logits", action="store_true", help="compute only the last position's logits"
    )


def add_threads_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--threads", type=_threads, metavar="N", help="default: one for each core")


def _shape(text: str) -> tuple[str, str]:
    name, _, dims = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError(f"expected NAME=DIMS, as in ids=batch,128, not '{text}'")
    return name, dims


def _threads(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= 4096:
        raise argparse.ArgumentTypeError(f"expected a number from 1 to 4096, not '{text}'")
    return int(text)


def is_compiled(model: str) -> bool:
    """By content; by name only for a file that is too damaged to tell."""
    path = Path(model)
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(len(ARTIFACT_MAGIC))
        if not ARTIFACT_MAGIC.startswith(start) or start == ARTIFACT_MAGIC:
            return start == ARTIFACT_MAGIC
    return path.suffix == ".tenon"


def compiler_flags(arguments: argparse.Namespace, *only: str) -> list[str]:
    """All that were given, or those of the options `only`."""
    flags = option_flags(
        dict(arguments.shape),
        arguments.assume,
        arguments.outputs,
        arguments.target,
        arguments.function,
        arguments.fake_weights,
        arguments.disable,
    )
    flags += decoder_flags(arguments.carry, arguments.last_logits)
    flags += quantization_flags(arguments.quantize_weights)
    flags += precision_flags(arguments.precision, arguments.keep_f32)
    return [flag for flag in flags if not only or flag.partition("=")[0] in only]


def emit(
    arguments: argparse.Namespace,
    kind: str,
    output: str | BinaryIO,
    *more: str,
    inputs: Inputs | None = None,
) -> dict[str, float]:
    """Compiles MODEL as far as `kind`, into a path or an open file. Returns each phase's time."""
    path, stdout = (output, None) if isinstance(output, str) else ("-", output)
    options = [f"--emit={kind}", *compiler_flags(arguments), *more]
    source = arguments.entries or arguments.model
    with (
        prepared_with_options(source, options, data_dir=arguments.data_dir) as model,
        StatusLine() as status,
    ):
        flags = [*model.flags, f"-o={path}"]
        run_compiler(
            flags, warn=status.warn, progress=status.progress, stdout=stdout, inputs=inputs
        )
    return status.seconds


def summary_of(arguments: argparse.Namespace) -> Any:
    with memory_file("tenon-summary") as file:
        emit(arguments, "summary", file)
        file.seek(0)
        return json.loads(file.read().decode(errors="replace"))


def ask(arguments: argparse.Namespace, request: str, **details: Any) -> Any:
    """Puts one request about MODEL to the compiler; see `src/debug/Server.h`."""
    with prepared(arguments.model, data_dir=arguments.data_dir) as model, StatusLine() as status:
        flags = [*model.flags, *compiler_flags(arguments)]
        with serve(flags, warn=status.warn, progress=status.progress) as server:
            return server.ask(request, **details)


def load_compiled(arguments: argparse.Namespace, threads: int | None, **options: bool) -> Model:
    if flags := compiler_flags(arguments) + (["--data-dir"] if arguments.data_dir else []):
        option = flags[0].partition("=")[0]
        raise UsageError(f"'{arguments.model}' is already compiled, so {option} cannot apply")
    return load(
        named_program(arguments.model, ".tenon", "a compiled model"), threads=threads, **options
    )


def open_model(arguments: argparse.Namespace, *outputs: str | None) -> Model:
    """Loads MODEL, after compiling it if need be. None of its files may be among `outputs`."""
    inputs = {Path(arguments.model): "the model"}
    protect(inputs, *outputs)
    if is_compiled(arguments.model):
        return load_compiled(arguments, arguments.threads)
    with memory_file("tenon-artifact") as artifact:
        emit(arguments, "artifact", artifact, inputs=inputs)
        protect(inputs, *outputs)
        return load_fresh(artifact, threads=arguments.threads)
