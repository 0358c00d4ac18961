"""Compiles a generative model of the transformers library, for `tenon.generate`."""

from typing import Any

from tenon.compiler.compile import compile
from tenon.model import Model
from tenon.pretrained.generative import carry_for, export_entries


def export_generator(
    model: Any, *, keep_dtype: bool = False, keep_history: bool = False
) -> dict[str, Any]:
    """Exports the entry point `decoder` and, for a model such as T5, BART or Whisper, `encoder`.

    The decoder also stores the model's generation config, and how it handles positions.

    A model of f16 or bf16 computes in f32 from those weights, unless `keep_dtype` is set. A layer
    with a sliding window holds only that window, unless `keep_history` is set, with which a session
    can be truncated to any length.
    """
    return export_entries(model, keep_dtype, keep_history, for_transformers=False)


def compile_generator(
    model: Any, *, keep_dtype: bool = False, keep_history: bool = False, **options: Any
) -> Model:
    """Takes the options of `export_generator` and of `tenon.compile`.

    The defaults are `carry="auto"` and `last_logits`.
    """
    programs = export_generator(model, keep_dtype=keep_dtype, keep_history=keep_history)
    options.setdefault("carry", carry_for(programs))
    options.setdefault("last_logits", True)
    return compile(programs, **options)
