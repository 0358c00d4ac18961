"""Eager calls that test what a trace cannot show. They leave the user's module unchanged."""

import copy
from collections.abc import Mapping
from typing import Any

import torch
from torch.export.graph_signature import InputKind
from torch.utils import _pytree as pytree

from tenon.compiler.fx.graph import example_of


def twin_of(module: Any) -> Any:
    """A copy that shares the parameters."""
    return copy.deepcopy(module, {id(each): each for each in module.parameters()})


def copies_of(tensors: Any) -> Any:
    return pytree.tree_map_only(torch.Tensor, torch.clone, tensors)


def results_of(twin: Any, arguments: tuple[Any, Any]) -> Any:
    """Calls the module. Every such call starts from the same buffers and the same random seed."""
    buffers = copies_of(dict(twin.named_buffers()))
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        return copies_of(torch.func.functional_call(twin, buffers, *arguments))


def are_close(first: Any, second: Any) -> bool:
    try:
        torch.testing.assert_close(first, second, equal_nan=True)
    except (AssertionError, TypeError, ValueError):
        return False
    return True


@torch.no_grad()  # type: ignore[untyped-decorator]
def agree_at(module: Any, program: Any, point: Mapping[Any, Any]) -> bool | None:
    """Whether results and mutations match at these sizes, or None if the module itself fails."""
    specs = program.graph_signature.input_specs
    nodes = program.graph.find_nodes(op="placeholder")
    fakes = [
        example_of(n)
        for n, spec in zip(nodes, specs, strict=True)
        if spec.kind == InputKind.USER_INPUT
    ]
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            pairs = zip(pytree.tree_leaves(program.example_inputs), fakes, strict=True)
            inputs = [_resized(example, fake, point) for example, fake in pairs]
            twin, given = twin_of(module), copies_of(inputs)
            args, kwargs = pytree.tree_unflatten(given, program.call_spec.in_spec)
            start = torch.get_rng_state()
            expected = pytree.tree_leaves(twin(*args, **kwargs)), given
            torch.set_rng_state(start)
            return _gives(
                program, inputs, expected, dict(twin.named_buffers(remove_duplicate=False))
            )
    except Exception:
        return None


def _gives(program: Any, inputs: list[Any], expected: Any, buffers: Mapping[str, Any]) -> bool:
    tensors, given, arguments = {**program.state_dict, **program.constants}, iter(inputs), []
    state = {}
    for spec in program.graph_signature.input_specs:
        value = next(given) if spec.kind == InputKind.USER_INPUT else tensors[spec.target]
        if spec.kind not in (InputKind.USER_INPUT, InputKind.PARAMETER):
            value = state[spec.target] = value.clone()
        arguments.append(value)
    try:
        results = list(program.graph_module(*arguments))
    except Exception:
        return False
    return are_close((results, inputs), expected) and all(
        are_close(state[name], buffers[name]) for name in state.keys() & buffers.keys()
    )


def _resized(example: Any, fake: Any, point: Mapping[Any, Any]) -> Any:
    """Floats are random. Other values may be indices, so they come from the example."""

    def size_of(size: Any) -> int:
        return int(size.node.expr.xreplace(point) if isinstance(size, torch.SymInt) else size)

    if not torch.is_tensor(fake):
        return size_of(fake) if isinstance(fake, torch.SymInt) else example
    shape = list(map(size_of, fake.shape))
    if example.is_floating_point():
        return torch.randn(shape, dtype=example.dtype)
    for axis, size in enumerate(shape):
        example = example.index_select(axis, torch.arange(size) % max(example.shape[axis], 1))
    return example.clone()
