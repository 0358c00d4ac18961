"""Made-up inputs that meet a model's requirements, at several shapes."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tenon.compiler.child import serve
from tenon.debug.engines import Reference
from tenon.debug.failure import Failure
from tenon.debug.graph import Graph, TensorType
from tenon.errors import CompileError, InputError, InternalError, OptionError
from tenon.support.arrays import Array, dtype_named, is_float

# The preferred sizes of dynamic dims, by axis, for three runs. After the first run they differ from
# each other, and in the last they exceed a SIMD vector without being a multiple of one.
PREFERRED_SIZES = [[1], [2, 7, 5, 3], [3, 37, 33, 19]]

Plan = dict[str, dict[str, Any]]
"""For each input, its `shape` and, if it holds indices, their `bound`."""


def make_examples(
    graph: Graph, fixed: Mapping[str, int], reference: Reference
) -> Iterator[dict[str, Array]]:
    for plan in _plans(graph, fixed):
        plain, varied = (_fill(graph, plan, is_varied) for is_varied in (False, True))
        # An integer that is no index may still be a count, a size or an axis.
        if any(varied[name].tobytes() != plain[name].tobytes() for name in plain):
            with contextlib.suppress(Failure):
                reference.run(graph.whole(varied))
                plain = varied
        yield plain
    # A flag may pick a branch.
    if flipped := {
        name: np.asarray(~x) for name, x in plain.items() if x.dtype == bool and x.size == 1
    }:
        with contextlib.suppress(Failure):
            reference.run(graph.whole(plain | flipped))
            yield plain | flipped


def make_up(type: TensorType, sizes: Mapping[str, int]) -> Array:
    """Makes up an array of which only the type is known."""
    shape = [sizes.get(dim, 1) if isinstance(dim, str) else dim for dim in type.shape or ()]
    return _values("", str(type.dtype), shape, None, False, np.random.default_rng(0))


def _plans(graph: Graph, fixed: Mapping[str, int]) -> list[Plan]:
    try:
        with serve(graph.flags) as server:
            plans: list[Plan] = server.ask("examples", preferred=PREFERRED_SIZES, fixed=fixed)
    except OptionError:
        raise
    except (CompileError, InternalError):
        # Tenon cannot import the model, but another engine may still run it.
        plans = [_declared_plan(graph, preferred, fixed) for preferred in PREFERRED_SIZES]
    if not plans:
        raise InputError("found no sizes that meet the model's requirements; give --dim or --input")
    return [plan for at, plan in enumerate(plans) if plan not in plans[:at]]


def _declared_plan(graph: Graph, preferred: list[int], fixed: Mapping[str, int]) -> Plan:
    sizes = dict(fixed)
    plan = {}
    for name in graph.inputs:
        if (declared := graph.tensors.get(name)) and declared.shape is not None:
            shape = [
                sizes.setdefault(dim or f"{name}.{axis}", preferred[axis % len(preferred)])
                if isinstance(dim, str)
                else dim
                for axis, dim in enumerate(declared.shape)
            ]
            plan[name] = {"dtype": declared.dtype, "shape": shape, "bound": None}
    return plan


def _fill(graph: Graph, plan: Plan, is_varied: bool) -> dict[str, Array]:
    inputs = {}
    for seed, name in enumerate(graph.inputs):
        if name not in plan or not plan[name]["dtype"]:
            raise InputError(f"cannot make up the input '{name}': it is no tensor of a known type")
        random = np.random.default_rng(seed)
        inputs[name] = _values(name, **plan[name], is_varied=is_varied, random=random)
    return inputs


def _values(
    name: str,
    dtype: str,
    shape: list[int],
    bound: int | None,
    is_varied: bool,
    random: np.random.Generator,
) -> Array:
    kind = dtype_named(dtype)
    if is_float(kind):
        return np.asarray(random.standard_normal(shape, np.float32), kind)
    if bound:
        most = np.iinfo(kind).max + 1 if kind.kind in "iu" else 2
        return np.asarray(random.integers(0, min(bound, most), shape), kind)
    # 1 is a valid token, mask, position, count and divisor.
    values = np.ones(shape, kind)
    if not is_varied:
        return values
    if "mask" in name.lower():
        if len(shape) > 1:
            values[1:, ..., shape[-1] - shape[-1] // 4 :] = 0
        return values
    low, high = (0, 2) if dtype == "bool" else (1, 256 if dtype in ("u8", "i8") else 4)
    return np.asarray(random.integers(low, high, shape)).astype(kind)
