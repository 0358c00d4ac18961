"""`torch.vmap`, of which an export keeps only the bookkeeping calls around unbatched ops.

Running those nodes again on fake tensors applies PyTorch's own batching rules.
"""

import contextlib
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch._functorch import predispatch
from torch.fx.node import map_arg

from tenon.compiler.fx import ops
from tenon.compiler.fx.decomposition import explaining_failures

Placing = Callable[[Any], contextlib.AbstractContextManager[None]]

NESTING = {predispatch._vmap_increment_nesting: 1, predispatch._vmap_decrement_nesting: -1}
# The position of the argument that says which of the nested vmaps is meant.
LEVELS = {predispatch._add_batch_dim: 2, predispatch._remove_batch_dim: 1}
CALLS = {*NESTING, *LEVELS, predispatch.lazy_load_decompositions}


def spans_of(nodes: Iterable[Any]) -> Iterator[list[Any]]:
    """The nodes of each outermost vmap together, and every other node alone."""
    span, depth = [], 0
    for node in nodes:
        span.append(node)
        depth += NESTING.get(node.target, 0)
        if depth == 0 and node.target is not predispatch.lazy_load_decompositions:
            yield span
            span = []


def _depth() -> int:
    return torch._C._functorch.maybe_current_level() or 0


def run_nodes(nodes: Sequence[Any], results: dict[Any, Any], placing: Placing) -> None:
    """Adds to `results`, which has the nodes' inputs. `placing` names each node in errors."""
    outer = _depth()
    try:
        for node in nodes:
            with placing(node), explaining_failures():
                results[node] = _run(node, results, outer)
    finally:
        while _depth() > outer:
            torch._C._functorch._vmap_decrement_nesting()


def _run(node: Any, results: dict[Any, Any], outer_depth: int) -> Any:
    args, kwargs = map_arg((list(node.args), node.kwargs), results.__getitem__)
    if node.op == "get_attr":
        return operator.attrgetter(node.target)(node.graph.owning_module)
    if node.op == "output":
        return args[0]
    if (level := LEVELS.get(node.target)) is not None:
        args = [*args[:level], args[level] + outer_depth, *args[level + 1 :]]
    return None if node.target in ops.HINTS else node.target(*args, **kwargs)


def as_function(module: Any, placing: Placing) -> Callable[..., Any]:
    """The graph, for use inside a traced function."""

    def run(*arguments: Any) -> Any:
        results = dict(zip(module.graph.find_nodes(op="placeholder"), arguments, strict=True))
        run_nodes([node for node in module.graph.nodes if node not in results], results, placing)
        return results[module.graph.output_node()]

    return run
