import json
from pathlib import Path

import onnx
import pytest
from onnx_checks import floats, model_of


@pytest.fixture
def layers(command):
    model = model_of(
        "(float[n, 64] x) => (y) { [first] h = MatMul(x, w) [cut] r = Relu(h) y = Softmax(r) }",
        w=floats(64, 48),
    )
    model.graph.node[0].name = "dense\x1b[2J"
    onnx.save(model, "layers.onnx")
    return "bench", "layers.onnx", "--dim", "n=5", "--seconds", "0.01"


def test_a_profile_names_the_nodes_of_each_kernel(command, layers):
    lines = command(*layers, "--profile").stdout.splitlines()
    assert any("GFLOP/s in f32, and" in line for line in lines)
    (product,) = (line for line in lines if "[5, 48]" in line and "contraction" in line)
    assert r"dense\x1b[2J" in product
    assert product.endswith("+1")


def test_a_trace_has_one_call_in_order(command, layers):
    command(*layers, "--trace", "trace.json")
    first, second = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert (first["cat"], second["cat"]) == ("contraction", "reduction")
    assert first["ts"] + first["dur"] <= second["ts"] + 1e-6
    assert "cut" in first["args"]["nodes"][1]
