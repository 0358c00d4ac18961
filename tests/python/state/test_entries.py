"""Several models in one artifact."""

import numpy as np
import onnx
import pytest
from state.test_carry import noise, parsed

import tenon

WEIGHT = noise(64, 64)


def with_weight(graph, name, weight=WEIGHT):
    model = parsed(graph)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    return model


def prefill():
    graph = "(float[n, 64] x) => (float[n, 64] present) { present = MatMul(x, w) }"
    return with_weight(graph, "w")


def decode(weight=WEIGHT):
    graph = """(float[n, 64] x, float[p, 64] past) => (float[?, 64] logits, float[?, 64] present) {
        new = MatMul(x, copy)
        present = Concat<axis = 0>(past, new)
        logits = Neg(present)
    }"""
    return with_weight(graph, "copy", weight)


PEEK = parsed("(float[p, 64] past) => (float[p, 64] y) { y = Relu(past) }")


def close(got, want):
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4)


def test_equal_weights_are_stored_once():
    other = WEIGHT.copy()
    other[63, 63] += 1
    model = tenon.compile({"prefill": prefill(), "decode": decode(), "other": decode(other)})
    assert list(model.entries) == ["prefill", "decode", "other"]
    assert 2 * WEIGHT.nbytes <= model.summary["weight_bytes"] < 3 * WEIGHT.nbytes
    x, past = noise(3, 64), noise(2, 64)
    close(model(x), x @ WEIGHT)
    for name, weight in [("decode", WEIGHT), ("other", other)]:
        assert [port.name for port in model.entries[name].inputs] == ["x", "past"]
        close(model.entries[name](x, past=past)[1], np.concatenate([past, x @ weight]))


@pytest.mark.parametrize("target", ["host", "x86-64"])
def test_entry_points_share_their_state(target):
    entries = {"prefill": prefill(), "decode": decode(), "peek": PEEK}
    session = tenon.compile(entries, carry="auto", target=target).session()
    with pytest.raises(tenon.InputError, match="'past' has no value yet, and the entry 'peek'"):
        session.entries["peek"]()
    x = noise(9, 64)
    for _ in range(2):
        assert session.entries["prefill"].run([x[:5]]) == []
        for end in range(6, 10):
            close(session.entries["decode"](x[end - 1 : end]), -x[:end] @ WEIGHT)
            close(session.entries["peek"](), np.maximum(x[:end] @ WEIGHT, 0))
    session.truncate(2)
    close(session.entries["decode"](x[2:4]), -x[:4] @ WEIGHT)


def test_an_option_may_be_for_one_entry_point():
    entries = {"prefill": prefill(), "decode": decode()}
    model = tenon.compile(entries, shape={"decode:x": [1, 64]})
    assert [entry.inputs[0].shape for entry in model.entries.values()] == [("n", 64), (1, 64)]
    with pytest.raises(tenon.OptionError, match=r"entry point 'prefill'.*no input 'past'"):
        tenon.compile(entries, shape={"past": ["p", 64]})
    for wrong, fault in [({}, "is empty"), ({"a b": prefill()}, "cannot name an entry point")]:
        with pytest.raises(tenon.OptionError, match=fault):
            tenon.compile(wrong)


def test_the_commands_name_entry_points(command):
    onnx.save(prefill(), "prefill.onnx")
    onnx.save(decode(), "step.onnx")
    assert "-o" in command("compile", "prefill.onnx", "step.onnx", status=2).stderr
    command("compile", "prefill.onnx", "decode=step.onnx", "--carry=auto", "-o", "both.tenon")
    shown = command("inspect", "both.tenon", "--entry=decode").stdout
    assert "prefill" in shown and "appended in place" in shown
    assert "[5, 64]" in command("run", "both.tenon", "--entry=decode", "--dim=p=4").stdout
    assert "'prefill', 'decode'" in command("run", "both.tenon", "--entry=x", status=2).stderr
