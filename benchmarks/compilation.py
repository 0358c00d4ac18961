"""Compiles a network in a process that is measured, and says how each engine loads it."""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import tenon
from benchmarks import cache, engines
from benchmarks.catalog import NETWORKS, Decoder, is_quantized
from tenon.compiler.child import COMPILER


@dataclass
class Compilation:
    artifact: Path
    seconds: float
    peak_bytes: int
    failure: str

    def check(self) -> None:
        if self.failure:
            raise SystemExit(f"Tenon cannot compile the model: {self.failure}")

    def load(self, threads: int, copy_weights: bool = True) -> tenon.Model:
        self.check()
        return tenon.load(self.artifact, threads=threads, copy_weights=copy_weights)


@contextlib.contextmanager
def compiled(
    network: str, options: argparse.Namespace, flags: Sequence[str] = ()
) -> Iterator[Compilation]:
    model = cache.exported(network)
    # Only Python can read an exported program.
    command: list[str | Path] = (
        [sys.executable, "-m", "tenon", "compile"] if model.suffix == ".pt2" else [COMPILER]
    )
    command += [model, *flags, *([f"--target={options.target}"] if options.target else [])]
    if not is_quantized(network):
        command.append(f"--precision={options.precision}")
    if isinstance(NETWORKS[network], Decoder):
        command.append("--carry=auto")
    with tempfile.TemporaryDirectory() as folder:
        artifact = Path(folder) / "model.tenon"
        start = time.perf_counter()
        with subprocess.Popen(
            [*command, "-o", artifact], stderr=subprocess.PIPE, text=True
        ) as child:
            messages = child.stderr.read().strip() if child.stderr else ""
            _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        failure = f"{messages} (status {os.waitstatus_to_exitcode(status)})" if status else ""
        # Otherwise the kernel writes the new artifact to disk during some engine's round.
        os.sync()
        yield Compilation(artifact, seconds, usage.ru_maxrss * 1024, failure)


def loader(
    engine: str,
    network: str,
    compilation: Compilation | None,
    options: argparse.Namespace,
    threads: int | None = None,
) -> Callable[[], engines.Run]:
    threads = threads or options.threads
    if engine == "tenon" and compilation:
        return partial(engines.load_tenon, compilation.artifact, threads, options.copy_weights)
    if engine == "openvino":
        held_to_f32 = options.precision == 32
        return partial(engines.load_openvino, cache.onnx_file(network), threads, held_to_f32)
    return partial(engines.load_onnxruntime, cache.onnx_file(network), threads)
