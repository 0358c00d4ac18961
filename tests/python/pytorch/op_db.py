"""Compares Tenon with eager PyTorch on the samples of one op of PyTorch's `op_db`."""

import copy
import functools
import re
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch.utils import _pytree as pytree

import tenon
from tenon.support.arrays import to_torch

SAMPLES = 5
TOLERANCE = {"rtol": 1e-4, "atol": 1e-4}
# From the best to the worst. An op has the outcome of its worst sample.
OUTCOMES = ("passes", "random", "not exported", "refused", "wrong", "crashes")
# In f32, PyTorch's own rounding errors exceed the tolerance.
NEEDS_DOUBLES = {"matrix_exp"}
UNINITIALISED = re.compile(r"aten\.(new_)?empty|aten\.resize")


def _without_signs(left: Any, values: Any, right: Any) -> list[Any]:
    """What a decomposition determines: its values, its product and that it is orthogonal."""
    count = values.shape[-1]
    product = (left[..., :count] * values.unsqueeze(-2)) @ right[..., :count].mT
    return [values, product, left.mT @ left, right.mT @ right]


# The signs of eigenvectors and singular vectors are arbitrary.
DETERMINED = {
    "linalg.eigh": lambda values, vectors: _without_signs(vectors, values, vectors),
    "linalg.svd": lambda left, values, right: _without_signs(left, values, right.mT),
    "svd": _without_signs,
}


def determined(op: Any, results: Any) -> Any:
    return DETERMINED[op.full_name](*results) if op.full_name in DETERMINED else results


class Verdict(NamedTuple):
    outcome: str
    detail: str = ""


@functools.cache
def all_ops() -> dict[str, Any]:
    """Those that take f32 on a CPU, by name."""
    from torch.testing._internal.common_methods_invocations import op_db

    return {op.full_name: op for op in op_db if torch.float32 in op.supported_dtypes("cpu")}


class Calls(torch.nn.Module):
    """Several samples as one module, which takes their tensors. That saves exports and compiles."""

    def __init__(self, op: Any, samples: Sequence[Any]) -> None:
        super().__init__()
        self._op = op
        self._calls = [pytree.tree_flatten(((s.input, *s.args), s.kwargs)) for s in samples]

    def inputs(self) -> list[Any]:
        """New copies, with the samples' strides, that share no memory."""
        leaves = [leaf for leaves, _ in self._calls for leaf in leaves]
        return [
            copy.deepcopy(leaf.detach()) if leaf.layout == torch.strided else leaf.clone()
            for leaf in leaves
            if torch.is_tensor(leaf)
        ]

    def expected(self, tensors: list[Any]) -> list[Any]:
        if self._op.full_name not in NEEDS_DOUBLES:
            return self.forward(tensors)
        return [result.float() for result in self.forward([x.double() for x in tensors])]

    def forward(self, tensors: list[Any]) -> list[Any]:
        given, results = iter(tensors), []
        for leaves, spec in self._calls:
            filled = [next(given) if torch.is_tensor(leaf) else leaf for leaf in leaves]
            args, kwargs = pytree.tree_unflatten(filled, spec)
            results += pytree.tree_leaves(determined(self._op, self._op(*args, **kwargs)))
        return results


def samples_of(op: Any) -> list[Any]:
    torch.manual_seed(0)
    samples = list(op.sample_inputs("cpu", torch.float32))
    if len(samples) <= SAMPLES:
        return samples
    return [samples[n * (len(samples) - 1) // (SAMPLES - 1)] for n in range(SAMPLES)]


def export(module: Calls, is_dynamic: bool) -> Any:
    inputs = module.inputs()
    dims = [[torch.export.Dim.AUTO] * tensor.ndim for tensor in inputs]
    shapes = (dims,) if is_dynamic and dims else None
    return torch.export.export(module, (inputs,), dynamic_shapes=shapes)


def judge(name: str, is_dynamic: bool) -> Verdict:
    """With `is_dynamic`, every dim of every input is marked `Dim.AUTO`."""
    op = all_ops()[name]
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        samples = samples_of(op)
        if not samples:
            return Verdict("not exported", "it has no samples")
        verdict = _compare(Calls(op, samples), is_dynamic)
        if verdict.outcome not in ("not exported", "refused") or len(samples) == 1:
            return verdict
        # A sample that is refused must not hide a wrong answer for another.
        verdicts = [_compare(Calls(op, [sample]), is_dynamic) for sample in samples]
        return max(verdicts, key=lambda each: OUTCOMES.index(each.outcome))


def _compare(module: Calls, is_dynamic: bool) -> Verdict:
    try:
        theirs, ours = module.inputs(), module.inputs()
        expected = module.expected(theirs)
        program = export(module, is_dynamic)
    except Exception as error:
        return Verdict("not exported", _summary(error))
    try:
        actual = tenon.compile(program, threads=1)(ours)
    except Exception as error:
        is_clear = isinstance(error, tenon.Error) and not isinstance(error, tenon.InternalError)
        return Verdict("refused" if is_clear else "crashes", _summary(error))
    try:
        actual = [to_torch(each) if _is_array(each) else each for each in actual]
        torch.testing.assert_close([actual, ours], [expected, theirs], equal_nan=True, **TOLERANCE)
    except (AssertionError, TypeError) as error:
        is_excused = _is_random(program) and _types_of(actual) == _types_of(expected)
        return Verdict("random") if is_excused else Verdict("wrong", _summary(error))
    return Verdict("passes")


def _is_array(value: Any) -> bool:
    """A model without inputs returns NumPy's arrays."""
    return hasattr(value, "__array_interface__")


def _types_of(results: Sequence[Any]) -> list[Any]:
    return [(each.dtype, each.shape) for each in results if torch.is_tensor(each)]


def _is_random(program: Any) -> bool:
    return any(
        torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
        or UNINITIALISED.match(str(node.target))
        for node in program.graph.nodes
    )


def _summary(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())}"[:400]
