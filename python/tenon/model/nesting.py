"""Nested arguments and results, as a PyTorch module has them. This needs no torch.

A node of the description is a port, a constant that was fixed on export, or a container.
A constant that is `required` cannot be left out, and one that is `exact` tells 1 from 1.0 and True.
If a call is `ordered`, its dicts and the arguments named there must have the examples' order. If it
is `distinct`, no tensor may be given twice.
"""

import collections
import functools
import json
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tenon.errors import InputError
from tenon.support.arrays import is_torch_tensor

Node = dict[str, Any]


def qualified_name(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


class Nesting:
    def __init__(self, description: Mapping[str, Any]) -> None:
        self._parameters: dict[str, Node] = dict(description["parameters"])
        self._positional: list[str] = description.get("positional", list(self._parameters))
        self._result: Node | None = description.get("result")
        self._ordered: list[str] | None = description.get("ordered")
        self._is_distinct = "distinct" in description

    def flatten(self, positional: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
        """The values of the model's inputs, in order."""
        given = dict(zip(self._positional, positional, strict=False))
        if len(positional) > len(self._parameters):
            raise self._refusal(f"{len(positional)} arguments were given")
        if len(positional) > len(given):
            names = ", ".join(f"'{name}'" for name in self._parameters if name not in given)
            raise self._refusal(f"{names} must be given by name, as on export")
        for name, value in named.items():
            if name in given:
                raise self._refusal(f"'{name}' was given both by position and by name")
            if name not in self._parameters:
                raise self._refusal(f"there is no argument '{name}'")
            given[name] = value
        leaves: list[Any] = []
        for name, node in self._parameters.items():
            if name in given:
                _flatten(node, given[name], name, leaves, self._ordered is not None)
            elif "constant" not in node:
                raise self._refusal(f"no value was given for '{name}'")
            elif "required" in node:
                raise InputError(
                    f"'{name}' was fixed at {json.loads(node['constant'])!r} on export, which may "
                    "not be its default, so it must be given"
                )
        if self._ordered:
            _check_order("the named arguments", self._ordered, named)
        if self._is_distinct:
            tensors = [each for each in leaves if hasattr(each, "shape")]
            if len(set(map(id, tensors))) < len(tensors):
                raise InputError(
                    "one tensor was given twice, which the module tells from two; "
                    "compile a function that takes it once"
                )
        return leaves

    def _refusal(self, fault: str) -> InputError:
        return InputError(f"{fault}; the model takes ({', '.join(self._parameters)})")

    def nest(self, results: Sequence[Any]) -> Any:
        if self._result is None:
            return results[0] if len(results) == 1 else tuple(results)
        return _nest(self._result, results)


def _check_order(subject: str, keys: Sequence[Any], given: Mapping[Any, Any]) -> None:
    if [key for key in given if key in keys] != [key for key in keys if key in given]:
        raise InputError(
            f"{subject} must be in the order {keys}, as on export, since the module depends on it"
        )


def _flatten(node: Node, value: Any, path: str, leaves: list[Any], is_ordered: bool) -> None:
    if "port" in node:
        if "contiguous" in node and not _is_contiguous(value):
            raise InputError(
                f"'{path}' must be contiguous, since the model's result depends on its strides"
            )
        leaves.append(value)
    elif "constant" in node:
        fixed = json.loads(node["constant"])
        is_plain = value is None or isinstance(value, (int, float, str))
        is_equal = is_plain and "exact" not in node and value == fixed
        if not (is_equal or (is_plain and json.dumps(value) == node["constant"])):
            shown = repr(value) if is_plain else f"a {type(value).__name__}"
            raise InputError(f"'{path}' was fixed at {fixed!r} on export, but is {shown}")
    else:
        keys = node.get("keys") or range(len(node["children"]))
        items = _children_of(node, value, path)
        if is_ordered and isinstance(value, Mapping):
            _check_order(f"the keys of '{path}'", keys, value)
        for key, child, item in zip(keys, node["children"], items, strict=True):
            _flatten(child, item, f"{path}.{key}", leaves, is_ordered)


def _is_contiguous(value: Any) -> bool:
    if is_torch_tensor(value):
        return bool(value.is_contiguous())
    return not isinstance(value, np.ndarray) or value.flags.c_contiguous


def _children_of(node: Node, value: Any, path: str) -> Sequence[Any]:
    keys, count = node.get("keys"), len(node["children"])
    if isinstance(value, Mapping) and (keys or not count):
        if set(value) != set(keys or ()):
            raise InputError(f"'{path}' must have the keys {keys}, but has {list(value)}")
        return [value[key] for key in keys or ()]
    if isinstance(value, (tuple, list)) and node["kind"] != "dict":
        items = value
    elif qualified_name(type(value)) == node.get("type") and (known := _registered(node["type"])):
        items = known.flatten_fn(value)[0]
    else:
        expected = str(node.get("type", node["kind"])).rpartition(":")[2]
        raise InputError(f"'{path}' must be a {expected}, not {type(value).__name__}")
    if len(items) != count:
        raise InputError(f"'{path}' must have {count} items, but has {len(items)}")
    return items


def _nest(node: Node, results: Sequence[Any]) -> Any:
    if "port" in node:
        return results[node["port"]].item() if "number" in node else results[node["port"]]
    if "constant" in node:
        return json.loads(node["constant"])
    items = [_nest(child, results) for child in node["children"]]
    if node["kind"] == "list":
        return items
    if node["kind"] == "namedtuple":
        return _named_tuple(node["type"], tuple(node["keys"]))(*items)
    if node["kind"] == "object" and (known := _registered(node["type"])):
        return known.unflatten_fn(items, json.loads(node["context"]))
    if node["kind"] == "dict" or node.get("keys"):
        return dict(zip(node["keys"], items, strict=True))
    return tuple(items)


def _registered(name: str) -> Any:
    """PyTorch's pytree entry for the class, if both torch and the class are already imported."""
    nodes = getattr(sys.modules.get("torch.utils._pytree"), "SUPPORTED_NODES", {})
    module, _, short = name.partition(":")
    for kind, known in nodes.items():
        if kind.__qualname__ == short and kind.__module__ == module:
            return known
    return None


@functools.cache
def _named_tuple(name: str, fields: tuple[str, ...]) -> Any:
    """The class itself if its module is imported, or else a namedtuple with the same fields."""
    module, _, short = name.partition(":")
    found = getattr(sys.modules.get(module), short, None)
    if getattr(found, "_fields", None) == fields:
        return found
    return collections.namedtuple(short.rpartition(".")[2], fields, rename=True)
