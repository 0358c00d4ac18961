"""Run by `test_overlay.py`. The imports come before the patch, as they do in most programs."""

import gc
import importlib
import pickle

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnxruntime import InferenceSession
from onnxruntime.capi import onnxruntime_pybind11_state as state

import tenon
from tenon.drop_in.foreign import original_session_class

Original = ort.InferenceSession
NEGATE = "g (float[n] x) => (float[n] y) { y = Neg(x) }"
STRINGS = "g (string[n] x) => (string[n] y) { y = Identity(x) }"
LAYER = """g (float[n, 2] x) => (float[n, 2] y) <float[2, 2] w = {0.123456, 2, 3, 4}>
    { v = Neg(w) y = MatMul(x, v) }"""
X = np.float32([1, 2])


class Early(InferenceSession):
    def run(self, names, feed):
        self._options = self._run = "the subclass's own"
        return super().run(names, feed)[0] * 2


@pytest.fixture(autouse=True)
def patched(cache):
    tenon.patch_onnxruntime()


@pytest.fixture
def save(parse, tmp_path):
    def write(graph):
        onnx.save(parse(graph), path := tmp_path / "model.onnx")
        return path

    return write


def test_names_and_subclasses_from_before_the_patch_run_on_tenon(save, compiles):
    session = Early(path := save(NEGATE), providers=ort.get_available_providers())
    assert session.run(None, {"x": X}).tolist() == [-2, -4]
    assert len(compiles) == 1
    assert InferenceSession is ort.InferenceSession and isinstance(session, Original)
    assert (session._model_path, session._providers) == (str(path), ["CPUExecutionProvider"])
    assert original_session_class() is Original


def test_options_that_cannot_be_read_back_are_followed_or_refused(save):
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("n", 3)
    session = ort.InferenceSession(path := save(LAYER), options)
    assert session.get_inputs()[0].shape == [3, 2]
    assert session.get_session_options() is options

    options.add_initializer("w", weight := ort.OrtValue.ortvalue_from_numpy(np.eye(2, dtype="f")))
    with pytest.raises(state.Fail, match="'w' must be in the model's files"):
        ort.InferenceSession(path, options)
    assert weight.is_tensor()


def test_an_adapter_is_refused_or_stays_with_onnxruntime(save, tmp_path):
    stored, path = ort.AdapterFormat(), str(tmp_path / "double.onnx_adapter")
    stored.set_parameters({"w": ort.OrtValue.ortvalue_from_numpy(np.float32([2]))})
    stored.export_adapter(path)
    (adapter := ort.LoraAdapter()).Load(path)
    (options := ort.RunOptions()).add_active_adapter(adapter)
    model = save("g (float[n] x, float[1] w) => (float[n] y) <float[1] w = {1}> { y = Mul(x, w) }")
    with pytest.raises(state.Fail, match="no adapters"):
        ort.InferenceSession(model).run(None, {"x": X}, options)
    tenon.patch_onnxruntime(fallback=True)
    assert ort.InferenceSession(model).run(None, {"x": X}, options)[0].tolist() == [2, 4]


def test_compiler_options_reach_each_session_unless_it_has_its_own(save, compiles):
    with pytest.raises(tenon.OptionError):
        tenon.patch_onnxruntime(precision=7)
    tenon.patch_onnxruntime(precision=16)
    ort.InferenceSession(path := save(LAYER))
    options = ort.SessionOptions()
    options.add_session_config_entry("tenon.precision", "32")
    ort.InferenceSession(path, options)
    assert ["--precision=16" in flags for [flags] in compiles] == [True, False]


PICK = "g (float[n] x, int64[m] i) => (float[m] y) { y = Gather(x, i) }"
ADD = "g (float[n] x, float[m] i) => (float[k] y) { y = Add(x, i) }"


@pytest.mark.parametrize(
    ("graph", "names", "feed"),
    [
        (NEGATE, None, {}),
        (NEGATE, ["z"], {"x": X}),
        (NEGATE, None, {"x": X, "z": X}),
        (NEGATE, None, {"x": X.astype(int)}),
        (NEGATE, None, {"x": X[None]}),
        (PICK, None, {"x": X, "i": np.int64([2])}),
        (ADD, None, {"x": X, "i": np.ones(3, "f")}),
        ("g (float[n] x) => (float[n] y) { y = Unheard(x) }", None, {}),
        (b"no model", None, {}),
        (None, None, {}),
    ],
)
def test_an_error_is_of_the_class_that_onnxruntime_raises(save, tmp_path, graph, names, feed):
    model = save(graph) if isinstance(graph, str) else graph or tmp_path / "missing.onnx"
    with pytest.raises(Exception) as theirs:
        Original(model).run(names, feed)
    with pytest.raises(theirs.type) as ours:
        ort.InferenceSession(model).run(names, feed)
    copy = pickle.loads(pickle.dumps(ours.value))
    assert isinstance(copy, tenon.Error) and str(copy) == str(ours.value)


def test_a_refused_model_is_an_error_or_stays_with_onnxruntime(save, caplog):
    with pytest.raises(tenon.CompileError, match="string"):
        ort.InferenceSession(path := save(STRINGS))
    tenon.patch_onnxruntime(fallback=True)
    assert Early(path).run(None, {"x": np.array(["a"], object)}).tolist() == ["aa"]
    [line] = caplog.messages
    assert f"'{path}' stays with ONNX Runtime" in line and "string" in line and "\n" not in line
    session = ort.InferenceSession(path)
    assert session.get_inputs()[0].type == "tensor(string)" and session.io_binding()._iobinding


def test_a_model_that_is_refused_at_its_first_call_falls_back_then(parse, caplog):
    model = parse("g (float[n] x) => (string[n] y) { y = Cast<to = 8>(x) }")
    model.graph.input[0].type.tensor_type.ClearField("shape")
    tenon.patch_onnxruntime(fallback=True)
    session = ort.InferenceSession(model.SerializeToString())
    for _ in range(2):
        assert session.run(None, {"x": X})[0].tolist() == ["1", "2"]
    assert len(caplog.messages) == 1


def test_values_and_bindings_pass_between_the_engines(save):
    session, original = ort.InferenceSession(path := save(NEGATE)), Original(path)
    [value] = session.run_with_ort_values(None, {"x": ort.OrtValue.ortvalue_from_numpy(X)})
    assert isinstance(value, ort.OrtValue)
    assert original.run_with_ort_values(None, {"x": value})[0].numpy().tolist() == [1, 2]

    binding, memory = ort.IOBinding(session), np.zeros(2, "f")
    binding.bind_ortvalue_input("x", value)
    binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_numpy(memory))
    del value
    gc.collect()
    session.run_with_iobinding(binding)
    assert memory.tolist() == binding.get_outputs()[0].numpy().tolist() == [1, 2]


def test_set_seed_repeats_the_random_numbers(save):
    path = save("g (float[n] x) => (float[n] y) { y = RandomNormalLike(x) }")

    def draw(seed):
        ort.set_seed(seed)
        return ort.InferenceSession(path).run(None, {"x": X})[0].tolist()

    assert draw(1) == draw(1) != draw(2)


def test_the_quantiser_still_gets_an_optimised_graph(save, tmp_path, compiles):
    from onnxruntime.quantization import quant_pre_process, quantize_dynamic

    quant_pre_process(save(LAYER), folded := tmp_path / "folded.onnx", skip_symbolic_shape=True)
    assert [node.op_type for node in onnx.load(folded).graph.node] == ["MatMul"]
    quantize_dynamic(folded, small := tmp_path / "small.onnx")
    [got] = InferenceSession(small).run(None, {"x": X[None]})
    # Weights and inputs are each rounded to 8 bits.
    np.testing.assert_allclose(got, [[-6.123456, -10]], rtol=2 / 127)
    assert len(compiles) == 1


def test_a_program_can_open_the_optimised_file_that_it_asked_for(save, tmp_path, compiles):
    options = ort.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    ort.InferenceSession(save(LAYER), options)
    [got] = ort.InferenceSession(options.optimized_model_filepath).run(None, {"x": X[None]})
    np.testing.assert_allclose(got, [[-6.123456, -10]], rtol=1e-6)
    assert len(compiles) == 2
    assert options.graph_optimization_level == ort.GraphOptimizationLevel.ORT_ENABLE_ALL


def test_bytes_are_cached_only_if_a_package_ships_them_or_on_request(
    save, parse, tmp_path, monkeypatch, cache
):
    (package := tmp_path / "shipper").mkdir()
    (package / "__init__.py").write_text(
        "import onnxruntime\ndef open(model): onnxruntime.InferenceSession(model)"
    )
    monkeypatch.syspath_prepend(tmp_path)
    shipped = save(NEGATE).rename(package / "model.onnx").read_bytes()
    secret = parse(NEGATE.replace("Neg", "Abs")).SerializeToString()
    counts = []
    for model, cache_bytes in [(secret, False), (shipped, False), (secret, True)]:
        tenon.patch_onnxruntime(cache_bytes=cache_bytes)
        importlib.import_module("shipper").open(model)
        counts.append(len(list(cache.glob("*.tenon"))))
    assert counts == [0, 1, 2]
    assert ort.InferenceSession(secret).run(None, {"x": X})[0].tolist() == [1, 2]
