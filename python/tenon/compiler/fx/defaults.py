"""Finds where a program's floats take PyTorch's default dtype, and not that of another tensor."""

from collections.abc import Iterator
from typing import Any

import torch
from torch.fx.node import map_arg
from torch.utils import _pytree as pytree

from tenon.compiler.fx import ops
from tenon.compiler.fx.graph import example_of, nodes_of


def _is_float(example: Any) -> bool:
    return bool(torch.is_tensor(example) and (example.is_floating_point() or example.is_complex()))


def _ops_without_floats(program: Any) -> Iterator[tuple[Any, list[Any]]]:
    """The ATen ops that take no tensor of floats, each with its arguments."""
    for node in nodes_of(program):
        if getattr(node.target, "namespace", None) == "aten":
            examples = map_arg((node.args, node.kwargs), example_of)
            arguments = pytree.tree_leaves(ops.bind_arguments(node.target, *examples))
            if not any(map(_is_float, arguments)):
                yield node, arguments


def default_dtype_of(program: Any) -> Any:
    """The default dtype at export time if the program reveals it, or else the current one."""
    for node, arguments in _ops_without_floats(program):
        if _is_float(example_of(node)) and not any(isinstance(a, torch.dtype) for a in arguments):
            return example_of(node).dtype.to_real()
    return torch.get_default_dtype()


def depends_on_type(program: Any, constant: Any) -> bool:
    """Whether an equal number of another type might give another result, as 2 does for 2.0."""
    return type(constant) in (int, bool) or (
        type(constant) is float
        and any(float in map(type, arguments) for _, arguments in _ops_without_floats(program))
    )
