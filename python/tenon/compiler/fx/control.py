"""Writes branches and loops: `cond`, `switch`, `while_loop`, `scan` and its relatives."""

from collections.abc import Callable, Sequence
from typing import Any

from tenon.compiler.fx import scalars
from tenon.compiler.fx.text import TENSOR, Value, Writer, names

Body = Callable[..., Sequence[Any]]
"""Writes a subgraph on the given values, and returns its results."""
Stack = tuple[Any, Sequence[Any]] | None
"""The dtype and the shape of what each step of a scan gives, or None if that is None."""


def _truth(writer: Writer, condition: Any) -> Value:
    value = writer.operand(condition[0] if isinstance(condition, (list, tuple)) else condition)
    if value.kind == TENSOR:
        return scalars.item(writer, value, "bool")
    return scalars.converted(writer, value, "bool")


def write_cond(writer: Writer, condition: Any, then: Body, otherwise: Body) -> list[Value]:
    return writer.branches(
        _truth(writer, condition),
        lambda: [writer.operand(each) for each in then()],
        lambda: [writer.operand(each) for each in otherwise()],
    )


def write_switch(writer: Writer, index: Any, branches: Sequence[Body]) -> Sequence[Any]:
    """An index that is out of range takes the nearest branch."""
    index = writer.operand(index)
    index = scalars.item(writer, index, "int") if index.kind == TENSOR else index
    *earlier, last = branches
    if not earlier:
        return last()
    is_last = scalars.compute(writer, "ge", index, len(earlier))
    return write_cond(writer, is_last, last, lambda: write_switch(writer, index, earlier))


def _write_loop(
    writer: Writer, limit: Value, enters: Value, initial: Sequence[Value], body: Body
) -> list[Value]:
    """`body` takes the step's number and the carried values. It gives whether to go on first."""
    results = [writer.value(each.kind) for each in initial]
    current = [writer.value("int"), *(writer.value(each.kind, each.aliases) for each in initial)]
    writer.line(f"{names(results)} = torch.prim.Loop {limit}, {enters}, init({names(initial)}) {{")
    declared = [part for each in current[1:] for part in (f", {each}: ", [each])]
    writer.line(f"^bb0({current[0]}: !torch.int", *declared, "):")
    goes_on, *following = map(writer.operand, body(*current))
    head = f"torch.prim.Loop.condition {goes_on}, iter({names(following)} : "
    writer.statement([], head, following, ")")
    writer.statement([], "} : (", [limit, enters, *initial], ") -> (", results, ")")
    return results


def write_while(writer: Writer, test: Body, body: Body, carried: Sequence[Any]) -> list[Value]:
    def step(_number: Value, *current: Value) -> list[Value]:
        following = [writer.operand(each) for each in body(*current)]
        return [_truth(writer, test(*following)), *following]

    initial = [writer.operand(each) for each in carried]
    enters = _truth(writer, test(*initial))
    return _write_loop(writer, writer.operand(2**63 - 1), enters, initial, step)


def _zeros(writer: Writer, dtype: Any, shape: Sequence[Any]) -> Value:
    return writer.apply("aten.zeros", [shape, dtype, None, None, None], TENSOR)


def write_scan(
    writer: Writer,
    body: Body,
    initial: Sequence[Value],
    inputs: Sequence[Value],
    stacks: Sequence[Stack],
) -> list[Value | None]:
    """Returns the last carried values, and then the stacked results of all steps.

    `body` takes the step's number, the carried values and a slice of each input.
    """
    length, *others = [writer.apply("aten.size.int", [each, 0], "int") for each in inputs]
    for other in others:
        is_same = scalars.compute(writer, "eq", length, other)
        writer.require(is_same, "its inputs differ in length")
    count = len(initial)

    def step(number: Value, *current: Value) -> list[Any]:
        slices = [writer.apply("aten.select.int", [each, 0, number], TENSOR) for each in inputs]
        for part, whole in zip(slices, inputs, strict=True):
            part.aliases = whole.aliases
        given = body(number, *current[:count], *slices)
        following, stores = [True, *given[:count]], iter(current[count:])
        for item, stack in zip(given[count:], stacks, strict=True):
            if stack:
                # The write would broadcast an item whose size is not the exported one.
                described = [item, stack[1], None, None, None, None]
                writer.operation(
                    "aten._assert_tensor_metadata", [*map(writer.operand, described)], []
                )
                operands = [next(stores), item, 0, number]
                following.append(writer.apply("aten.select_scatter", operands, TENSOR))
        return following

    copies = [writer.apply("aten.clone", [each, None], TENSOR) for each in initial]
    zeros = [_zeros(writer, dtype, [length, *shape]) for dtype, shape in filter(None, stacks)]
    results = _write_loop(writer, length, writer.operand(True), [*copies, *zeros], step)
    stacked = iter(results[count:])
    return [*results[:count], *(next(stacked) if stack else None for stack in stacks)]


def write_associative_scan(
    writer: Writer, combine: Body, inputs: Sequence[Value], stacks: Sequence[Stack]
) -> list[Value | None]:
    """Combines from left to right, which on a CPU is less work than a tree."""

    def step(number: Value, *operands: Value) -> list[Value]:
        is_first = scalars.compute(writer, "eq", number, 0)
        totals = write_cond(
            writer, is_first, lambda: operands[len(inputs) :], lambda: combine(*operands)
        )
        return [*totals, *totals]

    unused = [_zeros(writer, *stack) for stack in filter(None, stacks)]
    return write_scan(writer, step, unused, inputs, stacks)[len(inputs) :]
