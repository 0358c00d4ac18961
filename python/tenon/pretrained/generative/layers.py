"""Replaces the methods of cache layers that branch on a length, which an export would fix."""

from functools import partial
from typing import Any

import torch
from transformers.cache_utils import DynamicSlidingWindowLayer

from tenon.pretrained.generative.guards import unguarded


def window_of(layer: Any) -> int | None:
    return layer.sliding_window if isinstance(layer, DynamicSlidingWindowLayer) else None


def make_traceable(layer: Any, keep_history: bool) -> None:
    if window_of(layer) and type(layer).update is DynamicSlidingWindowLayer.update:
        layer.update = partial(_slide, layer, keep_history)
        layer.get_mask_sizes = partial(_mask_sizes, layer)
    if hasattr(layer, "update_compressed_states"):
        layer.update_compressed_states = partial(_update_compressed, layer)


def _slide(layer: Any, keep_history: bool, keys: Any, values: Any, *_: Any, **__: Any) -> Any:
    layer.cumulative_length += keys.shape[-2]
    both = torch.cat([layer.keys, keys], -2), torch.cat([layer.values, values], -2)
    layer.keys, layer.values = both
    if not keep_history:
        length = both[0].shape[-2]
        with unguarded(length):
            start = torch.sym_max(length - (layer.sliding_window - 1), 0)
            layer.keys, layer.values = (torch.ops.aten.slice(each, -2, start) for each in both)
    return both


def _mask_sizes(layer: Any, query_length: Any) -> tuple[Any, Any]:
    held = layer.keys.shape[-2]
    return held + query_length, layer.cumulative_length - held


def _update_compressed(
    layer: Any,
    states: Any,
    attention_mask: Any,
    query_length: Any,
    group_size: int = 1,
    name: str = "indexer",
    *more: Any,
) -> Any:
    """Makes room for the new groups first, so that the layer never has to ask whether it must."""
    held = layer.compressed_states[name]
    capacity = (attention_mask.shape[1] + group_size - 2) // group_size
    with unguarded(capacity):
        room = held.new_zeros(held.shape[0], capacity - held.shape[1], *held.shape[2:])
        layer.compressed_states[name] = torch.cat([held, room], 1)
    usual = type(layer).update_compressed_states
    return usual(layer, states, attention_mask, query_length, group_size, name, *more)
