"""Files as people have them, and files that are no model."""

import gzip
import io
import pickle
import zipfile

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx_checks import assert_same, check, float32, floats, int64, model_of

import tenon

WEIGHTS = floats(4, 3)
X = floats(2, 4)


def linear():
    text = "(float[n, 4] x) => (float[n, 3] y) { [fc] h = MatMul(x, w) [act] y = Relu(h) }"
    return model_of(text, w=WEIGHTS)


def assert_is_linear(source, **options):
    assert_same(tenon.compile(source, **options).run([X]), [np.maximum(X @ WEIGHTS, 0)])


def archive(member):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as file:
        file.writestr(member, "")
    return stream.getvalue()


def save_external(folder):
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "model.onnx"
    onnx.save(linear(), path, save_as_external_data=True, location="data", size_threshold=0)
    return path


def relocate(path, location):
    model = onnx.load(path, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location
    path.write_bytes(model.SerializeToString())


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS"),
        (b"<!DOCTYPE html>\n<html></html>", "HTML"),
        (b"Entry not found", "Entry not found"),
        (gzip.compress(b"model"), "gzip"),
        (pickle.dumps({}), "pickle"),
        (archive("model/data.pkl"), "state_dict"),
        (b'\x08\0\0\0\0\0\0\0{"a":{}}', "safetensors"),
        (linear().SerializeToString()[:100], "incomplete"),
        (bytes(range(250, 0, -1)), "not a valid ONNX model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_says_what_a_file_is_instead(tmp_path, contents, words):
    (path := tmp_path / "model.onnx").write_bytes(contents)
    with pytest.raises(tenon.CompileError, match=rf"model\.onnx.*{words}"):
        tenon.compile(path)


def test_a_damaged_byte_gives_a_model_or_a_clear_error():
    whole = linear().SerializeToString()
    refusals = 0
    for position in range(0, len(whole), 5):
        try:
            tenon.compile(whole[:position] + b"\xff" + whole[position + 1 :])
        except tenon.CompileError:
            refusals += 1
    assert refusals > 0


def test_sorts_nodes_and_refuses_a_cycle():
    model = linear()
    model.graph.node.reverse()
    assert_is_linear(model)
    model.graph.node[1].input[0] = "y"
    with pytest.raises(tenon.CompileError, match="cycle"):
        tenon.compile(model)


def test_names_an_undefined_input_and_the_nearest_name():
    model = linear()
    model.graph.node[0].input[1] = "ww"
    with pytest.raises(tenon.CompileError, match=r"MatMul node 'fc' takes 'ww'.*is 'w'"):
        tenon.compile(model)


def test_an_initializer_that_is_listed_as_an_input_is_not_passed():
    model = linear()
    model.graph.input.append(onnx.helper.make_tensor_value_info("w", 1, [4, 3]))
    assert_is_linear(model)


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize(
    "dtype",
    [
        "f4",
        "f8",
        "f2",
        "i1",
        "u2",
        "i8",
        "u8",
        "?",
        "bfloat16",
        "int4",
        "uint2",
        "float4_e2m1fn",
        "float6_e3m2fn",
        "float8_e5m2",
    ],
)
def test_reads_each_type_from_raw_and_typed_fields(dtype, raw):
    values = np.array([0, 1, 3, 2, 1]).astype(getattr(ml_dtypes, dtype, dtype))
    model = model_of("() => (float[5] y) { y = Cast<to = 1>(w) }", w=values)
    if not raw:
        element = model.graph.initializer[0].data_type
        model.graph.initializer[0].CopyFrom(onnx.helper.make_tensor("w", element, [5], values))
    assert_same(tenon.compile(model).run([]), [values.astype(np.float32)])


def test_reads_sparse_initializers():
    model = model_of("() => (float[2, 2] y) { y = Identity(w) }")
    parts = onnx.numpy_helper.from_array(float32([5, 7]), "w"), int64([[0, 1], [1, 0]])
    model.graph.sparse_initializer.append(
        onnx.helper.make_sparse_tensor(parts[0], onnx.numpy_helper.from_array(parts[1]), [2, 2])
    )
    assert_same(tenon.compile(model).run([]), [float32([[0, 5], [7, 0]])])


def test_refuses_a_tensor_with_too_little_data():
    model = linear()
    model.graph.initializer[0].raw_data = bytes(8)
    with pytest.raises(tenon.CompileError, match=r"initializer 'w'.*8 bytes"):
        tenon.compile(model)


def test_reads_external_data_beside_the_model_or_in_a_named_folder(tmp_path):
    path = save_external(tmp_path)
    assert_is_linear(path)
    assert_is_linear(path.read_bytes(), data_dir=tmp_path)
    (tmp_path / "data").write_bytes(bytes(4))
    with pytest.raises(tenon.CompileError, match="'data' is incomplete"):
        tenon.compile(path)
    (tmp_path / "data").unlink()
    with pytest.raises(tenon.CompileError, match="'data' is missing"):
        tenon.compile(path)


def test_external_data_stays_in_the_folder(tmp_path):
    path = save_external(tmp_path / "model")
    outside = (tmp_path / "model/data").rename(tmp_path / "data")
    (tmp_path / "model/link").symlink_to(outside)
    for location in ("../data", str(outside), "link"):
        relocate(path, location)
        with pytest.raises(tenon.CompileError, match="outside the model's folder"):
            tenon.compile(path)


def test_follows_the_links_of_a_hugging_face_cache(tmp_path):
    save_external(tmp_path / "blobs")
    (snapshot := tmp_path / "snapshots/main").mkdir(parents=True)
    for name in ("model.onnx", "data"):
        (tmp_path / "blobs" / name).rename(tmp_path / f"blobs/hash-{name}")
        (snapshot / name).symlink_to(f"../../blobs/hash-{name}")
    assert_is_linear(snapshot / "model.onnx")


def test_follows_links_into_the_blobs_that_repositories_share(tmp_path):
    repository = tmp_path / "hub/models--some--model"
    path = save_external(repository / "snapshots/main/onnx")
    (repository / "blobs").mkdir()
    for name, shard in (("model.onnx", "0a"), ("data", "f3")):
        (tmp_path / "hub/blobs" / shard).mkdir(parents=True)
        path.with_name(name).rename(tmp_path / f"hub/blobs/{shard}/hash")
        (repository / "blobs" / shard).symlink_to(f"../../blobs/{shard}/hash")
        path.with_name(name).symlink_to(f"../../../blobs/{shard}")
    assert_is_linear(path)
    assert_is_linear(path.read_bytes(), data_dir=path.parent)

    (tmp_path / "hub/blobs/f3/hash").rename(tmp_path / "token")
    (tmp_path / "hub/blobs/f3/hash").symlink_to(tmp_path / "token")
    with pytest.raises(tenon.CompileError, match="outside the model's folder"):
        tenon.compile(path)


def test_writes_out_local_functions_with_their_attributes():
    text = """(float[n] x) => (float[n] y) { h = local.Twice<slope = 0.5>(x) y = local.Twice(h) }
    <domain: "local", opset_import: ["": 21]>
    Twice <slope: float = 0.25> (x) => (y) {
      h = LeakyRelu<alpha: float = @slope>(x)
      y = Add(h, h)
    }"""
    check(model_of(text), floats(9))


def test_refuses_a_function_that_calls_itself():
    text = """(float[n] x) => (float[n] y) { y = local.Again(x) }
    <domain: "local", opset_import: ["local": 1]> Again (x) => (y) { y = local.Again(x) }"""
    with pytest.raises(tenon.CompileError, match="call itself"):
        tenon.compile(model_of(text))
