"""Small models for the tests of the debugging commands."""

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

WIDTH = 48

LAYER = """
    [product{n}] p{n} = MatMul(h{m}, w{n})
    [size{n}] s{n} = Shape(p{n})
    [soft{n}] a{n} = Softmax<axis = -1>(p{n})
    [view{n}] v{n} = Reshape(a{n}, s{n})
    [leaky{n}] l{n} = LeakyRelu<alpha = 0.1>(p{n})
    [sum{n}] t{n} = Add(v{n}, l{n})
    [squash{n}] h{n} = Tanh(t{n})
"""


def parse(graph, **weights):
    model = onnx.parser.parse_model('<ir_version: 9, opset_import: ["": 18, "acme": 1]>' + graph)
    model.graph.initializer.extend(numpy_helper.from_array(v, name) for name, v in weights.items())
    return model


def network(*edits, layers=6):
    """An embedding and some layers. Each edit is an old and a new piece of its text."""
    body = "".join(LAYER.format(n=n + 1, m=n) for n in range(layers))
    text = f"""network (int64[batch, seq] ids) => (float[batch, seq, {WIDTH}] h{layers})
        {{ [embed] h0 = Gather(table, ids) {body} }}"""
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    random = np.random.default_rng(0)
    weights = {
        f"w{n + 1}": random.standard_normal((WIDTH, WIDTH), np.float32) / 5 for n in range(layers)
    }
    return parse(text, table=random.standard_normal((30, WIDTH), np.float32), **weights)


def save(model, path="model.onnx"):
    onnx.save(model, path)
    return path
