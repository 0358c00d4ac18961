"""compile a model to a .tenon file"""

import argparse
import sys
import time
from pathlib import Path

from tenon.cli.console import UsageError
from tenon.cli.model_options import (
    add_decoder_arguments,
    add_model_arguments,
    ask,
    compiler_flags,
    emit,
    is_compiled,
)
from tenon.cli.option_arguments import add_options
from tenon.cli.pretrained import compile_pretrained, is_pretrained, load_for_export
from tenon.compiler.entries import NAME
from tenon.compiler.options import (
    EXPORT_KINDS,
    OUTPUT_KINDS,
    MlirOptions,
    PhaseOptions,
    RoundingOptions,
    StateOptions,
    flags_for,
)
from tenon.compiler.trust import is_named_as_data, named_program
from tenon.exporting import BYTECODE_SUFFIX
from tenon.support.files import protect
from tenon.support.text import size_text, table, time_text

EMIT_EXPORT = f"--emit {' or '.join(EXPORT_KINDS.values())}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(
        parser, "an .onnx, .mlir or .pt2 file, or a model of transformers: its name or folder"
    )
    parser.add_argument(
        "more",
        nargs="*",
        metavar="NAME=MODEL",
        help="further entry points, which share their weights; the first may have a NAME= too",
    )
    parser.add_argument(
        "--task",
        help="for a model of transformers: a class such as AutoModel, or the task of a pipeline",
    )
    add_decoder_arguments(parser)
    parser.add_argument(
        "-o",
        "--output",
        metavar="OUT",
        help="default: MODEL with the suffix .tenon or .o, standard output for text, or the folder "
        "MODEL-tenon for a model of transformers",
    )
    parser.add_argument(
        "--emit",
        choices=OUTPUT_KINDS,
        default="artifact",
        metavar="KIND",
        help=f"stop at a stage and write that: {', '.join(OUTPUT_KINDS)}",
    )
    group = add_options(parser, f"with {EMIT_EXPORT}", MlirOptions)
    group.add_argument(
        "--emit-bytecode",
        action="store_true",
        help=f"write MLIR's bytecode, as an OUT that ends in {BYTECODE_SUFFIX} does",
    )
    group = add_options(
        parser, "phases: import, core, kernels, or the name of a pass", PhaseOptions
    )
    group.add_argument("--timings", action="store_true", help="show how long each pass took")


def _named(text: str) -> tuple[str, str] | None:
    name, _, path = text.partition("=")
    return (name, path) if path and NAME.fullmatch(name) and not Path(text).exists() else None


def _entries_of(texts: list[str]) -> dict[str, str] | None:
    """The entry points by name, or None for one unnamed model. A name defaults to the file's."""
    if len(texts) == 1 and not _named(texts[0]):
        return None
    entries: dict[str, str] = {}
    for text in texts:
        name, path = _named(text) or (Path(text).stem, text)
        if name in entries:
            raise UsageError(f"two entry points have the name '{name}'; give them as NAME=MODEL")
        entries[name] = path
    return entries


def execute(arguments: argparse.Namespace) -> None:
    is_loaded = not arguments.more and is_pretrained(arguments.model)
    if is_loaded and arguments.emit not in EXPORT_KINDS.values():
        print(f"wrote {compile_pretrained(arguments)}", file=sys.stderr)
        return
    if arguments.task and not is_loaded:
        raise UsageError("--task is for a model of transformers")
    arguments.entries = _entries_of([arguments.model, *arguments.more])
    models = list(arguments.entries.values()) if arguments.entries else [arguments.model]
    arguments.model = models[0]
    model = Path(arguments.model)
    if arguments.more and (not arguments.output or arguments.emit == "refined"):
        raise UsageError("several models go into one artifact or object file; name it with -o")
    for each in models:
        if Path(each).is_file() and is_compiled(each):
            named_program(each, ".tenon", "a compiled model")
            raise UsageError(f"'{Path(each)}' is already compiled; use it with 'tenon run'")
    if arguments.compile_to and arguments.emit != "artifact":
        raise UsageError("--compile-to and --emit both say where to stop; give one of them")
    suffix = None if arguments.compile_to else OUTPUT_KINDS[arguments.emit].suffix
    output = arguments.output or (str(model.parent / f"{model.stem}{suffix}") if suffix else "-")
    if output == "-" and suffix == ".tenon" and sys.stdout.isatty():
        raise UsageError("an artifact is binary; give -o a file, or redirect the output")
    if output == "-" and arguments.emit == "refined" and sys.stdout.isatty():
        raise UsageError("a refined model has its weights in it; give -o a file")
    inputs = dict.fromkeys(map(Path, models), "the model")
    outputs = None if output == "-" else output, arguments.external_weights
    protect(inputs, *outputs)
    if suffix == ".tenon" and is_named_as_data(output):
        raise UsageError(f"a compiled model is not loaded from '{output}'; give -o a .tenon file")

    start = time.perf_counter()
    flags = compiler_flags(arguments, PhaseOptions) + _export_flags(arguments, output)
    loaded = load_for_export(arguments, *outputs) if is_loaded else None
    if arguments.emit == "refined":
        if flags or arguments.timings or arguments.outputs:
            raise UsageError("--emit refined runs no passes, and keeps the model's outputs")
        if changes := flags_for(vars(arguments), StateOptions, RoundingOptions):
            option = changes[0].partition("=")[0]
            raise UsageError(f"--emit refined keeps the model's meaning, so {option} cannot apply")
        ask(arguments, "refine", path=output)
    elif (
        timings := emit(arguments, arguments.emit, output, *flags, loaded=loaded)
    ) and arguments.timings:
        total = sum(timings.values())
        rows = [(name, time_text(part), f"{part / total:4.0%}") for name, part in timings.items()]
        print(table(rows), file=sys.stderr)
    if output != "-" and Path(output).is_file():
        size, seconds = Path(output).stat().st_size, time.perf_counter() - start
        if weights := arguments.external_weights:
            print(f"wrote {weights} ({size_text(Path(weights).stat().st_size)})", file=sys.stderr)
        print(f"wrote {output} ({size_text(size)}) in {time_text(seconds)}", file=sys.stderr)


def _export_flags(arguments: argparse.Namespace, output: str) -> list[str]:
    is_export = arguments.emit in EXPORT_KINDS.values()
    is_bytecode = arguments.emit_bytecode or (is_export and output.endswith(BYTECODE_SUFFIX))
    flags = compiler_flags(arguments, MlirOptions) + ["--emit-bytecode"] * is_bytecode
    if flags and not is_export:
        raise UsageError(f"{flags[0].partition('=')[0]} is for {EMIT_EXPORT}")
    if is_export and arguments.target:
        raise UsageError("an export is for any target, so --target cannot apply")
    if is_bytecode and output == "-" and sys.stdout.isatty():
        raise UsageError("bytecode is binary; give -o a file, or redirect the output")
    return flags
