"""Records and overrides the size comparisons that `torch.export` decides without a guard."""

import contextlib
import functools
import itertools
import operator
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple
from unittest import mock

import sympy
import torch
from torch._dynamo.symbolic_convert import tls as dynamo

from tenon.compiler.fx.graph import TORCH_FOLDER
from tenon.compiler.fx.scalars import python_text

COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}

# The parts of PyTorch whose comparisons choose which ops are recorded. Other comparisons happen
# inside an op, for which the compiler has its own rule, except in DECIDING_FUNCTIONS: Python code
# can see their outcome, such as the size to which a slice was clamped.
MODEL_CODE = ("nn", "functional.py", "distributions", "_tensor.py", "masked", "signal")
DECIDING_FUNCTIONS = {"_compute_slice_index", "slice_forward", "diagonal", "is_same_size"}
# Python's `min` and `max` reach their operands through these.
FORWARDING_FUNCTIONS = {
    "sym_min",
    "sym_max",
    "_tensor_min_max",
    "handle_torch_function",
    "__torch_function__",
}

# What PyTorch's expressions raise at sizes for which they have no value.
UNDEFINED = (ZeroDivisionError, TypeError, AssertionError)

Point = Mapping[Any, Any]


class Outcome(NamedTuple):
    """A comparison and its result. A sympy relation would assume that sizes are positive."""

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
    except UNDEFINED:
        # The module would divide by zero before it reached this comparison.
        return True


class Watcher:
    """Intercepts those comparisons, and answers them as if the sizes were those of `point`."""

    def __init__(self, point: Point) -> None:
        self.outcomes: set[Outcome] = set()
        self.in_bodies: list[tuple[Outcome, Point]] = []
        """Comparisons inside `cond` and `while_loop`, which are recorded but not overridden."""
        self._point = point
        self._thread = threading.get_ident()

    @contextlib.contextmanager
    def watching(self) -> Iterator["Watcher"]:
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
        """Returns None to leave the comparison to `torch.export`."""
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
    # Code without a file may be the user's or a guard of PyTorch's, so its caller decides.
    while frame.f_back and (
        frame.f_code.co_name in FORWARDING_FUNCTIONS or frame.f_code.co_filename == "<string>"
    ):
        frame = frame.f_back
    return frame.f_code.co_name in DECIDING_FUNCTIONS or _is_model_code(frame.f_code.co_filename)


@functools.cache
def _is_model_code(file: str) -> bool:
    # Code that FX has generated has no branches.
    if file.startswith("<eval_with_key>"):
        return False
    path = Path(file)
    return (
        not path.is_relative_to(TORCH_FOLDER)
        or path.relative_to(TORCH_FOLDER).parts[0] in MODEL_CODE
    )
