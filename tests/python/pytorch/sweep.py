"""Compares Tenon with eager PyTorch on every sample of one op of `op_db`, in several dtypes.

Each sample runs as it is, and again with some of its elements replaced by edge values.
"""

import collections
import functools
import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from pytorch import latitude
from pytorch.latitude import is_among
from pytorch.op_db import determined
from pytorch.recording import Program, Recording, culprit_of, tensors_in
from torch.utils import _pytree as pytree

import tenon
from tenon.support.arrays import to_torch

DTYPES = ("float32", "float16", "bfloat16", "int64", "int8", "uint8", "bool")
OUTCOMES = ("passes", "random", "refused", "wrong", "crashes")
SAMPLES_IN_A_COMPILE = 120
TOLERANCES = {torch.float64: 1e-6, torch.float32: 1e-4, torch.float16: 4e-3, torch.bfloat16: 3e-2}


@functools.cache
def all_ops() -> dict[str, Any]:
    from torch.testing._internal.common_methods_invocations import op_db

    return {op.full_name: op for op in op_db}


def is_pointwise(op: Any) -> bool:
    return "Ufunc" in type(op).__name__


@functools.cache
def edge_values(name: str, dtype: Any) -> Any:
    """None if the op has none that could be compared."""
    if dtype == torch.bool:
        return None
    if not dtype.is_floating_point:
        low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
        values = [low + 1, high, high - 1, high // 2 + 2, 0, 1, max(low, -1)]
        if dtype.itemsize < 4 or not is_among(name, latitude.NO_LOWEST_INTEGER):
            values.append(low)
        return (
            None if is_among(name, latitude.NO_HUGE_INTEGERS) else torch.tensor(values, dtype=dtype)
        )
    values = [math.nan, math.inf, -math.inf, 0.0, -0.0]
    # In a sum of huge floats, their order would decide the result.
    if is_pointwise(all_ops()[name]) and not is_among(name, latitude.NO_HUGE_FLOATS):
        limits = torch.finfo(dtype)
        sizes = [limits.max, limits.tiny, limits.max**0.75, limits.eps / 8, 0.5, 1, 2, 150, 8192]
        values += [sign * size for size in sizes for sign in (1, -1)]
    return None if is_among(name, latitude.FINITE_ONLY) else torch.tensor(values, dtype=dtype)


def copied(x: Any, edges: Any = None, share: float = 0) -> Any:
    """With the same strides and offset, and with about `share` of its elements from `edges`."""
    memory = x.new_empty(0).set_(x.untyped_storage().clone())
    if edges is not None:
        picks = edges[torch.randint(len(edges), memory.shape)]
        memory = torch.where(torch.rand(memory.shape) < share, picks, memory)
    return memory.as_strided(x.shape, x.stride(), x.storage_offset())


class Sample:
    def __init__(self, op: Any, function: Any, dtype: Any, given: Any, title: str) -> None:
        self.op, self.dtype, self.title = op, dtype, title
        self._function = function
        self._leaves, self._spec = pytree.tree_flatten(((given.input, *given.args), given.kwargs))
        self.inputs = tensors_in(self._leaves)
        self.recording = Recording(self.call, [copied(x) for x in self.inputs])
        self.is_arbitrary = self.recording.is_random or self._is_among(latitude.UNINITIALISED)

    def _is_among(self, patterns: str) -> bool:
        return is_among(self.op.full_name, patterns)

    def call(self, tensors: list[Any]) -> list[Any]:
        given = iter(tensors)
        leaves = [next(given) if torch.is_tensor(leaf) else leaf for leaf in self._leaves]
        args, kwargs = pytree.tree_unflatten(leaves, self._spec)
        results = tensors_in(determined(self.op, self._function(*args, **kwargs)))
        return [torch.view_as_real(x.resolve_conj()) if x.is_complex() else x for x in results]

    def eager(self, inputs: Sequence[Any]) -> list[Any]:
        """The results, and then what the inputs hold afterwards."""
        tensors = [copied(x) for x in inputs]
        return self.call(tensors) + tensors

    def on_edges(self) -> tuple[list[Any], list[Any]] | None:
        """Inputs with edge values, and what eager gives, if it takes them."""
        edges = edge_values(self.op.full_name, self.dtype)
        if edges is None or self.recording.reads_values or self.is_arbitrary:
            return None
        if latitude.sorts_without_order(self.recording.steps):
            edges = edges[~edges.isnan()]
        # The tensors after the first may be indices.
        most = len(self.inputs)
        for count in [most, 1][:most]:
            inputs = [
                copied(x, edges, self._share_of(x)) if x.dtype == self.dtype and at < count else x
                for at, x in enumerate(self.inputs)
            ]
            try:
                return inputs, self.eager(inputs)
            except (RuntimeError, IndexError, ValueError):
                continue
        return None

    def _share_of(self, x: Any) -> float:
        """A few NaNs are enough for a sum, and leave other results to compare."""
        if is_pointwise(self.op):
            return 0.8
        return min(0.4, 4 / max(x.numel(), 1)) if x.is_floating_point() else 0.4

    def difference(self, inputs: Sequence[Any], ours: list[Any], theirs: list[Any]) -> str | None:
        kinds = [[(x.dtype, tuple(x.shape)) for x in each] for each in (ours, theirs)]
        if kinds[0] != kinds[1]:
            return f"gives {kinds[0]}, not {kinds[1]}"
        if self.is_arbitrary:
            return None
        name, steps = self.op.full_name, self.recording.steps
        ours, theirs = (latitude.settled(name, steps, inputs, each) for each in (ours, theirs))
        for position, (a, b) in enumerate(zip(ours, theirs, strict=True)):
            if torch.equal(a, b) or not (is_off := self._is_off(a, b)).any():
                continue
            # Where PyTorch overflows or rounds on the way, the true value is right too.
            if (true := self._in_double(inputs, position)) is not None and true.shape == a.shape:
                is_off &= self._is_off(a, true.to(a.dtype))
                is_off &= ~(
                    (a.double() - true).abs() < 2 * (b.double() - true).abs().nan_to_num(0, 0)
                )
            if is_off.any():
                where = tuple(is_off.nonzero()[0].tolist())
                operands = [x[where].item() for x in inputs if x.shape == a.shape]
                return (
                    f"value {position} at {where} of {list(a.shape)} is {a[where].item()}, not "
                    f"{b[where].item()} ({int(is_off.sum())} differ; the inputs have {operands})"
                )
        return None

    def _is_off(self, ours: Any, theirs: Any) -> Any:
        if not ours.is_floating_point():
            if self._is_among(latitude.OFF_BY_TWO):
                return (ours.long() - theirs.long()).abs() > 2
            return ours != theirs
        if self._is_among(latitude.MAKES_NANS):
            ours = torch.where(theirs.isnan(), theirs, ours)
        tolerance = max(TOLERANCES[ours.dtype], TOLERANCES.get(self.dtype, 1e-4))
        # The terms of a sum are as large as the largest result, however small this one is.
        scale = 0.1 if is_pointwise(self.op) else max(theirs.nan_to_num(0, 0, 0).abs().max(), 1)
        return ~torch.isclose(
            ours.double(), theirs.double(), tolerance, tolerance * float(scale), equal_nan=True
        )

    def _in_double(self, inputs: Sequence[Any], position: int) -> Any:
        try:
            inputs = [x.double() if x.is_floating_point() else x for x in inputs]
            results = self.eager(inputs)
        except (RuntimeError, IndexError, ValueError):
            return None
        results = latitude.settled(self.op.full_name, self.recording.steps, inputs, results)
        return results[position] if self.dtype.is_floating_point else None


class Sweep:
    """Counts the outcomes of an op's runs, and keeps the details of those that fail."""

    def __init__(self, name: str, dtypes: Sequence[str], disabled: Sequence[str] = ()) -> None:
        self.counts: collections.Counter[str] = collections.Counter()
        """By keys such as `int8 passes`."""
        self.details: dict[str, str] = {}
        """The first of each key."""
        self._disabled = disabled
        with warnings.catch_warnings(), torch.inference_mode():
            warnings.simplefilter("ignore")
            samples = [each for dtype in dtypes for each in _samples_of(all_ops()[name], dtype)]
            for start in range(0, len(samples), SAMPLES_IN_A_COMPILE):
                self._judge(samples[start : start + SAMPLES_IN_A_COMPILE])

    def _note(self, sample: Sample, outcome: str, detail: Any = "", on_edges: bool = False) -> None:
        key = f"{'edges' if on_edges else 'samples'} {str(sample.dtype)[6:]} {outcome}"
        self.counts[key] += 1
        if detail:
            self.details.setdefault(key, f"{sample.title}: {' '.join(str(detail).split())}"[:400])

    def _note_error(self, sample: Sample, error: Exception, on_edges: bool = False) -> None:
        is_clear = isinstance(error, tenon.Error) and not isinstance(error, tenon.InternalError)
        self._note(sample, "refused" if is_clear else "crashes", repr(error), on_edges)

    def _judge(self, samples: list[Sample]) -> None:
        program = Program([sample.recording for sample in samples])
        for position, error in program.refusals.items():
            self._note_error(samples[position], error)
        kept = {at: each for at, each in enumerate(samples) if at not in program.refusals}
        if not kept:
            return
        try:
            model = tenon.compile(program, threads=1, disable=self._disabled)
            given = _run(model, kept, {})
        except Exception as error:
            # A sample that fails must not hide the others.
            culprit = next(iter(kept)) if len(kept) == 1 else culprit_of(error)
            if culprit in kept:
                self._note_error(kept.pop(culprit), error)
            rest = list(kept.values())
            self._judge(rest[: len(rest) // 2])
            self._judge(rest[len(rest) // 2 :])
            return
        for at, sample in kept.items():
            # Not the recorded results: while ops are recorded, PyTorch misses lazy conjugates.
            self._compare(sample, sample.inputs, given[at], sample.eager(sample.inputs), False)
        self._judge_on_edges(model, kept)

    def _judge_on_edges(self, model: Any, samples: dict[int, Sample]) -> None:
        runs = {at: run for at, sample in samples.items() if (run := sample.on_edges())}
        while runs:
            try:
                given = _run(model, samples, {at: inputs for at, (inputs, _) in runs.items()})
            except tenon.Error as error:
                # Samples that share their code may be taken for each other.
                culprit = culprit if (culprit := culprit_of(error)) in runs else next(iter(runs))
                self._note_error(samples[culprit], error, True)
                del runs[culprit]
                continue
            for at, (inputs, theirs) in runs.items():
                self._compare(samples[at], inputs, given[at], theirs, True)
            return

    def _compare(
        self, sample: Sample, inputs: list[Any], ours: list[Any], theirs: list[Any], on_edges: bool
    ) -> None:
        if difference := sample.difference(inputs, ours, theirs):
            self._note(sample, "wrong", difference, on_edges)
        else:
            self._note(sample, "random" if sample.is_arbitrary else "passes", "", on_edges)


def _run(model: Any, samples: dict[int, Sample], others: dict[int, Any]) -> dict[int, list[Any]]:
    """Each sample's results and then its inputs. Those in `others` take these inputs."""
    inputs = {at: [x.clone() for x in others.get(at, each.inputs)] for at, each in samples.items()}
    results = map(to_torch, model.run([x for each in inputs.values() for x in each]))
    return {
        at: [next(results) for _ in sample.recording.results] + inputs[at]
        for at, sample in samples.items()
    }


def _samples_of(op: Any, name: str) -> Iterator[Sample]:
    """Those with dense tensors that eager takes. In f32, the in-place form takes them too."""
    dtype = getattr(torch, name)
    if dtype not in op.supported_dtypes("cpu"):
        return
    forms = {"sample": op}
    if op.inplace_variant and dtype == torch.float32 and not is_among(op.name, latitude.RESHAPES):
        forms["in-place sample"] = op.inplace_variant
    torch.manual_seed(0)
    for number, given in enumerate(op.sample_inputs("cpu", dtype)):
        for form, function in forms.items():
            try:
                sample = Sample(op, function, dtype, given, f"{form} {number}")
            except (RuntimeError, TypeError, AssertionError):
                continue
            results = sample.recording.results
            if results and all(x.layout == torch.strided for x in results):
                yield sample
