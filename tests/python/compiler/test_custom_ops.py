"""Ops of the user's own, defined by other ops or by C functions."""

import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from c_programs import ROOT
from onnx_checks import floats, model_of

import tenon

CODE = """
#include <math.h>
#include <tenon/op.h>

/* For each row: its norm times a factor, and where it has values above a bound. */
int step(const TenonOpTensor *in, const TenonOpTensor *out) {
  const float *x = in[0].data;
  int64_t rows = 1, columns = in[0].shape[in[0].rank - 1];
  for (int64_t axis = 0; axis < out[0].rank; ++axis)
    rows *= out[0].shape[axis];
  for (int64_t row = 0; row < rows; ++row) {
    double norm = 0;
    for (int64_t at = row * columns; at < (row + 1) * columns; ++at) {
      if (isnan(x[at]))
        return -7;
      norm = hypot(norm, x[at]);
      ((char *)out[1].data)[at] = x[at] > *(int64_t *)in[2].data;
    }
    ((double *)out[0].data)[row] = norm * *(double *)in[1].data;
  }
  return 0;
}

int repeat(const TenonOpTensor *in, const TenonOpTensor *out) {
  for (int64_t at = 0; at < out->shape[0]; ++at)
    ((float *)out->data)[at] = ((float *)in->data)[at % in->shape[0]];
  return in->dtype != 1;
}
"""
STEP = "local.Step=step(f32[..., d], factor: f64, bound: i64) -> f64[...], bool[..., d]"
REPEAT = {"local.Repeat": "repeat(f32[n], times: i64) -> f32[n * times]"}
SHIFTING = "(float[n, 2] x) => (float[n, 2] y) { y = local.Shift<factor = 3.0>(x) }"
REPEATING = """(float[n] x) => (float[m] y) {
  twice = local.Repeat<times = 2>(x)
  both = Concat<axis = 0>(x, x)
  y = Add(twice, both)
}"""


def built(path, code, kind="-c"):
    include = f"-I{ROOT / 'runtime/include'}"
    command = ["cc", kind, "-fPIC", include, "-xc", "-", "-o", path]
    subprocess.run(command, input=code, text=True, check=True)
    return path


@pytest.fixture(scope="module")
def code(tmp_path_factory):
    return built(tmp_path_factory.mktemp("custom") / "ops.o", CODE)


def save_function(path, bias):
    library = model_of(f"""() => () {{}}
        <domain: "local", opset_import: ["": 18]>
        Shift<factor>(x) => (y) {{
          factor = Constant<value_float: float = @factor>()
          bias = Constant<value = float[2] {{{bias}, 1}}>()
          scaled = Mul(x, factor)
          y = Add(scaled, bias)
        }}""")
    onnx.save(library, path)


def test_a_file_of_functions_defines_an_op_and_enters_the_cache_key(tmp_path, monkeypatch):
    monkeypatch.setenv("TENON_CACHE_DIR", str(tmp_path / "cache"))
    model, library = tmp_path / "model.onnx", tmp_path / "ops.onnx"
    onnx.save(model_of(SHIFTING), model)
    with pytest.raises(tenon.CompileError, match=r"(?s)local\.Shift.*--custom-ops"):
        tenon.compile(model)
    x = floats(4, 2)
    for bias in 5, 6:
        save_function(library, bias)
        [y] = tenon.InferenceSession(model, custom_ops=library).run(None, {"x": x})
        np.testing.assert_allclose(y, 3 * x + np.float32([bias, 1]), rtol=1e-6)


def test_a_function_may_be_defined_twice_only_in_the_same_way(tmp_path):
    five, again, six = (tmp_path / f"{name}.onnx" for name in ("five", "again", "six"))
    for path, bias in (five, 5), (again, 5), (six, 6):
        save_function(path, bias)
    model = model_of(SHIFTING)
    assert tenon.compile(model, custom_ops=[five, again])(np.float32([[1, 1]])).tolist() == [[8, 4]]
    with pytest.raises(tenon.OptionError, match=r"five.onnx and .*six.onnx .*'local\.Shift'"):
        tenon.compile(model, custom_ops=[five, six])
    model.functions.extend(onnx.load(five).functions)
    with pytest.raises(tenon.OptionError, match=r"the model and .*six.onnx .*'local\.Shift'"):
        tenon.compile(model, custom_ops=six)


def test_a_file_of_functions_cannot_have_external_data(tmp_path):
    save_function(path := tmp_path / "ops.onnx", 5)
    library = onnx.load(path)
    bias = library.functions[0].node[1].attribute[0].t
    bias.data_location = onnx.TensorProto.EXTERNAL
    bias.external_data.add(key="location", value="weights.bin")
    path.write_bytes(library.SerializeToString())
    with pytest.raises(tenon.OptionError, match=r"'local\.Shift' of .*ops.onnx has external data"):
        tenon.compile(model_of(SHIFTING), custom_ops=path)


def test_a_session_keeps_its_files_when_the_working_directory_changes(tmp_path, monkeypatch):
    for bias in 5, 6:
        (tmp_path / str(bias)).mkdir()
        save_function(tmp_path / str(bias) / "ops.onnx", bias)
    model = model_of(SHIFTING)
    # Without a rank, the model is compiled at its first call.
    model.graph.input[0].type.tensor_type.ClearField("shape")
    monkeypatch.chdir(tmp_path / "5")
    session = tenon.InferenceSession(model.SerializeToString(), custom_ops="ops.onnx")
    monkeypatch.chdir(tmp_path / "6")
    assert session.run(None, {"x": np.float32([[1, 1]])})[0].tolist() == [[8, 4]]


def test_a_c_function_takes_attributes_gives_several_outputs_and_may_fail(code):
    model = model_of("""(float[a, b, d] x) => (double[a, b] norms, bool[a, b, d] above) {
      turned = Neg(x)
      [mine] norms, above = local.Step<factor = 0.5, bound = 1>(turned)
    }""")
    compiled = tenon.compile(model, custom_ops=code, c_op=STEP)
    for shape in (2, 3, 5), (1, 1, 1), (0, 2, 3), (70, 1, 9):
        x = floats(*shape)
        norms, above = compiled.run([x])
        np.testing.assert_allclose(norms, np.linalg.norm(x.astype(float), axis=-1) / 2, strict=True)
        np.testing.assert_array_equal(above, -x > 1, strict=True)
    with pytest.raises(tenon.Error, match=r"node 'mine'.*'step' failed with the status -7"):
        compiled.run([x * np.nan])


def test_a_shape_rule_keeps_dims_exact_and_the_artifact_needs_no_file(tmp_path):
    code = built(tmp_path / "ops.o", CODE)
    compiled = tenon.compile(model_of(REPEATING), custom_ops=[code, code], c_op=REPEAT)
    assert compiled.outputs[0].shape == ("2*n",)
    compiled.save(tmp_path / "model.tenon")
    code.unlink()
    x = floats(3)
    np.testing.assert_array_equal(tenon.load(tmp_path / "model.tenon").run([x])[0], np.r_[x, x] * 2)


def test_a_session_takes_c_functions(code):
    model = model_of(REPEATING).SerializeToString()
    session = tenon.InferenceSession(model, custom_ops=code, c_op=REPEAT)
    np.testing.assert_array_equal(session.run(None, {"x": np.float32([1])})[0], [2, 2])


@pytest.mark.parametrize(
    ("signature", "message"),
    [
        ("repeat(f32[n], times: i64) -> f32[m]", "--c-op.*'m' is neither a dim of an input"),
        ("repeat(float[n]) -> f32[n]", "--c-op.*expected a dtype such as f32"),
        ("repeat(f64[n], times: i64) -> f32[n]", r"Repeat node.*takes f64\[n\]"),
        ("repeat(f32[n]) -> f32[2 * n]", "Repeat node.*it has the attribute 'times'"),
        ("other(f32[n], times: i64) -> f32[2 * n]", "no object file defines .*'other'"),
    ],
)
def test_a_wrong_signature_is_refused(code, signature, message):
    with pytest.raises(tenon.Error, match=message):
        tenon.compile(model_of(REPEATING), custom_ops=code, c_op={"local.Repeat": signature})


@pytest.mark.parametrize(
    ("kind", "more", "message"),
    [
        ("-shared", "", "it is a shared library"),
        ("-c", "int absent(void); int f(void) { return absent(); }", "it needs 'absent'"),
    ],
)
def test_code_that_would_need_another_library_is_refused(tmp_path, kind, more, message):
    code = built(tmp_path / "ops", CODE + more, kind)
    with pytest.raises(tenon.CompileError, match=message):
        tenon.compile(model_of(REPEATING), custom_ops=code, c_op=REPEAT)


def test_a_c_function_replaces_the_models_own_function(code):
    model = model_of(f"""{REPEATING}
        <domain: "local", opset_import: ["": 18]> Repeat<times>(x) => (y) {{ y = Neg(x) }}""")
    assert tenon.compile(model, custom_ops=code, c_op=REPEAT)(np.float32([1])).tolist() == [2, 2]


@pytest.mark.parametrize(
    ("value", "kind"), [("300", "i8"), ("-1", "u64"), ("2", "bool"), ("[1, 300]", "u8[m]")]
)
def test_an_attribute_that_its_type_cannot_hold_is_refused(code, value, kind):
    model = model_of(f"(float[n] x) => (float[n] y) {{ y = local.Repeat<k = {value}>(x) }}")
    with pytest.raises(tenon.CompileError, match=r"Repeat node.*'k' holds (300|-1|2), and"):
        tenon.compile(
            model, custom_ops=code, c_op=f"local.Repeat=repeat(f32[n], k: {kind}) -> f32[n]"
        )


CALLING = """
func.func @main(%x: !torch.vtensor<[2],f32>) -> !torch.vtensor<[4],f32> {
  %name = torch.constant.str "repeat"
  %f32 = torch.constant.int 6
  %four = torch.constant.int 4
  %inputs = torch.prim.ListConstruct %x : (!torch.vtensor<[2],f32>) -> !torch.list<vtensor>
  %shape = torch.prim.ListConstruct %four : (!torch.int) -> !torch.list<int>
  %y = torch.operator "torch.tenon.call"(%name, %inputs, %f32, %shape)
      : (!torch.str, !torch.list<vtensor>, !torch.int, !torch.list<int>) -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}"""
UNLISTED = "calls the C function 'repeat', which needs --c-op"


def test_a_model_calls_only_the_c_functions_that_the_user_lists(code, tmp_path):
    (model := tmp_path / "model.mlir").write_text(CALLING)
    # The text would get round the checks of a signature.
    for listed in (), "local.Step=step", REPEAT:
        with pytest.raises(tenon.CompileError, match=UNLISTED):
            tenon.compile(model, custom_ops=code, c_op=listed)
    with pytest.raises(tenon.OptionError, match="expected OP=FUNCTION"):
        tenon.compile(model, custom_ops=code, c_op="repeat")
    compiled = tenon.compile(model, custom_ops=code, c_op="any=repeat")
    assert compiled(np.float32([1, 2])).tolist() == [1, 2, 1, 2]


def test_a_snapshot_calls_only_the_c_functions_that_the_user_lists(code, command):
    Path("model.mlir").write_text(CALLING)
    command("compile", "model.mlir", "--c-op=any=repeat", "--compile-to=core", "-o", "half.mlir")
    resume = "compile", "half.mlir", "--compile-from=core", "--custom-ops", code
    assert UNLISTED in command(*resume, status=1).stderr
    command(*resume, "--c-op=any=repeat")
    assert tenon.load("half.tenon")(np.float32([1, 2])).tolist() == [1, 2, 1, 2]


def test_an_export_refuses_a_c_function():
    with pytest.raises(tenon.CompileError, match=r"Repeat node.*cannot be exported"):
        tenon.export(model_of(REPEATING), c_op=REPEAT)


@torch.library.custom_op("tenon_custom::step", mutates_args=())
def step(x: torch.Tensor, factor: float, bound: int) -> tuple[torch.Tensor, torch.Tensor]:
    return torch.from_numpy(np.linalg.norm(x.double().numpy(), axis=-1)) * factor, x > bound


@step.register_fake
def _(x, _factor, _bound):
    return x.new_empty(x.shape[:-1], dtype=torch.float64), torch.empty_like(x, dtype=torch.bool)


def test_a_pytorch_op_gets_its_shapes_from_its_fake_function(code):
    class Module(torch.nn.Module):
        def forward(self, x):
            norms, above = step(x.T, 3, 1)
            return norms + 1, above

    dims = [{0: torch.export.Dim("a"), 1: torch.export.Dim("b")}]
    options = {"custom_ops": code, "c_op": "tenon_custom::step=step"}
    compiled = tenon.compile(Module(), (torch.ones(3, 4),), dynamic_shapes=dims, **options)
    for shape in (5, 2), (1, 7):
        x = floats(*shape)
        for got, want in zip(compiled.run([x]), Module()(torch.from_numpy(x)), strict=True):
            np.testing.assert_allclose(got, want.numpy(), strict=True)


def test_torch_compile_takes_c_functions(code):
    options = {"custom_ops": code, "c_op": "tenon_custom::step=step"}
    compiled = torch.compile(lambda x: step(x, 2.0, 1)[0] + 1, backend="tenon", options=options)
    assert compiled(torch.ones(2, 4)).tolist() == [5, 5]
