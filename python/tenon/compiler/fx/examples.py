"""The example inputs with which a module is exported."""

import fnmatch
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.export._trace import _get_forward_arg_names
from torch.export.dynamic_shapes import _combine_args, _tree_map_with_path
from torch.utils import _pytree as pytree

from tenon.compiler.fx import nesting

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


def arguments_of(example_inputs: Any) -> Arguments:
    """`example_inputs` is a tuple of positional arguments, a dict of named ones, or one tensor."""
    if isinstance(example_inputs, Mapping):
        return (), dict(example_inputs)
    is_sequence = isinstance(example_inputs, (tuple, list))
    return tuple(example_inputs) if is_sequence else (example_inputs,), {}


def in_order_of(signature: inspect.Signature, named: Mapping[str, Any]) -> dict[str, Any]:
    return {name: named[name] for name in (*signature.parameters, *named) if name in named}


def separated(arguments: Arguments) -> Arguments:
    """Detaches each example: the exporter would merge repeated tensors, and follow views."""

    def copy_of(tensor: Any) -> Any:
        copy = tensor.detach().requires_grad_(tensor.requires_grad and tensor.is_leaf)
        vars(copy).update(vars(tensor))
        return copy

    args, kwargs = pytree.tree_map_only(torch.Tensor, copy_of, arguments)
    return args, kwargs


def with_shapes(
    module: Any, arguments: Arguments, dynamic_shapes: Any, shapes: Sequence[str]
) -> tuple[Arguments, Any]:
    """The examples and `dynamic_shapes` for the dims that the `--shape` options describe."""
    leaves, spec = pytree.tree_flatten(arguments)
    described = _dims_by_leaf(module, arguments, shapes)
    named: dict[int, list[int]] = {}
    for position, (example, dims) in enumerate(zip(leaves, described, strict=True)):
        # Skip a bad option, which the compiler will report.
        if dims is None or not torch.is_tensor(example) or len(dims) != example.ndim:
            continue
        # The exporter makes a dim static if its example is 0 or 1.
        sizes = [
            int(dim) if dim.isdecimal() else size if dim == "?" else max(size, 2)
            for dim, size in zip(dims, example.shape, strict=True)
        ]
        if sizes != list(example.shape):
            leaves[position] = example.new_zeros(sizes)
        axes = [axis for axis, dim in enumerate(dims) if dim != "?" and not dim.isdecimal()]
        named[id(leaves[position])] = axes

    def merged(_path: Any, example: Any, given: Any = None) -> Any:
        if id(example) not in named:
            return given
        dims = dict(given if isinstance(given, dict) else enumerate(given or ()))
        return dims | {axis: dims.get(axis) or torch.export.Dim.AUTO for axis in named[id(example)]}

    args, kwargs = pytree.tree_unflatten(leaves, spec)
    combined = _combine_args(module, args, kwargs)
    if isinstance(dynamic_shapes, (tuple, list)):
        combined = type(dynamic_shapes)(combined.values())
    trees = [combined, dynamic_shapes] if dynamic_shapes else [combined]
    return (args, kwargs), _tree_map_with_path(merged, *trees, tree_name="inputs")


def _dims_by_leaf(
    module: Any, arguments: Arguments, shapes: Sequence[str]
) -> list[list[str] | None]:
    args, kwargs = arguments
    names: list[str] = []

    def note(path: nesting.Path) -> Any:
        names.append(nesting.port_name(path, ()))

    parameters = _get_forward_arg_names(module, args, kwargs)
    for name, value in zip(parameters, [*args, *kwargs.values()], strict=True):
        nesting.describe(pytree.tree_structure(value), note, (name,))
    chosen = {}
    for option in shapes:
        pattern, _, dims = option.rpartition("=")
        for name in [pattern] if pattern in names else fnmatch.filter(names, pattern):
            chosen[name] = [dim.strip() for dim in dims.strip(" []").split(",")]
    return [chosen.get(name) for name in names]
