"""Scores a language model on a text, as llama-perplexity does: on each chunk's second half."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import tenon
from benchmarks.catalog import NETWORKS

CHUNK, MOST_CHUNKS = 512, 8


def feed(session: tenon.Session, tokens: NDArray[Any]) -> NDArray[Any]:
    """The logits that follow `tokens`."""
    start, end = session.length, session.length + len(tokens)
    inputs = [tokens[None], np.ones((1, end), np.int64), np.arange(start, end)[None]]
    logits: NDArray[Any] = session.run(inputs)[0][0, -1]
    return logits


def logits_of(session: tenon.Session, chunks: NDArray[Any]) -> NDArray[Any]:
    rows = []
    for chunk in chunks:
        session.reset()
        feed(session, chunk[: CHUNK // 2])
        rows += [feed(session, token) for token in chunk[CHUNK // 2 : -1, None]]
    return np.array(rows)


def perplexity_of(logits: NDArray[Any], chunks: NDArray[Any]) -> float:
    shifted = logits - logits.max(1, keepdims=True)
    chosen = shifted[np.arange(len(logits)), chunks[:, CHUNK // 2 + 1 :].ravel()]
    return float(np.exp(np.mean(np.log(np.exp(shifted).sum(1, np.float64)) - chosen)))


def chunks_of(text: str) -> NDArray[Any]:
    from tokenizers import Tokenizer

    tokens = Tokenizer.from_pretrained(NETWORKS["smollm2"].source).encode(text).ids
    count = min(len(tokens) // CHUNK, MOST_CHUNKS)
    if count < 2:
        raise SystemExit(f"--text needs {2 * CHUNK} tokens or more, and has {len(tokens)}")
    return np.reshape(tokens[: count * CHUNK], (count, CHUNK))
