"""Writes the nodes of an FX graph of ATen ops, control flow included."""

import contextlib
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch._higher_order_ops.out_dtype import out_dtype_fallback
from torch.fx.node import map_arg
from torch.utils import _pytree as pytree

from tenon.compiler.fx import batching, control, flex_attention, functionalized, ops, scalars
from tenon.compiler.fx.decomposition import noting_failure, write_decomposed, write_traced
from tenon.compiler.fx.inputs import expression_of
from tenon.compiler.fx.spelling import quoted
from tenon.compiler.fx.subclasses import Wrapped, weight_of
from tenon.compiler.fx.text import Value, Writer
from tenon.errors import CompileError

Arguments = tuple[Sequence[Any], Any]

FRAME = re.compile(r'File "(.*)", line (\d+)')
# The exporter makes up this stack for its assertions. They take the place of what they test.
ADDED_ASSERTION = 'File "torch/fx/passes/runtime_assert.py"'
TORCH_FOLDER = Path(torch.__file__).parent
LAYOUT_QUERIES = {torch.ops.aten.sym_stride.int, torch.ops.aten.sym_storage_offset.default}


def example_of(node: Any) -> Any:
    return node.meta.get("val")


def nodes_of(program: Any) -> Iterator[Any]:
    """All nodes, including those in branches and loop bodies."""
    for module in program.graph_module.modules():
        yield from module.graph.nodes


def title_of(node: Any) -> str:
    if isinstance(node.target, torch._ops.OpOverload):
        return ops.name_of(node.target)
    return str(getattr(node.target, "__name__", node.name))


def _place_of(node: Any) -> tuple[str, int] | None:
    """The innermost line of the node's stack that is not PyTorch's own."""
    stack = node.meta.get("stack_trace") or ""
    if stack.startswith(ADDED_ASSERTION):
        return next(filter(None, map(_place_of, node.all_input_nodes)), None)
    for file, line in reversed(FRAME.findall(stack)):
        # A saved program has the paths of the machine that exported it.
        is_torch = Path(file).is_relative_to(TORCH_FOLDER) or "-packages/torch/" in file
        if not file.startswith("<eval_with_key>") and not is_torch:
            return file, int(line)
    return None


class GraphWriter:
    def __init__(self, writer: Writer, expressions: scalars.Expressions) -> None:
        self._writer = writer
        self._expressions = expressions
        self._place: tuple[str, int] | None = None
        # The error that already names its node, so that enclosing nodes pass it on unchanged.
        self._placed: CompileError | None = None

    def write(self, module: Any, arguments: Sequence[Any]) -> Any:
        """Writes the graph, and returns its results as values and Python constants."""
        values = dict(zip(module.graph.find_nodes(op="placeholder"), arguments, strict=True))
        for node, *rest in batching.spans_of(module.graph.nodes):
            if rest:
                with self._placing(node):
                    values |= self._write_vmap([node, *rest], values)
            elif node.op == "get_attr":
                found = operator.attrgetter(node.target)(module)
                is_tensor = isinstance(found, torch.Tensor)
                values[node] = weight_of(self._writer, node.target, found) if is_tensor else found
            elif node.op not in ("placeholder", "output") and not _is_sample(node):
                with self._placing(node):
                    values[node] = self._write_node(
                        node, *map_arg((node.args, node.kwargs), values.get)
                    )
        return map_arg(module.graph.output_node().args[0], values.__getitem__)

    @contextlib.contextmanager
    def _placing(self, node: Any) -> Iterator[None]:
        """Gives the node's place in the user's code to what is written, and to any error."""
        outer = self._place, self._writer.location
        self._place = _place_of(node) or self._place
        place = f"{quoted(self._place[0])}:{self._place[1]}:0" if self._place else quoted(node.name)
        self._writer.location = f"loc({place})"
        try:
            yield
        except CompileError as error:
            if error is self._placed:
                raise
            where = " at {}:{}".format(*self._place) if self._place else ""
            self._placed = CompileError(f"{title_of(node)}{where}: {error}")
            raise self._placed from error.__cause__
        finally:
            self._place, self._writer.location = outer

    def _write_node(self, node: Any, args: Sequence[Any], kwargs: Any) -> Any:
        target = node.target
        if node.op != "call_function":
            raise CompileError("it is no ATen op; export the model with torch.export")
        if target is operator.getitem:
            return args[0][args[1]]
        if isinstance(target, torch._ops.HigherOrderOperator):
            return self._write_higher_order(node, args, kwargs)
        if not isinstance(target, torch._ops.OpOverload):
            return scalars.compute(self._writer, target.__name__, *args)
        if target in LAYOUT_QUERIES:
            return self._number(example_of(node), self._expressions)
        if ops.name_of(target) == "export.access_subclass_inner_tensor":
            return _part_of(*args)
        examples = map_arg((node.args, node.kwargs), example_of)
        return self._write_op(target, (args, kwargs), examples, example_of(node))

    @staticmethod
    def _number(example: Any, expressions: scalars.Expressions) -> Any:
        expression = expression_of(example)
        is_constant = isinstance(expression, int)
        return expression if is_constant else expressions.evaluate(scalars.python_text(expression))

    def _write_op(self, op: Any, arguments: Arguments, examples: Arguments, result: Any) -> Any:
        """`examples` are the fake arguments, and `result` is the fake result."""
        has_subclass = any(isinstance(each, Wrapped) for each in pytree.tree_leaves(arguments))
        if op not in ops.HINTS and (has_subclass or not ops.has_rule(op)):
            named = ops.bind_arguments(op, *arguments), ops.bind_arguments(op, *examples)
            if has_subclass:
                return write_traced(self._writer, str(op), partial(_call_by_name, op), *named)
            with noting_failure(self._writer, op):
                return write_decomposed(self._writer, op, *named, result)
        return ops.write_op(self._writer, op, *arguments, result)

    def _write_vmap(self, span: Sequence[Any], values: dict[Any, Any]) -> dict[Any, Any]:
        """Returns the values that later nodes use."""
        inside = set(span)
        inputs = {each.name: each for n in span for each in n.all_input_nodes if each not in inside}
        outputs = [node for node in span if not inside.issuperset(node.users)]

        def run(**given: Any) -> list[Any]:
            results = {inputs[name]: each for name, each in given.items()}
            batching.run_nodes(span, results, self._placing)
            return [results[node] for node in outputs]

        known = (
            {name: of(node) for name, node in inputs.items()} for of in (values.get, example_of)
        )
        return dict(zip(outputs, write_traced(self._writer, "vmap", run, *known), strict=True))

    def _body(self, module: Any, captured: Sequence[Any]) -> control.Body:
        return lambda *arguments: self.write(module, [*arguments, *captured])

    def _write_higher_order(self, node: Any, args: Sequence[Any], kwargs: Any) -> Any:
        writer, name = self._writer, node.target.name()
        fake_args, fake_kwargs = map_arg((node.args, node.kwargs), example_of)

        def trace(function: Callable[..., Any]) -> Any:
            values, examples = {**kwargs, "_args": args}, {**fake_kwargs, "_args": fake_args}
            return write_traced(writer, name, function, values, examples)

        match name, *args:
            case "cond", condition, then, otherwise, captured:
                bodies = self._body(then, captured), self._body(otherwise, captured)
                return control.write_cond(writer, condition, *bodies)
            case "switch", index, modules, captured:
                return control.write_switch(
                    writer, index, [self._body(m, captured) for m in modules]
                )
            case "while_loop", test, body, carried, captured:
                bodies = self._body(test, captured), self._body(body, captured)
                return control.write_while(writer, *bodies, carried)
            case "scan", module, initial, inputs, captured:
                return self._write_scan(node, args, self._body(module, captured), initial, inputs)
            case "map_impl", module, inputs, captured:
                return self._write_scan(node, args, self._body(module, captured), [], inputs)
            case "associative_scan", module, inputs, captured:
                stacks = self._stacks(node, args, example_of(node))
                combine = self._body(module, captured)
                return control.write_associative_scan(writer, combine, inputs, stacks)
            case (
                ("wrap_with_set_grad_enabled", _, module, *operands)
                | ("wrap_with_autocast", _, _, False, _, module, *operands)
                | ("invoke_subgraph", module, _, *operands)
                | ("hints_wrapper", module, operands, _)
            ):
                return self.write(module, operands)
            case "with_effects", token, torch._ops.OpOverload() as op, *operands:
                is_single = len(op._schema.returns) < 2
                fake = example_of(node)[1] if is_single else example_of(node)[1:]
                result = self._write_op(op, (operands, kwargs), (fake_args[2:], fake_kwargs), fake)
                return [token, result] if is_single else [token, *result]
            case "flex_attention", *_:
                return trace(lambda _args: flex_attention.attend(self._placing, *_args))
            case "auto_functionalized", torch._ops.OpOverload() as op:
                return trace(lambda _args, **given: functionalized.call_on_copies(op, given))
            case "auto_functionalized_v2", torch._ops.OpOverload() as op:
                return trace(
                    lambda _args, **given: functionalized.call_on_views(op, given, fake_kwargs)
                )
            case "out_dtype", *_:
                return trace(lambda _args: out_dtype_fallback(*_args))
            case "flat_apply", *_:
                return trace(lambda _args, **given: node.target(*_args, **given))
        raise CompileError("this higher-order op is not supported")

    def _write_scan(
        self, node: Any, args: Sequence[Any], body: control.Body, initial: Any, inputs: Any
    ) -> Any:
        stacks = self._stacks(node, args, example_of(node)[len(initial) :])
        return control.write_scan(
            self._writer, lambda _, *each: body(*each), initial, inputs, stacks
        )

    def _stacks(
        self, node: Any, args: Sequence[Any], results: Sequence[Any]
    ) -> list[control.Stack]:
        # The operands define the sizes that come from data.
        expressions = self._expressions.copy()
        for operand, value in zip(*map(pytree.tree_leaves, (node.args, args)), strict=True):
            if isinstance(value, Value):
                expressions.define_like(example_of(operand), value)
        return [
            None
            if each is None
            else (each.dtype, [self._number(n, expressions) for n in each.shape[1:]])
            for each in results
        ]


def _is_sample(node: Any) -> bool:
    """Tracing a scan leaves an unused copy of the first slice, which an empty input lacks."""
    return node.target is torch.ops.aten.select_copy.int and not node.users


def _part_of(whole: Any, name: str) -> Any:
    if not isinstance(whole, Wrapped):
        raise CompileError("a tensor subclass may be a weight, but not an input")
    return whole.parts[name]


def _call_by_name(op: Any, /, **given: Any) -> Any:
    args, kwargs = ops.split_arguments(op, given)
    return op(*args, **kwargs)
