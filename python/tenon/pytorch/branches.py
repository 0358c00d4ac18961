"""Follows a module's Python branches on the sizes 0 and 1.

`torch.export` takes every dynamic size for 2 or more, so it leaves no guard for `x.size(0) > 1`. Here
each such comparison is noted, and the module is traced again with the outcome that a small size
would give. Most modules then give the same graph, which thus serves all sizes.
"""

import contextlib
import functools
import itertools
import logging
import operator
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple
from unittest import mock

import sympy
import torch
from torch._dynamo.symbolic_convert import tls as dynamo

from tenon.errors import CompileError
from tenon.pytorch import ops
from tenon.pytorch.graph import TORCH_FOLDER, example_of
from tenon.pytorch.scalars import python_text

COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
# A dim that is the sum of two others is taken for 4 or more.
SMALL_SIZES = (1, 0, 2, 3)
# Calls with sizes that the search has not reached are refused.
MOST_TRACES, MOST_POINTS = 12, 5**5

# The parts of PyTorch that choose which ops are recorded. The rest works inside an op, for which
# the compiler has its own rule. But Python may read the size to which a slice was clamped.
MODEL_CODE = ("nn", "functional.py", "distributions", "_tensor.py", "masked", "signal")
DECIDING_FUNCTIONS = {"_compute_slice_index", "slice_forward", "diagonal"}
# Python's `min` and `max` reach their operands through these.
FORWARDING_FUNCTIONS = {
    "sym_min",
    "sym_max",
    "_tensor_min_max",
    "handle_torch_function",
    "__torch_function__",
}

Point = Mapping[Any, Any]


class Outcome(NamedTuple):
    """Not a relation of sympy's, which would decide at once that a size is positive."""

    left: Any
    comparison: str
    right: Any
    is_true: bool

    @property
    def symbols(self) -> set[Any]:
        return {*self.left.free_symbols, *self.right.free_symbols}

    def holds_at(self, point: Point) -> bool:
        return _holds(self, frozenset((symbol, point[symbol]) for symbol in self.symbols))

    def __str__(self) -> str:
        sign = COMPARISONS[self.comparison]
        text = f"{python_text(self.left)} {sign} {python_text(self.right)}"
        return text if self.is_true else f"(not {text})"


@functools.lru_cache(4096)
def _holds(outcome: Outcome, values: frozenset[tuple[Any, Any]]) -> bool:
    try:
        sides = [side.xreplace(dict(values)) for side in (outcome.left, outcome.right)]
        return bool(getattr(operator, outcome.comparison)(*sides)) == outcome.is_true
    except (ZeroDivisionError, TypeError, AssertionError):
        # The module has divided by zero before it gets here.
        return True


@dataclass
class Variant:
    program: Any
    conditions: list[str] = field(default_factory=list)
    """Python's text. It is the module's own where any of these holds, or if there are none."""


def trace_variants(trace: Callable[[], Any]) -> list[Variant]:
    """`trace` exports the module. The first variant is for large sizes."""
    with _Watcher({}).watching() as watcher:
        first = Variant(trace())
    variants, sizes = [first], _sizes_of_inputs(first.program)
    if not sizes:
        return variants
    shapes = sizes[0].node.shape_env
    hints = shapes.backed_var_to_val
    inputs = {symbol for size in sizes for symbol in size.node.expr.free_symbols}

    def path_of(watcher: _Watcher) -> set[Outcome]:
        # The export may have learnt since that two sizes are equal.
        outcomes = (
            each._replace(left=shapes.replace(each.left), right=shapes.replace(each.right))
            for each in (*watcher.outcomes, *_in_terms_of(sizes, watcher.in_bodies))
        )
        return {
            each
            for each in outcomes
            if each.symbols <= inputs
            and not all(each.holds_at(point) for point in _points(each.symbols, hints))
        }

    def further_guards(program: Any) -> set[str]:
        own = {each.expr for each in _sizes_of_inputs(program)[0].node.shape_env.guards}
        guards = set(map(shapes.replace, own - {each.expr for each in shapes.guards})) - {
            sympy.true
        }
        return {f"({python_text(each)})" for each in guards if each.free_symbols <= inputs}

    paths = [path_of(watcher)]
    first.conditions.append(_all_of(paths[0]))
    is_complete = True
    while (point := _unexplored(paths, hints)) and len(paths) < MOST_TRACES:
        watcher = _Watcher({each: shapes.replace(each).xreplace(point) for each in hints})
        program = None
        # Where the module raises an error, so will the call.
        with contextlib.suppress(CompileError), _quietly(), watcher.watching():
            program = trace()
        paths.append(path_of(watcher))
        if not all(each.holds_at(point) for each in paths[-1]):
            # A body cannot be led another way, so this is where the search ends.
            break
        if program is None or not paths[-1] or _results_of(program) != _results_of(first.program):
            is_complete = False
            continue
        same = next((each for each in variants if _are_same(each.program, program)), None)
        if same is None:
            variants.append(same := Variant(program))
        guards = further_guards(program)
        same.conditions.append(_all_of(paths[-1] | guards))
        is_complete &= not guards
    if is_complete and not point and _count_points(_symbols_of(paths)) <= MOST_POINTS:
        variants[-1].conditions.clear()
    return variants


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


def _count_points(symbols: set[Any]) -> int:
    return int((1 + len(SMALL_SIZES)) ** len(symbols))


def _in_terms_of(sizes: list[Any], noted: Iterable[tuple[Outcome, Point]]) -> Iterator[Outcome]:
    """A body has symbols of its own. Each may be any of the `sizes` that has the same example."""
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
    ordered = sorted(symbols, key=str)
    choices = [(hints[symbol], *map(sympy.Integer, SMALL_SIZES)) for symbol in ordered]
    for values in itertools.islice(itertools.product(*choices), MOST_POINTS):
        yield {**hints, **dict(zip(ordered, values, strict=True))}


def _unexplored(paths: list[set[Outcome]], hints: Point) -> Point | None:
    for point in _points(_symbols_of(paths), hints):
        if not any(all(each.holds_at(point) for each in path) for path in paths):
            return point
    return None


def _results_of(program: Any) -> list[Any]:
    """What the branches of one compiled model must agree on."""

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


class _Watcher:
    """Decides the comparisons that PyTorch would take for granted, with the sizes of `point`."""

    def __init__(self, point: Point) -> None:
        self.outcomes: set[Outcome] = set()
        self.in_bodies: list[tuple[Outcome, Point]] = []
        """Those in the bodies of `cond` and `while_loop`, which are only noted."""
        self._point = point
        self._thread = threading.get_ident()

    @contextlib.contextmanager
    def watching(self) -> Iterator["_Watcher"]:
        methods = [*itertools.product((torch.SymInt, torch.SymFloat), COMPARISONS)]
        methods += [(torch.SymInt, name) for name in ("bool", "abs", "sym_min", "sym_max")]
        with contextlib.ExitStack() as stack:
            for kind, name in methods:
                watched = self._watched(name, getattr(kind, f"__{name}__"))
                stack.enter_context(mock.patch.object(kind, f"__{name}__", watched))
            yield self

    def _watched(self, name: str, usual: Callable[..., Any]) -> Callable[..., Any]:
        comparison = name if name in COMPARISONS else "ne" if name == "bool" else "ge"

        def method(number: Any, *others: Any) -> Any:
            other = others[0] if others else 0
            answer = self._decide(number, comparison, other, sys._getframe(1))
            if answer is None:
                return usual(number, *others)
            if name == "abs":
                return number if answer else -number
            if name in ("sym_min", "sym_max"):
                return number if answer == (name == "sym_max") else other
            return answer

        return method

    def _decide(self, number: Any, comparison: str, other: Any, caller: FrameType) -> bool | None:
        """None leaves it to the export."""
        if threading.get_ident() != self._thread:
            return None
        # Dynamo traces the bodies, and runs their operators from this function.
        is_in_body = caller.f_code.co_name == "run_node"
        if not is_in_body and (not _is_deciding(caller) or getattr(dynamo, "current_tx", None)):
            return None
        if (question := _taken_for_granted(number, comparison, other)) is None:
            return None
        hints = number.node.shape_env.backed_var_to_val
        answer = question.holds_at(hints if is_in_body else {**hints, **self._point})
        if is_in_body:
            self.in_bodies.append((question._replace(is_true=answer), hints))
            return None
        self.outcomes.add(question._replace(is_true=answer))
        return answer


def _taken_for_granted(number: Any, comparison: str, other: Any) -> Outcome | None:
    """None if the export keeps the comparison, as an op or as a guard."""
    shapes = number.node.shape_env
    if shapes is None or not isinstance(other, (int, float, torch.SymInt, torch.SymFloat)):
        return None
    left, right = (
        each.node.expr if hasattr(each, "node") else sympy.sympify(each + 0)
        for each in (number, other)
    )
    question = Outcome(left, comparison, right, True)
    if not question.symbols or not question.symbols <= shapes.backed_var_to_val.keys():
        return None
    is_known = shapes._maybe_evaluate_static(sympy.Rel(left, right, comparison)) is not None
    return question if is_known else None


def _is_deciding(frame: FrameType) -> bool:
    # Code without a file may be a user's or one of PyTorch's guards, so its caller counts.
    while frame.f_back and (
        frame.f_code.co_name in FORWARDING_FUNCTIONS or frame.f_code.co_filename == "<string>"
    ):
        frame = frame.f_back
    return frame.f_code.co_name in DECIDING_FUNCTIONS or _is_model_code(frame.f_code.co_filename)


@functools.cache
def _is_model_code(file: str) -> bool:
    # A graph that FX has printed holds no branches.
    if file.startswith("<eval_with_key>"):
        return False
    path = Path(file)
    return (
        not path.is_relative_to(TORCH_FOLDER)
        or path.relative_to(TORCH_FOLDER).parts[0] in MODEL_CODE
    )
