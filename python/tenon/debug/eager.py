"""Runs a graph of ATen ops with eager PyTorch, as the reference for any part of it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tenon.debug.graph import Graph, Node, load_array
from tenon.errors import RunError
from tenon.support.arrays import Array, to_torch


def _require(node: Node, holds: bool) -> None:
    if not holds:
        raise RunError(f"{node.title} fails")


# The torch dialect's own ops. Each takes the node and its operands.
STRUCTURE: dict[str, Callable[..., Any]] = {
    "constant.float": lambda node: float(node.literal),
    **dict.fromkeys(
        [f"constant.{kind}" for kind in ("int", "bool", "str", "device", "none")],
        lambda node: node.literal,
    ),
    **dict.fromkeys(["prim.ListConstruct", "prim.TupleConstruct"], lambda _, *items: list(items)),
    **dict.fromkeys(
        ["prim.ListUnpack", "prim.TupleUnpack"],
        lambda _, items: items[0] if len(items) == 1 else items,
    ),
    **dict.fromkeys(["copy.to_tensor", "copy.to_vtensor"], lambda _, tensor: tensor.clone()),
    **dict.fromkeys(["derefine", "tensor_static_info_cast"], lambda _, value: value),
    **dict.fromkeys(["symbolic_int", "bind_symbolic_shape"], lambda *_: None),
    "overwrite.tensor.contents": lambda _, value, target: target.copy_(value),
    "runtime.assert": _require,
}
LITERALS = ("vtensor.literal", "tensor.literal")
OPERATORS = ("aten.", "prims.", "prim.NumToTensor", "prim.dtype", "prim.device")


def first_obstacle(graph: Graph) -> Node | None:
    """The first node that this module cannot run: a branch, a loop, a call or stored state."""
    known = (*STRUCTURE, *LITERALS, *OPERATORS)
    return next((node for node in graph.nodes if not node.op.startswith(known)), None)


def load_eager(file: str, flags: Sequence[str]) -> Callable[[Mapping[str, Array]], list[Any]]:
    import torch

    with Graph([file]) as graph:
        stored = graph.server.ask("weights", folder=str(graph.folder))
        weights = {name: to_torch(load_array(array)) for name, array in stored.items()}

    def run(inputs: Mapping[str, Array]) -> list[Any]:
        values = {
            name: each.clone() if name in graph.mutable else each for name, each in weights.items()
        }
        for name, array in zip(graph.inputs, inputs.values(), strict=True):
            values[name] = to_torch(array) if name in graph.tensors else array.item()
        for node in graph.nodes:
            if node.op in LITERALS:
                continue
            result = _apply(torch, node, [values[name] for name in node.reads])
            results = [result] if len(node.results) == 1 else result if node.results else []
            for name, value in zip(node.results, results, strict=True):
                # A value tensor has no strides, so any view of it is allowed.
                is_value = isinstance(value, torch.Tensor) and name not in graph.mutable
                values[name] = value.contiguous() if is_value else value
        return [values[name] for name in graph.outputs.values()]

    return run


def _apply(torch: Any, node: Node, operands: list[Any]) -> Any:
    if node.op in STRUCTURE:
        return STRUCTURE[node.op](node, *operands)
    namespace, name, *overload = node.op.split(".")
    op = getattr(getattr(getattr(torch.ops, namespace), name), "".join(overload) or "default")
    # A file from an older PyTorch may lack the last arguments.
    pairs = list(zip(op._schema.arguments, operands, strict=False))
    named = {parameter.name: value for parameter, value in pairs if parameter.kwarg_only}
    return op(*(value for parameter, value in pairs if not parameter.kwarg_only), **named)
