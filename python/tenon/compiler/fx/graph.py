"""Writes the nodes of an FX graph of ATen ops, control flow included."""

import operator
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.fx.node import map_arg

from tenon.compiler.fx import ops, scalars
from tenon.compiler.fx.decomposition import NoDecomposition, write_decomposed
from tenon.compiler.fx.spelling import quoted
from tenon.compiler.fx.text import TENSOR, Value, Writer, names
from tenon.errors import CompileError

FRAME = re.compile(r'File "(.*)", line (\d+)')
TORCH_FOLDER = Path(torch.__file__).parent
LAYOUT_QUERIES = {torch.ops.aten.sym_stride.int, torch.ops.aten.sym_storage_offset.default}


def example_of(node: Any) -> Any:
    return node.meta.get("val")


def nodes_of(program: Any) -> Iterator[Any]:
    """All nodes, including those in branches and loop bodies."""
    for module in program.graph_module.modules():
        yield from module.graph.nodes


def _place_of(node: Any) -> tuple[str, int] | None:
    """The innermost line of the node's stack that is not PyTorch's own."""
    for file, line in reversed(FRAME.findall(node.meta.get("stack_trace") or "")):
        # A saved program has the paths of the machine that exported it.
        is_torch = Path(file).is_relative_to(TORCH_FOLDER) or "-packages/torch/" in file
        if not file.startswith("<eval_with_key>") and not is_torch:
            return file, int(line)
    return None


class GraphWriter:
    def __init__(self, writer: Writer, expressions: scalars.Expressions) -> None:
        self.notes: dict[str, str] = {}
        """Why each op that has no rule could not be decomposed either."""
        self._writer = writer
        self._expressions = expressions
        self._place: tuple[str, int] | None = None
        # The error that already names its node, so that enclosing nodes pass it on unchanged.
        self._placed: CompileError | None = None

    def write(self, module: Any, arguments: Sequence[Any]) -> Any:
        """Writes the graph, and returns its results as values and Python constants."""
        values = dict(zip(module.graph.find_nodes(op="placeholder"), arguments, strict=True))
        outer = self._place, self._writer.location
        for node in module.graph.nodes:
            args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
            if node.op == "get_attr":
                found = operator.attrgetter(node.target)(module)
                is_tensor = isinstance(found, torch.Tensor)
                values[node] = self._writer.weight(node.target, found) if is_tensor else found
            elif node.op not in ("placeholder", "output"):
                self._place = _place_of(node) or outer[0]
                values[node] = self._write_placed(node, args, kwargs)
        self._place, self._writer.location = outer
        return args[0]

    def _write_placed(self, node: Any, args: Sequence[Any], kwargs: Any) -> Any:
        place = f"{quoted(self._place[0])}:{self._place[1]}:0" if self._place else quoted(node.name)
        self._writer.location = f"loc({place})"
        try:
            return self._write_node(node, args, kwargs)
        except CompileError as error:
            if error is self._placed:
                raise
            is_op = isinstance(node.target, torch._ops.OpOverload)
            title = (
                ops.name_of(node.target) if is_op else getattr(node.target, "__name__", node.name)
            )
            where = " at {}:{}".format(*self._place) if self._place else ""
            self._placed = CompileError(f"{title}{where}: {error}")
            raise self._placed from None

    def _write_node(self, node: Any, args: Sequence[Any], kwargs: Any) -> Any:
        target = node.target
        if node.op != "call_function":
            raise CompileError("it is no ATen op; export the model with torch.export")
        if target is operator.getitem:
            return args[0][args[1]]
        if isinstance(target, torch._ops.HigherOrderOperator):
            return self._write_control(target.name(), args)
        if not isinstance(target, torch._ops.OpOverload):
            return scalars.compute(self._writer, target.__name__, *args)
        result = example_of(node)
        if target in LAYOUT_QUERIES:
            is_symbolic = isinstance(result, torch.SymInt)
            return (
                self._expressions.evaluate(scalars.python_text(result.node.expr))
                if is_symbolic
                else result
            )
        if not ops.has_rule(target):
            values = ops.bind_arguments(target, args, kwargs)
            examples = ops.bind_arguments(target, *map_arg((node.args, node.kwargs), example_of))
            try:
                return write_decomposed(self._writer, target, values, examples, result)
            except NoDecomposition as reason:
                # The compiler reports all unsupported ops at once.
                if str(reason):
                    self.notes[ops.name_of(target)] = str(reason)
        return ops.write_op(self._writer, target, args, kwargs, result)

    def _write_control(self, name: str, args: Sequence[Any]) -> Any:
        match name, *args:
            case "cond", condition, then, otherwise, operands:
                return self._write_branches(condition, then, otherwise, operands)
            case "while_loop", test, body, carried, captured:
                return self._write_loop(test, body, carried, captured)
            case "wrap_with_set_grad_enabled", _, module, *operands:
                return self.write(module, operands)
            case "wrap_with_autocast", _, _, False, _, module, *operands:
                return self.write(module, operands)
            case "invoke_subgraph", module, _, *operands:
                return self.write(module, operands)
        raise CompileError("of the higher-order ops, only cond and while_loop are supported")

    def _truth(self, condition: Any) -> Value:
        value = self._writer.operand(
            condition[0] if isinstance(condition, (list, tuple)) else condition
        )
        if value.kind == TENSOR:
            return scalars.item(self._writer, value, "bool")
        return scalars.converted(self._writer, value, "bool")

    def _write_results(self, module: Any, arguments: Sequence[Any]) -> list[Value]:
        return [self._writer.operand(each) for each in self.write(module, arguments)]

    def _write_branches(
        self, condition: Any, then: Any, otherwise: Any, operands: Sequence[Any]
    ) -> list[Value]:
        return self._writer.branches(
            self._truth(condition),
            lambda: self._write_results(then, operands),
            lambda: self._write_results(otherwise, operands),
        )

    def _write_loop(
        self, test: Any, body: Any, carried: Sequence[Any], captured: Sequence[Any]
    ) -> list[Value]:
        writer = self._writer
        initial = [writer.operand(each) for each in carried]
        limit = writer.operand(2**63 - 1)
        enters = self._truth(self.write(test, [*initial, *captured]))
        results = [writer.value(each.kind) for each in initial]
        current = [writer.value(each.kind, each.aliases) for each in initial]
        writer.line(
            f"{names(results)} = torch.prim.Loop {limit}, {enters}, init({names(initial)}) {{"
        )
        declared = [part for each in current for part in (f", {each}: ", [each])]
        writer.line(f"^bb0({writer.value('int')}: !torch.int", *declared, "):")
        following = self._write_results(body, [*current, *captured])
        goes_on = self._truth(self.write(test, [*following, *captured]))
        head = f"torch.prim.Loop.condition {goes_on}, iter({names(following)} : "
        writer.statement([], head, following, ")")
        writer.statement([], "} : (", [limit, enters, *initial], ") -> (", results, ")")
        return results
