"""Times Tenon beside ONNX Runtime and OpenVINO, on the same files and threads."""

import argparse
import fnmatch
import itertools
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from benchmarks import cache, engines
from benchmarks.catalog import ROWS, Row
from benchmarks.worker import Worker
from tenon._child import COMPILER

ENGINES = {"tenon": "Tenon", "onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}
# ONNX Runtime's threads spin for up to 50 ms after a call.
SETTLING_SECONDS = 0.2


@dataclass
class Compilation:
    seconds: float
    peak_bytes: int
    failure: str


@dataclass
class Result:
    row: Row
    compilation: Compilation | None
    seconds: dict[str, float] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)

    def ratio(self, *rivals: str) -> float | None:
        """Tenon's time over the fastest of `rivals`."""
        times = [self.seconds[rival] for rival in rivals if rival in self.seconds]
        return self.seconds["tenon"] / min(times) if times and "tenon" in self.seconds else None


def compile_model(model: Path, artifact: Path, target: str | None) -> Compilation:
    # Only Python can read an exported program.
    command: list[str | Path] = (
        [sys.executable, "-m", "tenon", "compile"] if model.suffix == ".pt2" else [COMPILER]
    )
    command += [model, "-o", artifact]
    command += [f"--target={target}"] if target else []
    start = time.perf_counter()
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as child:
        messages = child.stderr.read().strip() if child.stderr else ""
        _, status, usage = os.wait4(child.pid, 0)
    failure = f"{messages} (status {os.waitstatus_to_exitcode(status)})" if status else ""
    return Compilation(time.perf_counter() - start, usage.ru_maxrss * 1024, failure)


def measure_network(rows: Sequence[Row], options: argparse.Namespace) -> Iterator[Result]:
    model, onnx = cache.exported(rows[0].network), cache.onnx_file(rows[0].network)
    with ExitStack() as stack:
        artifact = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "model.tenon"
        loaders = {
            "tenon": partial(engines.load_tenon, artifact, options.threads, options.copy_weights),
            "onnxruntime": partial(engines.load_onnxruntime, onnx, options.threads),
            "openvino": partial(engines.load_openvino, onnx, options.threads),
        }
        workers = {
            name: stack.enter_context(closing(Worker(loaders[name]))) for name in options.engines
        }
        compilation = compile_model(model, artifact, options.target) if "tenon" in workers else None
        # Otherwise the kernel writes the new artifact to disk during some engine's round.
        os.sync()
        for row in rows:
            result = Result(row, compilation)
            if compilation and compilation.failure:
                result.faults["tenon"] = compilation.failure
            for _, name in itertools.product(range(options.rounds), workers):
                if name not in result.faults:
                    run_round(result, name, workers[name], options.seconds)
            yield result


def run_round(result: Result, engine: str, worker: Worker, seconds: float) -> None:
    time.sleep(SETTLING_SECONDS)
    try:
        median, error = worker.measure(result.row, seconds)
    except Exception as failure:
        result.faults[engine] = f"{type(failure).__name__}: {failure}"
    else:
        result.seconds[engine] = min(median, result.seconds.get(engine, median))
        if error > engines.TOLERANCE:
            result.faults[engine] = f"differs from PyTorch by {error:.1e} of the largest value"
    if engine in result.faults:
        result.seconds.pop(engine, None)


def headings(names: Sequence[str]) -> list[str]:
    titles = ["Row".ljust(max(len(row.name) for row in ROWS))]
    titles += [f"{ENGINES[name]} ms" for name in names]
    if "tenon" in names:
        titles += [f"Tenon / {ENGINES[name]}" for name in names if name != "tenon"]
        titles += ["Compile s", "Compiler MB"]
    return titles


def cells(result: Result, names: Sequence[str]) -> list[str]:
    texts = [result.row.name]
    texts += [
        "fails" if name in result.faults else f"{result.seconds[name] * 1e3:.2f}" for name in names
    ]
    if compilation := result.compilation:
        ratios = [result.ratio(name) for name in names if name != "tenon"]
        texts += [f"{ratio:.2f}" if ratio else "" for ratio in ratios]
        texts += [f"{compilation.seconds:.1f}", f"{compilation.peak_bytes / 1e6:.0f}"]
    return texts


def print_line(texts: Sequence[str], titles: Sequence[str]) -> None:
    padded = [texts[0].ljust(len(titles[0])), *map(str.rjust, texts[1:], map(len, titles[1:]))]
    print(f"| {' | '.join(padded)} |", flush=True)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    names = ", ".join(row.name for row in ROWS)
    parser.add_argument("rows", nargs="*", help=f"models, rows or glob patterns, of: {names}")
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3, help="the best round's median counts")
    parser.add_argument("--seconds", type=float, default=2, help="the length of a round")
    parser.add_argument("--target", help="the CPU that Tenon compiles for")
    parser.add_argument("--copy-weights", action="store_true", help="Tenon's load option")
    options = parser.parse_args()
    if min(options.threads, options.rounds, options.seconds) <= 0:
        parser.error("--threads, --rounds and --seconds must be positive")

    chosen = set()
    for pattern in options.rows or ["*"]:
        matches = {row for row in ROWS if fnmatch.filter((row.name, row.network), pattern)}
        if not matches:
            parser.error(f"no row matches '{pattern}'; the rows are {names}")
        chosen |= matches
    options.rows = [row for row in ROWS if row in chosen]
    return options


def main() -> int:
    options = parse_options()
    try:
        for row in options.rows:
            cache.exported(row.network)
            cache.onnx_file(row.network)
    except cache.ExportError as error:
        sys.exit(str(error))

    cpus = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{cpus[0] if cpus else os.uname().machine}, {options.threads} threads\n")
    titles = headings(options.engines)
    print_line(titles, titles)
    print_line(["-" * len(title) for title in titles], titles)
    results = []
    for _, rows in itertools.groupby(options.rows, lambda row: row.network):
        for result in measure_network(list(rows), options):
            print_line(cells(result, options.engines), titles)
            results.append(result)

    if ratios := [
        ratio for result in results if (ratio := result.ratio("onnxruntime", "openvino"))
    ]:
        mean = 1 / statistics.geometric_mean(ratios)
        print(
            f"\nThe faster rival's time / Tenon's, geometric mean of {len(ratios)} rows: {mean:.2f}"
        )
    for result in results:
        for engine, fault in result.faults.items():
            print(f"{result.row.name}, {ENGINES[engine]}: {fault}", file=sys.stderr)
    return 1 if any("tenon" in result.faults for result in results) else 0


if __name__ == "__main__":
    sys.exit(main())
