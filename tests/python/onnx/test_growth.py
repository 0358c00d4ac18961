"""Dims stay small however many layers a model has."""

import numpy as np
import pytest
from onnx_checks import check, floats, int64, model_of

import tenon


def masked_layers(count):
    """As tf2onnx writes attention: the mask has its own batch, and a reshape takes the input's."""
    layers = "".join(
        f"""m{n} = Mul(x{n}, mask)  r{n} = Reshape(m{n}, target)  s{n} = Add(x{n}, r{n})
            x{n + 1} = Tanh(s{n})  """
        for n in range(count)
    )
    text = f"""(float[b, s, 4] x0, float[mb, 1, 1] mask) => (float[?, ?, 4] x{count}) {{
      batch = Shape<end = 1>(x0)  target = Concat<axis = 0>(batch, rest)  {layers} }}"""
    return model_of(text, rest=int64([-1, 4]))


def test_a_quotient_of_a_quotient_becomes_a_symbol():
    runs = [[floats(b, s, 4), floats(mb, 1, 1)] for b, s, mb in [(1, 1, 1), (3, 5, 3), (2, 7, 1)]]
    model = check(masked_layers(40), *runs)
    assert len(str(model.outputs[0].shape)) < 100
    with pytest.raises(tenon.Error, match="cannot broadcast"):
        model.run([floats(1, 2, 4), floats(3, 1, 1)])


def test_the_symbol_has_the_value_of_the_quotient():
    text = """(float[a] x, float[b] p, float[c] q) => (float[?, ?] y) {
      first = Shape(p)  second = Shape(q)
      outer = Concat<axis = 0>(first, rest)  h = Reshape(x, outer)
      row = ReduceSum<keepdims = 0>(h, zero)  longer = Concat<axis = 0>(row, p)
      inner = Concat<axis = 0>(second, rest)  y = Reshape(longer, inner) }"""
    runs = [[floats(a), floats(b), floats(c)] for a, b, c in [(24, 2, 7), (6, 1, 1), (9, 3, 2)]]
    model = check(model_of(text, rest=int64([-1]), zero=int64([0])), *runs)
    assert "/" not in str(model.outputs[0].shape)
    with pytest.raises(tenon.Error, match="cannot reshape"):
        model.run([np.zeros(size, np.float32) for size in (24, 2, 5)])
