"""The table of the compiler's options, and of the kinds of output that it can write.

To add an option, add a field to the group that fits, with the name of the compiler's flag. Every
interface that takes the group then has it: as a keyword with its type and help, as a command-line
argument, in the cache key and in a bug's reproducer.
"""

import inspect
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, TypedDict, TypeVar, get_args

from tenon.compiler.option_kinds import (
    Choice,
    File,
    Keywords,
    Name,
    OpNames,
    Option,
    Pairs,
    Repeated,
    Shapes,
    Switch,
)
from tenon.support.files import StrPath

Strings = str | Iterable[str]


class CustomOpOptions(TypedDict, total=False):
    """What the user's own ops mean."""

    custom_ops: Annotated[
        StrPath | Iterable[StrPath],
        Repeated("a file that defines custom ops: ONNX functions, or an object file", "FILE"),
    ]
    c_op: Annotated[
        Strings | Mapping[str, str],
        Pairs(
            "compute an op by a C function, as in 'acme.RowSums=row_sums(f32[n, d]) -> f32[n]'",
            "OP=FUNCTION",
        ),
    ]


class ReadOptions(CustomOpOptions, total=False):
    """How the model's file is read."""

    function: Annotated[
        Strings | None,
        Repeated("the function of an MLIR file to compile", "NAME", is_per_entry=True),
    ]
    fake_weights: Annotated[
        bool, Switch("make up the weights that were stripped from an MLIR file")
    ]
    parameters: Annotated[
        StrPath | Iterable[StrPath] | Mapping[str, StrPath],
        Pairs(
            "a .safetensors or .irpa file with the external parameters of an MLIR file",
            "[SCOPE=]FILE",
        ),
    ]


class ShapeOptions(TypedDict, total=False):
    """What is known about the inputs' dims."""

    shape: Annotated[
        Mapping[str, str | Sequence[int | str]] | None,
        Shapes(
            "name or fix the dims of an input, as in ids=batch,128; NAME may be a glob pattern",
            "NAME=DIMS",
            is_per_entry=True,
        ),
    ]
    assume: Annotated[
        Strings,
        Repeated(
            "a fact about dims, as in 'seq<=512', which each call checks",
            "CONDITION",
            is_per_entry=True,
        ),
    ]


class ModelOptions(ReadOptions, ShapeOptions, total=False):
    """What is compiled or exported."""

    outputs: Annotated[
        Strings,
        Repeated(
            "compute these values in place of the model's outputs",
            "A,B",
            is_per_entry=True,
            has_commas=True,
        ),
    ]


class RoundingOptions(TypedDict, total=False):
    """Options that trade accuracy for speed."""

    quantize_weights: Annotated[
        str | None,
        Choice(
            "round the weights of matrix multiplications to this type, which changes the results",
            choices=("int8", "int4"),
        ),
    ]
    precision: Annotated[
        int,
        Choice(
            "the operands' width in bits, for matrix multiplications, convolutions and attention",
            choices=(32, 16),
            default=32,
        ),
    ]
    keep_f32: Annotated[
        Strings,
        Repeated("nodes that stay in f32 at precision 16, by a part of their name", "PATTERN"),
    ]


class CodegenOptions(RoundingOptions, CustomOpOptions, total=False):
    """Options that leave the model's inputs and outputs as they are.

    `torch.compile` and `InferenceSession` take these. `tenon verify` and `tenon reduce` give them
    to the engine under test, and not to the reference.
    """

    target: Annotated[
        str | None,
        Option(
            "the CPU, such as x86-64-v3, aarch64, or x86-64 for all its levels (default: this CPU)",
            "CPU",
        ),
    ]
    disable: Annotated[
        Strings, Repeated("compile without this optimisation, such as fuse", "OPTIMISATION")
    ]


class StateOptions(TypedDict, total=False):
    """For models with a KV cache or other state."""

    carry: Annotated[
        Strings | Mapping[str, str],
        Pairs(
            "feed an output to an input of the next call, as in 'present.*=past.*'; "
            "auto pairs the usual names",
            "OUT=IN",
        ),
    ]
    last_logits: Annotated[bool, Switch("compute only the last position's logits")]
    kv_cache: Annotated[
        str | None,
        Choice(
            "round a carried KV cache to this type, which changes the results",
            choices=("f16", "int8"),
        ),
    ]


class MlirOptions(TypedDict, total=False):
    """For an export to another MLIR compiler."""

    demote: Annotated[
        Strings, Keywords("narrow these types to 32 bits, for a target without them", "i64,f64")
    ]
    func_name: Annotated[
        str | None,
        Name("the exported function's name (default: main, or that of an MLIR source)", "NAME"),
    ]
    dynamic_ops: Annotated[
        bool,
        Switch("in StableHLO, use the ops for dynamic shapes that XLA takes and IREE does not"),
    ]
    external_weights: Annotated[
        StrPath | None,
        File("write the weights to this file, as parameters for IREE", "FILE.safetensors"),
    ]
    backend_legal_ops: Annotated[
        Iterable[Any], OpNames("leave this op whole, as a call that a back end can match", "NAME")
    ]


class PhaseOptions(TypedDict, total=False):
    """For `tenon compile` alone."""

    compile_to: Annotated[str | None, Option("write the IR after this phase", "PHASE")]
    compile_from: Annotated[
        str | None, Option("go on from MODEL, the IR after this phase", "PHASE")
    ]
    dump_ir: Annotated[str | None, Option("write the IR after each pass there", "DIR")]


class CompileOptions(ModelOptions, CodegenOptions, StateOptions):
    """The keywords of `tenon.compile`."""


class ExportOptions(ModelOptions, MlirOptions):
    """The keywords of `tenon.export`."""


class AllOptions(CompileOptions, MlirOptions, PhaseOptions):
    """The options of `tenon compile`."""


@dataclass(frozen=True)
class OutputKind:
    suffix: str | None = None
    """Of the file that is written by default. Without one, the text goes to standard output."""
    output_type: str | None = None
    """What `tenon.export` calls it, if it is an export."""


# The values of `--emit`.
OUTPUT_KINDS = {
    "artifact": OutputKind(suffix=".tenon"),
    "object": OutputKind(suffix=".o"),
    "summary": OutputKind(),
    "source": OutputKind(),
    "refined": OutputKind(),
    "core": OutputKind(),
    "linalg": OutputKind(output_type="linalg-on-tensors"),
    "stablehlo": OutputKind(output_type="stablehlo"),
    "tosa": OutputKind(output_type="tosa"),
    "kernels": OutputKind(),
    "llvm": OutputKind(),
    "asm": OutputKind(),
}
EXPORT_KINDS = {kind.output_type: name for name, kind in OUTPUT_KINDS.items() if kind.output_type}


def options_in(*groups: type) -> dict[str, Option]:
    return {
        name: get_args(field)[1]
        for group in groups
        for name, field in group.__annotations__.items()
    }


def flags_for(values: Mapping[str, Any], *groups: type) -> list[str]:
    """The compiler's flags for the `values` that belong to `groups`. None means the default."""
    return [
        flag
        for name, option in options_in(*groups).items()
        if values.get(name) is not None
        for flag in option.flags(name, values[name])
    ]


Function = TypeVar("Function", bound=Callable[..., Any])


def lists_options(group: type) -> Callable[[Function], Function]:
    """Makes `help` and `inspect.signature` list the `**options` of a function one by one."""

    def decorate(function: Function) -> Function:
        signature, options = inspect.signature(function), options_in(group)
        *parameters, _ = signature.parameters.values()
        parameters += [
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=option.default,
                annotation=get_args(group.__annotations__[name])[0],
            )
            for name, option in options.items()
        ]
        lines = "\n".join(f"{name}: {option.help}" for name, option in options.items())
        described = inspect.cleandoc(function.__doc__ or "")
        function.__doc__ = f"{described}\n\nOptions:\n{textwrap.indent(lines, '  ')}"
        function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        return function

    return decorate


def check_keywords(function: str, values: Mapping[str, Any], group: type) -> None:
    """Raises what Python does for a keyword that a function does not have."""
    if unknown := [name for name in values if name not in group.__annotations__]:
        raise TypeError(f"{function}() got an unexpected keyword argument '{unknown[0]}'")
