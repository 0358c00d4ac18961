import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_checks import floats, model_of

import tenon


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


def test_a_simulation_says_what_it_is_and_names_the_kernels(command, layers):
    text = command(*layers, "--simulate-threads", 32).stdout
    assert "Simulation of 32 threads: the speed-up is at most" in text
    assert "memory bandwidth" in text and "between kernels" in text
    assert any("[5, 48]" in line and r"dense\x1b[2J" in line for line in text.splitlines())


def test_a_simulation_needs_a_number_of_threads(command, layers):
    assert "from 1 to 4096" in command(*layers, "--simulate-threads", 0, status=2).stderr


def test_a_simulation_cuts_kernels_for_its_threads_and_keeps_the_results():
    source = model_of("(float[n, 256] x) => (y) { y = MatMul(x, w) }", w=floats(256, 512))
    session, inputs = tenon.compile(source, threads=1).session(), [floats(256, 256)]
    [expected] = session.run(inputs)
    native, counts = session._native, {}
    native.set_profiling(True)
    for threads in (1, 32, 0):
        native.simulate_threads(threads)
        np.testing.assert_array_equal(session.run(inputs)[0], expected)
        counts[threads] = sum(map(len, native.pieces()))
    assert 0 == counts[0] < counts[1] < counts[32]
    with pytest.raises(tenon.RunError, match="from 0 to 4096"):
        native.simulate_threads(-1)


def test_a_simulation_of_a_call_without_elements_gives_a_report(command):
    onnx.save(model_of("(float[n] x) => (y) { y = Identity(x) }"), "empty.onnx")
    result = command("bench", "empty.onnx", "--dim=n=0", "--seconds=0.01", "--simulate-threads=4")
    assert "Simulation of 4 threads" in result.stdout
