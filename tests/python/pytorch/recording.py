"""Traces eager calls as the ATen ops that `torch.export` would give, at a fraction of its cost."""

import re
from collections.abc import Callable, Sequence
from typing import Any, BinaryIO

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

import tenon
from tenon.compiler.fx import ops
from tenon.compiler.fx.decomposition import NoDecomposition, write_decomposed
from tenon.compiler.fx.text import Writer
from tenon.compiler.written import WrittenSource


def tensors_in(nest: Any) -> list[Any]:
    return [leaf for leaf in pytree.tree_leaves(nest) if torch.is_tensor(leaf)]


class Recording(TorchDispatchMode):
    """One call. It must be made in inference mode, where composite ops stay whole."""

    def __init__(self, function: Callable[[list[Any]], list[Any]], inputs: list[Any]) -> None:
        super().__init__()
        self.inputs = inputs
        self.layouts = [(x.shape, x.is_contiguous() and not x.storage_offset()) for x in inputs]
        self.steps: list[tuple[Any, ...]] = []
        self.is_random = False
        self.reads_values = False
        """Whether Python has seen an element, so that the steps hold only for these inputs."""
        with self:
            self.results = function(inputs)

    def __torch_dispatch__(self, op: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        seed = torch.get_rng_state() if torch.Tag.nondeterministic_seeded in op.tags else None
        result = op(*args, **(kwargs or {}))
        self.is_random |= seed is not None and not torch.equal(seed, torch.get_rng_state())
        if isinstance(result, (int, float, complex)):
            self.reads_values = True
        else:
            self.steps.append((op, args, kwargs or {}, result))
        return result

    def write(self, writer: Writer, arguments: Sequence[Any]) -> list[Any]:
        values = dict(zip(map(id, self.inputs), arguments, strict=True))

        def value_of(leaf: Any) -> Any:
            if isinstance(leaf, (list, tuple)):
                return [value_of(item) for item in leaf]
            if not torch.is_tensor(leaf):
                return leaf
            return values.get(id(leaf)) or writer.weight("constant", leaf)

        for op, args, kwargs, result in self.steps:
            given = value_of(args), {name: value_of(each) for name, each in kwargs.items()}
            if ops.has_rule(op):
                written = ops.write_op(writer, op, *given, result)
            else:
                examples = ops.bind_arguments(op, args, kwargs)
                try:
                    written = write_decomposed(
                        writer, op, ops.bind_arguments(op, *given), examples, result
                    )
                except NoDecomposition as reason:
                    raise tenon.CompileError(f"{op} is not supported: {reason}") from None
            values.update(
                zip(map(id, pytree.tree_leaves(result)), pytree.tree_leaves(written), strict=False)
            )
        return value_of(self.results)


class Program(WrittenSource):
    """Several recordings as one model, which takes all their inputs and gives all their results."""

    def __init__(self, recordings: Sequence[Recording]) -> None:
        self.notes = {}
        self.refusals: dict[int, Exception] = {}
        """By position, the recordings that could not be written. They have no inputs or results."""
        self._writer = Writer()
        self._results = []
        for number, recording in enumerate(recordings):
            self._writer.location = f'loc("call{number}")'
            try:
                with self._writer.attempt():
                    self._results += self._write(number, recording)
            except tenon.Error as error:
                self.refusals[number] = error

    def _write(self, number: int, recording: Recording) -> list[Any]:
        count = len(self._writer._arguments)
        try:
            pairs = enumerate(zip(recording.inputs, recording.layouts, strict=True))
            arguments = [
                self._writer.argument(f"call{number}.{position}", x.dtype, *layout)
                for position, (x, layout) in pairs
            ]
            return recording.write(self._writer, arguments)
        except tenon.Error:
            del self._writer._arguments[count:]
            raise

    def write(self, file: BinaryIO) -> str:
        named = {f"result{position}": value for position, value in enumerate(self._results)}
        return self._writer.finish(named, None, file)


def culprit_of(error: Exception) -> int | None:
    """The position of the recording that an error of the compiler or of a run names."""
    found = re.search(r"\bcall(\d+)", str(error))
    return int(found[1]) if found else None
