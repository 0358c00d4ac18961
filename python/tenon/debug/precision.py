"""What rounding costs: its error against f32, and the nodes that cause most of it."""

import heapq
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from tenon.debug.engines import Engine
from tenon.debug.graph import Part
from tenon.support.arrays import Array

Results = Mapping[str, Array]


def _errors(got: Results, exact: Results) -> Iterator[tuple[str, Array, Array]]:
    """For each output of floats: its errors, and its values, where those are finite."""
    for name, want in exact.items():
        if "float" in want.dtype.name and got[name].shape == want.shape:
            is_finite = np.isfinite(want)
            values = want[is_finite].astype(np.float64)
            errors = np.abs(got[name][is_finite].astype(np.float64) - values)
            yield name, np.nan_to_num(errors, nan=np.inf, posinf=np.inf), values


def describe_errors(got: Results, exact: Results) -> list[str]:
    """A line for each output that differs, the worst first."""
    shares = {
        name: float(errors.max() / (np.abs(values).max() or 1))
        for name, errors, values in _errors(got, exact)
        if errors.any()
    }
    lines = [
        f"{name} is off by {share:.1e} of its largest value"
        for name, share in sorted(shares.items(), key=lambda item: -item[1])
    ]
    for name, want in exact.items():
        if got[name].shape != want.shape:
            lines.append(f"{name} has the shape {list(got[name].shape)}, not {list(want.shape)}")
        elif "float" not in want.dtype.name and (count := (got[name] != want).sum()):
            lines.append(f"{name} differs in {count} of {want.size} values")
    return lines


def _log_softmax(logits: Array) -> Array:
    shifted = logits.astype(np.float64) - logits.max(-1, keepdims=True)
    logarithms: Array = shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))
    return logarithms


def divergences(got: Array, exact: Array) -> Array:
    """The KL divergence of the logits `got` from `exact`, in nats, for each position."""
    want = _log_softmax(exact)
    # A token that is ruled out adds nothing.
    gaps = np.subtract(want, _log_softmax(got), out=np.zeros_like(want), where=want > -np.inf)
    sums: Array = (np.exp(want) * gaps).sum(-1).ravel()
    return sums


def describe_divergence(got: Results, exact: Results) -> list[str]:
    """A line for each output of logits."""
    lines = []
    for name, want in exact.items():
        if "logits" in name and want.ndim and want.size and got[name].shape == want.shape:
            each = divergences(got[name], want)
            agreement = np.mean(got[name].argmax(-1) == want.argmax(-1))
            lines.append(
                f"{name}: KL divergence {each.mean():.2g} (99th percentile "
                f"{np.percentile(each, 99):.2g}); the top token agrees at {agreement:.1%} of "
                f"{each.size} positions"
            )
    return lines


def _relative_error(got: Results, exact: Results) -> float:
    """The relative error by norm, which is steadier than the largest error."""
    norm = np.linalg.norm
    pairs = ((norm(errors), norm(values) or 1) for _, errors, values in _errors(got, exact))
    return float(max((error / size for error, size in pairs), default=0))


def costliest_nodes(
    engine: Engine,
    part: Part,
    exact: Results,
    nodes: Sequence[str],
    progress: Callable[[str], None],
) -> Iterator[tuple[str, float]]:
    """Yields the rounded `nodes`, worst first, each with its share of the total error.

    A node's error is measured with only that node rounded. The search bisects the worst set.
    """

    def error_of(rounded: Sequence[str]) -> float:
        progress(f"rounding {len(rounded)} of {len(nodes)} nodes")
        others = (re.sub(r"(\W)", r"\\\1", node) for node in nodes if node not in rounded)
        got = engine.run(part, flags=[f"--keep-f32={pattern}" for pattern in others])
        return _relative_error(got, exact)

    whole = error_of(nodes)
    sets = [(-whole, nodes)]
    while sets and sets[0][0] < 0:
        error, worst = heapq.heappop(sets)
        if len(worst) == 1:
            yield worst[0], -error / whole
            continue
        for half in (worst[: len(worst) // 2], worst[len(worst) // 2 :]):
            heapq.heappush(sets, (-error_of(half), half))
