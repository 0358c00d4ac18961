"""`tenon.compile`."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tenon.compiler.child import Progress, run_compiler
from tenon.compiler.entries import prepared_with_options
from tenon.errors import CompileWarning
from tenon.model import Model, load_fresh
from tenon.support.files import StrPath, memory_file, path_of

Shapes = Mapping[str, str | Sequence[int | str]]
Carries = str | Iterable[str] | Mapping[str, str]

WEIGHT_WIDTHS = ("int8", "int4")
PRECISIONS = (32, 16)


def compile(
    source: Any,
    example_inputs: Any = None,
    *,
    dynamic_shapes: Any = None,
    shape: Shapes | None = None,
    assume: str | Iterable[str] = (),
    outputs: str | Iterable[str] = (),
    carry: Carries = (),
    last_logits: bool = False,
    target: str | None = None,
    data_dir: StrPath | None = None,
    function: str | None = None,
    fake_weights: bool = False,
    disable: str | Iterable[str] = (),
    quantize_weights: str | None = None,
    precision: int = 32,
    keep_f32: str | Iterable[str] = (),
    threads: int | None = None,
    copy_weights: bool = False,
    progress: Progress | None = None,
) -> Model:
    """Compiles a model and loads it.

    `source` is a path, bytes, an `onnx.ModelProto` or a `torch.export.ExportedProgram`. It may
    also be a PyTorch module, which is exported with `example_inputs` and `dynamic_shapes`. A dict
    of these gives a model with several entry points, which share their weights and their state.

    `shape` names or fixes the dims of inputs, as in `{"ids": ["batch", 128]}`; its keys may be
    glob patterns. `assume` states facts such as `"seq<=512"`, which each call then checks.
    `outputs` names the values to compute, and `target` the CPU. External data is read from
    `data_dir`: by default the model's folder, which a model in memory does not have. In an MLIR
    file, `function` picks the function, and `fake_weights` makes up weights that were stripped.
    `disable` names optimisations to leave out, such as `"winograd"`. `quantize_weights`, `"int8"`
    or `"int4"`, rounds the weights of matrix products. `threads` is as in `load`, and
    `copy_weights` moves the weights to huge pages. `progress` is called with the phase, the steps
    done and their total.

    With `precision=16`, products, convolutions and attention take 16-bit operands, but for the
    nodes that a pattern in `keep_f32` matches.

    `carry` feeds outputs to inputs of the next call: `"auto"`, `"present.*=past.*"`, a list of
    those, or a dict from outputs to inputs. `last_logits` computes only the last position's logits.
    """
    options = option_flags(shape or {}, assume, outputs, target, function, fake_weights, disable)
    options += decoder_flags(carry, last_logits)
    options += quantization_flags(quantize_weights) + precision_flags(precision, keep_f32)
    messages: list[str] = []
    with (
        prepared_with_options(
            source,
            options,
            example_inputs=example_inputs,
            dynamic_shapes=dynamic_shapes,
            data_dir=data_dir,
        ) as model,
        memory_file("tenon-artifact") as artifact,
    ):
        try:
            arguments = [*model.flags, "-o", path_of(artifact)]
            files = [artifact, *model.files]
            run_compiler(
                arguments, warn=messages.append, progress=progress, files=files, inputs=model.inputs
            )
        finally:
            for message in messages:
                warnings.warn(message, CompileWarning, stacklevel=2)
        loaded = load_fresh(
            artifact, threads=threads, copy_weights=copy_weights, allow_foreign=True
        )
    loaded._sources = model.inputs
    return loaded


def option_flags(
    shape: Shapes,
    assume: str | Iterable[str],
    outputs: str | Iterable[str],
    target: str | None,
    function: str | None,
    fake_weights: bool,
    disable: str | Iterable[str],
) -> list[str]:
    if not isinstance(shape, Mapping):
        raise TypeError("shape must map the names of inputs to dims, as in {'ids': ['batch', 128]}")
    flags = [f"--shape={name}={','.join(map(str, _each(dims)))}" for name, dims in shape.items()]
    flags += [f"--assume={condition}" for condition in _each(assume)]
    flags += [f"--outputs={name}" for name in _each(outputs)]
    flags += [f"--disable={name}" for name in _each(disable)]
    if target is not None:
        flags.append(f"--target={target}")
    if function is not None:
        flags.append(f"--function={function}")
    if fake_weights:
        flags.append("--fake-weights")
    return flags


def decoder_flags(carry: Carries, last_logits: bool) -> list[str]:
    pairs = map("=".join, carry.items()) if isinstance(carry, Mapping) else _each(carry or ())
    return [f"--carry={pair}" for pair in pairs] + ["--last-logits"] * bool(last_logits)


def quantization_flags(width: str | None) -> list[str]:
    if width is not None and width not in WEIGHT_WIDTHS:
        raise ValueError(f"quantize_weights must be 'int8', 'int4' or None, not {width!r}")
    return [f"--quantize-weights={width}"] if width else []


def precision_flags(precision: int, keep_f32: str | Iterable[str]) -> list[str]:
    if precision not in PRECISIONS:
        raise ValueError(f"precision must be 32 or 16, not {precision!r}")
    flags = [f"--keep-f32={pattern}" for pattern in _each(keep_f32)]
    return flags if precision == 32 else ["--precision=16", *flags]


def _each(values: str | Iterable[object]) -> Iterable[object]:
    return [values] if isinstance(values, str) else values
