"""Exports compute what ONNX Runtime does, through upstream MLIR. All cases share one process."""

import mlir_runner
import numpy as np
import pytest
from export_cases import CASES
from mlir_runner import linalg_of
from onnx_checks import (
    Input,
    assert_same,
    float32,
    floats,
    int64,
    model_of,
    node_model,
    onnx_runtime,
)


@pytest.fixture(scope="module")
def results():
    jobs = [(linalg_of(model), calls) for model, *calls in CASES.values()]
    return dict(zip(CASES, mlir_runner.run_all(jobs), strict=True))


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_onnx_runtime(name, results):
    model, *calls = CASES[name]
    reference = onnx_runtime(model)
    names = [value.name for value in model.graph.input]
    for inputs, got in zip(calls, results[name], strict=True):
        assert_same(got, reference.run(None, dict(zip(names, inputs, strict=True))))


def test_what_arith_leaves_undefined_has_the_cores_meaning():
    model = model_of("""(int32[n] a, int32[n] b, float[m] x) => (quotient, power, whole, byte) {
      quotient = Div(a, b)
      power = Pow(a, b)
      whole = Cast<to = 6>(x)
      byte = Cast<to = 2>(x)
    }""")
    least, most = -(2**31), 2**31 - 1
    a, b = np.array([[least, -7, 0, -1], [-1, 2, -3, -3]], np.int32)
    [results] = mlir_runner.run(linalg_of(model), [a, b, float32([np.nan, 3e9, -3e9, -1.9])])
    assert [each.tolist() for each in results] == [
        [least, -3, 0, 0],
        [0, 49, 0, -1],
        [0, most, least, -1],
        [0, 255, 0, 0],
    ]


@pytest.mark.parametrize(
    ("model", "inputs", "words"),
    [
        (node_model("Add", [Input("a"), Input("b")]), [floats(2), floats(3)], "cannot broadcast"),
        (
            node_model("Add", [Input("a"), Input("a")]),
            [floats(2), floats(1)],
            "axis 0 of the input",
        ),
        (
            node_model("Gather", [floats(3), Input("n", dtype=np.int64)]),
            [int64([0, 3])],
            "Gather node 'n': index",
        ),
    ],
)
def test_a_requirement_is_an_assertion(model, inputs, words):
    with pytest.raises(mlir_runner.Failure, match=words):
        mlir_runner.run(linalg_of(model), inputs)


@pytest.mark.parametrize("length", ["n", 1_000_003])
def test_a_long_sum_does_not_drift(length):
    model = model_of(f"(float[2, {length}] x) => (y) {{ y = ReduceMean<keepdims = 0>(x) }}")
    [[mean]] = mlir_runner.run(linalg_of(model), [np.full((2, 1_000_003), 200.3, np.float32)])
    assert abs(mean - 200.3) < 2e-3
