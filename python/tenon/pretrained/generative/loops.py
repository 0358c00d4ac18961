"""Runs a step for one token over many, with its large products outside the loop.

A linear layer that does not read the state runs before the loop, and one that the state does not
read runs after it. Both take all tokens at once, as one large batch, so they are GEMMs.
"""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch._higher_order_ops.scan import scan_op
from torch.export.graph_signature import InputKind
from torch.fx.node import map_arg

from tenon.compiler.fx.export import export_program
from tenon.compiler.fx.graph import example_of
from tenon.pretrained.generative.calls import DYNAMIC

Values = dict[Any, Any]


def _is_size(node: Any) -> bool:
    return isinstance(example_of(node), torch.SymInt)


def _is_linear(node: Any) -> bool:
    return node.target is torch.ops.aten.linear.default


def _reached(starts: Iterable[Any], edges: str) -> set[Any]:
    """`edges` is `users` or `all_input_nodes`. Sizes come from the batch, so no path has one."""
    found, pending = set(), list(starts)
    while pending:
        if (node := pending.pop()) not in found and not _is_size(node):
            found.add(node)
            pending += getattr(node, edges)
    return found


class Loop:
    def __init__(self, step: Any, tokens: list[Any], state: list[Any], axes: list[int]) -> None:
        """`step(tokens, state)` gives results and the next state. `axes` are the state's batch."""
        dims = [{0: DYNAMIC}] * len(tokens), [{axis: DYNAMIC} for axis in axes]
        # Without writes in place, the edges of the graph are all its dependencies.
        self._program = export_program(step, (tokens, state), dims).run_decompositions({})
        self._step, graph = step, self._program.graph
        inputs = graph.find_nodes(op="placeholder")
        specs = zip(inputs, self._program.graph_signature.input_specs, strict=True)
        self._weights = {node: spec for node, spec in specs if spec.kind != InputKind.USER_INPUT}
        given, returned = inputs[len(self._weights) :], graph.output_node().args[0]
        self._tokens, self._state = given[: len(tokens)], given[len(tokens) :]
        self._results, self._following = returned[: -len(state)], returned[-len(state) :]
        self._batch = example_of(self._tokens[0]).shape[0].node.expr

        stateful = _reached(self._state, "users")
        linear = [node for node in graph.nodes if _is_linear(node) and self._has_rows(node)]
        self._early = [*self._tokens, *(node for node in linear if node not in stateful)]
        needed = _reached(self._following, "all_input_nodes")
        after = _reached((n for n in linear if n in stateful and n not in needed), "users")
        self._stacked = [
            node
            for node in graph.nodes
            if node in stateful - after
            and (node in self._results or any(u in after and u.op != "output" for u in node.users))
        ]
        if not all(map(self._has_rows, self._stacked)):
            self._stacked = list(self._results)

    def _has_rows(self, node: Any) -> bool:
        first = next(iter(getattr(example_of(node), "shape", ())), None)
        return isinstance(first, torch.SymInt) and first.node.expr == self._batch

    def __call__(self, tokens: list[Any], state: list[Any]) -> tuple[list[Any], list[Any]]:
        """The inputs and the results have the shape `[length, batch, ...]`."""
        length, batch = tokens[0].shape[:2]
        weights = list(map(self._weight, self._weights.values()))
        values = dict(zip(self._weights, weights, strict=True))
        values |= zip(self._tokens, (each.flatten(0, 1) for each in tokens), strict=True)
        early = self._evaluate(self._early, values, length * batch)
        slices = [each.unflatten(0, (length, batch)) for each in early]
        outputs = scan_op(self._body, state, slices, tuple(weights))
        stacked = (each.flatten(0, 1) for each in outputs[len(state) :])
        values |= zip(self._stacked, stacked, strict=True)
        results = self._evaluate(self._results, values, length * batch)
        return [each.unflatten(0, (length, batch)) for each in results], outputs[: len(state)]

    def _weight(self, spec: Any) -> Any:
        if spec.kind == InputKind.CONSTANT_TENSOR:
            return self._program.constants[spec.target]
        return operator.attrgetter(spec.target)(self._step)

    def _body(self, *arguments: Any) -> list[Any]:
        values = dict(zip([*self._state, *self._early, *self._weights], arguments, strict=True))
        batch = values[self._tokens[0]].shape[0]
        results = self._evaluate([*self._following, *self._stacked], values, batch)
        # A loop's results may not be views.
        return [each.clone(memory_format=torch.contiguous_format) for each in results]

    def _evaluate(self, wanted: Sequence[Any], values: Values, batch: Any) -> list[Any]:
        """Adds to `values` the nodes that `wanted` need."""
        needed, pending = set(), list(wanted)
        while pending:
            if (node := pending.pop()) not in needed and node not in values:
                needed.add(node)
                pending += () if _is_size(node) else node.all_input_nodes
        for node in filter(needed.__contains__, self._program.graph.nodes):
            if _is_size(node):
                size = example_of(node).node.expr
                offset = int(size.subs(self._batch, 0))
                values[node] = (int(size.subs(self._batch, 1)) - offset) * batch + offset
            else:
                args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
                values[node] = node.target(*args, **kwargs)
        return [values[node] for node in wanted]
