"""Writes one function in the torch dialect."""

import contextlib
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import torch

from tenon.compiler.fx import spelling, weights
from tenon.compiler.fx.spelling import quoted
from tenon.compiler.written import WEIGHTS_FILE
from tenon.errors import CompileError

TENSOR = "tensor"


@dataclass(eq=False)
class Origin:
    """An input or a weight: memory that outlives a call."""

    title: str
    declaration: str
    is_row_major: bool
    is_written: bool = False
    shows_strides: bool = False
    """Whether PyTorch's result would change if this tensor were not contiguous."""


@dataclass(eq=False)
class Value:
    name: str
    kind: str
    """Its type without `!torch.`. Whether a `TENSOR` is mutable is known only at the end."""
    aliases: frozenset[Origin] = field(default_factory=frozenset)
    origin: Origin | None = None
    may_be_copy: bool = False
    """Whether it is a view of its `aliases` or a copy, depending on their strides."""

    def __str__(self) -> str:
        return self.name


def names(values: Iterable[Value]) -> str:
    return ", ".join(value.name for value in values)


def _operator(
    name: str, operands: Sequence[Value], results: Sequence[Value], attributes: str
) -> Sequence[str | Sequence[Value]]:
    head = f"torch.operator {quoted(f'torch.{name}')}({names(operands)})"
    return (
        head,
        f" {{{attributes}}}" if attributes else "",
        " : (",
        operands,
        ") -> (",
        results,
        ")",
    )


class Writer:
    def __init__(self) -> None:
        self.location = "loc(unknown)"
        self.has_writes = False
        self.notes: dict[str, str] = {}
        """Why each op that has no rule could not be decomposed either."""
        # The C function of each custom op that has one.
        self.c_functions: dict[str, str] = {}
        self.kept_ops: Sequence[str] = ()
        # The key in the `state_dict` of each weight that has one, by its identity.
        self.weight_names: dict[Hashable, str] = {}
        self.default_dtype = torch.get_default_dtype()
        # A list of values within a line stands for their types.
        self._lines: list[Sequence[str | Sequence[Value]]] = []
        self._numbers = itertools.count()
        # What `export_generator` has noted for `tenon.generate`.
        self.generation: str | None = None
        self._constants: dict[tuple[str, str], Value] = {}
        self._arguments: list[tuple[Value, str]] = []
        self._weights: dict[Hashable, tuple[Value, Any]] = {}

    def value(self, kind: str, aliases: frozenset[Origin] = frozenset()) -> Value:
        return Value(f"%v{next(self._numbers)}", kind, aliases)

    def line(self, *parts: str | Sequence[Value]) -> None:
        self._lines.append(parts)

    def statement(self, results: Sequence[Value], *parts: str | Sequence[Value]) -> None:
        self.line(f"{names(results)} = " if results else "", *parts, f" {self.location}")

    def operation(
        self, name: str, operands: Sequence[Value], results: Sequence[Value], attributes: str = ""
    ) -> None:
        self.statement(results, *_operator(name, operands, results, attributes))

    def definition(
        self,
        name: str,
        operands: Sequence[Value],
        attributes: str,
        body: Callable[[], Sequence[Value]],
    ) -> list[Value]:
        """An op with a region, which `body` writes. Both have the same results."""
        start = len(self._lines)
        given = body()
        self.statement(
            [], f"torch.operator_terminator {names(given)}", " : " if given else "", given
        )
        self.line(f"}} {self.location}")
        results = [self.value(each.kind, each.aliases) for each in given]
        head = f"{names(results)} = " if results else ""
        self._lines.insert(start, (head, *_operator(name, operands, results, attributes), " {"))
        return results

    def apply(self, name: str, operands: Sequence[Any], kind: str) -> Value:
        result = self.value(kind)
        self.operation(name, [self.operand(each) for each in operands], [result])
        return result

    def require(self, condition: Any, message: str) -> None:
        if condition is not True:
            self.statement([], f"torch.runtime.assert {self.operand(condition)}, {quoted(message)}")

    def branches(self, condition: Value, *bodies: Callable[[], Sequence[Value]]) -> list[Value]:
        """Each of the two `bodies` writes a branch, and returns its results."""
        start = len(self._lines)
        for body, end in zip(bodies, ("} else {", f"}} {self.location}"), strict=True):
            given = body()
            self.statement([], f"torch.prim.If.yield {names(given)}", " : " if given else "", given)
            self.line(end)
        results = [self.value(each.kind) for each in given]
        head = f"{names(results)} = " if results else ""
        self._lines.insert(start, (f"{head}torch.prim.If {condition} -> (", results, ") {"))
        return results

    def operand(self, given: Any) -> Value:
        """`given` is a value, a constant, or a list of these."""
        if isinstance(given, Value):
            return given
        if isinstance(given, (list, tuple)):
            return self._list([self.operand(each) for each in given])
        if isinstance(given, complex):
            return self.apply("aten.Complex.float_float", [given.real, given.imag], "number")
        kind, text = spelling.constant(given)
        if (kind, text) not in self._constants:
            self._constants[kind, text] = self.value("Device" if kind == "device" else kind)
        return self._constants[kind, text]

    def _list(self, items: Sequence[Value]) -> Value:
        kinds = {item.kind for item in items} or {"int"}
        element = "optional<vtensor>" if kinds & {TENSOR, "none"} else kinds.pop()
        aliases = frozenset().union(*(item.aliases for item in items))
        result = self.value(f"list<{element}>", aliases)
        head = f"torch.prim.ListConstruct {names(items)} : ("
        self.statement([result], head, items, ") -> ", [result])
        return result

    def note_write(self, target: Value) -> None:
        self.has_writes = True
        for origin in target.aliases:
            origin.is_written = True
            origin.shows_strides |= target.may_be_copy

    def argument(
        self, name: str, dtype: Any, dims: Sequence[int | str], is_row_major: bool
    ) -> Value:
        """Adds an input. A dim is a size, a name, or "" if it has none."""
        sizes = [dim if isinstance(dim, int) else None for dim in dims]
        value = self._rooted(Origin(name, spelling.declaration(sizes, dtype), is_row_major))
        labels = ", ".join(quoted(dim if isinstance(dim, str) else "") for dim in dims)
        self._arguments.append((value, f"{{tenon.name = {quoted(name)}, tenon.dims = [{labels}]}}"))
        return value

    def weight(self, name: str, tensor: Any) -> Value:
        """A constant, or state if it turns out to be written."""
        weights.check_has_data(tensor, name)
        if tensor.is_complex():
            pairs = torch.view_as_real(tensor.detach().resolve_conj())
            if key := self.weight_names.get(weights.identity_of(tensor)):
                self.weight_names[weights.identity_of(pairs)] = key
            parts = self.weight(name, pairs)
            value = self.apply("aten.view_as_complex", [parts], TENSOR)
            value.aliases = parts.aliases
            return value
        identity = weights.identity_of(tensor)
        if identity not in self._weights:
            declaration = spelling.declaration(tensor.shape, tensor.dtype)
            is_row_major = tensor.is_contiguous() and tensor.storage_offset() == 0
            self._weights[identity] = self._rooted(Origin(name, declaration, is_row_major)), tensor
        return self._weights[identity][0]

    def _rooted(self, origin: Origin) -> Value:
        return Value(f"%v{next(self._numbers)}", TENSOR, frozenset([origin]), origin)

    @contextlib.contextmanager
    def attempt(self) -> Iterator[None]:
        """Undoes what the block has written if it raises."""
        count = len(self._lines)
        try:
            yield
        except BaseException:
            del self._lines[count:]
            raise

    def finish(self, results: dict[str, Value], call: str | None, file: BinaryIO) -> str:
        """Returns the module, and writes its weights into `file`."""
        self._check_state_is_apart()
        offsets = weights.write_weights([tensor for _, tensor in self._weights.values()], file)
        entries = ", ".join(
            f"w{number} = {{file = {quoted(WEIGHTS_FILE)}, offset = {offset} : i64"
            + (f", name = {quoted(key)}}}" if (key := self.weight_names.get(identity)) else "}")
            for number, (identity, offset) in enumerate(zip(self._weights, offsets, strict=True))
        )
        attributes = f"tenon.weights = {{{entries}}}"
        attributes += (
            f", tenon.default_type = !torch.vtensor{spelling.declaration([], self.default_dtype)}"
        )
        attributes += f", tenon.call = {quoted(call)}" if call else ""
        attributes += f", tenon.generation = {quoted(self.generation)}" if self.generation else ""
        arguments = ", ".join(
            f"{value}: {self._type(value)} {labels}" for value, labels in self._arguments
        )
        returned = ", ".join(
            f"{self._type(value)} {{tenon.name = {quoted(name)}}}"
            for name, value in results.items()
        )
        values = list(results.values())
        self.line(f"return {names(values)}", " : " if values else "", values)
        slots, literals = self._weight_definitions()
        return "\n".join(
            [
                f"module attributes {{{attributes}}} {{",
                *slots,
                f"func.func @main({arguments}) -> ({returned}) {{",
                *literals,
                *self._notes_on_strides(),
                *(
                    f"{value} = torch.constant.{kind} {text}"
                    for (kind, text), value in self._constants.items()
                ),
                *map(self._render, self._lines),
                "}\n}\n",
            ]
        )

    def _notes_on_strides(self) -> Iterator[str]:
        """Strides decide which ops return views, which matters only if something is written."""
        for value, _ in (*self._arguments, *self._weights.values()):
            if self.has_writes and value.origin and not value.origin.is_row_major:
                kind = self._type(value)
                yield f'torch.operator "torch.tenon.forget_strides"({value}) : ({kind}) -> ()'

    def _check_state_is_apart(self) -> None:
        for value, tensor in self._weights.values():
            if not (value.origin and value.origin.is_written and tensor.numel()):
                continue
            for other, candidate in self._weights.values():
                if other is not value and other.origin and weights.overlap(tensor, candidate):
                    raise CompileError(
                        f"the model writes to '{value.origin.title}', which shares memory with "
                        f"'{other.origin.title}'; give each its own, or take the view in forward"
                    )

    def _weight_definitions(self) -> tuple[list[str], list[str]]:
        """Returns the lines for the module's scope, and those for the function's body."""
        initial, bindings, slots, literals = [], [], [], []
        for number, (value, tensor) in enumerate(self._weights.values()):
            kind = self._type(value)
            data = f"(dense_resource<w{number}> : {spelling.builtin_type(tensor)}) : {kind}"
            if value.origin and value.origin.is_written:
                slot = f"@{quoted(value.origin.title)}"
                initial.append(f"{value} = torch.tensor.literal{data}")
                bindings.append(f"{slot}({value} : {kind})")
                slots.append(f'torch.global_slot "private" {slot} : {kind}')
                literals.append(f"{value} = torch.global_slot.get {slot} : {kind}")
            else:
                literals.append(f"{value} = torch.vtensor.literal{data}")
        if slots:
            initial.append(f"torch.initialize.global_slots [{' '.join(bindings)}]")
            slots = ["torch.global_slot.module_initializer {", *initial, "}", *slots]
        return slots, literals

    def _render(self, parts: Sequence[str | Sequence[Value]]) -> str:
        return "".join(
            part if isinstance(part, str) else ", ".join(map(self._type, part)) for part in parts
        )

    def _type(self, value: Value) -> str:
        if value.kind != TENSOR:
            return f"!torch.{value.kind}"
        is_mutable = value.origin.is_written if value.origin else self.has_writes
        declared = value.origin.declaration if value.origin else ""
        return f"!torch.{'tensor' if is_mutable else 'vtensor'}{declared}"
