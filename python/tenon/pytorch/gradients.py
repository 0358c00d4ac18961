"""Sets `requires_grad` on a compiled graph's results as eager would, without a backward graph."""

from collections.abc import Callable
from typing import Any

import torch

from tenon.errors import Error


class _WithoutGradient(torch.autograd.Function):  # type: ignore[misc]
    """Makes a backward pass raise, instead of silently leaving out this graph's gradients."""

    @staticmethod
    def forward(context: Any, tensor: Any, is_written: bool, *_sources: Any) -> Any:
        if not is_written:
            return tensor.detach()
        context.mark_dirty(tensor)
        return tensor

    @staticmethod
    def backward(_context: Any, *_gradients: Any) -> Any:
        raise Error("Tenon compiles for inference, and computes no gradients")


def _example_of(node: Any) -> Any:
    return node.meta.get("example_value") if isinstance(node, torch.fx.Node) else None


def _has_history(node: Any) -> bool:
    return getattr(_example_of(node), "grad_fn", None) is not None


def compile_without_gradients(
    module: Any, compile_module: Callable[[], Callable[..., Any]]
) -> Callable[..., Any]:
    """`module` is the graph as Dynamo gives it, and `compile_module` compiles that."""
    graph = module.graph
    recorded = [at for at, node in enumerate(graph.output_node().args[0]) if _has_history(node)]
    inputs = [
        at for at, node in enumerate(graph.find_nodes(op="placeholder")) if _has_history(node)
    ]
    last_mode = None
    for node in graph.find_nodes(op="call_function", target=torch._C._set_grad_enabled):
        last_mode = node.args[0]
        graph.erase_node(node)
    module.recompile()
    with torch.no_grad():
        forward = compile_module()

    def call(*arguments: Any) -> Any:
        versions = [(arguments[position], arguments[position]._version) for position in inputs]
        with torch.no_grad():
            results = list(forward(*arguments))
        if recorded or inputs:
            sources = [each for each in arguments if getattr(each, "requires_grad", False)]
            with torch.enable_grad():
                for position in recorded:
                    results[position] = _WithoutGradient.apply(results[position], False, *sources)
                for argument, version in versions:
                    if argument._version != version:
                        _WithoutGradient.apply(argument, True, *sources)
        if last_mode is not None:
            torch.set_grad_enabled(last_mode)
        return results

    return call
