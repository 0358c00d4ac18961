"""Tenon beside llama.cpp on SmolLM2, with weights of 16, 8 and 4 bits."""

import argparse
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tenon
from benchmarks.catalog import NETWORKS, TOKENS
from benchmarks.compilation import compiled
from benchmarks.generation.llama_cpp import LlamaCpp, find_programs
from benchmarks.table import Table
from benchmarks.worker import SETTLING_SECONDS

NETWORK = "smollm2"
# Tenon's flags, and llama.cpp's type. SmolLM2's weights are bf16 values, which Tenon keeps exactly.
WIDTHS = {
    "16 bits": ([], "F16"),
    "8 bits": (["--quantize-weights=int8"], "Q8_0"),
    "4 bits": (["--quantize-weights=int4"], "Q4_0"),
}
PROMPT, CONTEXT, STEPS = 128, 512, 32
MOST_CHUNKS = 8


def _feed(session: tenon.Session, tokens: NDArray[Any]) -> NDArray[Any]:
    """The logits that follow `tokens`."""
    start, end = session.length, session.length + len(tokens)
    inputs = [tokens[None], np.ones((1, end), np.int64), np.arange(start, end)[None]]
    logits: NDArray[Any] = session.run(inputs)[0][0, -1]
    return logits


def _best_seconds(session: tenon.Session, work: Callable[[], object], rounds: int) -> float:
    length, times = session.length, []
    for _ in range(1 + rounds):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
        session.truncate(length)
    return min(times[1:])


def _speeds(session: tenon.Session, rounds: int) -> tuple[float, float]:
    """As llama-bench takes them: on random tokens, with only the last logits, and no sampling."""
    tokens = np.random.default_rng(0).integers(*TOKENS, CONTEXT)
    prefill = _best_seconds(session, lambda: _feed(session, tokens[:PROMPT]), rounds)
    _feed(session, tokens)
    steps = tokens[:STEPS, None]
    return prefill, _best_seconds(session, lambda: [_feed(session, x) for x in steps], rounds)


def perplexity_of(session: tenon.Session, chunks: NDArray[Any]) -> float:
    """As llama-perplexity takes it: over the second half of each chunk."""
    losses = []
    for chunk in chunks:
        session.reset()
        _feed(session, chunk[: CONTEXT // 2])
        for position in range(CONTEXT // 2, CONTEXT - 1):
            logits = _feed(session, chunk[position : position + 1]).astype(np.float64)
            logits -= logits.max()
            losses.append(np.log(np.exp(logits).sum()) - logits[chunk[position + 1]])
    return float(np.exp(np.mean(losses)))


def chunks_of(text: str) -> NDArray[Any]:
    from tokenizers import Tokenizer

    tokens = Tokenizer.from_pretrained(NETWORKS[NETWORK].source).encode(text).ids
    count = min(len(tokens) // CONTEXT, MOST_CHUNKS)
    if count < 2:
        raise SystemExit(f"--text needs {2 * CONTEXT} tokens or more, and has {len(tokens)}")
    return np.reshape(tokens[: count * CONTEXT], (count, CONTEXT))


def report(options: argparse.Namespace) -> None:
    if not options.text.is_file():
        raise SystemExit(f"there is no '{options.text}'; name a text for perplexities with --text")
    chunks = chunks_of(options.text.read_text(encoding="utf-8"))
    if not (programs := find_programs()):
        print("llama.cpp is left out: install it, or micromamba or conda", file=sys.stderr)
    titles = [f"Prefill of {PROMPT}, ms", f"Step after {CONTEXT}, ms", "Perplexity", "File MB"]
    table = Table(NETWORK, titles)

    def add(name: str, prefill: float, steps: float, perplexity: float, size: int) -> None:
        times = [f"{prefill * 1e3:.1f}", f"{steps / STEPS * 1e3:.2f}"]
        table.add(name, [*times, f"{perplexity:.2f}", f"{size / 1e6:.0f}"])

    rounds, threads = 2 * options.rounds, options.threads
    for width, (flags, kind) in WIDTHS.items():
        with compiled(NETWORK, options, ["--last-logits", *flags]) as compilation:
            session = compilation.load(threads, options.copy_weights).session()
            size = compilation.artifact.stat().st_size
            add(f"Tenon, {width}", *_speeds(session, rounds), perplexity_of(session, chunks), size)
        del session
        if programs:
            time.sleep(SETTLING_SECONDS)
            rival = LlamaCpp(programs, NETWORK, kind, threads)
            add(
                f"llama.cpp, {kind}",
                rival.seconds(PROMPT, 0, 0, rounds),
                rival.seconds(0, STEPS, CONTEXT, rounds),
                rival.perplexity(options.text, CONTEXT, len(chunks)),
                rival.file.stat().st_size,
            )
