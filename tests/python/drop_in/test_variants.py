"""The compiles that come after a session has begun."""

import pickle
import threading

import numpy as np
import onnx
import pytest

import tenon
import tenon.compiler.compile

X = np.float32([1, 2])
JOIN = "g (float[n] a, float[n] b) => (float[?] c) { c = Concat<axis = 0>(a, b) }"
UNEQUAL = {"a": X, "b": X[:1]}


def test_a_session_keeps_its_model_when_the_file_changes_or_goes(parse, tmp_path):
    onnx.save(parse("g (float[] x) => (float[] y) { y = Neg(x) }"), path := tmp_path / "m.onnx")
    session = tenon.InferenceSession(path)
    onnx.save(parse("g (float[] x) => (float[] y) { y = Add(x, x) }"), path)
    assert session.run(None, {"x": X})[0].tolist() == [-1, -2]
    path.unlink()
    assert pickle.loads(pickle.dumps(session)).run(None, {"x": X[None]})[0].tolist() == [[-1, -2]]


def test_a_changed_file_that_was_not_kept_is_not_compiled(parse, tmp_path):
    onnx.save(parse(JOIN), path := tmp_path / "m.onnx")
    session = tenon.InferenceSession(path)
    onnx.save(parse(JOIN.replace("(a, b)", "(b, b, a)")), path)
    with pytest.raises(tenon.InputError, match="must have one size"):
        session.run(None, UNEQUAL)
    assert session.run(None, {"a": X, "b": -X})[0].tolist() == [1, 2, -1, -2]


def test_changed_external_data_is_not_compiled(parse, tmp_path):
    model = parse("g (float[] x) => (float[] y) { y = Mul(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(X, "w"))
    options = {"save_as_external_data": True, "location": "weights", "size_threshold": 0}
    onnx.save(model, tmp_path / "m.onnx", **options)
    session = tenon.InferenceSession(tmp_path / "m.onnx")
    np.ones(3, np.float32).tofile(tmp_path / "weights")
    with pytest.raises(tenon.CompileError, match=r"external data.*has changed"):
        session.run(None, {"x": X})


@pytest.mark.parametrize(("names", "more"), [(("batch", "seq"), 1), (("?", "None"), 0)])
def test_bad_requests_cost_at_most_one_compile(parse, cache, compiles, names, more):
    model = parse("g (float[m, n] a, float[m, n] b) => (float[?, ?] c) { c = Add(a, b) }")
    for each in model.graph.input:
        for dim, name in zip(each.type.tensor_type.shape.dim, names, strict=True):
            dim.dim_param = name
    session = tenon.InferenceSession(model.SerializeToString())
    for shape in [(3, 4), (2, 5), (3, 5)]:
        with pytest.raises(tenon.InputError):
            session.run(None, {"a": np.ones((2, 4), "f"), "b": np.ones(shape, "f")})
    assert len(compiles) == 1 + more


def test_a_compile_that_fails_is_not_repeated(parse, cache, compiles):
    model = parse("g (float[] x) => (float[] y) { y = Softmax<axis = 3>(x) }")
    session = tenon.InferenceSession(model.SerializeToString())
    for _ in range(2):
        with pytest.raises(tenon.CompileError, match="axis"):
            session.run(None, {"x": X})
    assert len(compiles) == 1


def test_limits_end_the_wait_for_a_compile_which_serves_later_calls(
    parse, cache, compiles, monkeypatch
):
    session = tenon.InferenceSession(parse(JOIN).SerializeToString())
    may_start, run = threading.Event(), tenon.compiler.compile.run_compiler

    def held_back(*arguments, **settings):
        may_start.wait(60)
        run(*arguments, **settings)

    monkeypatch.setattr(tenon.compiler.compile, "run_compiler", held_back)
    with tenon.Limits(timeout=0.2), pytest.raises(tenon.DeadlineError):
        session.run(None, UNEQUAL)
    options = tenon.RunOptions()
    options.terminate = True
    with pytest.raises(tenon.RunError, match="cancelled"):
        session.run(None, UNEQUAL, options)
    may_start.set()
    assert session.run(None, UNEQUAL, tenon.RunOptions())[0].tolist() == [1, 2, 1]
    assert len(compiles) == 2
