"""Tokens per second of a batch whose answers differ in length, against one prompt at a time."""

import argparse
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import tenon
from benchmarks.catalog import NETWORKS
from benchmarks.table import Table
from benchmarks.worker import new_process

NETWORK = "smollm2"
PROMPTS = (
    "The capital of France is",
    "Once upon a time, in a village at the foot of a mountain, there lived",
    "def fibonacci(n):",
    "The three laws of thermodynamics state that",
    "To bake a loaf of bread, you first need flour, water, salt and yeast. Then",
    "In 1969, the first people landed on the Moon. The mission",
    "Dear Sir or Madam, I am writing to",
    "Photosynthesis is the process by which",
    "A prime number has no divisors but 1 and itself. Euclid showed that there are infinitely "
    "many of them, and his proof goes as follows.",
    "The best way to learn a foreign language is",
    "SELECT name, COUNT(*) FROM orders",
    "The lighthouse keeper climbed the stairs at dusk, and from the top he saw",
    "Inflation means that",
    "The difference between a virus and a bacterium is",
    "Here are five tips for a first marathon:",
    "When the Roman Empire fell in the west, the cities of Italy",
)
# Evenly spaced, and in an order that has nothing to do with the prompts' lengths.
COUNTS = np.random.default_rng(0).permutation(np.linspace(8, 256, len(PROMPTS), dtype=int)).tolist()

Answers = list[list[int]]


def _one_at_a_time(model: tenon.Model, prompts: Answers, counts: list[int]) -> Answers:
    return [
        tenon.generate(model, prompt, max_new_tokens=count)
        for prompt, count in zip(prompts, counts, strict=True)
    ]


def _all_at_once(model: tenon.Model, prompts: Answers, counts: list[int]) -> Answers:
    options = [{"max_new_tokens": count} for count in counts]
    answers: Answers = tenon.generate(model, prompts, row_options=options)
    return answers


def _arriving(model: tenon.Model, prompts: Answers, counts: list[int]) -> Answers:
    batch, completions = tenon.Batch(model), []
    for prompt, count in zip(prompts, counts, strict=True):
        completions.append(batch.add(prompt, max_new_tokens=count))
        batch.step()
    while batch:
        batch.step()
    return [each.tokens for each in completions]


WAYS: dict[str, Callable[[tenon.Model, Answers, list[int]], Answers]] = {
    "One at a time": _one_at_a_time,
    "All at once": _all_at_once,
    "One joins each step": _arriving,
}


def compare(
    model: tenon.Model, prompts: Answers, counts: list[int], rounds: int
) -> dict[str, tuple[float, Answers]]:
    """For each way, its best seconds and its tokens. The ways take turns, to see the same drift."""
    _all_at_once(model, prompts, [2] * len(prompts))
    results: dict[str, tuple[float, Answers]] = {}
    for name, way in [*WAYS.items()] * rounds:
        start = time.perf_counter()
        answers = way(model, prompts, counts)
        result = time.perf_counter() - start, answers
        results[name] = min(result, results.get(name, result))
    return results


def _measure(options: argparse.Namespace) -> Any:
    import transformers

    from tenon.pytorch.generative import compile_generator

    transformers.logging.disable_progress_bar()
    repository = NETWORKS[NETWORK].source
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    module = transformers.AutoModelForCausalLM.from_pretrained(repository)
    # Plain greedy tokens, which do not stop at an end.
    module.generation_config = transformers.GenerationConfig()
    model = compile_generator(module, threads=options.threads, target=options.target)
    return compare(model, [tokenizer.encode(text) for text in PROMPTS], COUNTS, options.rounds)


def report(options: argparse.Namespace) -> None:
    with new_process() as process:
        results = process.submit(_measure, options).result()
    table = Table(f"{len(PROMPTS)} prompts", ["Tokens/s", "Speed-up", "Rows as alone"])
    base, wanted = next(iter(results.values()))
    for name, (seconds, answers) in results.items():
        equal = sum(got == want for got, want in zip(answers, wanted, strict=True))
        speeds = [f"{sum(COUNTS) / seconds:.0f}", f"{base / seconds:.2f}"]
        table.add(name, [*speeds, f"{equal} of {len(PROMPTS)}"])
    if any(answers != wanted for _, answers in results.values()):
        raise SystemExit("some rows of a batch differ from the tokens that they give alone")
