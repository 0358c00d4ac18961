"""Products whose weights are chosen from a stack at run time."""

import ml_dtypes
import numpy as np
import pytest
from cpu_checks import TARGETS, check_kernels
from onnx_checks import Input, floats, integers, model_of, node_model

import tenon

EXPERTS, DEPTH = 6, 64


def chosen(weights):
    text = f"""(float[n, m, {DEPTH}] x, int64[n] ids) => (y) {{
      matrices = Gather(w, ids)
      y = MatMul(x, matrices)
    }}"""
    return model_of(text, w=weights)


def runs():
    sizes = [(1, 1), (4, 1), (5, 3), (200, 1)]
    return [[floats(n, m, DEPTH), integers(-EXPERTS, EXPERTS, n)] for n, m in sizes]


def bits_per_weight(model, weights):
    return model.summary["weight_bytes"] * 8 / weights.size


@pytest.mark.parametrize("target", TARGETS)
def test_each_row_takes_the_matrix_that_it_names(tmp_path, target):
    check_kernels(chosen(floats(EXPERTS, DEPTH, 83)), runs(), tmp_path, target)


@pytest.mark.parametrize(
    ("options", "bits", "tolerance"),
    [
        ({}, 16, 2e-5),
        ({"precision": 16}, 16, 1e-3),
        ({"quantize_weights": "int8"}, 8.5, 0.02),
        ({"quantize_weights": "int4"}, 4.375, 0.2),
    ],
)
def test_a_stack_is_stored_once_in_few_bits(tmp_path, options, bits, tolerance):
    weights = floats(EXPERTS, DEPTH, 128).astype(ml_dtypes.bfloat16).astype(np.float32)
    check_kernels(chosen(weights), runs(), tmp_path, "x86-64-v3", tolerance=tolerance, **options)
    assert bits <= bits_per_weight(tenon.load(tmp_path / "model.tenon"), weights) < bits + 1


def test_the_codes_of_quantized_experts_stay_codes():
    codes = integers(0, 256, EXPERTS, 128, 64, dtype=np.uint8)
    layers = [[codes ^ mask, np.abs(floats(EXPERTS, 128)), None] for mask in (0, 255)]
    arguments = [Input("n", 128), Input("n", EXPERTS), *layers[0], *layers[1]]
    model = tenon.compile(node_model("com.microsoft.QMoE", arguments))
    assert model.summary["weight_bytes"] < 1.2 * 2 * codes.nbytes


def test_an_expert_that_no_row_chose_changes_nothing():
    weights, x = floats(EXPERTS, DEPTH, 20), floats(3, 1, DEPTH)
    weights[[0, 2, 3, 5]] = np.nan
    model = tenon.compile(chosen(weights))
    ids = np.array([4, 1, 4])
    np.testing.assert_allclose(model(x, ids), x @ weights[ids], atol=1e-4, equal_nan=False)
    with pytest.raises(tenon.Error, match="index 6 is out of range for an axis of size 6"):
        model(x, np.array([4, 6, 4]))


def test_layers_of_experts_share_their_memory():
    layers, rows = 8, 4096
    steps = "".join(f"x{layer + 1} = MatMul(x{layer}, matrices)\n" for layer in range(layers))
    text = f"""(float[n, 1, {DEPTH}] x0, int64[n] ids) => (x{layers}) {{
      matrices = Gather(w, ids)
      {steps}
    }}"""
    weights = floats(EXPERTS, DEPTH, DEPTH) / 8
    x, ids = floats(rows, 1, DEPTH), integers(0, EXPERTS, rows)
    model = tenon.compile(model_of(text, w=weights), threads=1)
    with tenon.Limits(memory=layers * x.nbytes):
        result = model(x, ids)
    expected = x @ np.linalg.matrix_power(weights, layers)[ids]
    np.testing.assert_allclose(result, expected, atol=1e-3)
