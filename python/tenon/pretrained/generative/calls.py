"""Calls a model of transformers with a cache, as its `generate` would."""

import inspect
from typing import Any

import torch
import transformers

# The names that the cache has had, as an argument and as a result.
CACHE_NAMES = ("cache", "past_key_values", "cache_params", "state")
# Example sizes. They differ from each other and from 1, so that the exporter assumes no relation.
BATCH, LENGTH, PAST = 2, 3, 5
DYNAMIC = torch.export.Dim.DYNAMIC
TOKENS = {0: DYNAMIC, 1: DYNAMIC}


class Part(torch.nn.Module):  # type: ignore[misc]
    """An entry point, before its export."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model


def ones(*shape: Any) -> Any:
    return torch.ones(shape, dtype=torch.int64)


def positions_of(mask: Any) -> Any:
    return (mask.cumsum(1) - 1).clamp(min=0)


def takes(model: Any, name: str) -> bool:
    return name in inspect.signature(model.forward).parameters


def cache_name(model: Any) -> str | None:
    return next((name for name in CACHE_NAMES if takes(model, name)), None)


def new_cache(model: Any) -> Any:
    """None for a model that makes a cache of its own kind."""
    if not model._supports_default_dynamic_cache():
        return None
    own = transformers.DynamicCache(config=model.config.get_text_config(decoder=True))
    if model.config.is_encoder_decoder:
        return transformers.EncoderDecoderCache(own, transformers.DynamicCache())
    return own


def call_with_cache(model: Any, cache: Any, **inputs: Any) -> tuple[Any, Any]:
    """Returns the logits and the updated cache. None stands for an empty cache."""
    if not takes(model, "position_ids"):
        inputs.pop("position_ids", None)
    if not (name := cache_name(model)):
        return model(**inputs, return_dict=True).logits, None
    cache = new_cache(model) if cache is None else cache
    result = model(**inputs, **{name: cache}, use_cache=True, return_dict=True)
    return result.logits, result.get(name, cache)
