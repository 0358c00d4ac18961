"""A small transformer encoder with seeded weights, and MiniLM's inputs."""

import re
import zlib

import numpy as np
import onnx
import onnx.parser

VOCABULARY = 4096
WIDTH = 128
HEADS = 4
LAYERS = 2

GRAPH = """
<ir_version: 9, opset_import: ["": 20]>
encoder (int64[batch, seq] input_ids, int64[batch, seq] attention_mask,
         int64[batch, seq] token_type_ids) => (float[batch, seq, {width}] last_hidden_state)
<int64[4] by_head = {{0, 0, {heads}, {head_size}}}, int64[3] merged = {{0, 0, {width}}},
 int64[2] head_axes = {{1, 2}}, float scale = {{{scale}}}, float zero = {{0}}, float low = {{-1e9}}>
{{
  word = Gather(words, input_ids)
  kind = Gather(kinds, token_type_ids)
  x0 = Add(word, kind)
  is_token = Cast<to = 9>(attention_mask)
  flat_bias = Where(is_token, zero, low)
  bias = Unsqueeze(flat_bias, head_axes)
  {layers}
  last_hidden_state = Identity(x{last})
}}
"""

PROJECTION = """
  flat_{part}{n} = MatMul(x{n}, w_{part}{n})
  split_{part}{n} = Reshape(flat_{part}{n}, by_head)
  {part}{n} = Transpose<perm = {order}>(split_{part}{n})
"""
ORDERS = {"query": [0, 2, 1, 3], "key": [0, 2, 3, 1], "value": [0, 2, 1, 3]}

LAYER = """
  products{n} = MatMul(query{n}, key{n})
  scores{n} = Mul(products{n}, scale)
  masked{n} = Add(scores{n}, bias)
  attention{n} = Softmax(masked{n})
  heads{n} = MatMul(attention{n}, value{n})
  by_token{n} = Transpose<perm = [0, 2, 1, 3]>(heads{n})
  joined{n} = Reshape(by_token{n}, merged)
  attended{n} = MatMul(joined{n}, w_output{n})
  first_sum{n} = Add(x{n}, attended{n})
  middle{n} = LayerNormalization(first_sum{n}, gain)
  wide{n} = MatMul(middle{n}, w_up{n})
  active{n} = Gelu(wide{n})
  narrow{n} = MatMul(active{n}, w_down{n})
  second_sum{n} = Add(middle{n}, narrow{n})
  x{next} = LayerNormalization(second_sum{n}, gain)
"""


def build() -> bytes:
    """The model as an ONNX file."""
    random = np.random.default_rng(0)
    weights = {
        "words": random.normal(0, 1, (VOCABULARY, WIDTH)),
        "kinds": random.normal(0, 0.02, (2, WIDTH)),
        "gain": np.ones(WIDTH),
    }
    sizes = dict.fromkeys([*ORDERS, "output"], (WIDTH, WIDTH))
    sizes |= {"up": (WIDTH, 4 * WIDTH), "down": (4 * WIDTH, WIDTH)}
    layers = ""
    for n in range(LAYERS):
        weights |= {f"w_{part}{n}": random.normal(0, 0.03, size) for part, size in sizes.items()}
        for part, order in ORDERS.items():
            layers += PROJECTION.format(part=part, n=n, order=order)
        layers += LAYER.format(n=n, next=n + 1)

    size = WIDTH // HEADS
    model = onnx.parser.parse_model(
        GRAPH.format(
            width=WIDTH, heads=HEADS, head_size=size, scale=size**-0.5, layers=layers, last=LAYERS
        )
    )
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(array.astype(np.float32), name)
        for name, array in weights.items()
    )
    return bytes(model.SerializeToString())


def tokenize(sentence: str) -> list[int]:
    words = re.findall(r"\w+", sentence.lower())
    return [zlib.crc32(word.encode()) % VOCABULARY for word in words]
