"""Finds the lower bounds that the exporter has only derived from those of other dims.

`torch.export` assumes that every dynamic dim is at least 2. A mask of length `past + new` thus gets
the bound 4, and checking that would refuse a decoder's first steps.
"""

import ast
from collections import Counter
from collections.abc import Iterable, Mapping

CONSTANT = ""
SIGNS = {ast.LtE: [1], ast.GtE: [-1], ast.Eq: [1, -1]}


def _add_terms(
    node: ast.expr, factor: int, symbols: Mapping[str, str], terms: Counter[str]
) -> bool:
    """Adds `factor * node` to `terms`. Returns False if `node` is not linear."""
    if symbol := symbols.get(ast.unparse(node)):
        terms[symbol] += factor
        return True
    match node:
        case ast.Constant(value=int(number)):
            terms[CONSTANT] += factor * number
            return True
        case ast.BinOp(left, ast.Add(), right):
            return all(_add_terms(side, factor, symbols, terms) for side in (left, right))
        case ast.BinOp(ast.Constant(value=int(number)), ast.Mult(), right):
            return _add_terms(right, factor * number, symbols, terms)
        case ast.BinOp(ast.UnaryOp(ast.USub(), left), ast.Mult(), right):
            return _add_terms(ast.BinOp(left, ast.Mult(), right), -factor, symbols, terms)
    return False


def derived_minimums(
    guards: Iterable[str], symbols: Mapping[str, str], minimums: Mapping[str, int]
) -> set[str]:
    """The symbols whose minimum a guard implies. `symbols` maps a guard's text to each symbol."""
    found = set()
    for guard in guards:
        try:
            node = ast.parse(guard, mode="eval").body
        except SyntaxError:
            continue
        if not isinstance(node, ast.Compare) or len(node.ops) != 1:
            continue
        for sign in SIGNS.get(type(node.ops[0]), ()):
            # The guard says that the sum of the terms is at most 0.
            terms: Counter[str] = Counter()
            sides = [(node.left, sign), (node.comparators[0], -sign)]
            if not all(_add_terms(side, factor, symbols, terms) for side, factor in sides):
                continue
            constant = terms.pop(CONSTANT, 0)
            largest, parts = list(-terms), +terms
            if len(largest) == 1 and terms[largest[0]] == -1 and terms.keys() <= minimums.keys():
                least = constant + sum(count * minimums[part] for part, count in parts.items())
                if (
                    least
                    == minimums[largest[0]]
                    > max((minimums[part] for part in parts), default=least)
                ):
                    found.add(largest[0])
    return found
