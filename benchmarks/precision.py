"""What `--precision 16` costs in quality: MiniLM's embeddings, and SmolLM2's perplexity."""

import argparse
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tenon
from benchmarks.catalog import NETWORKS
from benchmarks.compilation import compiled
from benchmarks.generation.quality import chunks_of, logits_of, perplexity_of
from benchmarks.table import Table


def _embeddings(model: tenon.Model, text: str) -> NDArray[Any]:
    """Of each sentence: the mean over its tokens, with a norm of 1."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_pretrained(NETWORKS["minilm"].source)
    tokenizer.no_padding()
    means = []
    for sentence in re.split(r"(?<=\.)\s+", text.strip()):
        ids = np.array([tokenizer.encode(sentence).ids])
        inputs = [ids, np.ones_like(ids), np.zeros_like(ids)][: len(model.inputs)]
        means.append(model.run(inputs)[0][0].mean(0, np.float64))
    embeddings: NDArray[Any] = means / np.linalg.norm(means, axis=1, keepdims=True)
    return embeddings


def report(options: argparse.Namespace) -> None:
    text = options.text.read_text(encoding="utf-8")
    table = Table("Precision", ["MiniLM: least cosine with f32", "SmolLM2: perplexity"])
    embeddings = {}
    for precision in (32, 16):
        own = argparse.Namespace(**vars(options) | {"precision": precision})
        with compiled("minilm", own) as compilation:
            embeddings[precision] = _embeddings(compilation.load(options.threads), text)
        with compiled("smollm2", own, ["--last-logits"]) as compilation:
            logits = logits_of(compilation.load(options.threads).session(), chunks_of(text))
        perplexity = perplexity_of(logits, chunks_of(text))
        cosine = (embeddings[precision] * embeddings[32]).sum(1).min()
        table.add(str(precision), [f"{cosine:.8f}", f"{perplexity:.4f}"])
