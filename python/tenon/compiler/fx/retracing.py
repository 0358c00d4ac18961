"""Has PyTorch trace a program again, where only that gets rid of a function transform."""

from typing import Any

import torch
from torch._functorch import predispatch

from tenon.compiler.fx import batching
from tenon.compiler.fx.decomposition import explaining_failures


def _needs_retracing(span: list[Any]) -> bool:
    """Whether it has a transform other than vmap, such as `jvp`, or a vmap over a subgraph."""
    for target in (node.target for node in span):
        if (
            getattr(target, "__module__", "") == predispatch.__name__
            and target not in batching.CALLS
        ):
            return True
        is_higher_order = isinstance(target, torch._ops.HigherOrderOperator)
        if len(span) > 1 and is_higher_order and target.name() != "flat_apply":
            return True
    return False


def without_transforms(program: Any) -> Any:
    """The new nodes keep the stack traces of those that they replace, so errors stay in place."""
    graphs = (module.graph for module in program.graph_module.modules())
    if not any(_needs_retracing(s) for graph in graphs for s in batching.spans_of(graph.nodes)):
        return program
    with explaining_failures():
        return program.run_decompositions({})
