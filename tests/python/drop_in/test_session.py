"""Each test is a script for `ort`, which must give the same with Tenon as with ONNX Runtime."""

import io
import json
import pickle
import queue
import threading
import zipfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import tenon
from tenon.drop_in.description import describe
from tenon.formats.protobuf import encode

X = np.arange(8, dtype=np.float32).reshape(2, 4)

TWO = """
    two (float[batch, 4] x, int64[?] picks, float[4] bias)
        => (float[batch, 4] moved, float[?, ?] picked)
    <float[4] bias = {1, 2, 3, 4}>
    { moved = Add(x, bias)  picked = Gather(moved, picks) }"""
FEED = {"x": X, "picks": np.int64([1, 1, 0])}


@pytest.fixture(scope="module")
def two(parse):
    model = parse(TWO)
    model.producer_name, model.domain, model.doc_string = "maker", "org.example", "about ü"
    model.model_version, model.graph.doc_string = 3, "the graph"
    model.graph.input[1].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    onnx.helper.set_model_props(model, {"names": "{0: 'cat'}", "stride": "32"})
    return model.SerializeToString()


def same_in_both(script):
    def plain(value):
        if isinstance(value, np.ndarray):
            return value.dtype, value.shape, value.tolist()
        return [plain(item) for item in value] if isinstance(value, (list, tuple)) else value

    assert plain(script(tenon)) == plain(script(onnxruntime))


def signature(session):
    kinds = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
    return [[(each.name, each.type, each.shape) for each in kind] for kind in kinds]


@pytest.mark.parametrize("form", [bytes, str, Path])
def test_a_session_describes_and_runs_its_model(two, tmp_path, form):
    (tmp_path / "two.onnx").write_bytes(two)

    def script(ort):
        source = two if form is bytes else form(tmp_path / "two.onnx")
        session = ort.InferenceSession(source, providers=["CPUExecutionProvider"])
        meta = session.get_modelmeta()
        return [
            signature(session),
            [getattr(meta, name) for name in dir(onnxruntime.ModelMetadata) if name[0] != "_"],
            [session.get_providers(), session.get_provider_options(), ort.get_device()],
            [session.run(names, FEED) for names in (None, [], ["picked"], ("picked", "moved"))],
            session.run(output_names=None, input_feed={"x": X.tolist(), "picks": [0]}),
        ]

    same_in_both(script)


def test_options_have_the_same_fields_and_values():
    def script(ort):
        options = [ort.SessionOptions(), ort.RunOptions()]
        kinds = onnxruntime.SessionOptions, onnxruntime.RunOptions
        values = [
            getattr(each, name)
            for each, kind in zip(options, kinds, strict=True)
            for name, member in vars(kind).items()
            if isinstance(member, property)
        ]
        enums = ort.GraphOptimizationLevel, ort.ExecutionMode, ort.ExecutionOrder
        members = [{name: int(each) for name, each in kind.__members__.items()} for kind in enums]
        with pytest.raises(AttributeError):
            options[0].intra_op_threads = 1
        return [getattr(value, "value", value) for value in values], members

    same_in_both(script)


def test_options_apply(two, tmp_path):
    def script(ort):
        options = ort.SessionOptions()
        options.intra_op_num_threads = 3
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(tmp_path / f"{ort.__name__}.onnx")
        options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_free_dimension_override_by_name("batch", 2)
        options.add_free_dimension_override_by_denotation("data_batch", 3)
        with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
            providers = [("CUDAExecutionProvider", {"device_id": 0}), "CPUExecutionProvider"]
            session = ort.InferenceSession(two, options, providers)
        results = session.run(None, FEED, ort.RunOptions())
        events = json.loads(Path(session.end_profiling()).read_text())
        with pytest.raises(Exception, match="x"):
            session.run(None, FEED | {"x": X[:1]})
        assert ort is onnxruntime or session._usual.threads == 3
        return [
            signature(session),
            results,
            sum(event["name"] == "model_run" for event in events),
            session.get_session_options().intra_op_num_threads,
            ort.InferenceSession(options.optimized_model_filepath).run(None, FEED),
        ]

    same_in_both(script)


def test_an_initializer_is_overridden_for_one_call(two):
    def script(ort):
        session = ort.InferenceSession(two)
        return [session.run(None, FEED | extra) for extra in ({"bias": X[0]}, {}, {"bias": X[1]})]

    same_in_both(script)


def test_an_input_without_a_shape_takes_any_rank(parse):
    model = parse("g (float[] x) => (float[] y) { y = Neg(x) }").SerializeToString()

    def script(ort):
        session = ort.InferenceSession(model)
        return signature(session), [session.run(None, {"x": x}) for x in (X, X[0], X[:1])]

    same_in_both(script)


def test_dims_of_one_name_may_differ(parse):
    graph = "g (float[n, 4] a, float[n, 4] b) => (float[m, 4] c) { c = Concat<axis = 0>(a, b) }"
    model = parse(graph).SerializeToString()
    same_in_both(lambda ort: ort.InferenceSession(model).run(None, {"a": X, "b": X[:1]}))


def test_one_name_may_stand_for_sizes_that_must_differ(parse):
    model = parse("""
        g (float[n, n] x) => (float[?, ?] y)
        <float[4, 1] right = {1, 2, 3, 4}, float[1, 2] left = {5, 6}>
        { half = MatMul(x, right)  y = MatMul(left, half) }""").SerializeToString()
    same_in_both(lambda ort: ort.InferenceSession(model).run(None, {"x": X}))


def test_a_scalar_may_come_as_an_array_of_one(parse):
    model = parse("g (float[n] x, float s) => (float[n] y) { y = Mul(x, s) }").SerializeToString()
    feed = {"x": X[0], "s": np.float32([3])}
    same_in_both(lambda ort: ort.InferenceSession(model).run(None, feed))


def test_sequences_and_optionals_pass(parse):
    model = parse("""
        g (seq(float[n]) items, optional(float[4]) extra, float[4] x)
            => (seq(float[?]) longer, bool has_extra)
        { longer = SequenceInsert(items, x)  has_extra = OptionalHasElement(extra) }""")

    def script(ort):
        session = ort.InferenceSession(model.SerializeToString())
        feed = {"items": [X[0, :1], X[1]], "x": X[0]}
        extras = {}, {"extra": None}, {"extra": X[0]}
        return signature(session), [session.run(None, feed | extra) for extra in extras]

    same_in_both(script)


def test_values_and_bindings_pass(two):
    def script(ort):
        session = ort.InferenceSession(two)
        values = {name: ort.OrtValue.ortvalue_from_numpy(x.copy()) for name, x in FEED.items()}
        [picked] = session.run_with_ort_values(["picked"], values)
        seen = [picked.numpy(), picked.shape(), picked.data_type(), picked.element_type()]
        seen += [picked.device_name(), picked.is_tensor(), session.run(None, values)]

        binding, place = session.io_binding(), np.zeros_like(X)
        binding.bind_ortvalue_input("x", values["x"])
        binding.bind_input("picks", "cpu", 0, np.int64, [3], FEED["picks"].ctypes.data)
        binding.bind_output("picked")
        binding.bind_output("moved", "cpu", 0, np.float32, place.shape, place.ctypes.data)
        values["x"].update_inplace(-X)
        session.run_with_iobinding(binding)
        return seen, place, binding.copy_outputs_to_cpu(), binding.get_outputs()[0].numpy()

    same_in_both(script)


def test_a_callback_gets_the_results_or_the_error(two):
    def script(ort):
        options, answers = ort.SessionOptions(), queue.Queue()
        options.intra_op_num_threads = 2
        session = ort.InferenceSession(two, options)
        seen = []
        for feed in (FEED, FEED | {"picks": np.int64([7])}):
            session.run_async(None, feed, lambda *answer: answers.put(answer), "mine")
            results, data, error = answers.get(timeout=60)
            seen.append([results, data, bool(error)])
        return seen

    same_in_both(script)


def test_terminate_stops_a_running_call(parse):
    model = parse("""
        count (int64 turns) => (float total) <bool go = {1}, float start = {0}>
        { total = Loop(turns, go, start) <body = step (int64 i, bool more, float sum)
              => (bool again, float next) <float one = {1}>
              { again = Identity(more)  next = Add(sum, one) }> }""")
    session, options = tenon.InferenceSession(model.SerializeToString()), tenon.RunOptions()
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    for turns in (2**62, 1):
        with pytest.raises(tenon.RunError, match="cancelled"):
            session.run(None, {"turns": np.array(turns)}, options)
    options.terminate = False
    assert session.run(None, {"turns": np.array(3)}, options) == [3]


@pytest.mark.parametrize(
    ("names", "feed", "kind", "message"),
    [
        (None, {"x": X}, ValueError, "picks"),
        (None, FEED | {"other": X}, Exception, "other"),
        (["absent"], FEED, Exception, "absent"),
        (None, FEED | {"x": X.astype(float)}, Exception, "type"),
    ],
)
def test_mistakes_fail_alike(two, names, feed, kind, message):
    for ort in (onnxruntime, tenon):
        with pytest.raises(kind, match=message) as raised:
            ort.InferenceSession(two).run(names, feed)
    assert isinstance(raised.value, tenon.InputError)


@pytest.mark.parametrize(("contents", "message"), [(None, "No such file"), (b"<html>", "web page")])
def test_the_compiler_explains_what_is_no_model(tmp_path, contents, message):
    if contents:
        (tmp_path / "model.onnx").write_bytes(contents)
    with pytest.raises(tenon.CompileError, match=message):
        tenon.InferenceSession(tmp_path / "model.onnx")


def test_a_compiled_model_and_a_pickle_run_without_the_compiler(two, tmp_path, compiles):
    tenon.compile(two).save(path := tmp_path / "two.tenon")
    stored = pickle.dumps(tenon.InferenceSession(two))
    compiles.clear()
    for session in (tenon.InferenceSession(path), pickle.loads(stored)):
        assert session.get_inputs()[0] == tenon.NodeArg("x", "tensor(float)", ["batch", 4])
        assert session.run(["moved"], FEED)[0].tolist() == [[1, 3, 5, 7], [5, 7, 9, 11]]
    assert not compiles


@pytest.mark.parametrize("kind", ["artifact", "program", "both onnx and program"])
def test_what_can_run_code_needs_its_suffix(two, tmp_path, kind):
    path, archive = tmp_path / "model.onnx", io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr("model/archive_format", "pt2")
    if kind == "artifact":
        tenon.compile(two).save(path)
    elif kind == "program":
        path.write_bytes(archive.getvalue())
    else:
        # An unknown field that spells the start of an archive, and the archive as a doc string.
        path.write_bytes(b"PK" + two + encode(6, archive.getvalue()))
        assert describe(memoryview(path.read_bytes())).inputs
    for source in (path, path.read_bytes()):
        with pytest.raises(tenon.CompileError, match="can run any code"):
            tenon.InferenceSession(source)
