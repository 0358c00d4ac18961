"""Keeps the results of a `torch.compile` graph that share memory as views of one tensor."""

import collections
import operator
from typing import Any

import torch


def is_view(node: Any) -> bool:
    if node.target is operator.getitem:
        return is_view(node.args[0])
    return bool(getattr(node.target, "is_view", False))


def _views_before(node: Any) -> tuple[Any, list[Any]]:
    """The node that owns the memory, and the views that lead from it to `node`."""
    views: list[Any] = []
    while isinstance(node, torch.fx.Node) and is_view(node):
        views.append(node)
        node = node.args[0]
    return node, views


def split_off_views(module: Any) -> Any:
    """Makes `module` return the base tensors. Returns a module that takes the views of them."""
    output = module.graph.output_node()
    results = output.args[0]
    chains = [_views_before(each) for each in results if isinstance(each, torch.fx.Node)]
    counts = collections.Counter(base for base, _ in chains)
    views = {view for base, chain in chains if counts[base] > 1 for view in chain}
    later = [node for node in module.graph.nodes if node in views or node is output]
    needed = dict.fromkeys(a for node in later for a in node.all_input_nodes if a not in views)

    graph = torch.fx.Graph()
    copies = {node: graph.placeholder(node.name) for node in needed}
    for node in later:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    output.args = (tuple(needed),)
    return torch.fx.GraphModule({}, graph)
