import numpy as np
import onnx
import pytest
from onnx_checks import assert_same, float32, model_of

import tenon
from tenon import backend

NEGATE = model_of("(float[n] x) => (float[n] y) { y = Neg(x) }")


def test_results_go_by_position_and_by_name():
    prepared = backend.prepare(NEGATE)
    for inputs in ([float32([1, 2])], {"x": float32([1, 2])}, float32([1, 2])):
        results = prepared.run(inputs)
        assert_same(results[0], float32([-1, -2]))
        assert results["y"] is results[0]
    assert_same(backend.run_model(NEGATE, [float32([3])])[0], float32([-3]))


def test_runs_one_node():
    node = onnx.helper.make_node("Clip", ["x", "", "high"], ["y"])
    assert_same(backend.run_node(node, [float32([1, 5]), np.float32(2)])[0], float32([1, 2]))


def test_says_what_it_supports():
    assert backend.supports_device("CPU")
    assert backend.is_compatible(NEGATE)
    assert not backend.is_compatible(model_of("(float[n] x) => (float[n] y) { y = Odd(x) }"))
    with pytest.raises(tenon.CompileError, match="CUDA"):
        backend.prepare(NEGATE, "CUDA")
