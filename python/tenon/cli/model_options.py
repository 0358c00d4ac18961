"""The MODEL argument and the compiler's options, which the commands share."""

import argparse
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

from tenon.cli.console import UsageError
from tenon.cli.option_arguments import add_options
from tenon.compiler.child import run_compiler, serve
from tenon.compiler.entries import prepared_with_options
from tenon.compiler.options import (
    CodegenOptions,
    CompileOptions,
    ModelOptions,
    StateOptions,
    flags_for,
)
from tenon.compiler.sources import prepared
from tenon.compiler.trust import named_program
from tenon.model import ARTIFACT_MAGIC, Model, load, load_fresh
from tenon.support.files import Inputs, memory_file, protect
from tenon.support.status import StatusLine


def add_model_arguments(parser: argparse.ArgumentParser, what: str) -> None:
    parser.add_argument("model", metavar="MODEL", help=what)
    parser.set_defaults(entries=None)
    section = add_options(parser, "compiler options", ModelOptions, CodegenOptions)
    section.add_argument(
        "--data-dir", metavar="DIR", help="where external data lies (default: the model's folder)"
    )


def add_decoder_arguments(parser: argparse.ArgumentParser) -> None:
    add_options(parser, "compiler options for models with a KV cache or other state", StateOptions)


def add_threads_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--threads", type=thread_count, metavar="N", help="default: one for each core"
    )


def thread_count(text: str) -> int:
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


def compiler_flags(arguments: argparse.Namespace, group: type = CompileOptions) -> list[str]:
    """The flags for the options of `group` that were given."""
    return flags_for(vars(arguments), group)


def emit(
    arguments: argparse.Namespace,
    kind: str,
    output: str | BinaryIO,
    *more: str,
    inputs: Inputs | None = None,
    loaded: Mapping[str, Any] | None = None,
) -> dict[str, float]:
    """Compiles MODEL as far as `kind`, into a path or an open file. Returns each phase's time.

    `loaded` takes the place of MODEL. It has a `source`, with what `tenon.compile` takes for that.
    """
    path, stdout = (output, None) if isinstance(output, str) else ("-", output)
    options = [f"--emit={kind}", *compiler_flags(arguments), *more]
    source = loaded or {"source": arguments.entries or arguments.model}
    with (
        prepared_with_options(**source, options=options, data_dir=arguments.data_dir) as model,
        StatusLine() as status,
    ):
        flags = [*model.flags, f"-o={path}"]
        run_compiler(
            flags,
            files=model.files,
            warn=status.warn,
            progress=status.progress,
            stdout=stdout,
            inputs=inputs,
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
