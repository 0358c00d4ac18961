"""Finds the cause of a wrong output: a node, an optimisation, or rounding that has built up."""

import bisect
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tenon.debug.comparison import describe, place_of
from tenon.debug.cutter import Cutter
from tenon.debug.experiment import Experiment
from tenon.debug.failure import Failure
from tenon.debug.graph import Node, Part
from tenon.debug.reduction import Reduction
from tenon.support.arrays import Array, is_float

# A node is a suspect if its error is this many times that of its inputs.
SUSPICIOUS_GROWTH = 2
# Each suspect costs a compile. The earliest few and those with the most growth are tried.
MOST_SUSPECTS = 8
# Rounding differs between two compiles, but not by this factor.
CLEARLY_BETTER = 10
MOST_NODES_SHOWN = 12
# These return uninitialised memory.
UNINITIALIZED = ("aten.empty", "aten.new_empty")

Values = Mapping[str, Array]


@dataclass(frozen=True)
class Finding:
    lines: list[str]
    part: Part | None = None
    """The smallest part that is known to be wrong."""


class Diagnosis:
    def __init__(self, experiment: Experiment, whole: Part) -> None:
        self._experiment = experiment
        self._graph = experiment.graph
        self._whole = whole
        self._cutter = Cutter(experiment.graph, experiment.reference, whole)

    def find_nan(self) -> list[str]:
        """Explains NaN outputs that the reference gives too."""
        self._experiment.progress("looking for the first NaN")
        try:
            return self._first_nan(self._experiment.engine.run(self._watched(lambda name: True)))
        except Failure as failure:
            return [f"The inner values cannot be watched ({failure})."]

    def find_cause(self) -> Finding:
        """Explains outputs that differ from the reference."""
        experiment = self._experiment
        outputs = experiment.reference.run(self._whole)
        error = experiment.tolerance.worst(experiment.engine.run(self._whole), outputs)
        experiment.progress("comparing inner values")
        watched = self._watched(experiment.reference.knows)
        try:
            right, seen = experiment.reference.run(watched), experiment.engine.run(watched)
        except Failure as failure:
            return self._narrow(f"The inner values cannot be watched ({failure}).")
        self._cutter.values |= right
        excesses = {
            name: experiment.tolerance.excess(seen[name], right[name])
            for name in right.keys() & seen.keys()
        }
        nan = self._first_nan(seen) if any(has_nan(seen.get(name)) for name in outputs) else []

        for at in self._suspects(excesses):
            experiment.progress(f"trying {self._graph.nodes[at].title} alone")
            if finding := self._try_alone(at, seen):
                return Finding([*finding.lines, *nan], finding.part)
        watched_error = experiment.tolerance.worst(seen, outputs)
        if watched_error <= 1 and watched_error * CLEARLY_BETTER < error:
            return self._narrow("The fault goes away when the inner values are watched.")
        for at, before, after in self._growths(excesses):
            if before == 0 and after > CLEARLY_BETTER:
                title = self._graph.nodes[at].title
                return self._narrow(f"The error jumps at {title}, whose inputs are exact.")
        return Finding([*self._describe_rounding(excesses), *nan])

    def _watched(self, is_known: Callable[[str], bool]) -> Part:
        """The whole model, with each intermediate tensor added as an output."""
        graph, whole = self._graph, self._whole
        read = {name for at in whole.nodes for name in graph.nodes[at].reads}
        inner = [
            name
            for at in graph.work_in(whole)
            for name in graph.nodes[at].results
            if name in read and name in graph.tensors and is_known(name)
            if name not in whole.outputs and not graph.nodes[at].op.startswith(UNINITIALIZED)
        ]
        # Only IREE needs to be told their types, and a sequence would get a wrong one.
        if self._experiment.engine.name == "iree":
            whole = self._cutter.with_types(whole, inner)
        return dataclasses.replace(whole, outputs=(*whole.outputs, *inner))

    def _growths(self, excesses: Mapping[str, float]) -> Iterator[tuple[int, float, float]]:
        """Each watched node, with the errors of its inputs and of its results."""
        carried = dict(excesses)
        for at in self._whole.nodes:
            node = self._graph.nodes[at]
            before = max((carried.get(name, 0) for name in node.reads), default=0)
            if watched := [excesses[name] for name in node.results if name in excesses]:
                yield at, before, max(watched)
            for name in node.results:
                carried.setdefault(name, before)

    def _suspects(self, excesses: Mapping[str, float]) -> list[int]:
        growths = {
            at: after / max(before, 1e-6)
            for at, before, after in self._growths(excesses)
            if after > 1 and (before <= 1 or after > SUSPICIOUS_GROWTH * before)
        }
        largest = sorted(growths, key=lambda at: -growths[at])
        return sorted({*[*growths][:MOST_SUSPECTS], *largest[:MOST_SUSPECTS]})

    def _try_alone(self, at: int, seen: Values) -> Finding | None:
        experiment, node = self._experiment, self._graph.nodes[at]
        alone = self._cutter.keep(self._whole, [at])
        failure = alone and experiment.check(alone)
        if not alone or (failure and failure.kind != "mismatch"):
            return self._narrow(f"The error jumps at {node.title}, which cannot be run alone.")
        if failure:
            lines = [f"The first node that is wrong given right inputs is {node.title}."]
            lines += self._describe_inputs(node, self._cutter.values)
            lines += [f"  result {fault}" for fault in failure.text.splitlines()]
            if others := [*filter(self._gives_tensor, self._graph.work_in(alone)[:-1])]:
                lines += ["Or it is one of these, whose results the reference does not have:"]
                lines += self._list(others)
            return Finding([*lines, *self._blame_optimization(alone)], alone)

        # The node is right in isolation: it amplifies its inputs' rounding, or depends on others.
        inputs = {name: seen.get(name, array) for name, array in alone.inputs.items()}
        try:
            again = experiment.engine.run(dataclasses.replace(alone, inputs=inputs))
        except Failure:
            return None
        beside = {name: seen[name] for name in again if name in seen}
        if experiment.tolerance.worst(again, beside) > CLEARLY_BETTER:
            return self._narrow(f"{node.title} is wrong in the model, but right alone.")
        return None

    def _narrow(self, reason: str) -> Finding:
        """Reduces the model without extra outputs, for a fault that needs several nodes."""
        experiment = self._experiment

        def fails(part: Part) -> bool:
            experiment.progress(f"trying {len(self._graph.work_in(part))} of the nodes")
            failure = experiment.check(part)
            return failure is not None and failure.kind == "mismatch"

        reduction = Reduction(self._graph, experiment.reference, self._whole, fails)
        reduction.cut_nodes()
        part = reduction.best
        lines = [reason, "Given right inputs, these nodes are wrong together:"]
        lines += self._list(self._graph.work_in(part))
        if failure := experiment.check(part):
            lines += [f"  result {fault}" for fault in failure.text.splitlines()[:MOST_NODES_SHOWN]]
        return Finding([*lines, *self._blame_optimization(part)], part)

    def _blame_optimization(self, part: Part) -> list[str]:
        """Finds the shortest prefix of the optimisations that makes `part` wrong."""
        experiment = self._experiment
        names = experiment.engine.optimizations()
        if not names:
            return []
        right = experiment.reference.run(part)

        def is_wrong(count: int) -> bool:
            experiment.progress(f"trying the first {count} of {len(names)} optimisations")
            return experiment.tolerance.worst(experiment.engine.run(part, names[count:]), right) > 1

        try:
            if is_wrong(0):
                return ["It is also wrong with every optimisation disabled."]
            culprit = names[bisect.bisect_left(range(1, len(names)), True, key=is_wrong)]
        except Failure as failure:
            return [f"The optimisations cannot be told apart ({failure})."]
        return [f"The optimisation at fault is '{culprit}': the results are right before it."]

    def _describe_rounding(self, excesses: Mapping[str, float]) -> list[str]:
        lines = ["No node is wrong given right inputs, so this is rounding that has built up."]
        growths = list(self._growths(excesses))
        if first := next((each for each in growths if each[2] > 1), None):
            lines += [f"It first passes the tolerance at {self._graph.nodes[first[0]].title}."]
        rises = sorted(
            (each for each in growths if each[1] > 0), key=lambda each: each[1] - each[2]
        )
        lines += ["The error, as a multiple of the tolerance, grows most at:"] if rises else []
        for at, before, after in sorted(rises[:3]):
            lines += [f"  {self._graph.nodes[at].title}: from {before:.2g} to {after:.2g}"]
        return lines

    def _first_nan(self, seen: Values) -> list[str]:
        for name, array in self._whole.inputs.items():
            if has_nan(array):
                return [f"The first NaN is in the input '{name}'."]
        for at in self._graph.work_in(self._whole):
            node = self._graph.nodes[at]
            for name in filter(lambda name: has_nan(seen.get(name)), node.results):
                nans = np.isnan(seen[name])
                return [
                    f"The first NaN is from {node.title}.",
                    *self._describe_inputs(node, {**self._whole.inputs, **seen}),
                    f"  result '{name}' has NaN in {nans.sum()} of {nans.size} values, "
                    f"first at {place_of(nans)}",
                ]
        return []

    def _describe_inputs(self, node: Node, values: Values) -> Iterator[str]:
        for name in self._tensors_read_by(node)[:MOST_NODES_SHOWN]:
            if name not in values:
                yield f"  input  '{name}' is {self._graph.tensors[name]}"
                continue
            numbers = values[name].astype(np.float64)
            span = f", from {numbers.min():.4g} to {numbers.max():.4g}" if numbers.size else ""
            yield f"  input  '{name}' is {describe(values[name])}{span}"

    def _tensors_read_by(self, node: Node) -> list[str]:
        """Includes the tensors inside list operands."""
        graph, names = self._graph, []
        for name in node.reads:
            if name in graph.tensors:
                names.append(name)
            elif name in graph.makers and not graph.nodes[graph.makers[name]].is_work:
                names += self._tensors_read_by(graph.nodes[graph.makers[name]])
        return names

    def _gives_tensor(self, at: int) -> bool:
        return any(name in self._graph.tensors for name in self._graph.nodes[at].results)

    def _list(self, nodes: Sequence[int]) -> list[str]:
        lines = [f"  {self._graph.nodes[at].title}" for at in nodes[:MOST_NODES_SHOWN]]
        rest = len(nodes) - len(lines)
        return [*lines, f"  and {rest} more"] if rest else lines


def has_nan(array: Array | None) -> bool:
    return array is not None and is_float(array.dtype) and bool(np.isnan(array).any())
