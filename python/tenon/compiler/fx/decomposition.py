"""Writes an op that has no rule as the ops into which PyTorch decomposes it.

One op is expanded at a time, so the rest of the graph stays as it was exported. The decomposition
runs on fake tensors with symbols of their own, and all that it assumes of sizes is then checked.
Any other function that PyTorch can run on fake tensors, such as a `vmap`, is written the same way.
"""

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._dynamo.source import LocalSource
from torch._prims_common import is_contiguous_or_false
from torch._subclasses import FakeTensor, FakeTensorMode
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv, statically_known_true
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from tenon.compiler.fx import ops
from tenon.compiler.fx.c_functions import write_call
from tenon.compiler.fx.keeping import write_kept
from tenon.compiler.fx.ops import SYMBOLIC
from tenon.compiler.fx.scalars import Expressions, UnknownName, python_text
from tenon.compiler.fx.subclasses import Wrapped, is_wrapper, rewrapped, unwrapped
from tenon.compiler.fx.text import TENSOR, Value, Writer
from tenon.errors import CompileError

aten = torch.ops.aten

QUERIES = re.compile(r"prim\.|aten\.(sym_(size|stride|numel|storage|is_)|is_(contig|same_size))")


class NoDecomposition(Exception):
    """The message says what is missing, unless that is the op itself."""


class _NeedsStrides(BaseException):
    """Not an `Exception`, so that the handlers inside decompositions do not catch it."""


@contextlib.contextmanager
def noting_failure(writer: Writer, op: Any) -> Iterator[None]:
    """Goes on if `op` has no decomposition, since the compiler reports all such ops at once."""
    try:
        yield
    except NoDecomposition as reason:
        if str(reason):
            writer.notes[ops.name_of(op)] = str(reason)


def write_decomposed(
    writer: Writer, op: Any, values: Mapping[str, Any], examples: Mapping[str, Any], result: Any
) -> Any:
    """`values` and `examples` are the op's arguments by name, and `result` is its fake result."""

    def run(tracer: _Tracer, stand_ins: dict[str, Any]) -> Any:
        traced = tracer.decompose(op, *ops.split_arguments(op, stand_ins))
        if _types_of(traced) != _types_of(result):
            raise NoDecomposition("its decomposition gives another type than the op")
        return traced

    decompose = partial(_trace, writer, str(op), run, values, examples)
    if not ops.is_kept(writer, op):
        return decompose()
    if ops.name_of(op) not in writer.c_functions:
        with contextlib.suppress(NoDecomposition), writer.attempt():
            return write_kept(writer, op, values, decompose, is_defined=True)
    shapes = partial(_write_shapes, writer, op, values, examples)
    return write_kept(writer, op, values, shapes, is_defined=False)


def _write_shapes(
    writer: Writer, op: Any, values: Mapping[str, Any], examples: Mapping[str, Any]
) -> Any:
    """Writes zeros of the types that the op's fake function gives."""

    def run(tracer: _Tracer, stand_ins: dict[str, Any]) -> Any:
        args, kwargs = ops.split_arguments(op, stand_ins)
        with explaining_failures():
            result = op(*args, **kwargs)
        if not (leaves := pytree.tree_leaves(result)) or not all(map(torch.is_tensor, leaves)):
            raise CompileError("--keep-op: an op without a decomposition can only return tensors")
        with tracer:
            return pytree.tree_map(lambda x: torch.zeros(x.shape, dtype=x.dtype), result)

    try:
        return _trace(writer, str(op), run, values, examples)
    except UnknownName:
        raise CompileError("--keep-op: the shapes of its results cannot depend on data") from None


def write_traced(
    writer: Writer,
    title: str,
    function: Callable[..., Any],
    values: Mapping[str, Any],
    examples: Mapping[str, Any],
) -> Any:
    """Writes the ops that `function` runs. It gets a fake tensor for each of `values`, by name."""

    def run(tracer: _Tracer, stand_ins: dict[str, Any]) -> Any:
        # The export has already applied `__torch_function__`.
        with tracer, torch._C.DisableTorchFunctionSubclass(), explaining_failures():
            return function(**stand_ins)

    return _trace(writer, title, run, values, examples)


@contextlib.contextmanager
def explaining_failures() -> Iterator[None]:
    try:
        yield
    except CompileError:
        raise
    except Exception as error:
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise CompileError(f"PyTorch cannot trace it: {reason}") from error


def _trace(
    writer: Writer,
    title: str,
    run: Callable[["_Tracer", dict[str, Any]], Any],
    values: Mapping[str, Any],
    examples: Mapping[str, Any],
) -> Any:
    def attempt(has_strides: bool) -> Any:
        tracer = _Tracer(writer, title, has_strides)
        with writer.attempt(), tracer.fake_mode:
            traced = run(
                tracer,
                {name: tracer.stand_in(name, values[name], examples[name]) for name in values},
            )
            tracer.write_checks()
            tracer.write_back()
            return pytree.tree_map(tracer.value_of, traced)

    with torch.inference_mode(), torch.autocast("cpu", enabled=False), enable_python_dispatcher():
        try:
            return attempt(has_strides=False)
        except _NeedsStrides:
            return attempt(has_strides=True)


def _storage_of(example: Any) -> int | None:
    return example.untyped_storage()._cdata if torch.is_tensor(example) else None


def _types_of(result: Any) -> list[Any]:
    leaves = pytree.tree_leaves(result)
    return [(leaf.dtype, leaf.ndim) for leaf in leaves if isinstance(leaf, torch.Tensor)]


def _decompositions(op: Any) -> Iterator[Callable[..., Any]]:
    if op is aten.ravel.default:
        # PyTorch's decomposition would see that the fake tensor is contiguous, and never copy.
        yield lambda x: aten.contiguous.default(x).view(-1)
    if op._can_decompose():
        yield op.decompose
    if (functional := ops.functional_form(op)) and torch.Tag.inplace_view not in op.tags:
        yield lambda target, *args, **kwargs: pytree.tree_map(
            lambda part, value: part.copy_(value), target, functional(target, *args, **kwargs)
        )
    if op in torch._decomp.decomposition_table:
        yield torch._decomp.decomposition_table[op]
    if implementation := getattr(op, "impl_aten", None):
        yield implementation


class _Tracer(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, writer: Writer, title: str, has_strides: bool) -> None:
        """With `has_strides`, each value gets its fake tensor's layout, as `as_strided` needs."""
        super().__init__()
        self._has_strides = has_strides
        # The fake tensor and value of each argument of which the decomposition gets a copy.
        self._copied: list[tuple[Any, Value]] = []
        # The storages that are written, and those whose layout differs from their value's.
        self._written: set[int | None] = set()
        self._unlike: set[int | None] = set()
        self._shapes = ShapeEnv(duck_shape=False)
        self.fake_mode = FakeTensorMode(shape_env=self._shapes, allow_non_fake_inputs=True)
        self.writer = writer
        self._title = title
        self._expressions = Expressions(writer)
        # Holds each tensor too, so that its id is not reused.
        self._values: dict[int, tuple[Any, Value]] = {}
        self._symbols: dict[Any, Any] = {}
        self._labels: dict[str, str] = {}
        self._checked: set[Any] = set()
        self._open: list[Any] = []

    def stand_in(self, name: str, value: Any, example: Any) -> Any:
        if isinstance(value, (list, tuple)):
            pairs = enumerate(zip(value, example, strict=True))
            return [self.stand_in(f"{name}[{position}]", *pair) for position, pair in pairs]
        if isinstance(value, Wrapped):
            return self._wrapped_stand_in(name, value, example)
        if not isinstance(value, Value):
            return value
        if isinstance(example, torch.Tensor):
            example = torch.empty(self._shape_like(name, example), dtype=example.dtype)
            if self._has_strides:
                self._copied.append((example, value))
                value = self._laid_out(value)
        else:
            # A size may come as a number, as the batch size of a vmap does.
            is_size = isinstance(example, torch.SymInt) and statically_known_true(example >= 2)
            example = self._symbol(name, example, is_size)
        return self._bind(example, value)

    def _wrapped_stand_in(self, name: str, value: Wrapped, example: Any) -> Any:
        like = example if is_wrapper(example) else value.example
        parts = {
            part: self.stand_in(f"{name}.{part}", inner, getattr(like, part))
            for part, inner in value.parts.items()
        }
        return rewrapped(like, parts, torch.Size(self._shape_like(name, like)))

    def _shape_like(self, name: str, example: Any) -> list[Any]:
        return [
            self._symbol(f"{name}.shape[{axis}]", size, is_size=True)
            for axis, size in enumerate(example.shape)
        ]

    def _symbol(self, label: str, number: Any, is_size: bool) -> Any:
        if not isinstance(number, SYMBOLIC):
            return number
        expression, hint = number.node.expr, number.node.hint
        if isinstance(number, torch.SymInt) and expression.is_number:
            return int(expression)
        if expression not in self._symbols:
            if isinstance(number, torch.SymFloat):
                symbol = self._shapes.create_unbacked_symfloat()
            elif isinstance(number, torch.SymBool):
                symbol = self._shapes.create_unbacked_symbool()
            elif hint is None:
                symbol = self._shapes.create_unbacked_symint()
            else:
                source = LocalSource(f"size{len(self._symbols)}")
                create = self._shapes.create_unspecified_symbol
                create = self._shapes.create_symbol if hint > 1 and is_size else create
                variable = create(int(hint), source, DimDynamic.DYNAMIC)
                symbol = self._shapes.create_symintnode(variable, hint=int(hint))
            self._symbols[expression] = symbol
            self._labels[str(symbol)] = label
        if is_size and hint is None:
            torch._check(self._symbols[expression] >= 0)
        return self._symbols[expression]

    def _bind(self, example: Any, value: Value) -> Any:
        if isinstance(example, torch.Tensor):
            self._values[id(example)] = example, value
            for axis, size in enumerate(example.shape):
                if isinstance(size, torch.SymInt) and size.node._expr.is_Symbol:
                    self._expressions.define_size(str(size.node._expr), value, axis)
        elif isinstance(example, SYMBOLIC):
            self._expressions.define(python_text(example.node._expr), lambda: value)
        return example

    def value_of(self, example: Any) -> Any:
        if isinstance(example, SYMBOLIC):
            return self._expressions.evaluate(python_text(example.node.expr))
        if not isinstance(example, torch.Tensor):
            return example
        if is_wrapper(example):
            return unwrapped(example, lambda _, inner: self.value_of(inner))
        if id(example) in self._values:
            return self._values[id(example)][1]
        real = example.constant if isinstance(example, FakeTensor) else example
        if real is None:
            raise NoDecomposition("its decomposition makes a tensor without an op")
        with torch.utils._python_dispatch._disable_current_modes():
            return self.writer.weight("constant", real)

    def write_checks(self) -> None:
        deferred = [
            each for group in self._shapes.deferred_runtime_asserts.values() for each in group
        ]
        for check in [*self._shapes.guards, *deferred]:
            is_ready = all(str(symbol) in self._expressions for symbol in check.expr.free_symbols)
            if check.expr not in self._checked and (is_ready or check not in deferred):
                self._checked.add(check.expr)
                text = python_text(check.expr)
                shown = re.sub(r"\w+", lambda word: self._labels.get(word[0], word[0]), text)
                message = f"PyTorch's decomposition of {self._title} requires {shown}"
                self.writer.require(self._expressions.evaluate(text), message)

    def __torch_dispatch__(
        self, op: Any, _types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if QUERIES.match(str(op)):
            return op(*args, **kwargs)
        if any(map(is_wrapper, pytree.tree_leaves((args, kwargs)))):
            # As in eager PyTorch, the subclass gets a composite op's parts.
            with self:
                return op.decompose(*args, **kwargs) if op._can_decompose() else NotImplemented
        if not ops.has_rule(op) and ops.is_kept(self.writer, op) and op not in self._open:
            return self._keep(op, args, kwargs)
        if not ops.has_rule(op) and self._open:
            return self._expand(op, args, kwargs)
        if not ops.has_rule(op):
            with noting_failure(self.writer, op):
                return self.decompose(op, args, kwargs)
        if "as_strided" in str(op) and not self._has_strides:
            raise _NeedsStrides
        if "as_strided" in str(op) and _storage_of(args[0]) in self._unlike:
            raise NoDecomposition("its decomposition depends on strides")
        operands, named = pytree.tree_map(self.value_of, (args, kwargs))
        result = op(*args, **kwargs)
        values = ops.write_op(self.writer, op, operands, named, result)
        self._written |= set(map(_storage_of, ops.written_by(op, args, kwargs)))
        given = {_storage_of(each) for each in pytree.tree_leaves((args, kwargs))}
        for example, value in zip(*map(pytree.tree_leaves, (result, values)), strict=True):
            if self._has_strides and torch.is_tensor(example) and _storage_of(example) not in given:
                if is_contiguous_or_false(example):
                    value = self._laid_out(value)
                else:
                    self._unlike.add(_storage_of(example))
            self._bind(example, value)
        self.write_checks()
        return result

    def _laid_out(self, value: Value) -> Value:
        return self.writer.apply("aten.clone", [value, torch.contiguous_format], TENSOR)

    def decompose(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        results = self._expand(op, args, kwargs)
        may_alias = op._can_decompose() or any(each.alias_info for each in op._schema.returns)
        return results if may_alias else self._apart(results, (args, kwargs))

    def _apart(self, results: Any, arguments: Any) -> Any:
        """Clones results that alias an argument or each other, for ops that return new memory."""
        taken = set(map(_storage_of, pytree.tree_leaves(arguments)))

        def own(tensor: Any) -> Any:
            with self:
                tensor = tensor.clone() if _storage_of(tensor) in taken else tensor
            taken.add(_storage_of(tensor))
            return tensor

        return pytree.tree_map_only(torch.Tensor, own, results)

    def write_back(self) -> None:
        """Applies writes to the copies of arguments to the arguments themselves."""
        for example, value in self._copied:
            if _storage_of(example) in self._written:
                ops.write_op(
                    self.writer, aten.copy_.default, [value, self.value_of(example)], {}, example
                )
            self._values[id(example)] = example, value

    def _call_c_function(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        result = op(*args, **kwargs)
        self.write_checks()
        leaves = pytree.tree_leaves(result)
        values = write_call(self.writer, op, args, kwargs, leaves, self.value_of)
        for example, value in zip(leaves, values, strict=True):
            self._bind(example, value)
        return result

    def _keep(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """A tracer of its own writes the op's region, which may refer to nothing else."""
        examples = ops.bind_arguments(op, args, kwargs)
        given = pytree.tree_map(self.value_of, examples)
        result = op(*args, **kwargs)
        values = write_decomposed(self.writer, op, given, examples, result)
        self._written |= set(map(_storage_of, ops.written_by(op, args, kwargs)))
        for example, value in zip(*map(pytree.tree_leaves, (result, values)), strict=True):
            self._bind(example, value)
        self.write_checks()
        return result

    def _expand(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if ops.name_of(op) in self.writer.c_functions:
            return self._call_c_function(op, args, kwargs)
        is_inner = bool(self._open)
        reason = f"its decomposition needs {ops.name_of(op)}" if is_inner else ""
        if op in self._open:
            raise NoDecomposition("")
        self._open.append(op)
        try:
            for decomposition in _decompositions(op):
                before = dict(self._values), self._expressions.copy(), set(self._checked)
                try:
                    with self.writer.attempt(), self:
                        result = decomposition(*args, **kwargs)
                    if result is not NotImplemented:
                        return result
                except NoDecomposition as error:
                    reason = str(error) or reason
                except Exception as error:
                    reason = f"its decomposition fails: {str(error).strip().splitlines()[:1]}"
                self._values, self._expressions, self._checked = before
        finally:
            self._open.pop()
        raise NoDecomposition(reason)
