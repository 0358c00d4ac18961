"""Compiles a graph of ATen ops from `torch.compile`, and calls it."""

import threading
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, BinaryIO

import numpy as np
import torch
from torch.utils import _pytree as pytree

import tenon
from tenon import _runtime
from tenon.compiler.child import run_compiler
from tenon.compiler.entries import prepared_with_options
from tenon.compiler.fx import ops, scalars
from tenon.compiler.fx.graph import GraphWriter, example_of
from tenon.compiler.fx.inputs import Inputs, expression_of, memory_order, number_in
from tenon.compiler.fx.text import TENSOR, Value, Writer
from tenon.compiler.options import CodegenOptions, flags_for
from tenon.compiler.written import WrittenSource
from tenon.errors import CompileError, OptionError
from tenon.pytorch.borrowing import Borrower
from tenon.pytorch.changes import stamp_of
from tenon.support.arrays import Array, to_torch
from tenon.support.files import memory_file, path_of


class CompiledGraph:
    def __init__(self, module: Any, freeze: bool = False, **options: Any) -> None:
        self._module = module
        self._freezes = freeze
        self._options = options
        self._models: dict[Any, tuple[_GraphSource, tenon.Model]] = {}
        self._lock = threading.Lock()

    def __call__(self, *arguments: Any) -> list[Any]:
        source, model = self.model_for(arguments)
        results = iter(model.run([borrow(arguments[at]) for at, borrow in source.passed]))
        return [
            (_laid_out(next(results), order) if each.kind == TENSOR else next(results).item())
            if isinstance(each, Value)
            else each
            for each, order in source.results
        ]

    def model_for(self, arguments: Sequence[Any]) -> tuple["_GraphSource", tenon.Model]:
        frozen = {
            position: argument
            for position, argument in enumerate(arguments if self._freezes else ())
            if isinstance(argument, torch.nn.Parameter)
        }
        # PyTorch runs one graph for all modules of a class, each with its own parameters.
        key = tuple(map(id, frozen.values()))
        with self._lock:
            if key not in self._models or self._models[key][0].is_stale():
                source = _GraphSource(self._module, frozen)
                threads = min(torch.get_num_threads(), _runtime.usable_cpus())
                model = tenon.compile(source, **{"threads": threads, **self._options})
                # A C function may rely on the alignment of its arguments.
                model._native.allows_unaligned = not source.c_functions
                self._models[key] = source, model
            return self._models[key]


def refusal_of(options: Mapping[str, Any], module: Any) -> CompileError | None:
    """Why the graph cannot be imported, which takes a fraction of the time of a compile."""
    functions = {name: options[name] for name in ("custom_ops", "c_op") if name in options}
    flags = flags_for(functions, CodegenOptions)
    try:
        with (
            prepared_with_options(_GraphSource(module, {}), flags) as model,
            memory_file("tenon-core") as output,
        ):
            arguments = [*model.flags, "--emit=core", "-o", path_of(output)]
            run_compiler(arguments, files=[output, *model.files])
    except OptionError:
        raise
    except CompileError as error:
        return error
    return None


def _order_of(node: Any) -> list[int] | None:
    """A tensor's axes in memory order, outermost first, or None if that is the usual order."""
    example = example_of(node) if isinstance(node, torch.fx.Node) else None
    if not isinstance(example, torch.Tensor) or example.layout != torch.strided:
        return None
    order = memory_order(example)
    long_axes = [axis for axis in order if number_in(example.shape[axis]) != 1]
    return None if long_axes == sorted(long_axes) else order


def _permuted(writer: Writer, value: Value, order: Sequence[int], example: Any) -> Any:
    return ops.write_op(writer, torch.ops.aten.permute.default, [value, order], {}, example)


def _laid_out(result: Array, order: list[int] | None) -> Any:
    """Gives the result the strides of the trace, on which code after the graph may rely."""
    return to_torch(result if order is None else result.transpose(np.argsort(order)))


class _GraphSource(WrittenSource):
    """The model takes and gives each tensor with its axes in memory order, so none is copied."""

    def __init__(self, module: Any, frozen: dict[int, Any]) -> None:
        self.passed: list[tuple[int, Borrower]] = []
        """The arguments that the compiled model takes, by their position."""
        self.results: list[tuple[Any, list[int] | None]] = []
        """Each with the order of its axes."""
        self.notes = {}
        self._module = module
        self._frozen = frozen
        self._stamps = self._current_stamps()

    def _current_stamps(self) -> list[Hashable]:
        return [stamp_of(each) for each in self._frozen.values()]

    def is_stale(self) -> bool:
        return self._current_stamps() != self._stamps

    def write(self, file: BinaryIO) -> str:
        self._check_devices()
        writer = Writer()
        writer.c_functions = self.c_functions
        self.notes = writer.notes
        expressions = scalars.Expressions(writer)
        arguments = self._write_arguments(writer, expressions)
        results = GraphWriter(writer, expressions).write(self._module, arguments)
        outputs = {}
        nodes = self._module.graph.output_node().args[0]
        for position, (node, result) in enumerate(zip(nodes, results, strict=True)):
            order = _order_of(node)
            self.results.append((result, order))
            if isinstance(result, Value):
                value = result if result.kind == TENSOR else scalars.as_tensor(writer, result)
                outputs[f"output{position}"] = (
                    _permuted(writer, value, order, example_of(node)) if order else value
                )
        return writer.finish(outputs, None, file)

    def _check_devices(self) -> None:
        for node in self._module.graph.nodes:
            for example in pytree.tree_leaves(example_of(node)):
                if isinstance(example, torch.Tensor) and example.device.type != "cpu":
                    raise CompileError(f"a tensor is on '{example.device}', not on the CPU")

    def _write_arguments(self, writer: Writer, expressions: scalars.Expressions) -> list[Any]:
        inputs = Inputs(writer, expressions)
        nodes = list(enumerate(self._module.graph.find_nodes(op="placeholder")))
        values = {}
        # Tensors go first, since most numbers that PyTorch passes are their sizes.
        for position, node in sorted(nodes, key=lambda n: ops.kind_of(example_of(n[1])) != TENSOR):
            example = example_of(node)
            if position in self._frozen:
                values[position] = writer.weight(node.name, self._frozen[position])
            elif not node.users or not isinstance(example, (torch.Tensor, *ops.SYMBOLIC)):
                values[position] = example
            elif isinstance(example, torch.SymInt) and str(expression_of(example)) in expressions:
                values[position] = expressions.evaluate(str(expression_of(example)))
            elif order := _order_of(node):
                stored = inputs.add(node.name, example.permute(order))
                values[position] = _permuted(writer, stored, np.argsort(order).tolist(), example)
                self.passed.append((position, Borrower(order)))
            else:
                values[position] = inputs.add(node.name, example)
                self.passed.append((position, Borrower(None)))
        return [values[position] for position, _ in nodes]
