import io
import json
import random
import zipfile

import numpy as np
import onnx
import pytest
import safetensors.torch
import torch
from numpy.testing import assert_array_equal
from tensor_file_fuzz import check_one, samples

from tenon.formats import tensor_files
from tenon.formats.onnx_types import ELEMENTS
from tenon.support.arrays import dtype_named, to_torch

X = np.arange(8, dtype=np.float32).reshape(2, 4)
TYPES = [name for _, name in ELEMENTS if name]


def example(name, shape=(3, 5)):
    return (
        (np.arange(np.prod(shape, dtype=int)) % 3 // 2 + 0.0)
        .astype(dtype_named(name))
        .reshape(shape)
    )


def written(suffix, arrays):
    file = io.BytesIO()
    tensor_files.write(file, suffix, arrays)
    return file.getvalue()


def npy(array, **options):
    file = io.BytesIO()
    np.save(file, array, **options)
    return file.getvalue()


def zipped(name, contents):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(name, contents)
    return file.getvalue()


def safetensors_with(header, data=bytes(8)):
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def test_the_element_numbers_are_onnxs():
    known = {number: name.lower() for name, number in onnx.TensorProto.DataType.items()}
    assert [known[number] for number in range(len(ELEMENTS))] == [name for name, _ in ELEMENTS]


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize("shape", [(3, 5), (), (0, 2)])
def test_onnx_tensors_agree_with_onnx(name, shape):
    array = example(name, shape)
    raw = onnx.numpy_helper.from_array(array, "x")
    typed = onnx.helper.make_tensor("x", raw.data_type, shape, array)
    for proto in (raw, typed):
        found, parsed = tensor_files.parse(proto.SerializeToString())
        assert (found, parsed.dtype, parsed.shape) == ("x", array.dtype, shape)
        assert parsed.tobytes() == onnx.numpy_helper.to_array(proto).tobytes()
    assert onnx.load_tensor_from_string(written(".pb", {"x": array})) == raw


def test_safetensors_agree_with_their_library():
    names = "bool u8 i16 i64 u64 f16 bf16 f32 f64 f8e4m3fn f8e5m2 f8e4m3fnuz f8e5m2fnuz"
    arrays = {name: example(name) for name in names.split()} | {"scalar": example("i32", ())}
    tensors = {name: to_torch(array) for name, array in arrays.items()}
    _, parsed = tensor_files.parse(safetensors.torch.save(tensors, {"note": "ignored"}))
    loaded = safetensors.torch.load(written(".safetensors", arrays))
    assert parsed.keys() == loaded.keys() == arrays.keys()
    for name, array in arrays.items():
        assert_array_equal(parsed[name], array, strict=True)
        assert loaded[name].dtype == tensors[name].dtype
        assert torch.equal(loaded[name].double(), tensors[name].double())


@pytest.mark.parametrize("array", [X.T, X[:, ::2], X[::-1], X[:0], X.astype(">i2")])
def test_safetensors_get_the_values_of_any_layout(array):
    assert_array_equal(safetensors.torch.load(written(".safetensors", {"x": array}))["x"], array)


@pytest.mark.parametrize("array", [X, X.T, X.astype(">i2"), X[0, 0], X[:0], X > 2, X[:, ::2]])
def test_npy_agrees_with_numpy(array):
    assert_array_equal(tensor_files.parse(npy(array))[1], array, strict=True)
    assert_array_equal(np.load(io.BytesIO(written(".npy", {"x": array}))), array, strict=True)


@pytest.mark.parametrize("name", TYPES)
def test_numpy_reads_the_bytes_of_every_type(name):
    array = example(name)
    single, archive = (written(suffix, {"x": array}) for suffix in (".npy", ".npz"))
    found = [np.load(io.BytesIO(single)), np.load(io.BytesIO(archive))["x"]]
    for each in (*found, tensor_files.parse(archive)[1]["x"]):
        assert (each.shape, each.tobytes()) == (array.shape, array.tobytes())


ENTRY = {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}
EMPTY = ENTRY | {"data_offsets": [0, 0]}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (npy(X)[:-4], r"truncated: it has 28 bytes of data, and its shape \[2, 4\] needs 32"),
        (npy(X)[:20], "header is damaged"),
        (npy(X).replace(b"(2, 4), }" + b" " * 12, b"(2, 4000000000000), }"), "truncated"),
        (npy(X).replace(b"(2, 4), }", b"(-2, 4),}"), "impossible shape"),
        (npy(np.array([{}]), allow_pickle=True), "pickled objects"),
        (npy(np.array(["text"])), "not numbers"),
        (zipped("x.npy", npy(X))[:-30], "archive is truncated"),
        (zipped("x.npy", npy(X)[:-1]), "array 'x': it is truncated"),
        (zipped("model/data.pkl", b"\x80\x02"), "no .npz file"),
        (safetensors_with({"x": ENTRY})[:20], "truncated or damaged .invalid header length"),
        (safetensors_with({"x": ENTRY})[:-1], "truncated or damaged .incomplete"),
        (safetensors_with({"x": ENTRY | {"dtype": "C64", "shape": [1]}}), "its type is 'C64'"),
        (safetensors_with({"x": ENTRY | {"shape": [2.0]}}), "invalid type: floating point"),
        (safetensors_with({"x": ENTRY, "y": ENTRY}), "invalid offset for tensor"),
        (safetensors_with({"x": 1}), "invalid JSON in header"),
        (safetensors_with({"x": EMPTY | {"shape": [0, 2**62]}}, b""), "impossible shape"),
        (written(".pb", {"x": X})[:-1], "truncated"),
        (onnx.TensorProto(dims=[2**40], data_type=1).SerializeToString(), "has 0 bytes"),
        (onnx.TensorProto(data_type=8, string_data=[b"a"]).SerializeToString(), "is string"),
        (onnx.TensorProto(data_type=1, data_location=1).SerializeToString(), "another file"),
        (onnx.ModelProto(ir_version=9, producer_name="a").SerializeToString(), "is not a .npy"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_is_explained(data, message):
    with pytest.raises(ValueError, match=message):
        tensor_files.parse(data)


def test_random_damage_gives_arrays_or_a_refusal():
    choose = random.Random(0)
    outcomes = set()
    for sample in samples() * 100:
        data = bytearray(sample[: choose.choice([len(sample), choose.randrange(1, len(sample))])])
        data[choose.randrange(len(data))] = choose.randrange(256)
        outcomes.add(check_one(bytes(data)))
    assert outcomes == {True, False}
