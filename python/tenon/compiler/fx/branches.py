"""Follows a module's Python branches on the sizes 0 and 1.

`torch.export` assumes that every dynamic size is at least 2, so `x.size(0) > 1` leaves no guard. We
record each such comparison, and trace the module again with the outcome that a small size would
give. Most modules then give the same graph, which therefore serves all sizes.
"""

import contextlib
import itertools
import logging
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import sympy
import torch
from torch.utils._sympy.solve import try_solve

from tenon.compiler.fx import ops
from tenon.compiler.fx.comparisons import UNDEFINED, Outcome, Point, Watcher
from tenon.compiler.fx.graph import example_of
from tenon.compiler.fx.scalars import python_text
from tenon.compiler.fx.trials import agree_at
from tenon.errors import CompileError

# Up to 3, since the exporter assumes that a sum of two dims is at least 4.
SMALL_SIZES = (1, 0, 2, 3)
# Limits on the search. The compiled model refuses sizes that the search has not reached.
MOST_TRACES, MOST_POINTS, MOST_APART = 12, 5**5, 3
MOST_TRIALS = 6


@dataclass
class Variant:
    program: Any
    conditions: list[str] = field(default_factory=list)
    """Python expressions. The program applies if any of them holds, or if there are none."""


def trace_variants(module: Any, trace: Callable[[], Any], carries: bool) -> list[Variant]:
    """Calls `trace`, which exports the module, once per path. The first variant is for large sizes.

    If the model `carries` a KV cache, a run-time branch would copy it. The first variant then also
    serves the small sizes at which it matches eager PyTorch.
    """
    with Watcher({}).watching() as watcher:
        first = Variant(trace())
    if not _sizes_of_inputs(first.program):
        return [first]
    return _Search(module, first, watcher, carries).run(trace)


class _Search:
    """Explores paths: the sets of outcomes of one trace, in the symbols of the first trace."""

    def __init__(self, module: Any, first: Variant, watcher: Watcher, carries: bool) -> None:
        self._module = module
        self._first = first
        self._carries = carries
        self._variants = [first]
        self._sizes = _sizes_of_inputs(first.program)
        self._inputs = {symbol for size in self._sizes for symbol in size.node.expr.free_symbols}
        self._shapes = self._sizes[0].node.shape_env
        self._hints = self._shapes.backed_var_to_val
        self._paths = [self._path_of(watcher)]
        first.conditions.append(_all_of(self._paths[0]))

    def run(self, trace: Callable[[], Any]) -> list[Variant]:
        is_complete = True
        while (point := _unexplored(self._paths, self._hints)) and len(self._paths) < MOST_TRACES:
            watcher = Watcher({each: self._shapes.replace(each).xreplace(point) for each in point})
            program = None
            # The trace may fail only because the examples keep their large sizes.
            with contextlib.suppress(CompileError), _quietly(), watcher.watching():
                program = trace()
            self._paths.append(path := self._path_of(watcher))
            if not path or not all(each.holds_at(point) for each in path):
                # Comparisons inside a `cond` cannot be overridden, so the search ends here.
                break
            is_complete &= self._add(program, path, point)
        if is_complete and not point and len(_symbols_of(self._paths)) <= MOST_APART:
            self._variants[-1].conditions.clear()
        return self._variants

    def _add(self, program: Any, path: set[Outcome], point: Point) -> bool:
        """Returns whether all calls on `path` are now served."""
        can_join = program is not None and _can_join(program, self._first.program)
        guards = self._further_guards(program) if can_join else set()
        sizes = _meeting_guards(self._shapes, point, _symbols_of(self._paths))
        can_join = can_join and all(_is_met(guard, sizes) for guard in guards)
        same = next((v for v in self._variants if can_join and _are_same(v.program, program)), None)
        if not same and (self._carries or not can_join) and self._passes_trials(path):
            self._first.conditions.append(_all_of(path))
            return True
        if not can_join:
            return False
        if not same:
            self._variants.append(same := Variant(program))
        same.conditions.append(_all_of([*path, *(f"({python_text(each)})" for each in guards)]))
        return not guards

    def _path_of(self, watcher: Watcher) -> set[Outcome]:
        # The exporter may have learnt meanwhile that two sizes are equal.
        replace = self._shapes.replace
        outcomes = (
            each._replace(left=replace(each.left), right=replace(each.right))
            for each in (*watcher.outcomes, *_in_terms_of(self._sizes, watcher.in_bodies))
        )
        return {
            each
            for each in outcomes
            if each.symbols <= self._inputs
            and not all(each.holds_at(point) for point in _points(each.symbols, self._hints))
        }

    def _further_guards(self, program: Any) -> set[Any]:
        own = {each.expr for each in _sizes_of_inputs(program)[0].node.shape_env.guards}
        usual = {each.expr for each in self._shapes.guards}
        guards = set(map(self._shapes.replace, own - usual)) - {sympy.true}
        return {each for each in guards if each.free_symbols <= self._inputs}

    def _passes_trials(self, path: set[Outcome]) -> bool:
        """Whether the first program matches the eager module at sample sizes on `path`."""
        symbols, hints = _symbols_of(self._paths), self._hints
        points = [p for p in _points(symbols, hints) if all(each.holds_at(p) for each in path)]
        points.sort(key=lambda point: sum(point[each] != hints[each] for each in symbols))
        passed = 0
        # Try more points than needed: the module itself fails at many, such as an empty batch.
        for point in points[: 4 * MOST_TRIALS]:
            sizes = _meeting_guards(self._shapes, point, symbols)
            agrees = agree_at(self._module, self._first.program, sizes)
            if agrees is False:
                return False
            if agrees and (passed := passed + 1) == MOST_TRIALS:
                break
        return passed > 0


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(level)


def _all_of(conditions: Iterable[object]) -> str:
    return " and ".join(sorted(map(str, conditions)))


def _symbols_of(paths: Iterable[set[Outcome]]) -> set[Any]:
    return {symbol for path in paths for outcome in path for symbol in outcome.symbols}


def _in_terms_of(sizes: list[Any], noted: Iterable[tuple[Outcome, Point]]) -> Iterator[Outcome]:
    """Rewrites outcomes from a `cond` or loop body, which has its own symbols, in terms of `sizes`.

    A symbol may stand for any size that has the same example value.
    """
    for outcome, hints in noted:
        symbols = list(outcome.symbols)
        choices = [{s.node.expr for s in sizes if s.node.hint == hints[each]} for each in symbols]
        for chosen in itertools.product(*choices):
            names = dict(zip(symbols, chosen, strict=True))
            yield outcome._replace(
                left=outcome.left.xreplace(names), right=outcome.right.xreplace(names)
            )


def _sizes_of_inputs(program: Any) -> list[Any]:
    examples = map(example_of, program.graph.find_nodes(op="placeholder"))
    sizes = [size for each in examples for size in getattr(each, "shape", [each])]
    return [size for size in sizes if isinstance(size, torch.SymInt)]


def _points(symbols: Iterable[Any], hints: Point) -> Iterator[Point]:
    """Assignments of sizes to try. With many symbols, those with equal examples vary together."""
    ordered = sorted(symbols, key=str)
    groups: dict[Any, list[Any]] = {}
    for symbol in ordered:
        groups.setdefault(hints[symbol] if len(ordered) > MOST_APART else symbol, []).append(symbol)
    choices = [(hints[each[0]], *map(sympy.Integer, SMALL_SIZES)) for each in groups.values()]
    for values in itertools.islice(itertools.product(*choices), MOST_POINTS):
        pairs = zip(groups.values(), values, strict=True)
        yield {**hints, **{symbol: value for group, value in pairs for symbol in group}}


def _is_met(guard: Any, values: Point) -> bool:
    try:
        return bool(guard.xreplace(values))
    except UNDEFINED:
        return False


def _meeting_guards(shapes: Any, point: Point, fixed: set[Any]) -> Point:
    """Adjusts the sizes that are not `fixed`, so that guards such as `mask == past + new` hold."""
    hints = shapes.backed_var_to_val
    moved = {
        hints[each]: point[each] for each in sorted(fixed, key=str) if point[each] != hints[each]
    }
    values = {
        each: point[each] if each in fixed else moved.get(hint, hint)
        for each, hint in hints.items()
    }
    for guard in (shapes.replace(each.expr) for each in shapes.guards):
        if (
            guard.is_Relational
            and guard.free_symbols <= values.keys()
            and not _is_met(guard, values)
        ):
            free = [each for each in guard.free_symbols - fixed if values[each] == hints[each]]
            for symbol in sorted(free, key=str)[:1]:
                if solved := try_solve(sympy.Eq(guard.lhs, guard.rhs), symbol):
                    with contextlib.suppress(*UNDEFINED):
                        values[symbol] = solved[1].xreplace(values)
    return values


def _unexplored(paths: list[set[Outcome]], hints: Point) -> Point | None:
    for point in _points(_symbols_of(paths), hints):
        if not any(all(each.holds_at(point) for each in path) for path in paths):
            return point
    return None


def _can_join(program: Any, first: Any) -> bool:
    return bool(_sizes_of_inputs(program)) and _results_of(program) == _results_of(first)


def _results_of(program: Any) -> list[Any]:
    """The result structure and types, on which all variants of one model must agree."""

    def kind_of(result: Any) -> Any:
        example = example_of(result) if isinstance(result, torch.fx.Node) else result
        if isinstance(example, (int, float, *ops.SYMBOLIC)):
            return ops.kind_of(example)
        return (example.dtype, example.ndim) if torch.is_tensor(example) else repr(example)

    results = program.graph.output_node().args[0]
    return [program.call_spec.out_spec, *map(kind_of, results)]


def _are_same(first: Any, second: Any) -> bool:
    def code_of(program: Any) -> list[str]:
        return [getattr(module, "code", "") for module in program.graph_module.modules()]

    def are_equal(a: Any, b: Any) -> bool:
        return a is b or (torch.is_tensor(a) and a.dtype == b.dtype and torch.equal(a, b))

    return (
        code_of(first) == code_of(second)
        and first.constants.keys() == second.constants.keys()
        and all(are_equal(each, second.constants[name]) for name, each in first.constants.items())
    )
