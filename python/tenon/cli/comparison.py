"""Compares an output with what was expected."""

import numpy as np

from tenon._arrays import Array, is_float, type_name
from tenon.cli.console import shape_text

RELATIVE_TOLERANCE = 1e-4
ABSOLUTE_TOLERANCE = 1e-5


def describe(array: Array) -> str:
    return f"{type_name(array.dtype)} {shape_text(array.shape)}"


def mismatch(
    got: Array, want: Array, rtol: float = RELATIVE_TOLERANCE, atol: float = ABSOLUTE_TOLERANCE
) -> str | None:
    """Says how `got` differs, if it does.

    A float may be off by `atol` plus `rtol` times the largest finite expected value, since the
    rounding of a sum follows its terms and not its result.
    """
    if describe(got) != describe(want):
        return f"is {describe(got)}, but {describe(want)} was expected"
    if is_float(want.dtype):
        got, want = got.astype(np.float64), want.astype(np.float64)
        largest = np.abs(want[np.isfinite(want)]).max(initial=0)
        wrong = ~np.isclose(got, want, rtol=0, atol=atol + rtol * largest, equal_nan=True)
    else:
        wrong = got != want
    if not np.any(wrong):
        return None
    first = np.unravel_index(np.argmax(wrong), want.shape)
    return (
        f"differs in {np.count_nonzero(wrong)} of {want.size} values, first at "
        f"{shape_text(first)}: {got[first]}, but {want[first]} was expected"
    )
