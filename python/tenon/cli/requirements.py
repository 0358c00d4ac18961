"""Finds sizes that meet the requirements which a compiled model's summary lists.

`src/debug/Examples.h` needs the source model, which a `.tenon` file no longer has.
"""

import ast
import functools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

# Every size up to this one is tried. A second of audio has up to 48,000 samples.
WIDEST_SEARCH = 1 << 16

# A requirement's text comes from `src/dim/Print.cpp` and `src/dim/Condition.cpp`.
OPERATIONS: dict[object, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.floor_divide,
    ast.USub: np.negative,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.LtE: np.less_equal,
    ast.GtE: np.greater_equal,
    "min": np.minimum,
    "max": np.maximum,
    "broadcast": lambda a, b: np.where(a == 1, b, a),
    "select": lambda test, a, b: np.where(test >= 0, a, b),
    "broadcastable": lambda a, b: (a == b) | (a == 1) | (b == 1),
    "broadcasts_to": lambda a, b: (a == b) | (a == 1),
}


class Requirement:
    def __init__(self, text: str) -> None:
        self.dims: list[str] = []
        # Quoted names go first, since they may hold any text.
        text = re.sub(r'"[^"]*"', lambda match: self._numbered(match[0]), text)
        if match := re.fullmatch("(.*) and (.*) are equal, or one is 1", text):
            text = f"broadcastable({match[1]}, {match[2]})"
        elif match := re.fullmatch("(.*) is 1 or (.*)", text):
            text = f"broadcasts_to({match[1]}, {match[2]})"
        text = re.sub(r"[A-Za-z_.][\w.]*(?![\w.(])", lambda match: self._numbered(match[0]), text)
        self._tree = ast.parse(text, mode="eval").body

    def _numbered(self, name: str) -> str:
        self.dims.append(name)
        return f"[{len(self.dims) - 1}]"

    def holds(self, sizes: Mapping[str, Any]) -> Any:
        """A size may be an array, which gives an answer for each of its elements."""
        with np.errstate(all="ignore"):
            return self._evaluate(self._tree, sizes)

    def _evaluate(self, node: ast.expr, sizes: Mapping[str, Any]) -> Any:
        operation: object
        operands: Sequence[ast.expr]
        match node:
            case ast.Constant(int(value)):
                return value
            case ast.List([ast.Constant(int(position))]):
                return sizes[self.dims[position]]
            case ast.UnaryOp(sign, operand):
                return OPERATIONS[type(sign)](self._evaluate(operand, sizes))
            case ast.BinOp(left, op, right):
                operation, operands = type(op), [left, right]
            case ast.Compare(left, [relation], [right]):
                operation, operands = type(relation), [left, right]
            case ast.Call(ast.Name(name), arguments):
                operation, operands = name, arguments
        values = [self._evaluate(each, sizes) for each in operands]
        # `min`, `max` and `broadcast` take any number of operands.
        if operation == "select":
            return OPERATIONS[operation](*values)
        return functools.reduce(OPERATIONS[operation], values)


def meeting(
    texts: Iterable[str], fixed: Mapping[str, int], preferred: Mapping[str, int]
) -> dict[str, int]:
    """Sizes for the dims of `preferred`, which move as little as they can.

    A requirement that the search cannot meet is left for the call to report.
    """
    sizes = {**preferred, **fixed}
    known = [each for each in map(Requirement, texts) if sizes.keys() >= set(each.dims)]
    met = [each for each in known if each.holds(sizes)]
    waiting = [each for each in known if not each.holds(sizes)]
    # One may become possible only after a later one has moved a dim.
    while waiting:
        before = len(waiting)
        for requirement in list(waiting):
            if requirement.holds(sizes) or _repair(requirement, met, fixed, sizes):
                met.append(requirement)
                waiting.remove(requirement)
        if len(waiting) == before:
            break
    return {name: sizes[name] for name in preferred}


def _repair(
    broken: Requirement, met: Sequence[Requirement], fixed: Mapping[str, int], sizes: dict[str, int]
) -> bool:
    """Moves one dim, or several to one size, so that `broken` and those that are `met` hold."""
    numbers = (each.value for each in ast.walk(broken._tree) if isinstance(each, ast.Constant))
    large = [each for each in (*numbers, *sizes.values()) if isinstance(each, int)]
    usual = np.union1d(np.arange(1, WIDEST_SEARCH + 1), [each for each in large if each > 0] or 1)
    own = [name for name in dict.fromkeys(reversed(broken.dims)) if name not in fixed]
    groups = [[name] for name in own] + [own] + [_tied([name], met, fixed) for name in own]
    for group in filter(None, [*groups, _tied(own, met, fixed)]):
        candidates = usual
        for each in (broken, *met):
            if set(each.dims) & set(group):
                candidates = candidates[each.holds(sizes | dict.fromkeys(group, candidates))]
        if candidates.size:
            nearest = candidates[np.abs(candidates - sizes[group[0]]).argmin()]
            sizes.update(dict.fromkeys(group, int(nearest)))
            return True
    return False


def _tied(names: Sequence[str], met: Sequence[Requirement], fixed: Mapping[str, int]) -> list[str]:
    """`names`, and the dims that share a requirement with them, however indirectly."""
    group = dict.fromkeys(names)
    size = 0
    while size != (size := len(group)):
        for each in met:
            if group.keys() & set(each.dims):
                group |= dict.fromkeys(name for name in each.dims if name not in fixed)
    return list(group)
