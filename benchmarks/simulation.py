"""The simulated bound on the speed-up with many threads, and the kernels that set it."""

import argparse
import subprocess
import sys

from benchmarks.compilation import compiled

THREADS = 32
DIMS = {
    "bert": ["seq=128"],
    "resnet50": ["batch=1"],
    "smollm2": ["seq=1", "past=4096", "total=4097"],
}


def report(options: argparse.Namespace) -> None:
    for network, dims in DIMS.items():
        if all(row.network != network for row in options.rows):
            continue
        print(f"\n{network}, with {', '.join(dims)}\n", flush=True)
        with compiled(network, options) as compilation:
            compilation.check()
            command = [sys.executable, "-m", "tenon", "bench", str(compilation.artifact)]
            command += [f"--dim={dim}" for dim in dims]
            command += ["--threads=1", f"--simulate-threads={THREADS}"]
            subprocess.run([*command, f"--seconds={options.seconds}"], check=True)
