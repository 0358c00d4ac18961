"""Leaves the ops that Tenon refuses to PyTorch, and compiles the parts between them."""

import itertools
import logging
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx.node import map_arg

from tenon.compiler.fx import ops
from tenon.compiler.fx.graph import example_of, title_of
from tenon.errors import CompileError
from tenon.pytorch.views import is_view

Run = Callable[..., Sequence[Any]]

logger = logging.getLogger("tenon")


def _is_free(node: Any) -> bool:
    """Whether it computes no element, so that each part which needs it can repeat it.

    A view that left a part would become a copy, with other strides than those of the trace.
    """
    if node.op != "call_function":
        return bool(node.op == "get_attr")
    is_arithmetic = isinstance(example_of(node), ops.SYMBOLIC) and not (
        node.target is operator.getitem or isinstance(node.target, torch._ops.OperatorBase)
    )
    return is_arithmetic or node.target is torch.ops.aten.sym_size.int or is_view(node)


def _is_work(node: Any) -> bool:
    return node.op == "call_function" and node.target is not operator.getitem and not _is_free(node)


def _with_items(node: Any) -> list[Any]:
    """The node, and those that unpack its results."""
    items = [user for user in node.users if user.target is operator.getitem]
    return [node, *itertools.chain.from_iterable(map(_with_items, items))]


def _likeness_of(node: Any) -> str:
    """The same for the same op in each layer, so that one refusal counts for all."""
    arguments = map_arg((node.args, node.kwargs), lambda each: each.meta.get("val", each.name))
    return f"{node.target}{arguments}"


class _Part:
    """Some neighbouring ops as a graph of their own."""

    def __init__(self, root: Any, work: Sequence[Any]) -> None:
        self.nodes = [each for node in work for each in _with_items(node)]
        self.inputs: list[Any] = []
        self._inside = set(self.nodes)
        self.outputs = [node for node in self.nodes if self._is_read_outside(node)]

        graph = torch.fx.Graph()
        copies: dict[Any, Any] = {}

        def copy_of(node: Any) -> Any:
            if node in copies:
                return copies[node]
            if node in self._inside or _is_free(node):
                copies[node] = graph.node_copy(node, copy_of)
            else:
                with graph.inserting_before(None):
                    copies[node] = graph.placeholder(node.name)
                copies[node].meta = node.meta
                self.inputs.insert(0, node)
            return copies[node]

        for node in self.nodes:
            copy_of(node)
        graph.output(tuple(map(copy_of, self.outputs)))
        self.module = torch.fx.GraphModule(root, graph)

    def _is_read_outside(self, node: Any) -> bool:
        return any(
            self._is_read_outside(user) if _is_free(user) else user not in self._inside
            for user in node.users
        )


def partition(
    module: Any,
    refusal_of: Callable[[Any], CompileError | None],
    compile_part: Callable[[Any], Run],
) -> Run | None:
    """Returns a function that runs `module`, or None if no single op of it is refused."""
    work = list(filter(_is_work, module.graph.nodes))
    likenesses = {node: _likeness_of(node) for node in work}
    refusals: dict[str, CompileError] = {}

    def runs_in(nodes: Sequence[Any]) -> list[list[Any]]:
        groups = itertools.groupby(nodes, lambda node: likenesses[node] in refusals)
        return [list(run) for is_refused, run in groups if not is_refused]

    def search(nodes: Sequence[Any]) -> None:
        for run in runs_in(nodes):
            if runs_in(run) != [run]:
                search(run)
            elif error := refusal_of(_Part(module, run).module):
                if len(run) == 1:
                    refusals[likenesses[run[0]]] = error
                else:
                    search(run[: len(run) // 2])
                    search(run[len(run) // 2 :])

    search(work)
    if not refusals:
        return None
    refused = {title_of(node): likenesses[node] for node in work if likenesses[node] in refusals}
    for title, likeness in refused.items():
        reason = " ".join(str(refusals[likeness]).split())
        logger.warning("%s runs in PyTorch, since Tenon cannot compile it: %s", title, reason)
    # A part without results only checks something, which PyTorch does as fast.
    parts = [part for run in runs_in(work) if (part := _Part(module, run)).outputs]
    return _joined(module, parts, compile_part)


def _joined(module: Any, parts: Sequence[_Part], compile_part: Callable[[Any], Run]) -> Run:
    """The graph with a call in place of each part."""
    graph = torch.fx.Graph()
    part_of = {node: part for part in parts for node in part.nodes}
    copies: dict[Any, Any] = {}

    def copy_of(node: Any) -> Any:
        if node not in copies:
            copies[node] = graph.node_copy(node, copy_of)
        return copies[node]

    for node in module.graph.nodes:
        part = part_of.get(node)
        if part is None and not _is_free(node):
            copy_of(node)
        elif part and node is part.nodes[0]:
            run = _as_function(compile_part(part.module))
            results = graph.call_function(run, tuple(map(copy_of, part.inputs)))
            for position, output in enumerate(part.outputs):
                copies[output] = graph.call_function(operator.getitem, (results, position))
    forward: Run = torch.fx.GraphModule(module, graph).forward
    return forward


def _as_function(run: Run) -> Run:
    """A graph refers to what it calls by its `__name__`."""

    def compiled_part(*arguments: Any) -> Sequence[Any]:
        return run(*arguments)

    return compiled_part
