"""Times Tenon beside ONNX Runtime and OpenVINO, on the same files and threads."""

import argparse
import itertools
import math
import statistics
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

from benchmarks.catalog import HEADLINE_ROWS, KIND_ROWS, ROUNDED_ROWS, ROWS, UNSEEN_ROWS, Row
from benchmarks.compilation import Compilation, compiled, loader
from benchmarks.engines import ENGINES, ROUNDED_TOLERANCE, TOLERANCE
from benchmarks.table import Table
from benchmarks.worker import Worker


@dataclass(frozen=True)
class Definition:
    """What a table holds."""

    title: str
    rows: list[Row]
    means: dict[str, list[Row]]
    precision: int = 32


QUANTIZED_ROWS = [row for row in ROWS if row.is_quantized]
TABLES = {
    "32": Definition(
        "Row",
        [row for row in ROWS if row not in QUANTIZED_ROWS + KIND_ROWS + UNSEEN_ROWS],
        {"encoder and vision": HEADLINE_ROWS},
    ),
    "16": Definition(
        "Rivals as installed",
        ROUNDED_ROWS + QUANTIZED_ROWS,
        {"16-bit": ROUNDED_ROWS, "quantised": QUANTIZED_ROWS},
        precision=16,
    ),
    "kinds": Definition("Kinds of kernel", KIND_ROWS, {"kernel-kind": KIND_ROWS}),
    "unseen": Definition("Other architectures", UNSEEN_ROWS, {"unseen": UNSEEN_ROWS}),
}


@dataclass
class Result:
    row: Row
    compilation: Compilation | None
    seconds: dict[str, float] = field(default_factory=dict)
    errors: dict[str, float] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)

    def ratio(self, *rivals: str) -> float | None:
        """Tenon's time over the fastest of `rivals`."""
        times = [self.seconds[rival] for rival in rivals if rival in self.seconds]
        return self.seconds["tenon"] / min(times) if times and "tenon" in self.seconds else None


def measure_network(rows: Sequence[Row], options: argparse.Namespace) -> Iterator[Result]:
    network = rows[0].network
    with ExitStack() as stack:
        compilation = None
        if "tenon" in options.engines:
            compilation = stack.enter_context(compiled(network, options))
        workers = {
            name: stack.enter_context(closing(Worker(loader(name, network, compilation, options))))
            for name in options.engines
        }
        Worker.load_all(workers.values())
        for row in rows:
            result = Result(row, compilation)
            if compilation and compilation.failure:
                result.faults["tenon"] = compilation.failure
            for _, name in itertools.product(range(options.rounds), workers):
                if name not in result.faults:
                    run_round(result, name, workers[name], options)
            yield result


def run_round(result: Result, engine: str, worker: Worker, options: argparse.Namespace) -> None:
    tolerance = TOLERANCE
    if options.precision == 16:
        # A rival as installed counts whatever its error is.
        tolerance = ROUNDED_TOLERANCE if engine == "tenon" else math.inf
    try:
        median, result.errors[engine] = worker.measure(result.row, options.seconds, tolerance)
    except Exception as failure:
        result.faults[engine] = f"{type(failure).__name__}: {failure}"
        result.seconds.pop(engine, None)
    else:
        result.seconds[engine] = min(median, result.seconds.get(engine, median))


def headings(names: Sequence[str], precision: int) -> list[str]:
    titles = [f"{ENGINES[name]} ms" for name in names]
    if "tenon" in names:
        titles += [f"Tenon / {ENGINES[name]}" for name in names if name != "tenon"]
    if precision == 16:
        return titles + [f"{ENGINES[name]} error" for name in names]
    return titles + ["Compile s", "Compiler MB"] * ("tenon" in names)


def cells(result: Result, names: Sequence[str], precision: int) -> list[str]:
    texts = [
        "fails" if name in result.faults else f"{result.seconds[name] * 1e3:.2f}" for name in names
    ]
    if compilation := result.compilation:
        ratios = [result.ratio(name) for name in names if name != "tenon"]
        texts += [f"{ratio:.2f}" if ratio else "" for ratio in ratios]
    if precision == 16:
        texts += [f"{result.errors[name]:.0e}" if name in result.errors else "" for name in names]
    elif compilation:
        texts += [f"{compilation.seconds:.1f}", f"{compilation.peak_bytes / 1e6:.0f}"]
    return texts


def report(definition: Definition, options: argparse.Namespace) -> list[Result]:
    options = argparse.Namespace(**vars(options) | {"precision": definition.precision})
    chosen = [row for row in definition.rows if row in options.rows]
    if not chosen:
        return []
    table = Table(definition.title, headings(options.engines, options.precision))
    results = []
    for _, rows in itertools.groupby(chosen, lambda row: row.network):
        for result in measure_network(list(rows), options):
            table.add(result.row.name, cells(result, options.engines, options.precision))
            results.append(result)

    for kind, among in definition.means.items():
        if gains := list(gains_of(results, among).values()):
            print(
                f"\nThe faster rival's time / Tenon's, over {len(gains)} {kind} rows: "
                f"geometric mean {statistics.geometric_mean(gains):.2f}, least {min(gains):.2f}"
            )
    for result in results:
        for engine, fault in result.faults.items():
            print(f"{result.row.name}, {ENGINES[engine]}: {fault}", file=sys.stderr)
    return results


def gains_of(results: Sequence[Result], rows: Sequence[Row]) -> dict[str, float]:
    return {
        result.row.name: 1 / ratio
        for result in results
        if result.row in rows and (ratio := result.ratio("onnxruntime", "openvino"))
    }
