"""Declares a graph's inputs, and checks what the exporter assumed of their sizes."""

import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch

from tenon.compiler.fx import scalars
from tenon.compiler.fx.bounds import derived_minimums
from tenon.compiler.fx.ops import kind_of
from tenon.compiler.fx.scalars import Expressions, UnknownName, python_text
from tenon.compiler.fx.text import Value, Writer
from tenon.errors import CompileError, CompileWarning

NUMBER_TYPES = {"int": torch.int64, "float": torch.float64, "bool": torch.bool}
# torch.export gives this lower bound to every dynamic dim, and does not enforce it either.
USUAL_MINIMUM = 2


def expression_of(size: Any) -> Any:
    """A sympy expression, or an int if the size is constant."""
    if not isinstance(size, torch.SymInt):
        return size
    return int(size.node.expr) if size.node.expr.is_number else size.node.expr


class Inputs:
    def __init__(self, writer: Writer, expressions: Expressions) -> None:
        self.names: list[str] = []
        self._writer = writer
        self._expressions = expressions
        # The names that messages use for each symbol, and for each of the exporter's sources.
        self._labels: dict[str, str] = {}
        self._symbols: dict[str, str] = {}
        self._dim_names: dict[Any, str] = {}
        self._derived: list[tuple[Any, str]] = []

    def add(self, name: str, example: Any, sources: Iterable[str] = ()) -> Value:
        """`sources` are the ways in which the exporter's guards may refer to the input."""
        self.names.append(name)
        try:
            if isinstance(example, torch.Tensor):
                return self._add_tensor(name, example, list(sources))
            return self._add_number(name, example, sources)
        except CompileError as error:
            raise CompileError(f"input '{name}': {error}") from None

    def _add_tensor(self, name: str, example: Any, sources: list[str]) -> Value:
        if example.layout != torch.strided:
            raise CompileError(f"{example.layout} is not supported")
        dims = [self._dim(size, f"{name}.{axis}") for axis, size in enumerate(example.shape)]
        value = self._writer.argument(name, example.dtype, dims, is_row_major(example))
        for axis, size in enumerate(map(expression_of, example.shape)):
            key = f"input{len(self.names)}_{axis}"
            for text in (key, *(f"{source}.size()[{axis}]" for source in sources)):
                self._expressions.define_size(text, value, axis)
                self._labels[text] = f"{name}.shape[{axis}]"
                self._symbols[text] = str(size)
            self._note(size, key)
        return value

    def _add_number(self, name: str, example: Any, sources: Iterable[str]) -> Value:
        kind = kind_of(example)
        tensor = self._writer.argument(name, NUMBER_TYPES[kind], [], True)
        value = scalars.item(self._writer, tensor, kind)
        key = f"input{len(self.names)}"
        for text in (key, *sources):
            self._expressions.define(text, lambda: value)
            self._labels[text] = name
        if kind == "int":
            self._note(expression_of(example), key)
        return value

    def _dim(self, size: Any, fallback: str) -> int | str:
        expression = expression_of(size)
        if isinstance(expression, int):
            return expression
        return self._dim_names.setdefault(expression, _users_name(size) or fallback)

    def _note(self, expression: Any, key: str) -> None:
        if isinstance(expression, int):
            return
        if expression.is_Symbol and str(expression) not in self._expressions:
            self._define(expression, key)
        else:
            self._derived.append((expression, key))

    def _define(self, symbol: Any, text: str) -> None:
        self._expressions.define(str(symbol), lambda: self._expressions.evaluate(text))
        self._labels[str(symbol)] = self._shown(text)

    def check(self, ranges: Mapping[Any, Any], guards: Sequence[str]) -> None:
        """Writes the checks, once all inputs are added."""
        for expression, key in self._derived:
            self._solve(expression, key)
        for expression, key in self._derived:
            self.require(f"{key} == {python_text(expression)}")
        minimums = {str(symbol): bounds.lower for symbol, bounds in ranges.items()}
        derived = derived_minimums(guards, self._symbols, minimums)
        for symbol, bounds in ranges.items():
            if str(symbol) in self._labels:
                if bounds.lower > USUAL_MINIMUM and str(symbol) not in derived:
                    self.require(f"{symbol} >= {bounds.lower}")
                if bounds.upper < 2**63 - 2:
                    self.require(f"{symbol} <= {bounds.upper}")
        for guard in guards:
            # Tenon copies strided inputs, so no layout is assumed.
            if not re.search(r"\.(stride|storage_offset)\(\)", guard):
                self.require(guard)

    def _solve(self, expression: Any, key: str) -> None:
        """Defines `n` from a dim such as `2*n + 1`, where no dim is `n` itself."""
        unknown = [each for each in expression.free_symbols if str(each) not in self._expressions]
        if len(unknown) == 1:
            offset, term = expression.as_coeff_Add()
            factor, symbol = term.as_coeff_Mul()
            if symbol == unknown[0]:
                text = f"({key} - {offset})" if offset else key
                self._define(symbol, f"({text} // {factor})" if factor != 1 else text)

    def require(self, condition: str) -> None:
        shown = self._shown(condition)
        self._writer.location = "loc(unknown)"
        try:
            with self._writer.attempt():
                holds = self._expressions.evaluate(condition)
                self._writer.require(holds, f"the model was exported for {shown}")
        except UnknownName as error:
            message = f"the exporter assumed {shown}, which calls do not check: {error}"
            warnings.warn(message, CompileWarning, stacklevel=2)

    def _shown(self, text: str) -> str:
        known = sorted(self._labels, key=len, reverse=True)
        pattern = "|".join(rf"(?<!\w){re.escape(each)}(?!\w)" for each in known if each in text)
        return re.sub(pattern, lambda found: self._labels[found[0]], text) if pattern else text


def _users_name(size: Any) -> str | None:
    """The name of the `torch.export.Dim`, which a `.pt2` file does not keep."""
    shapes = size.node.shape_env
    for source in shapes.var_to_sources.get(size.node.expr, ()):
        name = shapes.source_name_to_debug_name.get(source.name, "")
        if name.isidentifier():
            return str(name)
    return None


def number_in(size: Any) -> int:
    """The example's concrete size. Comparing the symbol instead would add a guard."""
    return int((size.node.hint or 0) if isinstance(size, torch.SymInt) else size)


def memory_order(example: Any) -> list[int]:
    """The example's axes, from the outermost in memory."""
    return sorted(range(example.ndim), key=lambda axis: -number_in(example.stride(axis)))


def is_row_major(example: Any, order: Sequence[int] | None = None) -> bool:
    """Whether it has no gaps and no offset, with its axes in `order` or else as they are."""
    expected = 1
    for axis in reversed(order or range(example.ndim)):
        size, step = example.shape[axis], example.stride(axis)
        if number_in(size) > 1 and number_in(step) != expected:
            return False
        expected *= max(number_in(size), 1)
    return number_in(example.storage_offset()) == 0
