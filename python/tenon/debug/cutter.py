"""Removes nodes from a part, and replaces their results with recorded values."""

import contextlib
import dataclasses
from collections.abc import Collection, Sequence

from tenon.compiler.child import serve
from tenon.debug.engines import Reference
from tenon.debug.examples import make_up
from tenon.debug.failure import Failure
from tenon.debug.graph import Graph, Part, TensorType
from tenon.errors import CompileError, InternalError
from tenon.support.arrays import Array, type_name

# A longer list of integers is taken for data, not for a shape.
MOST_SIZES = 8


def holds_sizes(array: Array) -> bool:
    return array.dtype.name == "int64" and array.ndim <= 1 and array.size <= MOST_SIZES


class Cutter:
    """Cuts smaller parts from `start`. A tensor has the same value in all of them."""

    def __init__(self, graph: Graph, reference: Reference, start: Part) -> None:
        self.values: dict[str, Array] = dict(start.inputs)
        """The values that the reference has computed so far."""
        self._graph = graph
        self._reference = reference
        self._inferred: dict[str, TensorType] = {}
        # Cut parts do not get the `--shape` options, so their inputs must declare those shapes.
        self._stated = self._infer(start, [*start.inputs]) if graph.statements_on(start) else {}
        self._dim_sizes = {
            dim: size
            for name, array in start.inputs.items()
            for dim, size in zip(self._declared(start, name).shape or (), array.shape, strict=False)
            if isinstance(dim, str)
        }
        self._varying = set(graph.inputs)
        for node in graph.nodes:
            if node.has_effect or not self._varying.isdisjoint(node.reads):
                self._varying.update(node.results)

    def keep(self, part: Part, work: Collection[int]) -> Part | None:
        """Keeps only the nodes `work`. Their results that removed nodes read become outputs."""
        graph = self._graph
        nodes, needs = self._close(part, work)
        removed = set(part.nodes).difference(nodes)
        read_later = {name for at in removed for name in graph.nodes[at].reads}
        results = [name for at in sorted(work) for name in graph.nodes[at].results]
        outputs = [
            name
            for name in results
            if name in part.outputs or (name in read_later and self._can_cut(name))
        ] or results[-1:]

        cuts = [name for name in needs if name not in part.inputs and name not in part.constants]
        data = self.data_for(part, cuts)
        if data is None or not outputs:
            return None
        constants = {name: array for name, array in data.items() if self._is_constant(name, array)}
        constants |= {name: part.constants[name] for name in needs if name in part.constants}
        given = {**part.inputs, **data}
        inputs = {name: given[name] for name in given if name in needs and name not in constants}
        typed = self.with_types(part, [*inputs, *outputs])
        return dataclasses.replace(
            typed, nodes=nodes, inputs=inputs, constants=constants, outputs=tuple(outputs)
        )

    def data_for(self, part: Part, names: Sequence[str]) -> dict[str, Array] | None:
        """The values of `names` from the reference, or made up where it cannot compute them."""
        self._record(part, names)
        unrecorded = [name for name in names if name not in self.values]
        types = self._types_of(part, unrecorded)
        if len(types) < len(unrecorded):
            return None
        made_up = {name: make_up(type, self._dim_sizes) for name, type in types.items()}
        return {name: made_up[name] if name in made_up else self.values[name] for name in names}

    def with_types(self, part: Part, names: Sequence[str]) -> Part:
        """Adds types for those of `names` that have none, since inputs and outputs need one."""
        tensors = [name for name in names if name in self._graph.tensors]
        found = self._types_of(part, tensors)
        types = dict(part.types)
        for name in tensors:
            if name in found and found[name] != self._graph.type_in(part, name):
                types[name] = found[name]
            elif name not in found and not self._graph.is_aten:
                types[name] = self._guess(part, name)
        return dataclasses.replace(part, types=types)

    def _close(self, part: Part, work: Collection[int]) -> tuple[tuple[int, ...], list[str]]:
        """Adds the nodes whose results cannot be cut off. Also returns the values still missing."""
        graph = self._graph
        nodes, needs, seen = set(work), [], set()

        def add(reads: Sequence[str]) -> None:
            pending = list(reversed(reads))
            while pending:
                name = pending.pop()
                at = graph.makers.get(name, -1)
                if name in seen or at in nodes:
                    continue
                seen.add(name)
                is_given = name in part.inputs or name in part.constants
                if is_given or (graph.nodes[at].is_work and self._can_cut(name)):
                    needs.append(name)
                else:
                    nodes.add(at)
                    pending += graph.nodes[at].reads

        add([name for at in sorted(work) for name in graph.nodes[at].reads])
        # Keep a tensor's `bind_symbolic_shape` op with it.
        for at in part.nodes:
            node = graph.nodes[at]
            is_note = node.has_effect and not node.is_work
            if is_note and (node.reads[0] in needs or graph.makers.get(node.reads[0]) in nodes):
                nodes.add(at)
                add(node.reads)
        return tuple(sorted(nodes)), needs

    def _can_cut(self, name: str) -> bool:
        return name in self._graph.tensors and self._reference.knows(name)

    def _is_constant(self, name: str, array: Array) -> bool:
        """A size that may depend on a dynamic dim must stay an input, unknown to the compiler."""
        return name not in self._varying or (holds_sizes(array) and not self._dim_sizes)

    def _declared(self, part: Part, name: str) -> TensorType:
        return self._stated.get(name) or self._graph.type_in(part, name)

    def _types_of(self, part: Part, names: Sequence[str]) -> dict[str, TensorType]:
        """The complete type of each, where there is one: declared, inferred, or else recorded."""

        def find(name: str) -> TensorType | None:
            for type in (self._declared(part, name), self._inferred.get(name)):
                is_stale = type and name in self.values and not type.admits(self.values[name].shape)
                if type and type.is_complete and not is_stale:
                    return type
            return None

        self._inferred |= self._infer(part, [name for name in names if not find(name)])
        self._record(part, [name for name in names if not find(name)])
        types = {}
        for name in names:
            if type := find(name):
                types[name] = type
            elif (array := self.values.get(name)) is not None:
                shape = ("",) * array.ndim if self._dim_sizes else array.shape
                types[name] = TensorType(type_name(array.dtype), shape)
        return types

    def _guess(self, part: Part, name: str) -> TensorType:
        """Guesses the type of an unknown op's result, since ONNX needs a rank for each output."""
        reads = self._graph.nodes[self._graph.makers[name]].reads
        like = self._inferred.get(reads[0]) or self._declared(part, reads[0]) if reads else None
        dtype = self._declared(part, name).dtype or (like and like.dtype) or "f32"
        return TensorType(dtype, ("",) * len((like and like.shape) or ()))

    def _record(self, part: Part, names: Sequence[str]) -> None:
        if missing := [name for name in names if name not in self.values]:
            with contextlib.suppress(Failure):
                self.values |= self._reference.run(self._graph.part_for(missing, part))

    def _infer(self, part: Part, names: Sequence[str]) -> dict[str, TensorType]:
        if not names:
            return {}
        file = self._graph.file_of(self._graph.part_for(names, part))
        try:
            with serve([file, *self._graph.statements_on(part)]) as server:
                types = server.ask("infer")
        except (CompileError, InternalError):
            return {}
        return {name: TensorType.decode(types[name]) for name in names if name in types}
