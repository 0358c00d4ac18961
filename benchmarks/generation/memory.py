"""How a process grows over a thousand steps of decoding, beside the size of its cache."""

import argparse

import tenon
from benchmarks.catalog import NETWORKS, Decoder
from benchmarks.compilation import Compilation, compiled
from benchmarks.table import Table
from benchmarks.worker import new_process, resident_bytes

NETWORK = "smollm2"
STEPS = 1000
SAMPLED = (250, 500, 750, STEPS)


def _measure(compilation: Compilation, threads: int) -> list[tuple[str, int, int]]:
    """For some steps: the positions in the cache, and the growth since the first step."""
    session = compilation.load(threads).session()
    samples, start = [], None
    for title in ("step", "after a reset, step"):
        session.reset()
        tokens = tenon.generate(session, [1], max_new_tokens=STEPS, stream=True)
        for step, _ in enumerate(tokens, 1):
            start = start or resident_bytes()
            if step in SAMPLED:
                samples.append((f"{title} {step}", session.length, resident_bytes() - start))
    return samples


def report(options: argparse.Namespace) -> None:
    network = NETWORKS[NETWORK]
    assert isinstance(network, Decoder)
    position_bytes = 2 * network.layers * network.cached_heads * network.head_size * 4
    with compiled(NETWORK, options) as compilation, new_process() as process:
        samples = process.submit(_measure, compilation, options.threads).result()
    table = Table(f"Memory of {NETWORK}", ["Cache MB", "Growth MB"])
    for title, length, growth in samples:
        table.add(title, [f"{length * position_bytes / 1e6:.1f}", f"{growth / 1e6:.1f}"])
