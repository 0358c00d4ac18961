"""Describes how a program nests its arguments and results, for `tenon.model.nesting`."""

import collections
import json
from collections.abc import Callable, Iterable
from typing import Any

from tenon.model.nesting import Node, qualified_name

Path = tuple[Any, ...]


def describe(spec: Any, leaf: Callable[[Path], Node], path: Path = ()) -> Node:
    """Calls `leaf` for each leaf of the `TreeSpec` in turn, with the keys that lead to it."""
    if spec.is_leaf():
        return leaf(path)
    keys = _keys_of(spec)
    children = [
        describe(child, leaf, (*path, key))
        for key, child in zip(keys or range(spec.num_children), spec.children(), strict=True)
    ]
    if spec.type in (tuple, list):
        return {"kind": spec.type.__name__, "children": children}
    if spec.type is collections.namedtuple:
        node = {"kind": "namedtuple", "type": qualified_name(spec.context)}
    elif spec.type is dict and (keys or not children):
        node = {"kind": "dict"}
    else:
        node = {"kind": "object", "type": qualified_name(spec.type)}
        try:
            node["context"] = json.dumps(spec.context)
        except TypeError:
            node["kind"] = "dict" if keys else "tuple"
    return {**node, "keys": keys, "children": children}


def _keys_of(spec: Any) -> list[Any]:
    """Empty if the children have no names."""
    if spec.type is collections.namedtuple:
        return list(spec.context._fields)
    # The context of a dict is its keys. A dataclass has them first in it, a defaultdict second.
    context = spec.context if isinstance(spec.context, (list, tuple)) else []
    for keys in (context, *context[:2]):
        is_list = isinstance(keys, (list, tuple)) and len(keys) == spec.num_children
        if is_list and all(type(key) in (str, int) for key in keys):
            return list(keys)
    return []


def constant(value: Any) -> Node:
    # As text, since the compiler's JSON has no NaN and does not tell 1.0 from 1.
    return {"constant": json.dumps(value)}


def port_name(path: Path, taken: Iterable[str]) -> str:
    """A unique name for the leaf at `path`, such as `past.0.key`."""
    name = stem = ".".join(map(str, path))
    taken, copies = set(taken), 0
    while name in taken:
        copies += 1
        name = f"{stem}_{copies}"
    return name
