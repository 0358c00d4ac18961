"""Writes an op that an export leaves whole, where the compiler has no rule for it.

The op gets a region with its decomposition. If it has none, the region gives only its shapes.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch.utils import _pytree as pytree

from tenon.compiler.fx import ops
from tenon.compiler.fx.text import Value, Writer
from tenon.errors import CompileError


def write_kept(
    writer: Writer, op: Any, given: Mapping[str, Any], body: Callable[[], Any], is_defined: bool
) -> Any:
    """`given` has the op's arguments by name. `body` writes its region, and returns its results."""
    if not is_defined and any(each.alias_info for each in op._schema.arguments):
        raise CompileError(
            "--keep-op: an op without a decomposition cannot write to its arguments, or view them"
        )
    operands = [writer.operand(ops.as_declared(given[p.name], p)) for p in op._schema.arguments]
    returned: list[Any] = []

    def yielded() -> Sequence[Value]:
        returned.append(body())
        return [each for each in pytree.tree_leaves(returned) if isinstance(each, Value)]

    attributes = f"{ops.parameter_names(op)}, tenon.defines = {str(is_defined).lower()}"
    results = iter(writer.definition(ops.name_of(op), operands, attributes, yielded))
    return pytree.tree_map_only(Value, lambda _: next(results), returned[0])
