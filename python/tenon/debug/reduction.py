"""Shrinks a part for as long as it fails in the same way."""

import dataclasses
import math
from collections.abc import Callable, Collection, Iterator

from tenon.debug import resizing
from tenon.debug.cutter import Cutter
from tenon.debug.engines import Reference
from tenon.debug.failure import Failure
from tenon.debug.graph import Graph, Part

# Larger weights become inputs, which keeps the text of a bug report short.
MOST_WEIGHT_ELEMENTS = 4096


class Reduction:
    """`best` is the smallest failing part so far. `improved` is called with each new one."""

    def __init__(
        self,
        graph: Graph,
        reference: Reference,
        start: Part,
        fails: Callable[[Part], bool],
        improved: Callable[[Part], None] = lambda part: None,
    ) -> None:
        self.best = start
        self._graph = graph
        self._reference = reference
        self._fails = fails
        self._improved = improved

    def run(self) -> None:
        self.cut_nodes()
        self._drop_outputs()
        self._shrink_sizes()
        self._move_weights_out()

    def cut_nodes(self) -> None:
        cutter = Cutter(self._graph, self._reference, self.best)
        tried: set[tuple[int, ...]] = set()

        def keep(work: Collection[int]) -> bool:
            if not work or tuple(work) in tried:
                return False
            tried.add(tuple(work))
            part = cutter.keep(self.best, work)
            is_smaller = part and len(self._graph.work_in(part)) < len(self._work)
            return part is not None and bool(is_smaller) and self.offer(part)

        # Cut from the ends first: that keeps the trials small, and the remaining nodes connected.
        step = len(self._work) // 2
        while step:
            if not (keep(self._work[:-step]) or keep(self._work[step:])):
                step //= 2
            step = min(step, len(self._work) // 2)
        count = 0
        while count != len(self._work):
            count = len(self._work)
            for step in _halves_of(count):
                end = len(self._work)
                while end > 0:
                    start = max(end - step, 0)
                    keep(self._work[:start] + self._work[end:])
                    end = min(start, len(self._work))

    @property
    def _work(self) -> list[int]:
        return self._graph.work_in(self.best)

    def offer(self, part: Part) -> bool:
        if not self._fails(part):
            return False
        self.best = part
        self._improved(part)
        return True

    def _drop_outputs(self) -> None:
        """Drops the outputs that another node reads, and that are therefore computed anyway."""
        read = {name for at in self.best.nodes for name in self._graph.nodes[at].reads}
        outputs = tuple(name for name in self.best.outputs if name not in read)
        if outputs and outputs != self.best.outputs:
            self.offer(dataclasses.replace(self.best, outputs=outputs))

    def _shrink_sizes(self) -> None:
        graph = self._graph
        can_tell = self._checked(self.best) is not None

        def accept(part: Part) -> bool:
            checked = self._checked(part) if can_tell else part
            return checked is not None and self.offer(checked)

        for old in resizing.dynamic_sizes(graph, self.best):
            for new in _powers_of_two(1, old):
                if accept(resizing.with_dynamic_size(graph, self.best, old, new)):
                    break
        # A static 1 would broadcast, and so change what the model does.
        for old in resizing.static_sizes(graph, self.best):
            for new in _powers_of_two(2, old):
                if accept(resizing.with_static_size(self.best, old, new)):
                    break

    def _checked(self, part: Part) -> Part | None:
        try:
            return resizing.with_true_types(self._graph, part, self._reference)
        except Failure:
            return None

    def _move_weights_out(self) -> None:
        graph, part = self._graph, self.best
        weights = {
            at: name
            for at in part.nodes
            for name in graph.nodes[at].results
            if not graph.nodes[at].is_work and name not in part.outputs
            if math.prod(map(int, graph.type_in(part, name).shape or ())) > MOST_WEIGHT_ELEMENTS
        }
        data = Cutter(graph, self._reference, part).data_for(part, [*weights.values()])
        if data:
            nodes = tuple(at for at in part.nodes if at not in weights)
            self.offer(dataclasses.replace(part, nodes=nodes, inputs={**part.inputs, **data}))


def _halves_of(count: int) -> Iterator[int]:
    while count > 1:
        count //= 2
        yield count


def _powers_of_two(least: int, limit: int) -> Iterator[int]:
    while least < limit:
        yield least
        least *= 2
