"""Compiles a sentence encoder once, and runs it on batches of different sizes and lengths."""

import argparse
import statistics
import sys
import time
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
import small_transformer
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

import tenon

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
QUESTION = "How do I make my neural network run faster on a CPU?"
BATCHES = [
    [QUESTION],
    ["Cats purr.", "It is raining.", "Optimise inference."],
    [
        "An ahead-of-time compiler fuses a model's operations into vectorised native code.",
        "Knead the dough for ten minutes, then leave it somewhere warm until it has doubled.",
    ],
    [
        "Deep learning models can be sped up on ordinary processors.",
        "She ran faster than anyone else.",
        "The train to Lisbon leaves at noon.",
        "My laptop is slow.",
        "A mortise and tenon is one of the oldest joints in woodworking, and when it is cut well "
        "it holds a table together for centuries without a single nail or screw.",
    ],
]

Tokenize = Callable[[str], list[int]]


def read_tokenizer(path: str) -> Tokenize:
    tokenizer = Tokenizer.from_file(path)
    # From tokenizers 1.0 on, only a compiled tokenizer encodes. transformers needs an older one.
    if hasattr(tokenizer, "compile"):
        tokenizer = tokenizer.compile()

    def tokenize(sentence: str) -> list[int]:
        encoding = tokenizer.encode(sentence)
        # The file asks for padding to a fixed length.
        return list(encoding.ids[: sum(encoding.attention_mask)])

    return tokenize


def fetch_model(may_fall_back: bool = True) -> tuple[str | bytes, Tokenize]:
    print(f"Fetching {REPOSITORY}", flush=True)
    try:
        model = hf_hub_download(REPOSITORY, "onnx/model.onnx")
        tokenizer = hf_hub_download(REPOSITORY, "tokenizer.json")
    except Exception as error:
        if not may_fall_back:
            sys.exit(f"error: cannot fetch {REPOSITORY}: {error}")
        print(f"Hugging Face cannot be reached ({type(error).__name__}).")
        print("Using a small generated transformer: untrained, it only notices shared words.")
        return small_transformer.build(), small_transformer.tokenize
    return model, read_tokenizer(tokenizer)


def pad(rows: list[list[int]]) -> dict[str, NDArray[Any]]:
    tokens = np.zeros((len(rows), max(map(len, rows))), np.int64)
    mask = np.zeros_like(tokens)
    for index, row in enumerate(rows):
        tokens[index, : len(row)] = row
        mask[index, : len(row)] = 1
    return {"input_ids": tokens, "attention_mask": mask, "token_type_ids": np.zeros_like(tokens)}


def embed(model: tenon.Model, inputs: dict[str, NDArray[Any]]) -> NDArray[Any]:
    """The direction of the mean of each sentence's tokens."""
    sums = (model(**inputs) * inputs["attention_mask"][..., None]).sum(axis=1)
    return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))


def median_seconds(model: tenon.Model, inputs: dict[str, NDArray[Any]]) -> float:
    return statistics.median(timeit.repeat(lambda: model.run(inputs), number=1, repeat=20))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-fallback", action="store_true", help="fail without the real model")
    source, tokenize = fetch_model(may_fall_back=not parser.parse_args().no_fallback)
    start = time.perf_counter()
    model = tenon.compile(source, shape={"*": ["batch", "seq"]})
    print(f"Compiled in {time.perf_counter() - start:.1f} s")
    print(*(f"  in   {port}" for port in model.inputs), sep="\n")
    print(*(f"  out  {port}" for port in model.outputs), sep="\n")

    print(f"\nThe same code at each shape, on {model.threads} threads")
    embeddings: dict[str, NDArray[Any]] = {}
    for sentences in BATCHES:
        inputs = pad([tokenize(sentence) for sentence in sentences])
        embeddings.update(zip(sentences, embed(model, inputs), strict=True))
        batch, length = inputs["input_ids"].shape
        print(f"  batch {batch}, {length:2} tokens  {median_seconds(model, inputs) * 1e3:6.2f} ms")

    print(f'\nSimilarity to "{QUESTION}"')
    question = embeddings.pop(QUESTION)
    scores = {sentence: float(question @ vector) for sentence, vector in embeddings.items()}
    for sentence, score in sorted(scores.items(), key=lambda item: -item[1]):
        print(f"  {score:5.2f}  {sentence if len(sentence) < 88 else sentence[:84] + '...'}")


if __name__ == "__main__":
    main()
