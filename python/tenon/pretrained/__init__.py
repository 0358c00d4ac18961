"""`tenon.from_pretrained`. Only its call imports torch and transformers."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tenon.compiler.child import Progress
from tenon.compiler.options import CodegenOptions, StateOptions, flags_for
from tenon.errors import CompileError
from tenon.support.files import StrPath


@contextmanager
def needing_transformers() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise CompileError(
            f"this needs {error.name}: pip install 'tenon-compiler[transformers]'"
        ) from None


def from_pretrained(
    name: StrPath,
    task: Any = None,
    *,
    threads: int | None = None,
    progress: Progress | None = None,
    keep_dtype: bool | None = None,
    keep_history: bool | None = None,
    kv_cache: str | None = None,
    **options: Any,
) -> Any:
    """Loads a model of transformers, by its name on the hub or its folder, and compiles it.

    The result is of the model's own class, and its `forward` runs the compiled code. That is
    cached on disk, and `save_pretrained` saves it with the model. A folder that was saved so holds
    native code, and needs the trust given to a program.

    `task` is a class such as `AutoModel` or `SentenceTransformer`, the name of a class of
    transformers, or the task of a pipeline. The default is the class that the model was saved from.

    `threads`, `progress` and `kv_cache` are as in `tenon.compile`, and `keep_dtype` and
    `keep_history` as in `compile_generator`. `options` are those of the compiler that leave a
    model's inputs as they are, such as `quantize_weights`. Any others, such as `revision`, go to
    the class's own loader.
    """
    compiling = {key: options.pop(key) for key in CodegenOptions.__annotations__ if key in options}
    compiling |= {"keep_dtype": keep_dtype, "keep_history": keep_history, "kv_cache": kv_cache}
    flags_for(compiling, CodegenOptions, StateOptions)
    with needing_transformers():
        from tenon.pretrained.installing import install
        from tenon.pretrained.loading import load_original
    whole, checkpoints = load_original(os.fsdecode(name), task, options)
    given = {key: value for key, value in compiling.items() if value is not None}
    for checkpoint in checkpoints:
        install(checkpoint, given, threads, progress)
    return whole
