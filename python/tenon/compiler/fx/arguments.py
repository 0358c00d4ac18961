"""Finds out whether a module depends on the order of its dict arguments, or on aliased ones.

A trace fixes the order of its examples' dicts, and assumes that all tensors are distinct. Most
modules depend on neither, which eager calls with reordered or shared arguments show.
"""

import collections
import inspect
from functools import partial
from typing import Any

import torch
from torch.utils import _pytree as pytree

from tenon.compiler.fx.examples import Arguments
from tenon.compiler.fx.trials import copies_of, results_of, twin_of

DICTS = (dict, collections.OrderedDict)


def demands_of(module: Any, arguments: Arguments) -> dict[str, Any]:
    """The fields `ordered` and `distinct` of a call's description, where they apply."""
    args, kwargs = arguments
    declared = inspect.signature(module.forward).parameters
    extras = [name for name in kwargs if name not in declared]
    tensors = [each for each in pytree.tree_leaves(arguments) if torch.is_tensor(each)]
    varied = partial(_varied, torch.Generator().manual_seed(0))
    demands: dict[str, Any] = {}
    if len(extras) > 1 or _has_order((args, list(kwargs.values()))):
        apart = pytree.tree_map_only(torch.Tensor, varied, arguments)
        if _differ(module, copies_of(apart), _reversed(copies_of(apart))):
            demands["ordered"] = extras
    if len(set(map(id, tensors))) < len(tensors):
        copies = {id(each): varied(each) for each in tensors}
        shared = pytree.tree_map_only(torch.Tensor, lambda each: copies[id(each)], arguments)
        if _differ(module, copies_of(shared), shared):
            demands["distinct"] = True
    return demands


def _is_dict(value: Any) -> bool:
    return type(value) in DICTS and len(value) > 1


def _has_order(tree: Any) -> bool:
    return any(map(_is_dict, pytree.tree_leaves(tree, _is_dict)))


def _reversed(tree: Any) -> Any:
    def turned(given: Any) -> Any:
        return type(given)((key, _reversed(given[key])) for key in reversed(given))

    return pytree.tree_map_only(_is_dict, turned, tree, is_leaf=_is_dict)


def _varied(generator: Any, example: Any) -> Any:
    """Randomises floats, as examples are often all zeros. Other values may be indices, and stay."""
    if not example.is_floating_point():
        return example.clone()
    return torch.rand(example.shape, generator=generator, device="cpu").to(example.dtype)


def _differ(module: Any, first: Arguments, second: Arguments) -> bool:
    try:
        twin = twin_of(module)
        results = [_sorted(results_of(twin, each)) for each in (first, second)]
    except Exception:
        # The module cannot be copied, or cannot run on these values.
        return False
    (ours, our_spec), (theirs, their_spec) = map(pytree.tree_flatten, results)
    return our_spec != their_spec or not all(map(_is_near, ours, theirs))


def _sorted(tree: Any) -> Any:
    """Sorts dicts by key, since the order of a result may follow that of an argument."""

    def in_order(given: Any) -> Any:
        return {key: _sorted(given[key]) for key in sorted(given, key=str)}

    return pytree.tree_map_only(_is_dict, in_order, tree, is_leaf=_is_dict)


def _is_near(first: Any, second: Any) -> bool:
    """Allows for rounding: the order of sums may change, or self-attention take a fast path."""
    if not torch.is_tensor(first) or not torch.is_tensor(second):
        return not isinstance(first, (int, float, str)) or bool(first == second)
    if first.shape != second.shape or first.dtype != second.dtype:
        return False
    if not first.is_floating_point() or not first.numel():
        return bool(torch.equal(first, second))
    slack = torch.finfo(first.dtype).eps ** 0.5 * first.nan_to_num(0, 0, 0).abs().max().item()
    return bool(torch.allclose(first, second, rtol=0, atol=slack, equal_nan=True))
