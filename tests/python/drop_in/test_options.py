import threading

import numpy as np
import onnx
import onnxruntime
import pytest

import tenon

GRAPH = "g (float[n] x) => (float[n] y) { y = Neg(x) }"


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("session.load_model_format", "ORT"),
        ("session.save_model_format", "ORT"),
        ("session.disable_cpu_ep_fallback", "1"),
        ("ep.context_enable", "1"),
    ],
)
def test_an_entry_that_cannot_be_followed_is_refused(parse, tmp_path, key, value):
    options = tenon.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "copy")
    options.add_session_config_entry(key, value)
    with pytest.raises(tenon.OptionError, match="Tenon cannot"):
        tenon.InferenceSession(parse(GRAPH).SerializeToString(), options)
    assert not list(tmp_path.iterdir())


def test_a_free_dim_is_fixed_in_a_compiled_model_too(parse, tmp_path):
    tenon.compile(parse(GRAPH)).save(path := tmp_path / "model.tenon")
    options = tenon.SessionOptions()
    options.add_free_dimension_override_by_name("n", 2)
    session = tenon.InferenceSession(path, options)
    assert session.get_inputs()[0].shape == [2]
    assert session.run(None, {"x": [1, 2]})[0].tolist() == [-1, -2]
    with pytest.raises(tenon.InputError, match="is 3, and the options fix it at 2"):
        session.run(None, {"x": [1, 2, 3]})


def test_a_session_takes_onnxruntimes_own_options_and_values(parse, tmp_path, compiles):
    onnx.save(parse(GRAPH), path := tmp_path / "model.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 3
    options.add_session_config_entry("tenon.disable", "fuse")
    session = tenon.InferenceSession(path, options)
    assert (session._model_path, session._usual.threads) == (str(path), 3)
    assert "--disable=fuse" in compiles[0][0]
    feed = {"x": onnxruntime.OrtValue.ortvalue_from_numpy(np.float32([1]))}
    assert session.run(None, feed, onnxruntime.RunOptions())[0].tolist() == [-1]


def test_onnxruntimes_terminate_stops_a_running_call(parse):
    endless = """g (int64 n, float x) => (float y) { y = Loop(n, "", x) <body =
        b (int64 i, bool go, float a) => (bool go, float c) { c = Cos(a) }> }"""
    session = tenon.InferenceSession(parse(endless).SerializeToString())
    options = onnxruntime.RunOptions()
    threading.Timer(0.1, setattr, (options, "terminate", True)).start()
    with pytest.raises(tenon.RunError, match="cancelled"):
        session.run(None, {"n": 2**62, "x": 0}, options)
    assert options.terminate
    options.terminate = False
    assert session.run(None, {"n": 1, "x": 0}, options) == [1]
