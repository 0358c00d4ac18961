"""`torch.compile(model, backend="tenon")`."""

import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, BinaryIO

import torch
from torch._functorch.aot_autograd import aot_module_simplified

import tenon
from tenon.compiler.fx import ops, scalars
from tenon.compiler.fx.graph import GraphWriter, example_of
from tenon.compiler.fx.inputs import Inputs, expression_of, memory_order, number_in
from tenon.compiler.fx.text import TENSOR, Value, Writer
from tenon.compiler.options import CodegenOptions, options_in
from tenon.compiler.written import WrittenSource
from tenon.errors import OptionError
from tenon.pytorch.changes import stamp_of
from tenon.pytorch.gradients import compile_without_gradients
from tenon.pytorch.views import split_off_views
from tenon.support.arrays import Array, to_torch

OPTIONS = ("freeze", "threads", *options_in(CodegenOptions))


def compile_graph(
    module: Any, example_inputs: Sequence[Any], options: dict[str, Any] | None = None
) -> Callable[..., Any]:
    """The entry point that PyTorch finds. Its guards decide when a graph is compiled again."""
    settings = dict(options or {})
    if unknown := [name for name in settings if name not in OPTIONS]:
        raise OptionError(f"there is no option '{unknown[0]}'; there are {', '.join(OPTIONS)}")
    # Decomposing here turns an op's assumptions about sizes into guards, not run-time errors.
    table = torch._decomp.core_aten_decompositions()
    return compile_without_gradients(
        module,
        lambda: aot_module_simplified(
            module,
            example_inputs,
            fw_compiler=lambda graph, _: _CompiledGraph(graph, **settings),
            decompositions={op: table[op] for op in table if not ops.has_rule(op)},
        ),
    )


def _order_of(node: Any) -> list[int] | None:
    """A result's axes in memory order, outermost first, or None if that is the usual order."""
    example = example_of(node) if isinstance(node, torch.fx.Node) else None
    if not isinstance(example, torch.Tensor):
        return None
    order = memory_order(example)
    long_axes = [axis for axis in order if number_in(example.shape[axis]) != 1]
    return None if long_axes == sorted(long_axes) else order


def _laid_out(result: Array, order: list[int] | None) -> Any:
    """Gives the result the strides of the trace, on which code after the graph may rely."""
    tensor = to_torch(result)
    if order is None:
        return tensor
    return torch.empty_permuted(tensor.shape, order, dtype=tensor.dtype).copy_(tensor)


class _CompiledGraph:
    """Compiles at the first call, when the parameters are real and no tracing is under way."""

    _boxed_call = True

    def __init__(self, module: Any, freeze: bool = False, **options: Any) -> None:
        self._module = module
        self._take_views = split_off_views(module)
        self._freezes = freeze
        self._options = options
        self._models: dict[Any, tuple[_GraphSource, tenon.Model]] = {}
        self._lock = threading.Lock()
        self._orders = [_order_of(node) for node in module.graph.output_node().args[0]]

    def __call__(self, arguments: list[Any]) -> list[Any]:
        source, model = self._model_for(arguments)
        results = iter(model.run([arguments[position] for position in source.passed]))
        bases = [
            (_laid_out(next(results), order) if each.kind == TENSOR else next(results).item())
            if isinstance(each, Value)
            else each
            for each, order in zip(source.results, self._orders, strict=True)
        ]
        return list(self._take_views.forward(*bases))

    def _model_for(self, arguments: Sequence[Any]) -> tuple["_GraphSource", tenon.Model]:
        frozen = {
            position: argument
            for position, argument in enumerate(arguments)
            if self._freezes and isinstance(argument, torch.nn.Parameter)
        }
        # PyTorch runs one graph for all modules of a class, each with its own parameters.
        key = tuple(map(id, frozen.values()))
        with self._lock:
            if key not in self._models or self._models[key][0].is_stale():
                source = _GraphSource(self._module, frozen)
                self._models[key] = source, tenon.compile(source, **self._options)
            return self._models[key]


class _GraphSource(WrittenSource):
    def __init__(self, module: Any, frozen: dict[int, Any]) -> None:
        self.passed: list[int] = []
        """The positions of the arguments that the compiled model takes."""
        self.results: list[Any] = []
        self.notes = {}
        self._module = module
        self._frozen = frozen
        self._stamps = self._current_stamps()

    def _current_stamps(self) -> list[Hashable]:
        return [stamp_of(each) for each in self._frozen.values()]

    def is_stale(self) -> bool:
        return self._current_stamps() != self._stamps

    def write(self, file: BinaryIO) -> str:
        writer = Writer()
        writer.c_functions = self.c_functions
        expressions = scalars.Expressions(writer)
        inputs, graph = Inputs(writer, expressions), GraphWriter(writer, expressions)
        self.notes = writer.notes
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
            else:
                values[position] = inputs.add(node.name, example)
                self.passed.append(position)
        self.results = list(graph.write(self._module, [values[each] for each, _ in nodes]))
        outputs = {
            f"output{position}": each if each.kind == TENSOR else scalars.as_tensor(writer, each)
            for position, each in enumerate(self.results)
            if isinstance(each, Value)
        }
        return writer.finish(outputs, None, file)
