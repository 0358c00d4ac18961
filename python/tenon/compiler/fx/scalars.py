"""Python's arithmetic on sizes and other numbers, as ops of the torch dialect."""

import ast
import functools
from collections.abc import Callable
from typing import Any

from tenon.compiler.fx.text import TENSOR, Value, Writer
from tenon.errors import CompileError

# Replaces the maximum integer, which open slices put into guards, so that sums do not overflow.
BEYOND_ANY_SIZE = 2**60
ARITHMETIC = {"add": "add", "sub": "sub", "mul": "mul", "floordiv": "floordiv", "mod": "remainder"}
COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge"}
LOGIC = {"and": "__and__", "or": "__or__", "xor": "ne"}
ROUNDINGS = {"floor", "ceil", "trunc"}
# These have no op for numbers, and are computed on tensors of rank 0.
REAL_FUNCTIONS = {
    *("sqrt", "log", "log2", "exp", "sin", "cos", "tan", "sinh", "cosh", "tanh"),
    *("asin", "acos", "atan"),
}
BITWISE = {
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "lshift": "bitwise_left_shift",
    "rshift": "bitwise_right_shift",
}
# The names of Python's `operator` module for its syntax.
OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.Pow: "pow",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.And: "and",
    ast.Or: "or",
    ast.Not: "not",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
}


def as_tensor(writer: Writer, number: Any) -> Value:
    return writer.apply("prim.NumToTensor.Scalar", [number], TENSOR)


def item(writer: Writer, tensor: Value, kind: str) -> Value:
    return writer.apply(f"aten.{kind.title()}.Tensor", [tensor], kind)


def converted(writer: Writer, number: Value, kind: str) -> Value:
    if number.kind == kind:
        return number
    source = "Scalar" if kind == "float" else number.kind
    return writer.apply(f"aten.{kind.title()}.{source}", [number], kind)


def compute(writer: Writer, function: str, *arguments: Any) -> Value:
    """Applies a function of `operator`, `math` or `torch.sym_*`, by its name."""
    name = function.strip("_").removeprefix("sym_")
    if name == "sum":
        terms = arguments[0] if isinstance(arguments[0], (list, tuple)) else arguments
        return functools.reduce(lambda a, b: compute(writer, "add", a, b), terms, writer.operand(0))
    values = [writer.operand(argument) for argument in arguments]
    kinds = {value.kind for value in values}
    if not kinds <= {"int", "float", "bool"}:
        raise CompileError(f"the function '{function}' is not supported")
    is_real = "float" in kinds or name in ("truediv", *REAL_FUNCTIONS)
    kind = "float" if is_real else "int"

    def numbers() -> list[Value]:
        return [converted(writer, value, kind) for value in values]

    def on_tensors(op: str) -> Value:
        tensors = [as_tensor(writer, number) for number in numbers()]
        return item(writer, writer.apply(f"aten.{op}", tensors, TENSOR), kind)

    if name in LOGIC and kinds == {"bool"}:
        return writer.apply(f"aten.{LOGIC[name]}.bool", values, "bool")
    if name in COMPARISONS:
        return writer.apply(f"aten.{name}.{kind}", numbers(), "bool")
    if name in ARITHMETIC:
        return writer.apply(f"aten.{ARITHMETIC[name]}.{kind}", numbers(), kind)
    if name in BITWISE:
        return on_tensors(f"{BITWISE[name]}.Tensor")
    if name in REAL_FUNCTIONS:
        return on_tensors(name)
    if name in ROUNDINGS or (name == "round" and len(values) == 1):
        return converted(writer, on_tensors(name) if is_real else values[0], "int")
    match name, *arguments:
        case "int" | "float" | "bool", _:
            return converted(writer, values[0], name)
        case "pos", _:
            return values[0]
        case "neg", _:
            return compute(writer, "mul", values[0], -1)
        case "abs", _:
            return compute(writer, "max", values[0], compute(writer, "neg", values[0]))
        case "not", _:
            return writer.apply("aten.__not__", [converted(writer, values[0], "bool")], "bool")
        case "min" | "max", _, *_:
            return functools.reduce(
                lambda a, b: writer.apply(f"prim.{name}.{kind}", [a, b], kind), numbers()
            )
        case "truediv", _, _:
            return writer.apply("aten.div.float", numbers(), kind)
        case "pow", base, int(power) if not is_real and 0 <= power <= 8:
            return functools.reduce(
                lambda a, b: compute(writer, "mul", a, b), [base] * power, writer.operand(1)
            )
        case "pow", _, _:
            return on_tensors("pow.Tensor_Tensor")
        case "ite", _, _, _:
            tensors = [as_tensor(writer, value) for value in values]
            chosen = writer.apply("aten.where.self", tensors, TENSOR)
            return item(writer, chosen, "bool" if kinds == {"bool"} else kind)
    raise CompileError(f"the function '{function}' is not supported on sizes")


class UnknownName(CompileError):
    """An expression mentions something that has no value here."""


class Expressions:
    """Turns the Python text of PyTorch's guards and sizes into ops. It is parsed, never run."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._known: dict[str, Callable[[], Any]] = {}

    def define(self, text: str, value: Callable[[], Any]) -> None:
        """If `text` is already defined, the first definition wins."""
        self._known.setdefault(ast.unparse(ast.parse(text, mode="eval")), value)

    def define_size(self, text: str, tensor: Value, axis: int) -> None:
        self.define(text, lambda: self._writer.apply("aten.size.int", [tensor, axis], "int"))

    def define_like(self, example: Any, value: Value) -> None:
        """Defines a symbolic number, or the symbolic sizes of a tensor, by its fake `example`."""
        if value.kind == TENSOR:
            for axis, size in enumerate(example.shape):
                if not isinstance(size, int):
                    self.define_size(python_text(size.node.expr), value, axis)
        elif hasattr(example, "node"):
            self.define(python_text(example.node.expr), lambda: value)

    def copy(self) -> "Expressions":
        other = Expressions(self._writer)
        other._known = dict(self._known)
        return other

    def __contains__(self, name: str) -> bool:
        return name in self._known

    def evaluate(self, text: str) -> Any:
        try:
            return self._evaluate(ast.parse(text, mode="eval").body)
        except SyntaxError:
            raise UnknownName(f"'{text}' is no expression") from None

    def _evaluate(self, node: ast.expr) -> Any:
        if known := self._known.get(ast.unparse(node)):
            return known()
        match node:
            case ast.Constant(value=int() | float() as number):
                return min(number, BEYOND_ANY_SIZE) if isinstance(number, int) else number
            case ast.UnaryOp(ast.USub(), ast.Constant(value=int() | float()) as magnitude):
                return -self._evaluate(magnitude)
            case ast.UnaryOp(op, operand) if type(op) in OPERATORS:
                return self._call(OPERATORS[type(op)], operand)
            case ast.BinOp(left, op, right) if type(op) in OPERATORS:
                return self._call(OPERATORS[type(op)], left, right)
            case ast.Compare(left, [op], [right]) if type(op) in OPERATORS:
                return self._call(OPERATORS[type(op)], left, right)
            case ast.BoolOp(op, [first, *rest]):
                others = rest[0] if len(rest) == 1 else ast.BoolOp(op, rest)
                return self._call(OPERATORS[type(op)], first, others)
            case ast.IfExp(test, body, otherwise):
                return self._call("ite", test, body, otherwise)
            case ast.Call(ast.Name(id=name) | ast.Attribute(attr=name), [_, *_] as operands):
                return self._call(name, *operands)
        raise UnknownName(f"the value of {ast.unparse(node)} is not known")

    def _call(self, function: str, *operands: ast.expr) -> Value:
        return compute(self._writer, function, *map(self._evaluate, operands))


def python_text(expression: Any) -> str:
    """Prints one of PyTorch's sympy expressions for `Expressions`."""
    from torch.utils._sympy.printers import PythonPrinter

    return str(PythonPrinter().doprint(expression))
