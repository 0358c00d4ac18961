"""`tenon.export` and `--emit linalg`: their forms, options and conventions."""

import enum
import re
from pathlib import Path

import mlir_runner
import numpy as np
import onnx
import pytest
from onnx_checks import Input, assert_same, floats, int64, model_of, node_model

import tenon

WEIGHTS = floats(10, 12)
LINEAR = node_model("MatMul", [Input("batch", 10), WEIGHTS])
TALLY = b"""
torch.global_slot.module_initializer {
  %0 = torch.tensor.literal(dense<[1.0, 2.0]> : tensor<2xf32>) : !torch.tensor<[2],f32>
  torch.initialize.global_slots [@total(%0 : !torch.tensor<[2],f32>)]
}
torch.global_slot "private" @total : !torch.tensor<[2],f32>
func.func @tally(%a: !torch.tensor<[2],f32>, %b: !torch.tensor<[2],f32>) -> !torch.tensor<[2],f32> {
  %one = torch.constant.int 1
  %total = torch.global_slot.get @total : !torch.tensor<[2],f32>
  %0 = torch.aten.add_.Tensor %total, %a, %one : !torch.tensor<[2],f32>, !torch.tensor<[2],f32>, !torch.int -> !torch.tensor<[2],f32>
  %1 = torch.aten.neg_ %b : !torch.tensor<[2],f32> -> !torch.tensor<[2],f32>
  %2 = torch.aten.neg %a : !torch.tensor<[2],f32> -> !torch.tensor<[2],f32>
  return %2 : !torch.tensor<[2],f32>
}
"""  # noqa: E501


def test_text_and_bytecode_are_one_module(command):
    module = tenon.export(LINEAR, output_type="linalg-on-tensors")
    x = floats(3, 10)
    assert_same(mlir_runner.run(module, [x]), [[x @ WEIGHTS]])
    assert "dense_resource<weight0> : tensor<10x12xf32>" in str(module)
    assert WEIGHTS.tobytes() in bytes(module)

    onnx.save(LINEAR, "linear.onnx")
    assert command("compile", "linear.onnx", "--emit", "linalg").stdout == str(module)
    command("compile", "linear.onnx", "--emit", "linalg", "-o", "command.mlirbc")
    for name in ("saved.mlir", "saved.mlirbc"):
        module.save(name)
    assert Path("saved.mlir").read_text() == str(module)
    assert Path("saved.mlirbc").read_bytes() == Path("command.mlirbc").read_bytes()
    assert bytes(module).startswith(b"ML\xefR")


def test_written_inputs_and_then_state_follow_the_results():
    module = tenon.export(TALLY)
    function, initial = mlir_runner.functions_of(str(module))
    assert (function.name, initial.name) == ("tally", "tally_initial_state")
    assert [port.writes for port in function.results] == [None, 1, 2]
    [total] = mlir_runner.initial_state(module)
    a, b = floats(2), floats(2)
    assert_same(mlir_runner.run(module, [a, b, total]), [[-a, -b, a + np.float32([1, 2])]])


def test_demotion_saturates_the_end_of_a_slice():
    text = """(double[n] x, int64[1] start, bool whole) => (y, order) {
      end = Where(whole, last, start)
      part = Slice(x, start, end)
      y = Max(part, lowest)
      sorted, order = TopK(y, two)
    }"""
    last, lowest = int64([np.iinfo(np.int64).max]), np.finfo(np.float64).min
    model = model_of(text, last=last, lowest=lowest, two=int64([2]))
    module = tenon.export(model, demote="i64,f64", func_name="narrow")
    assert not re.search(r"[if]64|\d{11}", str(module))
    assert "func.func @narrow(" in str(module)
    x = np.float32([9, -1, -np.inf, 3, -2])
    want = [np.float32([-1, np.finfo(np.float32).min, 3, -2]), np.int32([2, 0])]
    assert_same(mlir_runner.run(module, [x, np.int32([1]), np.array(True)]), [want])


def test_demotion_says_what_it_cannot_keep():
    scaled = node_model("Mul", [Input(2, dtype=np.int64), int64(10**10)])
    with pytest.warns(tenon.CompileWarning, match="10000000000 does not fit in i32"):
        tenon.export(scaled, demote=["i64"])
    encoded = node_model("Cast", [Input(2, dtype=np.float64)], to=onnx.TensorProto.FLOAT8E4M3FN)
    with pytest.raises(tenon.CompileError, match=r"Cast node 'n'.*bits of 64-bit"):
        tenon.export(encoded, demote="f64")
    carried = model_of(
        "(float[n] x) => (y) { s = Shape(x) y = Concat<axis = 0>(s, c) }", c=int64([3 * 10**9])
    )
    with pytest.warns(tenon.CompileWarning, match="3000000000 does not fit in i32"):
        tenon.export(carried, demote="i64")


def test_demoted_sort_keys_keep_the_order_or_are_refused():
    def largest(dtype):
        return node_model("TopK", [Input("n", dtype=dtype), int64([1])], outputs=2)

    module = tenon.export(largest(np.uint32), demote="i64")
    got = mlir_runner.run(module, [np.uint32([5, 3 * 10**9, 7])])
    assert_same(got, [[np.uint32([3 * 10**9]), np.int32([1])]])
    with pytest.raises(tenon.CompileError, match=r"TopK node 'n'.*bits of 64-bit"):
        tenon.export(largest(np.float64), demote="i64")


def test_wrong_options_are_refused(command):
    tenon.export(LINEAR, output_type=enum.Enum("OutputType", "LINALG_ON_TENSORS").LINALG_ON_TENSORS)
    with pytest.raises(tenon.OptionError, match=r"'linalg-on-tensors'.*, not 'relay'"):
        tenon.export(LINEAR, output_type="relay")
    with pytest.raises(tenon.OptionError, match="only i64 and f64"):
        tenon.export(LINEAR, demote="f32")
    onnx.save(LINEAR, "linear.onnx")
    assert "--emit linalg" in command("compile", "linear.onnx", "--demote=i64", status=2).stderr


def test_a_pytorch_module_keeps_its_dynamic_dims():
    import torch

    class Gamma(torch.nn.Module):
        def forward(self, x, y):
            return torch.lgamma(x), torch.logcumsumexp(y, 1)

    x, y = torch.tensor([-2.5, -1, 0, 0.1, 1, 7.5, 90, torch.inf]), torch.randn(2, 3)
    shapes = [{0: torch.export.Dim("n")}, None]
    module = tenon.export(Gamma(), (x[:2].clone(), y), dynamic_shapes=shapes)
    assert "func.func @main(%arg0: tensor<?xf32>" in str(module)
    want = [each.numpy() for each in Gamma()(x, y)]
    assert_same(mlir_runner.run(module, [x.numpy(), y.numpy()]), [want])


def test_demotion_keeps_the_values_that_tenon_computes_on_the_way():
    signal = np.random.default_rng(0).standard_normal((1, 48000, 1), np.float32)
    module = tenon.export(node_model("DFT", [Input(1, "n", 1)]), demote="i64,f64")
    [[got]] = mlir_runner.run(module, [signal])
    np.testing.assert_allclose(
        got[..., 0] + 1j * got[..., 1], np.fft.fft(signal[..., 0]), atol=0.01
    )
    module = tenon.export(node_model("Range", [Input()] * 3), demote="i64,f64")
    [[got]] = mlir_runner.run(module, [np.array(each, np.float32) for each in (0, 0.3, 0.1)])
    assert len(got) == 4


@pytest.mark.parametrize(("op", "demote"), [("ReduceMean", "i64"), ("ReduceL2", "f64")])
def test_demotion_refuses_a_node_that_needs_the_room(op, demote):
    with pytest.raises(tenon.CompileError, match=f"{op} node 'n'.*needs {demote} on the way"):
        tenon.export(node_model(op, [Input(4, dtype=np.int32)]), demote=demote)


def test_an_export_draws_anew_from_its_state():
    module = tenon.export(node_model("RandomNormal", [], shape=[4000]), demote="i64,f64")
    assert "@main_initial_state" in str(module)
    [[first, state]] = mlir_runner.run(module, [np.zeros(3, np.uint32)])
    [[second, _]] = mlir_runner.run(module, [state])
    assert (second.mean(), second.std()) == pytest.approx((0, 1), abs=0.06)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.06
