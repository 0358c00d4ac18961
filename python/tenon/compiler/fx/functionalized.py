"""Calls of custom ops that write to their arguments, as `run_decompositions` wraps them."""

from collections.abc import Mapping
from typing import Any

import torch
from torch._higher_order_ops import auto_functionalize
from torch.utils import _pytree as pytree

from tenon.compiler.fx.inputs import is_row_major, memory_order
from tenon.errors import CompileError


def call_on_copies(op: Any, given: Mapping[str, Any]) -> Any:
    """`auto_functionalized`: returns the op's results, and then what it has written."""
    written, _ = auto_functionalize.get_mutable_args(op)
    copies = pytree.tree_map_only(
        torch.Tensor, torch.clone, {name: given[name] for name in written}
    )
    return auto_functionalize.auto_functionalized_dense(op, (), **{**given, **copies})


def call_on_views(op: Any, given: Mapping[str, Any], examples: Mapping[str, Any]) -> Any:
    """`auto_functionalized_v2`, in which the op writes to views of the tensors `_all_bases`."""
    has_strides = any(name.endswith("_storage_offset") for name in given)

    def copy_of(base: Any, example: Any) -> Any:
        if not has_strides:
            return base.clone()
        # The views' strides refer to the layout that the base had at export.
        order = memory_order(example)
        if not is_row_major(example, order):
            raise CompileError("it writes to a view of a tensor with gaps; clone that tensor first")
        copy = base.permute(order).clone(memory_format=torch.contiguous_format)
        return copy.permute([order.index(axis) for axis in range(len(order))])

    bases = list(map(copy_of, given.get("_all_bases", ()), examples.get("_all_bases", ())))
    return auto_functionalize.auto_functionalized_v2_dense(op, (), **{**given, "_all_bases": bases})
