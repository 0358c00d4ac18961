"""Writes an `ExportedProgram` as a module of the torch dialect."""

import inspect
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import torch
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind

from tenon.compiler.fx import defaults, nesting, ops, scalars
from tenon.compiler.fx.autocast import with_casts
from tenon.compiler.fx.branches import Variant
from tenon.compiler.fx.graph import GraphWriter, example_of
from tenon.compiler.fx.inputs import Inputs
from tenon.compiler.fx.retracing import without_transforms
from tenon.compiler.fx.signature import describe_call
from tenon.compiler.fx.subclasses import Wrapped, note_name, weight_of
from tenon.compiler.fx.text import TENSOR, Value, Writer
from tenon.compiler.written import WrittenSource
from tenon.errors import CompileError
from tenon.model.nesting import Node

WEIGHTS = (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR)


class ProgramSource(WrittenSource):
    def __init__(
        self,
        variants: Sequence[Variant],
        signature: inspect.Signature | None,
        keeps_outputs: bool,
        demands: Node | None = None,
    ) -> None:
        self._variants = [
            Variant(without_transforms(with_casts(each.program)), each.conditions)
            for each in variants
        ]
        self._program = self._variants[0].program
        self._signature = signature
        self._keeps_outputs = keeps_outputs
        self._demands = demands or {}
        self._writer = Writer()
        self._expressions = scalars.Expressions(self._writer)
        self._inputs = Inputs(self._writer, self._expressions)
        self._graph = GraphWriter(self._writer, self._expressions)
        self._arguments: list[Any] = []
        self._ports: list[tuple[Value, Node]] = []
        self._outputs: dict[str, Value] = {}
        self.notes = self._writer.notes
        self._writer.generation = self._program.graph_module.meta.get("custom", {}).get(
            "generation"
        )

    def write(self, file: BinaryIO) -> str:
        program = self._program
        self._writer.c_functions = self.c_functions
        self._writer.kept_ops = self.kept_ops
        for variant in self._variants:
            for name, tensor in variant.program.state_dict.items():
                note_name(self._writer, name, tensor)
        self._writer.default_dtype = defaults.default_dtype_of(program)
        call = self._add_inputs() | self._demands
        self._inputs.check(program.range_constraints, getattr(program, "_guards_code", ()))
        if self._variants[-1].conditions:
            self._inputs.require(" or ".join(c for each in self._variants for c in each.conditions))
        returned = iter(self._write_variants(*self._variants))
        result = nesting.describe(
            program.call_spec.out_spec, lambda path: self._add_output(path, next(returned))
        )
        for value, node in self._ports:
            if value.origin and value.origin.shows_strides:
                node["contiguous"] = True
        call |= {"result": result} if self._keeps_outputs else {}
        return self._writer.finish(self._outputs, json.dumps(call), file)

    def _add_inputs(self) -> dict[str, Any]:
        nodes = {node.name: node for node in self._program.graph.find_nodes(op="placeholder")}
        specs = self._program.graph_signature.input_specs
        leaves = enumerate(spec.arg for spec in specs if spec.kind == InputKind.USER_INPUT)
        positional, named = self._program.call_spec.in_spec.children()
        signature = self._program.module_call_graph[0].signature
        given = signature.forward_arg_names or [f"input{n}" for n in range(positional.num_children)]
        names = [*given[: positional.num_children], *named.context]

        def add(path: nesting.Path) -> Node:
            position, argument = next(leaves)
            if isinstance(argument, ConstantArgument):
                self._arguments.append(argument.value)
                is_exact = defaults.depends_on_type(self._program, argument.value)
                return nesting.constant(argument.value) | ({"exact": True} if is_exact else {})
            name = nesting.port_name(path, self._inputs.names)
            example = example_of(nodes[argument.name])
            if not isinstance(example, (torch.Tensor, *ops.SYMBOLIC)):
                raise CompileError(f"input '{name}' is neither a tensor nor a number")
            self._arguments.append(self._inputs.add(name, example, _sources(path, position)))
            self._ports.append((self._arguments[-1], {"port": len(self._inputs.names) - 1}))
            return self._ports[-1][1]

        trees = [*positional.children(), *named.children()]
        parameters = [
            (name, nesting.describe(tree, add, (name,)))
            for name, tree in zip(names, trees, strict=True)
        ]
        return describe_call(parameters, positional.num_children, self._signature)

    def _write_variants(self, first: Variant, *others: Variant) -> list[Any]:
        """Returns the results. All variants agree on those that are neither tensors nor numbers."""
        if not others:
            return self._write_program(first.program)
        results: list[Any] = []

        def branch(*variants: Variant) -> list[Value]:
            results[:] = [
                self._writer.operand(each) if isinstance(each, (int, float)) else each
                for each in self._write_variants(*variants)
            ]
            return [each for each in results if isinstance(each, Value)]

        holds = self._expressions.evaluate(" or ".join(first.conditions))
        chosen = iter(self._writer.branches(holds, lambda: branch(first), lambda: branch(*others)))
        return [next(chosen) if isinstance(each, Value) else each for each in results]

    def _write_program(self, program: Any) -> list[Any]:
        signature = program.graph_signature
        tensors = {**program.state_dict, **program.constants}
        written = {spec.target for spec in signature.output_specs}
        nodes, arguments = program.graph.find_nodes(op="placeholder"), iter(self._arguments)
        values = {}
        for spec, node in zip(signature.input_specs, nodes, strict=True):
            if spec.kind == InputKind.USER_INPUT:
                values[node.name] = next(arguments)
            elif spec.kind not in (*WEIGHTS, InputKind.TOKEN):
                kind = spec.kind.name.lower().replace("_", " ")
                raise CompileError(
                    f"the program takes the {kind} '{node.name}', which is not supported"
                )
            elif spec.kind in WEIGHTS and (node.users or spec.target in written):
                values[node.name] = weight_of(self._writer, spec.target, tensors[spec.target])
        returned = self._graph.write(program.graph_module, [values.get(n.name) for n in nodes])
        return self._write_back(signature, values, returned)

    def _write_back(self, signature: Any, values: dict[str, Any], returned: Any) -> list[Any]:
        """Stores the mutations that a functionalised program returns. Returns its other results."""
        targets = {spec.target: values.get(spec.arg.name) for spec in signature.input_specs}
        pairs = list(zip(signature.output_specs, returned, strict=True))
        # A token only orders the ops that have effects, and they are written in order anyway.
        pairs = [(spec, value) for spec, value in pairs if spec.kind != OutputKind.TOKEN]
        if any(spec.kind != OutputKind.USER_OUTPUT for spec, _ in pairs):
            # A result may be a view of the value that a write is about to replace.
            pairs = [(spec, self._detached(value)) for spec, value in pairs]
        for spec, value in pairs:
            if spec.kind.name.endswith("_MUTATION"):
                is_input = spec.kind == OutputKind.USER_INPUT_MUTATION
                target = (values if is_input else targets)[spec.target]
                ops.write_op(self._writer, ops.aten.copy_.default, [target, value], {}, None)
            elif spec.kind != OutputKind.USER_OUTPUT:
                raise CompileError("the program computes gradients; export it for inference")
        return [value for spec, value in pairs if spec.kind == OutputKind.USER_OUTPUT]

    def _detached(self, value: Any) -> Any:
        is_view = isinstance(value, Value) and value.kind == TENSOR and value.aliases
        return self._writer.apply("aten.clone", [value, None], TENSOR) if is_view else value

    def _add_output(self, path: nesting.Path, value: Any) -> Node:
        if isinstance(value, Wrapped):
            raise CompileError(f"the model returns a tensor {value}; return plain tensors")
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
