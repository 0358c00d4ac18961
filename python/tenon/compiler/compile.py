"""`tenon.compile`."""

import warnings
from typing import Any

from typing_extensions import Unpack

from tenon.compiler.child import Progress, run_compiler
from tenon.compiler.entries import prepared_with_options
from tenon.compiler.options import CompileOptions, check_keywords, flags_for, lists_options
from tenon.errors import CompileWarning
from tenon.model import Model, load_fresh
from tenon.support.files import StrPath, memory_file, path_of


@lists_options(CompileOptions)
def compile(
    source: Any,
    example_inputs: Any = None,
    *,
    dynamic_shapes: Any = None,
    data_dir: StrPath | None = None,
    threads: int | None = None,
    copy_weights: bool = False,
    progress: Progress | None = None,
    **options: Unpack[CompileOptions],
) -> Model:
    """Compiles a model and loads it.

    `source` is a path, bytes, an `onnx.ModelProto` or a `torch.export.ExportedProgram`. It may
    also be a PyTorch module, which is exported with `example_inputs` and `dynamic_shapes`. A dict
    of these gives a model with several entry points, which share their weights and their state.

    External data is read from `data_dir`: by default the model's folder, which a model in memory
    does not have. `threads` is as in `load`, and `copy_weights` moves the weights to huge pages.
    `progress` is called with the phase, the steps done and their total.

    An option that can be repeated takes one string or a list. `shape` is a dict, as in
    `{"ids": ["batch", 128]}`, and `carry` may be a dict from outputs to inputs.
    """
    check_keywords("compile", options, CompileOptions)
    messages: list[str] = []
    with (
        prepared_with_options(
            source,
            flags_for(options, CompileOptions),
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
