"""Compares a result with what was expected."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tenon.support.arrays import Array, is_float, type_name

RELATIVE_TOLERANCE = 1e-4
ABSOLUTE_TOLERANCE = 1e-5
# Eight epsilons of each type.
HALF_TOLERANCES = {"float16": 2.0**-7, "bfloat16": 2.0**-4}
# Attention masks add -10,000 or less to a score, which is far outside the range of real scores.
LEAST_MASK = 9000
MASK_RATIO = 100
# Up to a tenth of the values may be small by cancellation. For a normal distribution, the smallest
# tenth ends at 1/8 of the standard deviation. Small values count as five times that quantile.
CHANCE_SHARE = 10
CHANCE_RATIO = 5
# A value's scale is this many times its magnitude. For f32 that gives the 1e-3 of ONNX's tests, and
# covers published language models, whose error is about 2e-4 of the logits' deviation.
SLACK = 10
HALF_SLACK = 2


def describe(array: Array) -> str:
    return f"{type_name(array.dtype)} {list(array.shape)}"


@dataclass(frozen=True)
class Tolerance:
    """A float may be off by `atol` plus `rtol` times its scale.

    The rounding error of a sum depends on its terms, not its result, so a value that is small by
    cancellation gets the scale of the other values. A value that is small by nature, such as a
    score beside pixel coordinates, keeps its own. Only a few values can be small by cancellation.
    """

    rtol: float | None = None
    """By default, it depends on the type."""
    atol: float = ABSOLUTE_TOLERANCE
    is_quantised: bool = False
    """Gives all values the scale of the largest, which determines the quantisation step."""

    def excess(self, got: Array, want: Array) -> float:
        """The largest error, as a multiple of what is allowed."""
        if describe(got) != describe(want):
            return np.inf
        return float(self._excesses(got, want).max(initial=0))

    def worst(self, got: Mapping[str, Array], want: Mapping[str, Array]) -> float:
        excesses = (self.excess(got[name], want[name]) if name in got else np.inf for name in want)
        return max(excesses, default=0)

    def mismatch(self, got: Array, want: Array) -> str | None:
        """Says how much and where `got` differs, if it does."""
        if describe(got) != describe(want):
            return f"is {describe(got)}, but {describe(want)} was expected"
        excesses = self._excesses(got, want)
        wrong = excesses > 1
        if not wrong.any():
            return None
        first, most = place_of(wrong), place_of(excesses)
        return (
            f"differs in {np.count_nonzero(wrong)} of {want.size} values{_region_of(wrong)}, "
            f"first at {first}, most at {most}: {got[tuple(most)]!s}, "
            f"but {want[tuple(most)]!s} was expected"
        )

    def mismatches(self, got: Mapping[str, Array], want: Mapping[str, Array]) -> list[str]:
        faults = {
            name: self.mismatch(got[name], want[name]) if name in got else "is missing"
            for name in want
        }
        return [f"'{name}' {fault}" for name, fault in faults.items() if fault]

    def _excesses(self, got: Array, want: Array) -> Array:
        if not is_float(want.dtype):
            return np.where(got == want, 0, np.inf)
        usual = HALF_TOLERANCES.get(want.dtype.name, RELATIVE_TOLERANCE)
        slack = HALF_SLACK if want.dtype.name in HALF_TOLERANCES else SLACK
        if want.dtype not in (np.float32, np.float64):
            got, want = got.astype(np.float32), want.astype(np.float32)
        with np.errstate(all="ignore"):
            scale = _largest_of(want)
            if not self.is_quantised:
                scale = np.fmin(scale, slack * _sizes_of(want))
            allowed = self.atol + (usual if self.rtol is None else self.rtol) * scale
            excesses = np.asarray(got - want)
            np.divide(np.abs(excesses, out=excesses), allowed, out=excesses)
        if not np.isfinite(excesses).all():
            excesses[np.isnan(excesses)] = np.inf
            excesses[(got == want) | (np.isnan(got) & np.isnan(want))] = 0
        return excesses


def _sizes_of(want: Array) -> Array:
    """Each value's magnitude, raised for values that may be small by cancellation."""
    sizes = np.abs(want)
    others = sizes[(sizes > 0) & np.isfinite(sizes)]
    if not (count := others.size // CHANCE_SHARE):
        return np.asarray(sizes)
    others.partition(count - 1)
    return np.asarray(np.maximum(sizes, CHANCE_RATIO * others[count - 1]))


def _largest_of(want: Array) -> float | Array:
    """The largest finite magnitude. Masked scores get their own, or they would hide all errors."""
    is_finite = np.isfinite(want)
    high = float(want.max(initial=0, where=is_finite))
    low = float(want.min(initial=0, where=is_finite))
    if -low < max(LEAST_MASK, MASK_RATIO * high):
        return max(high, -low)
    is_masked = want < low / MASK_RATIO
    return np.where(is_masked, -low, np.abs(want).max(initial=0, where=is_finite & ~is_masked))


def place_of(scores: Array) -> list[int]:
    """The index of the first maximum."""
    return [int(each) for each in np.unravel_index(np.argmax(scores), scores.shape)]


def _region_of(wrong: Array) -> str:
    """The smallest box around the wrong values, unless that is everything or one value."""
    spans = []
    for axis, size in enumerate(wrong.shape):
        [hits] = np.nonzero(wrong.any(tuple(each for each in range(wrong.ndim) if each != axis)))
        start, end = hits[0], hits[-1] + 1
        span = f"{start}:{end}" if hits.size > 1 else f"{start}"
        spans.append(":" if end - start == size else span)
    is_telling = set(spans) - {":"} and np.count_nonzero(wrong) > 1
    return f", all within [{', '.join(spans)}]" if is_telling else ""
