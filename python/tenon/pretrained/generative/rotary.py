"""Rotary embeddings (RoPE) of transformers whose frequencies depend on the sequence length.

They keep the frequencies in a buffer and update it under a Python `if`, which cannot be exported.
We replace them with pure functions of the positions.
"""

import copy
from functools import partial
from typing import Any

import torch
import transformers
from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS


def _limits_of(module: Any) -> dict[str | None, int]:
    """The longest sequence with the original frequencies, for each type of layer."""
    kinds = getattr(module, "rope_type", None)
    limits = {}
    for layer, kind in (kinds if isinstance(kinds, dict) else {None: kinds}).items():
        if kind == "longrope":
            parameters = module.config.rope_parameters
            limits[layer] = parameters.get(layer, parameters)["original_max_position_embeddings"]
        elif kind == "dynamic":
            limits[layer] = module.config.max_position_embeddings
    return limits


def describe_rotation(model: Any) -> dict[str, Any] | None:
    """The fields of `tenon.generation.rotation.Rotation`."""
    limits = [limit for module in model.modules() for limit in _limits_of(module).values()]
    if not limits:
        return None
    # A model that discards its KV cache at the limit does so by overriding this method.
    usual = transformers.GenerationMixin.prepare_inputs_for_generation
    recomputes = getattr(type(model), usual.__name__, usual) is not usual and (
        {getattr(model.config, "original_max_position_embeddings", None)} == set(limits)
    )
    return {"limit": min(limits), "recomputes": recomputes}


def _frequencies(module: Any, layer: str | None, limit: int, length: Any) -> Any:
    kind = module.rope_type[layer] if layer else module.rope_type
    compute = partial(ROPE_INIT_FUNCTIONS[kind], module.config, layer_type=layer)
    if kind == "dynamic":
        return compute(seq_len=length)[0]
    return torch.where(length > limit, compute(seq_len=limit + 1)[0], compute(seq_len=limit)[0])


def _forward(module: Any, x: Any, position_ids: Any, *more: Any, **named: Any) -> Any:
    fixed = copy.copy(module)
    for layer, limit in _limits_of(module).items():
        frequencies = _frequencies(module, layer, limit, position_ids.max() + 1)
        vars(fixed)[f"{layer}_inv_freq" if layer else "inv_freq"] = frequencies
        vars(fixed)["rope_type"] = fixed.rope_type | {layer: "default"} if layer else "default"
    return type(module).forward(fixed, x, position_ids, *more, **named)


def make_rotation_stateless(model: Any) -> None:
    for module in filter(_limits_of, model.modules()):
        module.forward = partial(_forward, module)
