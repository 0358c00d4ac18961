import numpy as np
import onnx
import pytest

import tenon

ONES = np.ones((1, 4), np.float32)


@pytest.mark.parametrize("form", [str, lambda path: path.read_bytes(), onnx.load])
def test_a_path_bytes_or_a_proto_compiles(files, form):
    assert tenon.compile(form(files["affine"]))(ONES, ONES).tolist() == [[2, 4, 6, 8]]


def test_a_path_may_look_like_an_option(files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "--help me.onnx").write_bytes(files["affine"].read_bytes())
    assert tenon.compile("--help me.onnx").outputs[0].name == "z"


def test_external_data_of_bytes_comes_from_data_dir(files, tmp_path):
    model = onnx.load(files["affine"])
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(5 * ONES[0], "scale"))
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, size_threshold=0)
    source = (tmp_path / "model.onnx").read_bytes()
    assert tenon.compile(source, data_dir=tmp_path)(ONES, ONES).tolist() == [[10] * 4]


def test_shape_names_and_fixes_dims(files):
    model = tenon.compile(files["append"], shape={"o*": ["batch", "past", 2], "new": "batch,1,2"})
    assert [port.shape for port in model.inputs] == [("batch", "past", 2), ("batch", 1, 2)]
    assert model.outputs[0].shape == ("batch", "past + 1", 2)


def test_an_assumption_is_checked_at_each_call(files):
    model = tenon.compile(files["affine"], assume="batch<=2")
    assert model(ONES, ONES).shape == (1, 4)
    with pytest.raises(tenon.InputError, match="batch"):
        model(ONES.repeat(3, 0), ONES.repeat(3, 0))


def test_outputs_selects_an_inner_value(files):
    assert tenon.compile(files["affine"], outputs=["total"])(ONES, ONES).tolist() == [[2] * 4]


def test_a_shape_for_no_input_is_refused(files):
    with pytest.raises(tenon.CompileError, match="absent"):
        tenon.compile(files["affine"], shape={"absent": [1]})


def test_an_unsupported_op_is_named_with_its_node(files):
    with pytest.raises(tenon.CompileError, match="Frobnicate") as error:
        tenon.compile(files["vendor"])
    assert "special" in str(error.value)


@pytest.mark.parametrize(
    "contents", [None, b"", b"<!DOCTYPE html><html></html>", bytes(range(256))]
)
def test_a_file_that_is_no_model_is_named(tmp_path, contents):
    if contents is not None:
        (tmp_path / "download.onnx").write_bytes(contents)
    with pytest.raises(tenon.CompileError, match=r"download\.onnx"):
        tenon.compile(tmp_path / "download.onnx")


def test_a_source_of_another_type_is_refused():
    with pytest.raises(tenon.CompileError, match="cannot compile a dict"):
        tenon.compile({})
