"""Tenon beside llama.cpp, with weights of 8 and 4 bits and a KV cache of 16."""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

import tenon
from benchmarks.catalog import TOKENS
from benchmarks.generation import checkpoints, quality
from benchmarks.generation.llama_cpp import LlamaCpp, find_programs
from benchmarks.generation.quality import feed
from benchmarks.table import Table
from benchmarks.worker import SETTLING_SECONDS
from tenon import _runtime
from tenon.debug.precision import divergences

# Tenon's option, and llama.cpp's type.
WIDTHS = {"int8": "Q8_0", "int4": "Q4_K_M"}
PROMPT, CONTEXTS, STEPS = 512, (512, 4096), 16
# On a shared host the bandwidth changes within seconds, so each round has a reading of its own.
FEWEST_READINGS = 15

Loader = Callable[[str | None], tuple[tenon.Model, int]]
"""Gives the model at a width, or else unrounded, and the size of its file."""


@contextlib.contextmanager
def _imported(name: str, options: argparse.Namespace) -> Iterator[Loader]:
    """Reading the program takes much longer than the rest of a compile, so it is done once."""
    program = checkpoints.folder_of(name) / "decoder.pt2"

    def compile(*words: object) -> None:
        command = [sys.executable, "-m", "tenon", "compile", *map(str, words)]
        subprocess.run(command, check=True)

    with tempfile.TemporaryDirectory() as folder:
        core, path = Path(folder) / "core.mlir", Path(folder) / "model.tenon"
        compile(program, "--carry=auto", "--last-logits", "--compile-to=core", "-o", core)

        def load(width: str | None) -> tuple[tenon.Model, int]:
            flags = [f"--quantize-weights={width}", "--kv-cache=f16"] if width else []
            flags += [f"--target={options.target}"] if options.target else []
            compile(core, "--compile-from=core", *flags, "-o", path)
            os.sync()
            return tenon.load(path, threads=options.threads, copy_weights=True), path.stat().st_size

        yield load


def _seconds(session: tenon.Session, prompts: Iterable[np.ndarray]) -> float:
    """Leaves the session as it was."""
    length, start = session.length, time.perf_counter()
    for tokens in prompts:
        feed(session, tokens)
    seconds = time.perf_counter() - start
    session.truncate(length)
    return seconds


def _speeds(model: tenon.Model, rounds: int) -> tuple[list[float], list[list[float]]]:
    """As llama-bench takes them: on random tokens, with only the last logits, and no sampling.

    Also returns the shares of the memory's bandwidth that each kind of step reached.
    """
    session = model.session()
    tokens = np.random.default_rng(0).integers(*TOKENS, PROMPT)
    feed(session, tokens)
    state = session.get_state()
    session.truncate(0)
    seconds = [min(_seconds(session, [tokens]) for _ in range(rounds))]
    shares = []
    for context in CONTEXTS:
        cache = {name: value.repeat(context // PROMPT, 2) for name, value in state.items()}
        session.set_state(cache)
        size = model.summary["weight_bytes"] + sum(x.nbytes for x in cache.values())
        steps, bandwidths = [], []
        for _ in range(max(rounds, FEWEST_READINGS)):
            steps.append(_seconds(session, tokens[:STEPS, None]) / STEPS)
            time.sleep(SETTLING_SECONDS)
            bandwidths.append(_runtime.measure_bandwidth(model.threads))
        # llama.cpp gets no more rounds than these.
        seconds.append(min(steps[:rounds]))
        shares.append([size / step / most for step, most in zip(steps, bandwidths, strict=True)])
    return seconds, shares


def _report_speed(name: str, load: Loader, options: argparse.Namespace) -> None:
    programs = _programs()
    steps = [f"Step after {context}, ms" for context in CONTEXTS]
    table = Table(name, [f"Prefill of {PROMPT}, ms", *steps, "File MB", "Of the bandwidth"])

    def add(engine: str, seconds: list[float], size: int, shares: str = "") -> None:
        times = [f"{seconds[0] * 1e3:.0f}", *(f"{each * 1e3:.2f}" for each in seconds[1:])]
        table.add(engine, [*times, f"{size / 1e6:.0f}", shares])

    for width, kind in WIDTHS.items():
        model, size = load(width)
        seconds, shares = _speeds(model, options.rounds)
        del model
        add(f"Tenon, {width}", seconds, size, ", ".join(f"{np.median(x):.0%}" for x in shares))
        if programs:
            rival = LlamaCpp(programs, name, kind, options.threads)
            seconds = [rival.seconds(PROMPT, 0, 0, options.rounds)]
            seconds += [rival.seconds(0, STEPS, each, options.rounds) / STEPS for each in CONTEXTS]
            add(f"llama.cpp, {kind}", seconds, rival.file.stat().st_size)


def _programs() -> Path | None:
    if not (programs := find_programs()):
        print("llama.cpp is left out: install it, or micromamba or conda", file=sys.stderr)
    return programs


def report_speed(options: argparse.Namespace) -> None:
    for name in checkpoints.NAMES:
        with _imported(name, options) as load:
            _report_speed(name, load, options)


def report_quality(options: argparse.Namespace) -> None:
    """Each engine is compared with its own unquantised SmolLM2."""
    if not options.text.is_file():
        raise SystemExit(f"there is no '{options.text}'; name a text with --text")
    with _imported("smollm2", options) as load:
        _report_quality("smollm2", load, options)


def _report_quality(name: str, load: Loader, options: argparse.Namespace) -> None:
    programs = _programs()
    chunks = quality.chunks_of(options.text.read_text(encoding="utf-8"))
    exact = quality.logits_of(load(None)[0].session(), chunks)
    table = Table(name, ["Mean KL divergence", "Same top token", "Perplexity", "File MB"])

    def add(engine: str, divergence: float, same: float, perplexity: float, size: int) -> None:
        cells = [f"{divergence:.4f}", f"{same:.1%}", f"{perplexity:.2f}", f"{size / 1e6:.1f}"]
        table.add(engine, cells)

    for width, kind in WIDTHS.items():
        model, size = load(width)
        logits = quality.logits_of(model.session(), chunks)
        same = np.mean(logits.argmax(1) == exact.argmax(1))
        perplexity = quality.perplexity_of(logits, chunks)
        add(f"Tenon, {width}", divergences(logits, exact).mean(), same, perplexity, size)
        if programs:
            rival = LlamaCpp(programs, name, kind, options.threads)
            figures = rival.quality(options.text, quality.CHUNK, len(chunks))
            add(f"llama.cpp, {kind}", *figures, rival.file.stat().st_size)
