"""Where a call's time goes: a table of kernels, and a trace for Chrome or Perfetto."""

import json
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tenon import _runtime
from tenon.cli.calls import Call
from tenon.debug.timing import time_calls
from tenon.model import Model
from tenon.support.files import StrPath, replacing
from tenon.support.text import shape_text, table, time_text

# The medians settle well before this, and a tiny model would otherwise fill the memory.
MOST_CALLS = 200
LONGEST_NAME = 60
VECTOR_BITS = {"x86-64-v3": 256, "x86-64-v4": 512}

_OPERATIONS: dict[str, Callable[[list[int]], int]] = {
    "+": sum,
    "*": math.prod,
    "/": lambda pair: pair[0] // pair[1] if pair[1] else 0,
    "min": min,
    "max": max,
    "broadcast": lambda sizes: next((size for size in sizes if size != 1), 1),
    "select": lambda parts: parts[1] if parts[0] >= 0 else parts[2],
}


def evaluate(dim: Any, sizes: Mapping[str, int]) -> int | None:
    """The value of one of the summary's dims, or None if it depends on data."""
    if not isinstance(dim, list):
        return sizes.get(dim) if isinstance(dim, str) else int(dim)
    operands = [value for part in dim[1:] if (value := evaluate(part, sizes)) is not None]
    return _OPERATIONS[dim[0]](operands) if len(operands) == len(dim) - 1 else None


@dataclass
class Kernel:
    """One kernel's share of a call, over all its runs."""

    family: str
    arithmetic: str
    nodes: list[str]
    shape: str
    runs: int
    seconds: float
    flops: int
    bytes: int

    @staticmethod
    def of(entry: Any, sizes: Mapping[str, int], runs: int = 1, seconds: float = 0) -> "Kernel":
        """From its entry in the summary's program."""
        shape = (evaluate(dim, sizes) for dim in entry["shape"])
        return Kernel(
            entry["family"],
            entry.get("arithmetic", ""),
            entry["nodes"],
            shape_text("?" if size is None else size for size in shape),
            runs,
            seconds,
            runs * (evaluate(entry["flops"], sizes) or 0),
            runs * (evaluate(entry["bytes"], sizes) or 0),
        )

    @property
    def work(self) -> object:
        """Equal for kernels that do the same work, such as those of a model's layers."""
        return self.family, self.arithmetic, self.shape, self.flops, self.bytes

    @property
    def name(self) -> str:
        first = self.nodes[0] if self.nodes else self.family
        first = first if len(first) <= LONGEST_NAME else "..." + first[3 - LONGEST_NAME :]
        return first + (f" +{len(self.nodes) - 1}" if len(self.nodes) > 1 else "")


class Profile:
    def __init__(self, call: Call, model: Model, seconds: float) -> None:
        self._model, self._summary = model, call.entry.summary
        session = call.session
        session._native.set_profiling(True)
        calls: list[Counter[int]] = []

        def record() -> None:
            call.run()
            times: Counter[int] = Counter()
            calls.append(times)
            del calls[:-MOST_CALLS]
            for number, start, end in session._native.events():
                times[number] += end - start

        time_calls(record, seconds, rewind=call.rewind)
        self._events = session._native.events()
        program = self._summary["program"]
        sizes = call.sizes()
        self.kernels = {
            number: Kernel.of(
                program[number],
                sizes,
                runs,
                statistics.median(times[number] for times in calls) / 1e9,
            )
            for number, runs in Counter(event[0] for event in self._events).items()
        }

    def peak_flops(self, arithmetic: str) -> float:
        bits = VECTOR_BITS.get(self._model.target or "", 128)
        return _runtime.measure_flops(self._model.threads, bits, arithmetic)

    def report(self) -> str:
        """Kernels that do the same work share a line."""
        kinds = sorted({one.arithmetic or "f32" for one in self.kernels.values()} | {"f32"})
        peaks = {kind: self.peak_flops(kind) for kind in kinds}
        limits = peaks, _runtime.measure_bandwidth(self._model.threads)
        alike = self._grouped(lambda one: one.work)
        families = self._grouped(lambda one: (one.family, one.arithmetic))
        heading = ["time", "share", "runs", "GFLOP/s", "GB/s", "type", "family"]
        kernel_rows = [
            [*self._figures(group, *limits), group[0].shape, group[0].name] for group in alike
        ]
        rates = ", ".join(f"{peak / 1e9:.0f} GFLOP/s in {kind}" for kind, peak in peaks.items())
        return "\n\n".join(
            [
                f"This machine's limits: {rates}, and {limits[1] / 1e9:.1f} GB/s from memory",
                table([[*heading, "result", "first node"], *kernel_rows]),
                table([heading, *(self._figures(group, *limits) for group in families)]),
            ]
        )

    def _grouped(self, key: Callable[[Kernel], object]) -> list[list[Kernel]]:
        groups = defaultdict(list)
        for kernel in self.kernels.values():
            groups[key(kernel)].append(kernel)
        return sorted(groups.values(), key=_seconds_of, reverse=True)

    def _figures(
        self, group: Sequence[Kernel], peaks: Mapping[str, float], bandwidth: float
    ) -> list[str]:
        seconds = _seconds_of(group)

        def rate(amount: int, limit: float) -> str:
            speed = amount / seconds
            return f"{speed / 1e9:.0f} ({speed / limit:.0%})" if amount else ""

        return [
            time_text(seconds),
            f"{seconds / _seconds_of(self.kernels.values()):.1%}",
            str(sum(kernel.runs for kernel in group)),
            rate(sum(kernel.flops for kernel in group), peaks[group[0].arithmetic or "f32"]),
            rate(sum(kernel.bytes for kernel in group), bandwidth),
            group[0].arithmetic,
            group[0].family,
        ]

    def write_trace(self, path: StrPath) -> None:
        """The last call, in Chrome's trace event format."""
        events = [
            {
                "name": (kernel := self.kernels[number]).name,
                "cat": kernel.family,
                "ph": "X",
                "pid": 0,
                "tid": 0,
                "ts": start / 1e3,
                "dur": (end - start) / 1e3,
                "args": {"nodes": kernel.nodes, "result": kernel.shape},
            }
            for number, start, end in self._events
        ]
        with replacing(path) as file:
            file.write(json.dumps({"traceEvents": events}).encode())


def _seconds_of(kernels: Iterable[Kernel]) -> float:
    """Never zero, so that it can be a divisor."""
    return max(sum(kernel.seconds for kernel in kernels), 1e-9)
