"""Writes a custom op as a call of its C function. The op's fake function gives the shapes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from tenon.compiler.fx import ops
from tenon.compiler.fx.scalars import UnknownName
from tenon.compiler.fx.text import TENSOR, Value, Writer
from tenon.errors import CompileError


def write_call(
    writer: Writer,
    op: Any,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    results: Sequence[Any],
    value_of: Callable[[Any], Any],
) -> list[Value]:
    """`args`, `kwargs` and `results` are fake, and `value_of` gives what one of them stands for."""
    function = writer.c_functions[ops.name_of(op)]
    if "(" in function:
        raise CompileError("its fake function gives its shapes, so --c-op takes just a name")
    if any(each.alias_info for each in op._schema.arguments):
        raise CompileError("a C function cannot write to its arguments or return views of them")
    if not results or not all(map(torch.is_tensor, results)):
        raise CompileError("a C function can only return tensors")

    inputs = []
    given = ops.bind_arguments(op, args, kwargs)
    for parameter in op._schema.arguments:
        for leaf in pytree.tree_leaves(given[parameter.name]):
            if not isinstance(leaf, (torch.Tensor, int, float, *ops.SYMBOLIC)):
                raise CompileError(
                    f"a C function takes tensors and numbers, and '{parameter.name}' is {leaf!r}"
                )
            is_real = type(leaf) is int and "float" in str(parameter.type)
            inputs.append(value_of(float(leaf) if is_real else leaf))
    try:
        types = [part for each in results for part in (each.dtype, [*map(value_of, each.shape)])]
    except UnknownName:
        raise CompileError("the shapes of a C function's results cannot depend on data") from None
    values = [writer.value(TENSOR) for _ in results]
    writer.operation("tenon.call", [*map(writer.operand, (function, inputs, *types))], values)
    return values
