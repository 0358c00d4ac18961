"""Exports a generative model of the transformers library.

The exported programs have no state: they take a cache, and return it with the new tokens.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from tenon.errors import CompileError, Error
from tenon.generation.settings import read_config
from tenon.pretrained.generative.calls import call_with_cache, ones
from tenon.pretrained.generative.decoders import export_decoder
from tenon.pretrained.generative.encoders import export_both
from tenon.pretrained.generative.rotary import describe_rotation, make_rotation_stateless
from tenon.pretrained.widening import working_copy


@contextmanager
def _naming_failures(model: Any) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except Exception as error:
        raise CompileError(
            f"cannot follow how {type(model).__name__} generates, as a trial call fails with "
            f"{type(error).__name__}: {error}"
        ) from error


def export_entries(
    model: Any, keep_dtype: bool, keep_history: bool, for_transformers: bool
) -> dict[str, Any]:
    """`for_transformers` gives the entry points that its `generate` needs."""
    if not hasattr(model, "prepare_inputs_for_generation"):
        raise CompileError(
            f"a {type(model).__name__} does not generate; load the model with a class of "
            "transformers that does, such as AutoModelForCausalLM"
        )
    with _naming_failures(model), torch.inference_mode(False), torch.no_grad():
        if not model.eval().config.is_encoder_decoder:
            # A model may rescale its weights in its first call, and must know that it has.
            call_with_cache(model, None, input_ids=ones(1, 2))
        twin = working_copy(model, keep_dtype)
        make_rotation_stateless(twin)
        export = export_both if twin.config.is_encoder_decoder else export_decoder
        programs, notes = export(twin, keep_history, for_transformers)
    notes |= {
        "config": read_config(getattr(model, "generation_config", None) or {}),
        "rotation": describe_rotation(model),
    }
    # As text, since the compiler's JSON has no infinity. `torch.export.save` keeps this entry.
    programs["decoder"].graph_module.meta.setdefault("custom", {})["generation"] = json.dumps(notes)
    return programs


def carry_for(programs: dict[str, Any]) -> list[str]:
    """The option `carry`. A few models have no cache."""
    return ["auto"] if "past" in programs["decoder"].example_inputs[1] else []
