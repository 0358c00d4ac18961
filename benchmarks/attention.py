"""What a causal mask saves in long attention, and how near attention comes to the FMA limit."""

import argparse
import time
from functools import partial

import tenon
from benchmarks.catalog import ATTENTIONS, NETWORKS, Arrays, Row, Seeded, Shape
from benchmarks.compilation import Compilation, compiled
from benchmarks.pairs import compare
from benchmarks.table import Table
from benchmarks.worker import new_process, resident_bytes
from tenon.cli.calls import Call
from tenon.cli.inputs import sizes_in
from tenon.cli.profile import Profile

HEAD_SIZES = {Row("whisper-encoder", Shape(1, 3000)): 64, Row("minilm", Shape(8, 128)): 32}


def _working_bytes(compilation: Compilation, network: Seeded, threads: int) -> int:
    """What the first call adds to a new process, besides its result. A session keeps all of it."""
    model, inputs = compilation.load(threads), network.inputs(network.shape)
    before = resident_bytes()
    [result] = model.run(inputs)
    return resident_bytes() - before - result.nbytes


def _time_call(model: tenon.Model, inputs: Arrays) -> float:
    start = time.perf_counter()
    model.run(inputs)
    return time.perf_counter() - start


def _report_masks(options: argparse.Namespace) -> None:
    ways, sizes = [], []
    for network in ATTENTIONS:
        with compiled(network.name, options) as compilation, new_process() as process:
            model = compilation.load(options.threads)
            ways.append(partial(_time_call, model, network.inputs(network.shape)))
            sizes.append(
                process.submit(_working_bytes, compilation, network, options.threads).result()
            )
    unmasked, ratios = compare(ways, options)
    title = f"{ATTENTIONS[0].shape.length:,} positions"
    table = Table(title, ["Tenon ms", "Over unmasked", "Working MB"])
    for network, ratio, size in zip(ATTENTIONS, [1, *ratios], sizes, strict=True):
        cells = [f"{unmasked * ratio * 1e3:.1f}", f"{ratio:.2f}", f"{size / 1e6:.1f}"]
        table.add(network.name, cells)


def _report_rates(options: argparse.Namespace) -> None:
    table = Table("Attention in", ["Head size", "GFLOP/s", "Share of the FMA limit"])
    for row, head_size in HEAD_SIZES.items():
        with compiled(row.network, options) as compilation:
            model = compilation.load(options.threads)
        inputs = NETWORKS[row.network].inputs(row.shape)
        dims = list(sizes_in(inputs, model.inputs).items())
        call = Call(argparse.Namespace(entry=None, input=[], dim=dims), model, make_up=True)
        profile = Profile(call, model, options.seconds)
        kernels = [kernel for kernel in profile.kernels.values() if kernel.family == "attention"]
        rate = sum(kernel.flops for kernel in kernels) / sum(kernel.seconds for kernel in kernels)
        share = rate / profile.peak_flops("f32")
        table.add(row.name, [str(head_size), f"{rate / 1e9:.0f}", f"{share:.0%}"])


def report(options: argparse.Namespace) -> None:
    _report_masks(options)
    _report_rates(options)
