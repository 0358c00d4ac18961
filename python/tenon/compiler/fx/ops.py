"""Writes one ATen op, with every argument of its schema."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from tenon.compiler.child import run_compiler
from tenon.compiler.fx import spelling
from tenon.compiler.fx.text import TENSOR, Origin, Value, Writer, names
from tenon.errors import CompileError
from tenon.support.files import memory_file

aten = torch.ops.aten

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
# These only state what the exporter assumed. The compiler infers it, or another assertion checks
# it.
HINTS = {
    aten._assert_tensor_metadata.default,
    aten.sym_constrain_range.default,
    aten.sym_constrain_range_for_size.default,
}
# These return a view or a copy, depending on their argument's strides.
MAY_COPY = {aten.reshape, aten.reshape_as, aten.flatten, aten.contiguous}
# Their schemas do not say that they update the running statistics while training.
STATISTICS = ("running_mean", "running_var")


@functools.cache
def _supported() -> frozenset[str]:
    with memory_file("tenon-ops") as file:
        run_compiler(["--list-ops"], warn=print, stdout=file)
        file.seek(0)
        return frozenset(file.read().decode().split())


def name_of(op: Any) -> str:
    return str(op).removesuffix(".default")


@functools.cache
def has_rule(op: Any) -> bool:
    """Whether the compiler has a rule for `op`. A rule also covers the op's in-place form."""
    is_direct = op in HINTS or name_of(op) in _supported()
    return is_direct or name_of(functional_form(op)) in _supported()


def is_kept(writer: Writer, op: Any) -> bool:
    """Whether an export leaves `op` whole. A name without an overload stands for them all."""
    return any(name in (str(op), str(op.overloadpacket)) for name in writer.kept_ops)


def parameter_names(op: Any) -> str:
    """The attribute from which a kept op's call gets the names of its arguments."""
    quoted = (spelling.quoted(each.name) for each in op._schema.arguments)
    return f"tenon.parameters = [{', '.join(quoted)}]"


def functional_form(op: Any) -> Any:
    """`add.Tensor` for `add_.Tensor`, or None."""
    name = op.overloadpacket.__name__
    if name.endswith("_") and not name.endswith("__"):
        packet = getattr(getattr(torch.ops, op.namespace), name[:-1], None)
        return getattr(packet, op._overloadname, None)
    return None


def kind_of(example: Any) -> str:
    if isinstance(example, (bool, torch.SymBool)):
        return "bool"
    if isinstance(example, (int, torch.SymInt)):
        return "int"
    return "float" if isinstance(example, (float, torch.SymFloat)) else TENSOR


def bind_arguments(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Every argument by its name, in the order of the schema."""
    return {
        parameter.name: args[position]
        if position < len(args)
        else kwargs.get(parameter.name, parameter.default_value)
        for position, parameter in enumerate(op._schema.arguments)
    }


def split_arguments(op: Any, given: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """The inverse of `bind_arguments`."""
    named = {each.name for each in op._schema.arguments if each.kwarg_only}
    args = [value for name, value in given.items() if name not in named]
    return args, {name: given[name] for name in named}


def write_op(
    writer: Writer, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any], example: Any
) -> Any:
    """Writes the op. Its results are nested like `example`, the op's result on fake tensors."""
    given = bind_arguments(op, args, kwargs)
    if op in HINTS:
        return None

    operands = []
    aliases: frozenset[Origin] = frozenset()
    for parameter in op._schema.arguments:
        operands.append(operand := writer.operand(as_declared(given[parameter.name], parameter)))
        if parameter.alias_info or _may_return_argument(op):
            aliases |= operand.aliases
        if _is_written(op, parameter, given):
            writer.note_write(operand)
    if "as_strided" in str(op):
        _check_layout(operands[0])

    declared = op._schema.returns
    examples = [example] if len(declared) == 1 else list(example or [None] * len(declared))
    results = [writer.value(_result_kind(each), aliases) for each in examples]
    if aliases:
        for result in results:
            result.may_be_copy = op.overloadpacket in MAY_COPY or operands[0].may_be_copy
    writer.operation(
        name_of(op), operands, results, parameter_names(op) if is_kept(writer, op) else ""
    )
    values = [_unpacked(writer, *pair) for pair in zip(results, examples, strict=True)]
    return values[0] if len(declared) == 1 else values or None


def as_declared(given: Any, parameter: Any) -> Any:
    """Applies the conversions that PyTorch's argument parser would."""
    is_int = type(given) is int or (isinstance(given, Value) and given.kind == "int")
    if is_int and "List" in str(parameter.type):
        return [given] * (parameter.N or 1)
    return float(given) if type(given) is int and "float" in str(parameter.type) else given


@functools.cache
def _may_return_argument(op: Any) -> bool:
    """Composite ops such as `dropout` and `type_as` may, although their schemas say otherwise."""
    return bool(op._can_decompose())


def _is_written(op: Any, parameter: Any, given: Mapping[str, Any]) -> bool:
    if parameter.name in STATISTICS and given[parameter.name] is not None:
        return bool(given.get("training") or given.get("use_input_stats"))
    is_declared = parameter.alias_info and parameter.alias_info.is_write
    return bool(is_declared) and torch.Tag.inplace_view not in op.tags


def written_by(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    given = bind_arguments(op, args, kwargs)
    written = [given[each.name] for each in op._schema.arguments if _is_written(op, each, given)]
    return list(pytree.tree_leaves(written))


def _check_layout(tensor: Value) -> None:
    for origin in tensor.aliases:
        origin.shows_strides = True
        if not origin.is_row_major:
            raise CompileError(
                f"it reads the memory of '{origin.title}', which was exported with strides or an "
                "offset; export with a contiguous copy"
            )


def _result_kind(example: Any) -> str:
    if isinstance(example, (list, tuple)):
        kind = kind_of(example[0]) if example else TENSOR
        return f"list<{'vtensor' if kind == TENSOR else kind}>"
    if isinstance(example, torch.Tensor):
        spelling.element_name(example.dtype.to_real())
        if example.layout != torch.strided:
            raise CompileError(f"{example.layout} is not supported")
    return kind_of(example)


def _unpacked(writer: Writer, result: Value, example: Any) -> Value | list[Value]:
    if not isinstance(example, (list, tuple)):
        return result
    items = [writer.value(_result_kind(each), result.aliases) for each in example]
    if items:
        writer.statement(
            items, f"torch.prim.ListUnpack {names([result])} : ", [result], " -> ", items
        )
    return items
