"""Writes an `ExportedProgram` as a module of the torch dialect."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind

from tenon._nesting import Node
from tenon._sources import WrittenSource
from tenon.errors import CompileError
from tenon.pytorch import nesting, ops, scalars
from tenon.pytorch.graph import GraphWriter, example_of
from tenon.pytorch.inputs import Inputs
from tenon.pytorch.text import TENSOR, Value, Writer

WEIGHTS = (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR)


class ProgramSource(WrittenSource):
    def __init__(self, program: Any, keeps_outputs: bool = True) -> None:
        self._program = _without_autocast(program)
        self._keeps_outputs = keeps_outputs
        self._writer = Writer()
        expressions = scalars.Expressions(self._writer)
        self._inputs = Inputs(self._writer, expressions)
        self._graph = GraphWriter(self._writer, expressions)
        self._nodes = {node.name: node for node in self._program.graph.find_nodes(op="placeholder")}
        self._values: dict[str, Any] = {}
        self._outputs: dict[str, Value] = {}
        self.notes = self._graph.notes
        self._writer.generation = self._program.graph_module.meta.get("custom", {}).get(
            "generation"
        )

    def write(self, folder: Path) -> str:
        program = self._program
        parameters = self._add_inputs()
        self._inputs.check(program.range_constraints, getattr(program, "_guards_code", ()))
        self._add_weights()
        arguments = [self._values[name] for name in self._nodes]
        returned = iter(self._write_back(self._graph.write(program.graph_module, arguments)))
        result = nesting.describe(
            program.call_spec.out_spec, lambda path: self._add_output(path, next(returned))
        )
        call = {"parameters": parameters} | ({"result": result} if self._keeps_outputs else {})
        return self._writer.finish(self._outputs, json.dumps(call), folder)

    def _add_inputs(self) -> list[tuple[str, Node]]:
        specs = self._program.graph_signature.input_specs
        leaves = enumerate(spec.arg for spec in specs if spec.kind == InputKind.USER_INPUT)
        positional, named = self._program.call_spec.in_spec.children()
        signature = self._program.module_call_graph[0].signature
        given = signature.forward_arg_names or [f"input{n}" for n in range(positional.num_children)]
        names = [*given[: positional.num_children], *named.context]

        def add(path: nesting.Path) -> Node:
            position, argument = next(leaves)
            if isinstance(argument, ConstantArgument):
                self._values[argument.name] = argument.value
                return nesting.constant(argument.value)
            name = nesting.port_name(path, self._inputs.names)
            example = example_of(self._nodes[argument.name])
            if not isinstance(example, (torch.Tensor, *ops.SYMBOLIC)):
                raise CompileError(f"input '{name}' is neither a tensor nor a number")
            self._values[argument.name] = self._inputs.add(name, example, _sources(path, position))
            return {"port": len(self._inputs.names) - 1}

        trees = [*positional.children(), *named.children()]
        return [
            (name, nesting.describe(tree, add, (name,)))
            for name, tree in zip(names, trees, strict=True)
        ]

    def _add_weights(self) -> None:
        tensors = {**self._program.state_dict, **self._program.constants}
        written = {spec.target for spec in self._program.graph_signature.output_specs}
        for spec in self._program.graph_signature.input_specs:
            name = spec.arg.name
            if spec.kind in WEIGHTS:
                is_used = self._nodes[name].users or spec.target in written
                value = self._writer.weight(spec.target, tensors[spec.target]) if is_used else None
                self._values[name] = value
            elif spec.kind != InputKind.USER_INPUT:
                kind = spec.kind.name.lower().replace("_", " ")
                raise CompileError(f"the program takes the {kind} '{name}', which is not supported")

    def _write_back(self, returned: Any) -> list[Any]:
        """A functional program returns what the model writes. Returns the other results."""
        signature = self._program.graph_signature
        targets = {spec.target: self._values[spec.arg.name] for spec in signature.input_specs}
        pairs = list(zip(signature.output_specs, returned, strict=True))
        if any(spec.kind != OutputKind.USER_OUTPUT for spec, _ in pairs):
            # A result may be a view of the value that a write is about to replace.
            pairs = [(spec, self._detached(value)) for spec, value in pairs]
        for spec, value in pairs:
            if spec.kind.name.endswith("_MUTATION"):
                is_input = spec.kind == OutputKind.USER_INPUT_MUTATION
                target = (self._values if is_input else targets)[spec.target]
                ops.write_op(self._writer, ops.aten.copy_.default, [target, value], {}, None)
            elif spec.kind != OutputKind.USER_OUTPUT:
                raise CompileError("the program computes gradients; export it for inference")
        return [value for spec, value in pairs if spec.kind == OutputKind.USER_OUTPUT]

    def _detached(self, value: Any) -> Any:
        is_view = isinstance(value, Value) and value.kind == TENSOR and value.aliases
        return self._writer.apply("aten.clone", [value, None], TENSOR) if is_view else value

    def _add_output(self, path: nesting.Path, value: Any) -> Node:
        if not isinstance(value, Value):
            return nesting.constant(value)
        if not path or isinstance(path[0], int):
            path = (f"output{path[0] if path else 0}", *path[1:])
        name = nesting.port_name(path, self._outputs)
        node = {"port": len(self._outputs)}
        if value.kind == TENSOR:
            self._outputs[name] = value
            return node
        self._outputs[name] = scalars.as_tensor(self._writer, value)
        return node | {"number": True}


def _sources(path: nesting.Path, position: int) -> Iterator[str]:
    """How guards may spell an input. That depends on `strict`, and on `*args` and `**kwargs`."""
    name, *keys = path
    starts = [f"L[{name!r}]", f"L['kwargs'][{name!r}]"]
    if variadic := re.fullmatch(r"(\w+)_(0|[1-9]\d*)", name):
        starts.append(f"L[{variadic[1]!r}][{variadic[2]}]")
    items = "".join(f"[{key!r}]" for key in keys)
    members = "".join(f".{key}" if str(key).isidentifier() else f"[{key!r}]" for key in keys)
    yield from (start + rest for start in starts for rest in {items, members})
    yield f"L['flat_args'][{position}]"


def _without_autocast(program: Any) -> Any:
    """Tracing again turns an active autocast region into plain casts."""
    for module in program.graph_module.modules():
        for node in module.graph.nodes:
            if node.target is torch.ops.higher_order.wrap_with_autocast and node.args[2]:
                return program.run_decompositions({})
    return program
