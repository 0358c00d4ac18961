"""Writes a seeded BERT that tf2onnx converts from TensorFlow, with TensorFlow's results.

It runs as a program: `python -m tenon.suite.tensorflow_bert FILE width=768 layers=12 ...`.
"""

import math
import sys
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tf2onnx

from tenon.suite.samples import write_sample

OPSET = 12
POSITIONS = 512
SHAPES = ((1, 6), (3, 37), (4, 16))
INPUTS = ("input_ids", "attention_mask", "token_type_ids")


class Bert:
    """In the ops that Keras's layers use: tensordot, moments and batch_normalization."""

    def __init__(self, width: int, layers: int, heads: int, words: int) -> None:
        self._width, self._layers, self._heads, self._words = width, layers, heads, words
        self._random = np.random.default_rng(0)
        self._weights: dict[str, Any] = {}

    def __call__(self, ids: Any, mask: Any, types: Any) -> dict[str, Any]:
        positions = tf.range(tf.shape(ids)[1])[tf.newaxis]
        x = self._embed("words", ids, self._words) + self._embed("types", types, 2)
        x = self._normalise("embedding", x + self._embed("positions", positions, POSITIONS))
        bias = (1.0 - tf.cast(mask[:, tf.newaxis, tf.newaxis], tf.float32)) * -10000.0
        for layer in range(self._layers):
            x = self._normalise(f"{layer}.attention", x + self._attend(layer, x, bias))
            inner = tf.nn.gelu(self._dense(f"{layer}.up", x, 4 * self._width), approximate=True)
            x = self._normalise(f"{layer}.output", x + self._dense(f"{layer}.down", inner))
        return {"output0": x, "output1": tf.tanh(self._dense("pooler", x[:, 0]))}

    def _weight(self, name: str, *shape: int, mean: float = 0) -> Any:
        if name not in self._weights:
            self._weights[name] = mean + 0.02 * self._random.standard_normal(shape, np.float32)
        return self._weights[name]

    def _embed(self, name: str, indices: Any, count: int) -> Any:
        return tf.gather(self._weight(name, count, self._width), indices)

    def _dense(self, name: str, x: Any, width: int | None = None) -> Any:
        width = width or self._width
        product = tf.tensordot(x, self._weight(name, x.shape[-1], width), 1)
        return tf.nn.bias_add(product, self._weight(f"{name}.bias", width))

    def _normalise(self, name: str, x: Any) -> Any:
        mean, variance = tf.nn.moments(x, [2], keepdims=True)
        offset = self._weight(f"{name}.offset", self._width)
        scale = self._weight(f"{name}.scale", self._width, mean=1)
        return tf.nn.batch_normalization(x, mean, variance, offset, scale, 1e-12)

    def _attend(self, layer: int, x: Any, bias: Any) -> Any:
        batch, size = tf.shape(x)[0], self._width // self._heads

        def split(name: str) -> Any:
            heads = tf.reshape(self._dense(f"{layer}.{name}", x), (batch, -1, self._heads, size))
            return tf.transpose(heads, (0, 2, 1, 3))

        scores = tf.matmul(split("query"), split("key"), transpose_b=True) / math.sqrt(size)
        mixed = tf.transpose(tf.matmul(tf.nn.softmax(scores + bias), split("value")), (0, 2, 1, 3))
        return self._dense(f"{layer}.mix", tf.reshape(mixed, (batch, -1, self._width)))


def export(file: Path, sizes: dict[str, int]) -> None:
    model, random = Bert(**sizes), np.random.default_rng(1)
    for number, (batch, length) in enumerate(SHAPES, 1):
        lengths = length - np.arange(batch) * length // (batch + 1)
        ids, types = (random.integers(0, end, (batch, length)) for end in (sizes["words"], 2))
        arrays = [
            each.astype(np.int32) for each in (ids, np.arange(length) < lengths[:, None], types)
        ]
        outputs = {name: value.numpy() for name, value in model(*map(tf.constant, arrays)).items()}
        write_sample(file.parent, number, dict(zip(INPUTS, arrays, strict=True)), outputs)
    signature = [tf.TensorSpec((None, None), tf.int32, name) for name in INPUTS]
    function = tf.function(model.__call__, autograph=False)
    tf2onnx.convert.from_function(function, signature, opset=OPSET, output_path=str(file))


if __name__ == "__main__":
    settings = (argument.split("=") for argument in sys.argv[2:])
    export(Path(sys.argv[1]), {name: int(size) for name, size in settings})
