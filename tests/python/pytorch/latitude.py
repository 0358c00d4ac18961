"""What the sweep of `op_db` does not compare, and why. Nearly all of it PyTorch leaves open.

Each list has glob patterns of the ops' names.
"""

import fnmatch
from collections.abc import Sequence
from typing import Any

from tenon.compiler.fx.ops import bind_arguments

UNINITIALISED = "*empty* resize*"
# Their in-place forms change the shape of an input, which the caller does not see.
RESHAPES = "as_strided resize* squeeze t transpose unsqueeze swapaxes swapdims"
# They give values and positions. Of equal values, any may be taken.
CHOOSERS = "argsort kthvalue median mode nanmedian sort topk"

# Which results a NaN or an infinity spoils depends on the algorithm.
FINITE_ONLY = "cholesky* fft.* stft logdet linalg.cholesky* linalg.*det linalg.inv* linalg.solve*"
FINITE_ONLY += " _softmax_backward_data linalg.tensorinv linalg.tensorsolve linalg.matrix_power"
# PyTorch's kernels drop some NaNs that its own decompositions keep.
FINITE_ONLY += " cdist *.multi*_margin_loss *scaled_dot_product*"
# Its kernels for two and three axes disagree on a position that is not finite.
FINITE_ONLY += " *grid_sample*"
# A float that the integer type cannot hold gives what the CPU likes.
FINITE_ONLY += " int long"
# PyTorch's kernels make NaNs that the definition does not, as of an infinity times the padding.
MAKES_NANS = "var_mean* std_mean* nn.functional.conv* *_norm*"
MAKES_NANS += " *.interpolate.*linear *.upsample_bilinear *.prelu ldexp"
# A product may overflow where the sum after it does not, unless the two are fused.
NO_HUGE_FLOATS = "add sub rsub"
# They convert floats that are out of range to integers.
NO_HUGE_INTEGERS = "linspace* logspace* masked.logsumexp"
# PyTorch crashes when it divides the lowest integer of 32 or 64 bits by -1.
NO_LOWEST_INTEGER = "div.trunc_rounding fmod remainder __rmod__"
# PyTorch resizes bytes with weights in fixed point.
OFF_BY_TWO = "nn.functional.interpolate.bi* nn.functional.upsample_bilinear _upsample_bilinear2d_aa"


def is_among(name: str, patterns: str) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns.split())


def sorts_without_order(steps: Any) -> bool:
    """These kernels sort by `<`, for which the place of a NaN is undefined."""
    return any(str(op).startswith(("aten.mode.", "aten.unique_dim.")) for op, *_ in steps)


def settled(name: str, steps: Any, inputs: Sequence[Any], results: list[Any]) -> list[Any]:
    """`results`, which end with the inputs, in a form that is the same for all right answers."""
    if name == "unique" and (arguments := bind_arguments(*steps[-1][:3]))["return_inverse"]:
        # Each NaN is a value of its own, and they come in any order.
        values, inverse, *rest = results
        return results if "dim" in arguments else [values, values[inverse], *rest]
    if not is_among(name, CHOOSERS) or not inputs[0].ndim:
        return results
    arguments = bind_arguments(*steps[-1][:3])
    if "dim" not in arguments or arguments.get("stable"):
        return results
    *values, positions, x = results
    picks = positions if positions.ndim == x.ndim else positions.unsqueeze(arguments["dim"])
    return [*values, x.gather(arguments["dim"], picks), x]
