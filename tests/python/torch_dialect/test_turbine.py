"""What iree-turbine writes. IREE's own tools print its other forms, and write its archives."""

import io
import json

import iree_parameters
import numpy as np
import pytest
from iree import runtime
from iree.compiler import ir
from onnx_checks import assert_same, floats
from safetensors.numpy import load_file, save_file

import tenon

WEIGHT, TOTAL, CODES = floats(2, 3), floats(1, 2), np.uint8([200, 7])
TENSORS = {"linear.weight": WEIGHT, "total": TOTAL, "codes": CODES}

MODULE = """
module @module {
  util.global private @weight {stream.affinity = #hal.device.promise<@device>} = WEIGHT : tensor<2x3xf32>
  util.global private mutable @total = TOTAL : tensor<1x2xf32>
  util.global private @codes = CODES : tensor<2xi8>
  util.global private @flags = dense<[true, false]> : tensor<2xi1>
  func.func @step(%x: !torch.vtensor<[1,3],f32>) -> !torch.vtensor<[1,2],f32> {
    %0 = util.global.load @weight : tensor<2x3xf32>
    %weight = torch_c.from_builtin_tensor %0 : tensor<2x3xf32> -> !torch.vtensor<[2,3],f32>
    %1 = util.global.load @total : tensor<1x2xf32>
    %total = torch_c.from_builtin_tensor %1 : tensor<1x2xf32> -> !torch.vtensor<[1,2],f32>
    %y = torch.aten.linear %x, %weight, %total : !torch.vtensor<[1,3],f32>, !torch.vtensor<[2,3],f32>, !torch.vtensor<[1,2],f32> -> !torch.vtensor<[1,2],f32>
    %2 = torch_c.to_builtin_tensor %y : !torch.vtensor<[1,2],f32> -> tensor<1x2xf32>
    util.global.store %2, @total : tensor<1x2xf32>
    %3 = util.global.load immutable @codes : tensor<2xi8>
    %codes = torch_c.from_builtin_tensor %3 : tensor<2xi8> -> !torch.vtensor<[2],ui8>
    %4 = util.global.load @flags : tensor<2xi1>
    %flags = torch_c.from_builtin_tensor %4 : tensor<2xi1> -> !torch.vtensor<[2],i1>
    %5 = torch.aten.mul.Tensor %y, %codes : !torch.vtensor<[1,2],f32>, !torch.vtensor<[2],ui8> -> !torch.vtensor<[1,2],f32>
    %6 = torch.aten.where.self %flags, %5, %y : !torch.vtensor<[2],i1>, !torch.vtensor<[1,2],f32>, !torch.vtensor<[1,2],f32> -> !torch.vtensor<[1,2],f32>
    return %6 : !torch.vtensor<[1,2],f32>
  }
  func.func @peek() -> tensor<1x2xf32> {
    %0 = util.global.load @total : tensor<1x2xf32>
    return %0 : tensor<1x2xf32>
  }
}
"""  # noqa: E501

CACHE = """
util.global private mutable @cache = #util.uninitialized : tensor<4x2xf32>
util.global private mutable @count = 0 : index
func.func @main(%rows: tensor<?x2xf32>) -> (tensor<?xf32>, tensor<?x3xi32>, tensor<2xf32>, f32) {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %size = tensor.dim %rows, %c0 : tensor<?x2xf32>
  %count = util.global.load @count : index
  %old = util.global.load @cache : tensor<4x2xf32>
  %new = flow.tensor.update %rows, %old[%count, %c0] : tensor<?x2xf32>{%size} -> %old as tensor<4x2xf32>
  util.global.store %new, @cache : tensor<4x2xf32>
  %end = arith.addi %count, %size : index
  util.global.store %end, @count : index
  %used = flow.tensor.slice %new[%c0, %c0 for %end, %c2] : tensor<4x2xf32> -> tensor<?x2xf32>{%end}
  flow.tensor.trace "used" = [%used : tensor<?x2xf32>{%end}]
  %twice = arith.addi %end, %end : index
  %flat = flow.tensor.reshape %used : tensor<?x2xf32>{%end} -> tensor<?xf32>{%twice}
  %word = arith.index_castui %end : index to i32
  %ends = flow.tensor.splat %word : tensor<?x3xi32>{%size}
  %spare = flow.tensor.empty : tensor<2xf32>
  %long = arith.index_castui %end : index to i64
  %number = torch_c.from_i64 %long
  %square = torch.aten.mul.int %number, %number : !torch.int, !torch.int -> !torch.int
  %builtin = torch_c.to_i64 %square
  %real = arith.sitofp %builtin : i64 to f32
  return %flat, %ends, %spare, %real : tensor<?xf32>, tensor<?x3xi32>, tensor<2xf32>, f32
}
"""  # noqa: E501


def with_values(weight, total, codes):
    return MODULE.replace("WEIGHT", weight).replace("TOTAL", total).replace("CODES", codes)


INLINE = with_values(
    "dense_resource<weight>", f'dense<"0x{TOTAL.tobytes().hex()}">', "dense<[-56, 7]>"
) + ('{-# dialect_resources: { builtin: { weight: "0x04000000%s" } } #-}' % WEIGHT.tobytes().hex())  # noqa: UP031
EXTERNAL = with_values(
    '#flow.parameter.named<"model"::"linear.weight">',
    '#stream.parameter.named<"model"::"total">',
    '#flow.parameter.named<"other"::"codes">',
)


def forms(text):
    module, bytecode = ir.Module.parse(text, ir.Context()), io.BytesIO()
    module.operation.write_bytecode(bytecode)
    generic = module.operation.get_asm(print_generic_op_form=True)
    return text.encode(), generic.encode(), bytecode.getvalue()


def assert_steps(model, total=TOTAL):
    for x in floats(3, 1, 3):
        total = total + x @ WEIGHT.T
        assert_same(model.run([x]), [total * np.float32([200, 1])])


def archive(path, tensors, splats=()):
    index = runtime.ParameterIndex()
    for name, array in tensors.items():
        notes = json.dumps({"type": "Tensor", "dtype": str(array.dtype), "shape": array.shape})
        index.add_buffer(name, array, metadata=f"PYTORCH:{notes}")
    for name, pattern, size in splats:
        index.add_splat(name, pattern, size)
    index.create_archive_file(str(path))
    return path


def test_globals_are_weights_or_state(tmp_path):
    for source in forms(INLINE):
        assert_steps(tenon.compile(source, function="step"))
    # A large file is mapped, and must stay as it is.
    padded = forms(INLINE.replace("@module", f'@module attributes {{a.b = "{"c" * 99999}"}}'))[-1]
    (tmp_path / "model.mlirbc").write_bytes(padded)
    assert_steps(tenon.compile(tmp_path / "model.mlirbc", function="step"))
    assert (tmp_path / "model.mlirbc").read_bytes() == padded


def test_inline_globals_are_external_weights_even_if_they_are_equal(tmp_path):
    source = b"""
    util.global private @first = dense<[1.0, 2.0]> : tensor<2xf32>
    util.global private @second = dense<[1.0, 2.0]> : tensor<2xf32>
    util.global private @gain = dense<3.0> : tensor<1xf32>
    func.func @main() -> (tensor<2xf32>, tensor<2xf32>, tensor<1xf32>) {
      %0 = util.global.load @first : tensor<2xf32>
      %1 = util.global.load @second : tensor<2xf32>
      %2 = util.global.load @gain : tensor<1xf32>
      return %0, %1, %2 : tensor<2xf32>, tensor<2xf32>, tensor<1xf32>
    }"""
    module = tenon.export(source, external_weights=(path := tmp_path / "w.safetensors"))
    stored = {name: each.tolist() for name, each in load_file(path).items()}
    assert stored == {"first": [1, 2], "second": [1, 2], "gain": [3]}
    save_file(others := {"first": floats(2), "second": floats(2), "gain": floats(1)}, path)
    got = iree_parameters.loaded(iree_parameters.compiled(module), path)()
    assert_same(got, list(others.values()))


def test_a_function_that_only_reads_a_global_sees_the_writes_of_another():
    entries = dict.fromkeys(["step", "peek"], INLINE.encode())
    session = tenon.compile(entries, function=["step:step", "peek:peek"]).session()
    x = floats(1, 3)
    session.entries["step"](x)
    assert_same(session.entries["peek"].run([]), [TOTAL + x @ WEIGHT.T])


def test_the_procedural_ops():
    for source in forms(CACHE)[:2]:
        model, rows = tenon.compile(source), floats(4, 2)
        for start, end in (0, 1), (1, 1), (1, 4):
            ends = np.full((end - start, 3), end, np.int32)
            wanted = [rows[:end].ravel(), ends, np.zeros(2, "f"), np.float32(end * end)]
            assert_same(model.run([rows[start:end]]), wanted)
        with pytest.raises(tenon.Error, match=r"flow\.tensor\.update"):
            model.run([rows[:1]])


def test_parameters_come_from_the_files_of_their_scopes(tmp_path):
    whole, wrong = tmp_path / "a=b.safetensors", tmp_path / "wrong.safetensors"
    save_file(TENSORS, whole)
    save_file({"codes": CODES + 1, "total": TOTAL + 1}, wrong)
    irpa = archive(tmp_path / "model.irpa", TENSORS)
    for source in forms(EXTERNAL):
        assert_steps(tenon.compile(source, function="step", parameters=whole))
    for files in {"model": irpa, "other": whole, "third": wrong}, [wrong, irpa]:
        assert_steps(tenon.compile(EXTERNAL.encode(), function="step", parameters=files))
    splat = archive(tmp_path / "splat.irpa", {}, [("total", np.float32([1.5]), 8)])
    assert_steps(tenon.compile(EXTERNAL.encode(), function="step", parameters=[irpa, splat]), 1.5)
    tenon.compile(EXTERNAL.encode(), function="step", fake_weights=True)


@pytest.mark.parametrize("save", [save_file, lambda tensors, path: archive(path, tensors)])
def test_a_missing_or_mismatched_parameter_is_named(tmp_path, save):
    def refusal(tensors, scope="", length=None):
        save(tensors, path := tmp_path / "weights.irpa")
        path.write_bytes(path.read_bytes()[:length])
        with pytest.raises(tenon.CompileError) as error:
            tenon.compile(EXTERNAL.encode(), function="step", parameters=f"{scope}{path}")
        return str(error.value)

    assert "--parameters other=FILE" in refusal(TENSORS, "model=")
    missing = refusal({"weight": WEIGHT})
    assert "'linear.weight' of the scope 'model' is not in" in missing
    assert "there is 'weight'" in missing
    turned = TENSORS | {"linear.weight": WEIGHT.T.copy()}
    assert "'linear.weight' is f32[3, 2]" in refusal(turned)
    assert "'total' is si32[1, 2]" in refusal(TENSORS | {"total": np.int32([[1, 2]])})
    for length in 20, 150, 215:
        assert "cut off" in refusal(TENSORS, length=length)
    assert "no .safetensors or .irpa file" in refusal(TENSORS, length=2)


def test_no_output_replaces_a_parameter_file(command, tmp_path):
    (tmp_path / "model.mlir").write_text(EXTERNAL)
    save_file(TENSORS, "w.safetensors")
    line = "compile", "model.mlir", "--function", "step", "--parameters", "w.safetensors"
    result = command(*line, "--emit", "linalg", "--external-weights", "w.safetensors", status=1)
    assert "would replace the model's parameters" in result.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("util.func public @main() { util.return }", "torch dialect alone"),
        (CACHE.replace("arith.addi", "arith.muli"), r"arith\.muli at .*not supported"),
        (CACHE.replace("@cache = #util.uninitialized : tensor<4", "@cache : tensor<?"), "static"),
        (CACHE.replace("mutable @count", "mutable @other"), "there is no global 'count'"),
    ],
)
def test_other_ops_are_refused(text, message):
    with pytest.raises(tenon.CompileError, match=message):
        tenon.compile(f"module {{ {text} }}".encode())
