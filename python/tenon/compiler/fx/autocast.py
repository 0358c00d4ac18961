"""Turns autocast into explicit casts, which `torch.export` does not record."""

import copy
from typing import Any

import torch
from torch.fx.node import map_arg

from tenon.compiler.fx.graph import example_of, nodes_of
from tenon.compiler.fx.ops import aten
from tenon.errors import CompileError

# Autocast applies to the matrix multiplications inside these ops, which tracing does not see.
MATMUL_COMPOSITES = {
    aten.einsum,
    aten.inner,
    aten.tensordot,
    aten.linalg_multi_dot,
    aten.chain_matmul,
    aten.matrix_power,
    aten.linalg_matrix_power,
}


def with_casts(program: Any) -> Any:
    """Inserts casts for the caller's autocast, and for autocast regions inside the program."""
    has_region = any(
        node.target is torch.ops.higher_order.wrap_with_autocast and node.args[2]
        for node in nodes_of(program)
    )
    if not has_region and not torch.is_autocast_enabled("cpu"):
        return program
    program = copy.copy(program)
    program._graph_module = copy.deepcopy(program.graph_module)
    for node in list(nodes_of(program)):
        if getattr(node.target, "overloadpacket", None) in MATMUL_COMPOSITES:
            _cast_operands(node)
    try:
        return program.run_decompositions({})
    except Exception as error:
        raise CompileError(f"PyTorch cannot trace the casts of autocast: {error}") from error


def _cast_operands(node: Any) -> None:
    """Casts the operands to the result's type, which the export does record."""

    def cast(operand: Any) -> Any:
        converted = node.graph.call_function(aten.to.dtype, (operand, example_of(node).dtype))
        converted.meta = dict(node.meta)
        return converted

    with node.graph.inserting_before(node):
        node.args = map_arg(node.args, cast)
    node.graph.owning_module.recompile()
